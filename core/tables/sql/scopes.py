"""The names that are in reach at some place in a query, and which of them a column means."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, NamedTuple, Self

from sqlglot import exp

from planact.core.errors import ToolError, unknown

ITEM = "item"
WHOLE_ITEM = "task_item"


class Place(NamedTuple):
    """A column of one of the tables that were given."""

    table: str
    column: str


class Rank(IntEnum):
    """Of two fields with one name, the earlier is meant."""

    SHOWN = 0
    HIDDEN = 1
    GUESSED = 2
    """A name in the query that an open table may have."""


@dataclass(eq=False)
class Field:
    """A column that a table, a subquery or a table function offers."""

    name: str
    sql_name: str
    place: Place | None = None
    """In a table that was given."""
    made_of: list[Any] = field(default_factory=list)
    """In a subquery: the alias that selects it, in each arm of a UNION."""
    entry_of: Any = None
    """In `json_each`: the call whose `value` it is."""
    rank: Rank = Rank.SHOWN
    copied_from: str | None = None
    """For a column of a fan-out's items: the table of those, or "" if it has no name."""
    is_housekeeping: bool = False
    """Whether it is such as the `id` of `json_each`, which nobody means where a table has that name too."""
    problem: str = ""
    """Why its name may not be used."""

    def __deepcopy__(self, _: object) -> Self:
        return self


@dataclass
class Relation:
    """An entry of a FROM clause."""

    alias: str
    fields: list[Field]
    table: str = ""
    schema: str = ""
    is_known: bool = True
    item_fields: Mapping[str, str] = field(default_factory=dict)
    merged: set[str] = field(default_factory=set)
    """The columns that USING has made one with an earlier relation's."""


@dataclass
class Scope:
    outer: "Scope | None"
    tables: dict[str, list[Field] | None]
    """Those that WITH defines. One whose columns are not known is None."""
    relations: list[Relation] = field(default_factory=list)
    outputs: list[Field] = field(default_factory=list)


def meant(name: str, node: Any, scope: Scope, worst: Rank) -> tuple[Relation, Field] | None:
    """The field of that name among a scope's tables. Raises ToolError if there are several."""
    found = [
        (relation, each)
        for relation in scope.relations
        if node.table.lower() in ("", relation.alias.lower())
        if not (node.db and relation.schema) or node.db.lower() == relation.schema.lower()
        if node.table or name.lower() not in relation.merged
        for each in called(relation.fields, name)
        if each.rank <= worst
    ]
    if not found:
        return None
    best = min(each.rank for _, each in found)
    found = [(relation, each) for relation, each in found if each.rank == best]
    found = [(relation, each) for relation, each in found if not each.is_housekeeping] or found
    # A fan-out's copy of a column is no second meaning beside the table that it was copied from.
    origins = {each.copied_from or relation.table.lower() for relation, each in found}
    originals = [(relation, each) for relation, each in found if each.copied_from is None]
    if len(origins) == 1 and len(originals) <= 1 and len(originals) < len(found) and "" not in origins:
        return (originals or found)[0]
    if len(found) > 1 and best != Rank.GUESSED:
        spellings = " or ".join(f"{_written(relation.alias)}.{_written(each.name)}" for relation, each in found)
        raise ToolError(f"The column name {name!r} is ambiguous: write {spellings}.")
    return found[0]


def called(fields: list[Field], name: str) -> list[Field]:
    """SQL ignores case, so it counts only where two columns differ by nothing else."""
    alike = [each for each in fields if each.name.lower() == name.lower()]
    return [each for each in alike if each.name == name][:1] or alike


def reads_into_item(node: Any, scopes: list[Scope]) -> bool:
    """`item ->> 'name'` means a fan-out's whole item, even if the item has a field that is called `item`."""
    is_read_into = isinstance(node.parent, exp.JSONExtract | exp.JSONExtractScalar) and node.arg_key == "this"
    if not is_read_into or node.name.lower() != ITEM:
        return False
    relations = (relation for scope in scopes for relation in scope.relations)
    named = [relation for relation in relations if node.table.lower() in ("", relation.alias.lower())]
    return any(each.name == WHOLE_ITEM and each.rank != Rank.GUESSED for relation in named for each in relation.fields)


def field_of_item(node: Any, relation: Relation) -> Field | None:
    """The column that `item ->> 'name'` stands for. It has a type, which the text inside the item's JSON has not."""
    if not isinstance(node.parent, exp.JSONExtractScalar) or not node.parent.expression.is_string:
        return None
    column = relation.item_fields.get(node.parent.expression.name.removeprefix("$."))
    return next((each for each in relation.fields if each.name == column), None)


def is_text_in_double_quotes(node: Any) -> bool:
    """SQLite takes any unknown "name" for text, so a misspelt column would sum to 0. After = or LIKE it is meant so."""
    is_compared = isinstance(node.parent, exp.EQ | exp.NEQ | exp.GTE | exp.LTE | exp.Like)
    return bool(node.this.quoted and not node.table and is_compared and node.arg_key == "expression")


def no_such_column(node: Any, scopes: list[Scope]) -> ToolError:
    relations = [relation for scope in scopes for relation in scope.relations]
    if node.table and node.table.lower() not in {relation.alias.lower() for relation in relations}:
        return ToolError(unknown("table", node.table, {relation.alias for relation in relations}))
    named = [relation for relation in relations if node.table.lower() in ("", relation.alias.lower())]
    known = {each.name for relation in named for each in relation.fields if each.rank == Rank.SHOWN}
    cure = " Text goes in 'single quotes'." if node.this.quoted else ""
    return ToolError(unknown("column", node.name, known) + cure)


def outwards(scope: Scope | None) -> Iterator[Scope]:
    while scope:
        yield scope
        scope = scope.outer


def _written(name: str) -> str:
    return name if name.isidentifier() else '"' + name.replace('"', '""') + '"'
