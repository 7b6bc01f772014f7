"""The public Table."""

from collections.abc import Iterable, Iterator, Mapping
from decimal import Decimal
from typing import TYPE_CHECKING, Any, Self

from planact.core.data.files import File
from planact.core.data.json import Json
from planact.core.data.tables import is_table
from planact.core.data.values import KnowsItsTypes, to_json
from planact.core.errors import ConfigError
from planact.core.tables.notes import Note
from planact.core.tables.records import Records, Selection
from planact.core.tables.types import Types, places_of

if TYPE_CHECKING:
    import pandas


class Table(KnowsItsTypes):
    """Rows whose columns have types: `Table(records)`, `Table(frame)` or `Table.read("tickets.xlsx")`.

    Give it to a run among the `inputs`, return it from a tool, or get one from `result.table()`.
    """

    columns: list[str]
    rows: list[dict[str, Any]]
    """Python's own values, such as Decimal, date and timedelta. An empty cell is None."""
    types: dict[str, Types]
    """Each column's type, such as "integer" or "date"."""

    def __init__(self, rows: Iterable[Mapping[str, Any]] | Any = ()) -> None:
        """From records, or from a pandas, Polars or Arrow table. Text with no type is read as a CSV file's is."""
        wanted = "Table takes a list of dicts, or a pandas, Polars or Arrow table"
        if isinstance(rows, str | bytes | File) or hasattr(rows, "__fspath__"):
            raise ConfigError(f"{wanted}. For a file, use Table.read(…).")
        try:
            converted = to_json(rows)
            if not isinstance(converted.value, list) and not is_table(converted.value):
                raise ConfigError(f"{wanted}, not a value of type {type(rows).__name__}.")
            records = Records.of(converted.value, converted.types, converted.files)
            self._fill(records.select(records.heading.columns))
        except ValueError as error:
            raise ConfigError(f"These rows cannot be a Table: {error}.") from None

    @classmethod
    def from_json(cls, value: Json, types: Types = None, files: Iterable[File] = ()) -> Self:
        """A recorded value as a table. An object is one row, and what has no fields goes in the column `value`."""
        return cls.from_records(Records.of(value, types, files))

    @classmethod
    def from_records(cls, records: Records) -> Self:
        return cls.from_selection(records.select(records.heading.columns))

    @classmethod
    def from_selection(cls, selection: Selection) -> Self:
        table = cls.__new__(cls)
        table._fill(selection)
        return table

    def _fill(self, selection: Selection) -> None:
        self.columns = [column.name for column in selection.columns]
        self.types = {column.name: column.type for column in selection.columns}
        self.rows = [] if self.columns else [{} for _ in range(selection.count)]
        self._notes: list[Note] = selection.notes
        for values in selection.values():
            self.rows += (dict(zip(self.columns, row, strict=True)) for row in zip(*values, strict=True))

    @property
    def notes(self) -> list[str]:
        """What was left out, converted or guessed when the table was made."""
        return list(map(str, self._notes))

    def records(self) -> Records:
        """The table as SQL reads it."""
        notes = [note for note in self._notes if note.warn]
        return Records(lambda: self.rows, self.types, names=self.columns, notes=notes)

    def with_types(self) -> tuple[object, Types]:
        worked_out = [name for name in self.columns if places_of(self.types.get(name)) is not None]
        rows = self.rows
        if worked_out:
            rows = [row | {name: as_json_number(row.get(name)) for name in worked_out} for row in rows]
        return rows, [{name: self.types.get(name) for name in self.columns}]

    def to_pandas(self) -> "pandas.DataFrame":
        """Decimals stay Decimals, and a column of whole numbers stays one even where it has empty cells."""
        try:
            import pandas
        except ImportError:
            raise ConfigError("Table.to_pandas() needs pandas: run `pip install pandas`.") from None

        def series(name: str) -> Any:
            values = [row.get(name) for row in self.rows]
            classes = set(map(type, values))
            if classes == {int, type(None)}:
                fits = all(abs(value) < 2**63 for value in values if value is not None)
                return pandas.Series(values, dtype="Int64" if fits else object)
            return pandas.Series(values, dtype="boolean" if classes == {bool, type(None)} else None)

        return pandas.DataFrame({name: series(name) for name in self.columns})

    def __len__(self) -> int:
        return len(self.rows)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return iter(self.rows)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Table) and (self.columns, self.rows) == (other.columns, other.rows)

    def __repr__(self) -> str:
        names = ", ".join(self.columns[:12]) + (", …" if self.columns[12:] else "")
        return f"<Table of {len(self):,} row{'' if len(self) == 1 else 's'}: {names}>"


def as_json_number(value: Any) -> Any:
    """A Decimal as a float, if that has the same digits."""
    if isinstance(value, Decimal) and Decimal(repr(float(value))) == value:
        return float(value)
    return value
