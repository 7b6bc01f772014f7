"""Records as the rows of a table. They are read only when they are needed, and only the columns that are."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from planact.core.data.files import NAME_KEY, File
from planact.core.data.json import Json, JsonObject
from planact.core.data.tables import as_records, distinct_names, is_table, warnings_of
from planact.core.tables.columns import Column
from planact.core.tables.notes import Note
from planact.core.tables.spool import Batch, Row, Spool
from planact.core.tables.types import EVERY_FIELD, Types, entry_types, field_types, merged, restored

VALUE = "value"
"""The column for what has no fields, such as the entries of a list of numbers."""
MAX_COLUMNS = 2000  # It is SQLite's own limit.


@dataclass(frozen=True)
class Heading:
    """The names that a query may use for a table's columns."""

    columns: Sequence[str] = ()
    hidden: Sequence[str] = ()
    """Further names, which `*` leaves out."""
    is_open: bool = False
    """Whether it may have other columns too, as a table with no rows does, or the result of a task yet to run."""
    ambiguous: Mapping[str, str] = field(default_factory=dict)
    """The names that could mean two things, each with a sentence that offers both spellings."""
    copied: Sequence[str] = ()
    """In a fan-out's table: the columns of its items."""
    copied_from: str = ""
    """The table that those items are the rows of, such as "inputs.tickets"."""
    item_fields: Mapping[str, str] = field(default_factory=dict)
    """For each field of the items: the column that has it, and so is what `item ->> 'field'` means."""


@dataclass
class Selection:
    """Some columns of a table, once their types are known."""

    columns: list[Column]
    notes: list[Note]
    cells: Callable[[], Iterator[Batch]]
    """The cells as they came, which each column can convert."""
    count: int
    """The number of rows."""
    has_typed_cells: bool = False
    """Whether the source tells a number from text, as a workbook does and a CSV file does not."""

    def values(self) -> Iterator[list[list[Any]]]:
        for batch in self.cells():
            yield [column.convert(cells) for column, cells in zip(self.columns, batch, strict=True)]


class Records:
    def __init__(
        self,
        read: Callable[[], Iterable[JsonObject]],
        types: Types = None,
        *,
        names: Sequence[str] | None = None,
        notes: Sequence[Note] = (),
        files: Iterable[File] = (),
    ) -> None:
        """`read` gives the records anew at each call, and `types` are those of one record.

        Without `names`, the records are read once more to find their fields.
        """
        self._read = read
        self._types = types
        self._names = names
        self._notes = notes
        self._files = {file: file for file in files}

    @classmethod
    def of(cls, value: Json, types: Types = None, files: Iterable[File] = (), notes: Sequence[Note] = ()) -> "Records":
        """Any result as a table. An object is one row, and what has no fields goes in the column `value`."""
        names = distinct_names(map(str, value["columns"])) if is_table(value) else None
        notes = [*notes, *(Note(warning.rstrip("."), warn=True) for warning in warnings_of(value))]
        value = as_records(value)
        entries = value if isinstance(value, list) else [] if value is None else [value]
        types = entry_types(types) if isinstance(value, list) or (value is None and isinstance(types, list)) else types
        records = [as_record(entry) for entry in entries]
        return cls(lambda: records, record_types(types), names=names, notes=notes, files=files)

    @cached_property
    def _spellings(self) -> dict[str, list[str]]:
        """Each column, with the fields that it is made of."""
        if self._names is not None:
            return {name: [name] for name in self._names}
        fields = Fields()
        for record in self._read():
            fields.add(record)
        fields.add(dict.fromkeys(declared_names(self._types)), is_record=False)
        return fields.columns()

    @property
    def heading(self) -> Heading:
        return Heading(list(self._spellings), is_open=not self._spellings)

    def select(self, names: Sequence[str], *, shares_texts: bool = False) -> Selection:
        """The cells of these columns. A name that the table does not have is an empty column."""
        if len(names) > MAX_COLUMNS:
            raise ValueError(f"it has {len(names):,} columns, and a table holds at most {MAX_COLUMNS:,}")
        spellings = [self._spellings.get(name, [name]) for name in names]
        types = [merged(*(field_types(self._types, spelling) for spelling in each)) for each in spellings]
        columns = [Column(name, declared) for name, declared in zip(names, types, strict=True)]
        spool = Spool(columns, self._rows(spellings, types), shares_texts=shares_texts)
        notes = [note for note in self._notes if not note.column or note.column in names]
        in_table = {way for column in columns for way in column.ways()}
        for column in columns:
            column.settle(in_table, {"."}, strict=False)
            notes += column.notes()
        return Selection(columns, notes, lambda: (batch for _, batch in spool.batches()), spool.count)

    def _rows(self, spellings: list[list[str]], types: list[Types]) -> Iterator[Row]:
        names = [each[0] for each in spellings]
        respelled = [(position, each) for position, each in enumerate(spellings) if len(each) > 1]
        typed = [(position, each) for position, each in enumerate(types) if each not in _AS_IN_JSON]
        for number, record in enumerate(self._read(), 1):
            cells = list(map(record.get, names))
            for position, each in respelled:
                cells[position] = value_under(record, each)
            for position, declared in typed:
                cells[position] = restored(cells[position], declared, self._files)
            yield number, cells


_AS_IN_JSON = (None, "text", "integer", "boolean")


class Fields:
    """The fields of many records. `Total` and `total` are one column, unless some record has both."""

    def __init__(self) -> None:
        self._seen: dict[str, None] = {}
        self._distinct: set[str] = set()
        self._last: list[str] = []

    def add(self, record: Mapping[str, Any], *, is_record: bool = True) -> None:
        if (names := list(record)) == self._last:
            return
        self._last = names
        self._seen.update(dict.fromkeys(names))
        lowered = set[str]()
        for name in map(str.lower, names if is_record else ()):
            (self._distinct if name in lowered else lowered).add(name)

    def extend(self, other: "Fields") -> None:
        self._seen |= other._seen
        self._distinct |= other._distinct

    def columns(self) -> dict[str, list[str]]:
        """Each column, with its spellings. It is called by the first."""
        groups: dict[str, list[str]] = {}
        for name in self._seen:
            groups.setdefault(name if name.lower() in self._distinct else name.lower(), []).append(name)
        return {spellings[0]: spellings for spellings in groups.values()}


def value_under(record: Mapping[str, Any], spellings: Sequence[str]) -> Any:
    return next((record[name] for name in spellings if name in record), None)


def as_record(entry: Json) -> JsonObject:
    if has_fields(entry):
        record: JsonObject = entry
        return record
    return {} if entry is None else {VALUE: entry}


def has_fields(value: Json) -> bool:
    """A file's reference is an object too, but it is one value."""
    return isinstance(value, dict) and NAME_KEY not in value


def record_types(types: Types) -> Types:
    """The types of what `as_record` gives."""
    return types if types is None or isinstance(types, dict) else {VALUE: types}


def declared_names(types: Types) -> list[str]:
    return [name for name in types if name != EVERY_FIELD] if isinstance(types, dict) else []
