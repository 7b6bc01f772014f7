"""A fan-out's table: each item's columns, then its result's, and then `error`.

| where                                     | the table has                                                        |
|-------------------------------------------|----------------------------------------------------------------------|
| an item has no fields                     | the column `item`. Otherwise a query may still name the whole `item` |
| a result has no fields                    | the column `value`                                                   |
| a result is a table or a list of records  | a row for each of its rows, and one empty row if it has none         |
| a result only repeats or fills in a field | one column, which a failed item has too                              |
| a result changes a field, such as `text`  | the result's as `text`, and the item's as `item_text`                |
| a field is called `item` or `error`       | that field under its name, and ours as `task_item` or `task_error`   |
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from types import MappingProxyType
from typing import Any, Literal, NamedTuple

from planact.core.data.files import File
from planact.core.data.json import Json, JsonObject
from planact.core.data.tables import as_records, is_table, warnings_of
from planact.core.errors import ToolError
from planact.core.tables.notes import Note
from planact.core.tables.records import (
    VALUE,
    Fields,
    Heading,
    Records,
    Selection,
    as_record,
    declared_names,
    has_fields,
    record_types,
    value_under,
)
from planact.core.tables.types import Types, entry_types, field_types, merged

ITEM = "item"
ERROR = "error"
FIRST_ITEM = "first_item"
"""In a stage: the item of the first fan-out in its line. It is a column if it has no fields of its own."""


class ItemOutcome(NamedTuple):
    item: Json
    result: Json = None
    """None unless the item succeeded."""
    error: str | None = None
    earlier: Mapping[str, Json] = MappingProxyType({})
    """In a later stage: the fields of the items that this one was made from."""
    first: Json = None
    """In a later stage: the first of those items."""


@dataclass
class _Column:
    """Where a column's cells come from."""

    of_item: Sequence[str] = ()
    """The spellings of the item's field."""
    of_result: Sequence[str] = ()
    """Those of the result's field, which counts where the item's is empty."""
    whole: Literal["item", "first", "result", "error"] | None = None
    types: Types = None
    is_shown: bool = True


@dataclass
class _Survey:
    """What one pass over the outcomes finds."""

    item_fields: Fields = field(default_factory=Fields)
    result_fields: Fields = field(default_factory=Fields)
    changed: set[str] = field(default_factory=set)
    """The fields, in lower case, for which some result has another value than its item."""
    filled: set[str] = field(default_factory=set)
    """Those for which some item has a value."""
    has_errors: bool = False
    has_results: bool = False
    has_empty_lists: bool = False
    has_several_rows: bool = False
    warnings: dict[str, None] = field(default_factory=dict)


class FanOutRecords(Records):
    def __init__(
        self,
        outcomes: Callable[[], Iterable[ItemOutcome]],
        item_types: Types = None,
        result_types: Types = None,
        *,
        items_from: str = "",
        earlier_types: Types = None,
        items_keep_names: bool = False,
        files: Iterable[File] = (),
    ) -> None:
        """`outcomes` gives them anew at each call, in the items' order. The types are those of one item or result.

        `items_from` is the path of the items' table. With `items_keep_names`, as for a user's own file, the result's
        field gets another name if the two clash, and a result fills the empty cells of a column that it changes.
        """
        super().__init__(list, files=files)
        self._outcomes = outcomes
        self._whole_item_types = item_types
        self._item_types = (earlier_types or {}) | (item_types if isinstance(item_types, dict) else {ITEM: item_types})
        self._whole_result_types = result_types
        self._items_from = items_from
        self._items_keep_names = items_keep_names

    @cached_property
    def _survey(self) -> _Survey:
        survey = _Survey(has_several_rows=isinstance(entry_types(self._whole_result_types), dict))
        if isinstance(self._whole_item_types, dict):
            survey.item_fields.add(dict.fromkeys(declared_names(self._item_types)), is_record=False)
        declared = self._whole_result_types
        declared = entry_types(declared) if survey.has_several_rows else declared
        results = Fields()
        for outcome in self._outcomes():
            given = _item_record(outcome)
            survey.item_fields.add(given)
            survey.has_errors = survey.has_errors or outcome.error is not None
            own = {name.lower(): value for name, value in given.items() if value not in (None, "")}
            survey.filled.update(own)
            _survey_result(survey, results, outcome.result, own)
        # The schema's order is the user's, but a type that only some values had must not put its field first.
        found = [name for spellings in results.columns().values() for name in spellings]
        names = declared_names(declared)
        survey.result_fields.add(dict.fromkeys(names if set(found) <= set(names) else ()), is_record=False)
        survey.result_fields.extend(results)
        if not survey.has_several_rows and survey.has_empty_lists:
            survey.result_fields.add({VALUE: None})
        survey.result_fields.add(dict.fromkeys(names), is_record=False)
        return survey

    @cached_property
    def _columns(self) -> dict[str, _Column]:
        survey, columns = self._survey, dict[str, _Column]()
        declared = self._whole_result_types
        row_types = record_types(entry_types(declared) if survey.has_several_rows else declared)
        items, results = survey.item_fields.columns(), survey.result_fields.columns()
        namesakes = {name.lower(): name for name in reversed(results)}
        unmerged = dict(results)
        aliases: dict[str, _Column] = {}
        for name, spellings in items.items():
            own = _Column(spellings, types=_types_under(self._item_types, spellings))
            twin = namesakes.pop(name.lower(), None)
            if twin is None:
                columns[name] = own
                continue
            is_filled, is_changed = name.lower() in survey.filled, name.lower() in survey.changed
            both = _Column(
                spellings, results[twin], types=own.types if is_filled else _types_under(row_types, results[twin])
            )
            if is_changed and not self._items_keep_names:
                columns[_free(f"item_{name}", [*items, *results, *columns])] = own
                continue
            columns[name] = both
            aliases[f"item_{name}"] = _Column(spellings, types=own.types, is_shown=False)
            if not is_changed:
                del unmerged[twin]
        for name, spellings in unmerged.items():
            clashes = self._items_keep_names and name.lower() in map(str.lower, columns)
            called = _free(f"{name}_{len(columns) + 1}", columns) if clashes else name
            columns[called] = _Column(of_result=spellings, types=_types_under(row_types, spellings))
        return self._with_our_own(columns, aliases)

    def _with_our_own(self, columns: dict[str, _Column], aliases: dict[str, _Column]) -> dict[str, _Column]:
        taken = {name.lower(): name for name in columns}
        columns[_free("task_error", columns) if ERROR in taken else ERROR] = _Column(whole="error", types="text")
        whole_item = _Column(whole="item", types=self._whole_item_types, is_shown=False)
        aliases |= {ITEM: whole_item, "task_item": whole_item}
        aliases[FIRST_ITEM] = _Column(whole="first", is_shown=False)
        aliases["task_error"] = _Column(whole="error", types="text", is_shown=False)
        if ERROR in taken:
            theirs = columns[taken[ERROR]]
            aliases[_own_error(theirs)] = _Column(theirs.of_item, theirs.of_result, types=theirs.types, is_shown=False)
        if self._survey.has_several_rows:
            aliases[VALUE] = _Column(whole="result", types=self._whole_result_types, is_shown=False)
        shown = set(map(str.lower, columns))
        return columns | {name: column for name, column in aliases.items() if name.lower() not in shown}

    @property
    def heading(self) -> Heading:
        columns, survey = self._columns, self._survey
        ambiguous = {}
        for name, column in columns.items():
            if name.lower() == ERROR and column.whole is None and survey.has_errors:
                ambiguous[name] = (
                    f"The column name {name!r} is ambiguous, since some items failed: write task_error for why they "
                    f"did, or {_own_error(column)} for the field of that name."
                )
        return Heading(
            [name for name, column in columns.items() if column.is_shown],
            [name for name, column in columns.items() if not column.is_shown],
            is_open=not survey.has_results and not declared_names(self._whole_result_types),
            ambiguous=ambiguous,
            copied=[name for name, column in columns.items() if column.of_item and not column.of_result],
            copied_from=self._items_from,
            item_fields={
                each.of_item[0]: name for name, each in columns.items() if each.of_item and not each.of_result
            },
        )

    def select(self, names: Sequence[str], *, shares_texts: bool = False) -> Selection:
        columns = {name: self._columns.get(name, _Column()) for name in names}
        # A query that names `value` unnests each list by itself, and so gets one row for each item.
        is_by_item = any(column.whole == "result" for column in columns.values())
        if is_by_item and (inner := next((name for name, each in columns.items() if each.of_result), None)):
            raise ToolError(
                f"Each item has several rows, so use either their columns, such as {inner!r}, or the whole list in "
                "`value`, and not both."
            )
        types = {name: column.types for name, column in columns.items()}
        notes = [Note(warning.rstrip("."), warn=True) for warning in self._survey.warnings]
        rows = Records(lambda: self._records(columns, is_by_item), types, names=names, notes=notes, files=self._files)
        return rows.select(names, shares_texts=shares_texts)

    def column_of_result(self, field: str) -> str | None:
        """The column that shows a field of the results. A result with no fields has the field ""."""
        shown = (name for name, each in self._columns.items() if each.is_shown and (field or VALUE) in each.of_result)
        return next(shown, None)

    def item_of_each_row(self) -> Iterator[int]:
        """The position of the item that each row belongs to."""
        for position, outcome in enumerate(self._outcomes()):
            yield from [position] * len(self._result_rows(outcome.result))

    def _records(self, columns: dict[str, _Column], is_by_item: bool) -> Iterator[JsonObject]:
        for outcome in self._outcomes():
            given = _item_record(outcome)
            wholes = {"item": outcome.item, "result": as_records(outcome.result), "error": outcome.error}
            wholes["first"] = outcome.item if outcome.first is None else outcome.first
            for row in [{}] if is_by_item else self._result_rows(outcome.result):
                yield {
                    name: wholes[each.whole] if each.whole else _cell(each, given, row)
                    for name, each in columns.items()
                }

    def _result_rows(self, result: Json) -> list[JsonObject]:
        if is_table(result) or _is_list_of_records(result) or (result == [] and self._survey.has_several_rows):
            return list(map(as_record, as_records(result))) or [{}]
        return [as_record(result)]


def expected_heading(item: Heading | None, result_types: Types, items_from: str = "") -> Heading:
    """The names that a fan-out's table will have, before it has run. `item` is None if its items are not known yet."""
    row_types = entry_types(result_types) if isinstance(result_types, list) else result_types
    given = [ITEM if name == VALUE else name for name in item.columns] if item else []
    made = declared_names(row_types) if isinstance(row_types, dict) else [] if result_types is None else [VALUE]
    shown = {name.lower(): name for name in [*given, *made, ERROR]}
    further = [ITEM, VALUE, FIRST_ITEM, "task_item", "task_error", "result_error", *(f"item_{name}" for name in given)]
    return Heading(
        list(shown.values()),
        [name for name in further if name.lower() not in shown],
        is_open=item is None or item.is_open or not made or (isinstance(row_types, dict) and "*" in row_types),
        copied=[name for name in given if name.lower() not in map(str.lower, made)],
        copied_from=items_from,
    )


def _survey_result(survey: _Survey, fields: Fields, result: Json, own: Mapping[str, Json]) -> None:
    """`own` has the item's values, by their names in lower case."""
    if result is None:
        return
    if is_table(result) and result.get("truncated"):
        raise ToolError(f"An item's result holds only the first {len(result['rows']):,} rows of its query; narrow it.")
    survey.warnings.update(dict.fromkeys(warnings_of(result)))
    if is_table(result):
        fields.add(dict.fromkeys(as_records(result | {"rows": [result["columns"]]})[0]))
    is_several = is_table(result) or _is_list_of_records(result)
    survey.has_several_rows = survey.has_several_rows or is_several
    if result == []:  # Only the other results tell whether it is a list of records.
        survey.has_empty_lists = True
        return
    survey.has_results = True
    for row in map(as_record, as_records(result) if is_several else [result]):
        fields.add(row)
        for name, value in row.items():
            if name.lower() in own and not _is_same(own[name.lower()], value):
                survey.changed.add(name.lower())


def _is_same(given: Json, value: Json) -> bool:
    """A tool that was given the text "7" may give back the number."""
    return bool(given == value or (isinstance(given, str) and type(value) in (int, float) and given == str(value)))


def _is_list_of_records(result: Json) -> bool:
    return isinstance(result, list) and bool(result) and all(map(has_fields, result))


def _item_record(outcome: ItemOutcome) -> JsonObject:
    if has_fields(outcome.item):
        return {**outcome.earlier, **outcome.item}
    return (
        dict(outcome.earlier) if outcome.item is None and outcome.earlier else {**outcome.earlier, ITEM: outcome.item}
    )


def _cell(column: _Column, item: JsonObject, result: JsonObject) -> Any:
    own = value_under(item, column.of_item)
    made = value_under(result, column.of_result) if own is None or own == "" else None
    return own if made is None else made


def _types_under(types: Types, spellings: Sequence[str]) -> Types:
    return merged(*(field_types(types, spelling) for spelling in spellings))


def _own_error(column: _Column) -> str:
    return "result_error" if column.of_result else "item_error"


def _free(name: str, taken: Iterable[str]) -> str:
    lowered = set(map(str.lower, taken))
    while name.lower() in lowered:
        name += "_"
    return name
