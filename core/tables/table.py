"""The public Table."""

import os
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from decimal import Decimal
from importlib import import_module
from pathlib import Path
from typing import Any, Literal, Self

from planact.core.data.files import File
from planact.core.data.json import Json
from planact.core.data.tables import distinct_names, is_table
from planact.core.data.values import KnowsItsTypes, to_json
from planact.core.errors import ConfigError, NotFoundError, expect, unknown
from planact.core.tables.marks import Mark, Marks, Place
from planact.core.tables.notes import Note
from planact.core.tables.records import Records, Selection
from planact.core.tables.spellings import Spellings
from planact.core.tables.types import INTEGER_AS_TEXT, Types, places_of
from planact.core.tables.writing.grid import Grid, text_of


class Table(KnowsItsTypes):
    """Rows whose columns have types: `Table(records)`, `Table(frame)` or `Table.read("tickets.xlsx")`.

    Give it to a run among the `inputs`, return it from a tool, or get one from `result.table()`.
    """

    columns: list[str]
    rows: list[dict[str, Any]]
    """Python's own values, such as Decimal, date and timedelta. An empty cell is None."""
    types: dict[str, Types]
    """Each column's type, such as "integer" or "date"."""
    remarks: list[Note]
    _origin: Path | None = None
    _marks: Marks | None = None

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
    def read(
        cls,
        source: str | os.PathLike[str] | File,
        sheet: str | None = None,
        *,
        encoding: str | None = None,
        decimal: Literal[".", ","] | None = None,
        day_first: bool | None = None,
    ) -> Self:
        """From a CSV, TSV, Excel, ods, Parquet or JSON file. A folder or a glob gives the columns `name` and `file`.

        `encoding`, `decimal` and `day_first` settle what a file leaves open. Whatever may make a figure wrong is
        issued as a warning, and `notes` has all that was left out or guessed.
        """
        from planact.core.tables.reading.reader import checked_conventions

        expect("Table.read", source, str | os.PathLike | File, "a path or a File")
        expect("Table.read: sheet", sheet, str | None, "a sheet's name")
        table = cls.from_source(source, sheet, checked_conventions("Table.read()", encoding, decimal, day_first))
        name = source.label if isinstance(source, File) else os.fspath(source)
        for note in table.remarks:
            if note.warn or note.tell_user:
                warnings.warn(f"{name}: {note}.", stacklevel=2)
        return table

    @classmethod
    def from_source(
        cls, source: str | os.PathLike[str] | File, sheet: str | None, given: Any, strict: bool = True
    ) -> Self:
        """As `read`, with no warnings. Without `strict`, a column that could be read in two ways stays text."""
        from planact.core.documents.folders import folder_rows, is_collection
        from planact.core.tables.reading.reader import bytes_of, one_table

        if source == "":
            raise ConfigError("A table's path is empty.")
        if not isinstance(source, File) and is_collection(source):
            if sheet is not None:
                raise ConfigError(f"{os.fspath(source)} stands for several files, so it has no sheet {sheet!r}.")
            rows = folder_rows(source)
            for row in rows:
                row["file"].encoding = given.encoding
            return cls.from_rows(list(map(dict, rows)), {"name": "text", "file": "file"})
        name = source.label if isinstance(source, File) else os.path.expanduser(source)  # noqa: PTH111
        try:
            data = source.data if isinstance(source, File) else bytes_of(Path(name))
            table = cls.from_selection(one_table(data, name, sheet, given, strict=strict).selection())
        except (ValueError, OSError) as error:
            cause = str(getattr(error, "strerror", None) or error).rstrip(".")
            raise ConfigError(f"{name} cannot be read: {cause}.") from None
        table._origin = None if isinstance(source, File) else Path(name).absolute()
        return table

    @classmethod
    def from_rows(cls, rows: list[dict[str, Any]], types: dict[str, Types], notes: Sequence[Note] = ()) -> Self:
        """From values that already have these types, which name every column."""
        table = cls.__new__(cls)
        table.columns, table.types, table.rows = list(types), types, rows
        table.remarks, table._spellings = list(notes), {}
        return table

    @classmethod
    def from_json(cls, value: Json, types: Types = None, files: Iterable[File] = ()) -> Self:
        """A recorded value as a table. An object is one row, and what has no fields goes in the column `value`."""
        return cls.from_records(Records.of(value, types, files))

    @classmethod
    def from_records(cls, records: Records) -> Self:
        return cls.from_selection(records.select(records.heading.columns, shares_texts=True))

    @classmethod
    def from_selection(cls, selection: Selection) -> Self:
        table = cls.__new__(cls)
        table._fill(selection)
        return table

    def _fill(self, selection: Selection) -> None:
        self.columns = [column.name for column in selection.columns]
        self.types = {column.name: column.type for column in selection.columns}
        self.rows = [] if self.columns else [{} for _ in range(selection.count)]
        self.remarks = selection.notes
        self._spellings = {
            column.name: Spellings(column, has_typed_cells=selection.has_typed_cells) for column in selection.columns
        }
        for batch in selection.cells():
            values = [column.convert(cells) for column, cells in zip(selection.columns, batch, strict=True)]
            for spellings, cells, converted in zip(self._spellings.values(), batch, values, strict=True):
                spellings.add(len(self.rows), cells, converted)
            self.rows += (dict(zip(self.columns, row, strict=True)) for row in zip(*values, strict=True))

    @property
    def notes(self) -> list[str]:
        """What was left out, converted or guessed when the table was made."""
        return list(map(str, self.remarks))

    def records(self) -> Records:
        """The table as SQL reads it."""
        notes = [note for note in self.remarks if note.warn]
        return Records(lambda: self.rows, self.types, names=self.columns, notes=notes)

    def with_marks(self, of_row: Callable[[int], Mapping[str, Mark]], *, has_doubts: bool) -> Self:
        """`of_row` gives the marks of a row, by its present position, when they are asked for."""
        self._marks = Marks(self.rows, of_row, has_doubts=has_doubts)
        return self

    def place(self, row: int, column: str) -> Place | None:
        """Where a value that a map step extracted stands in its item. Rows count from 0."""
        return self._mark(row, column).place

    def doubt(self, row: int, column: str) -> str | None:
        """Why such a value is in doubt, if it is."""
        return self._mark(row, column).doubt

    def _mark(self, row: int, column: str) -> Mark:
        if column not in self.columns:
            raise NotFoundError(unknown("column", column, self.columns))
        return self._marks.of(self.rows[row]).get(column, Mark()) if self._marks else Mark()

    def __getstate__(self) -> dict[str, Any]:
        """A copy has the values, and not their marks, which are read from a run."""
        return vars(self) | {"_marks": None}

    def with_rows(self, positions: Sequence[int]) -> Self:
        """Some of its rows, in any order."""
        table = self.from_rows([self.rows[position] for position in positions], self.types, self.remarks)
        table._spellings = {name: spellings.of_rows(positions) for name, spellings in self._spellings.items()}
        table._marks = self._marks
        return table

    def as_written(self) -> "Table":
        """The table with each cell as its file had it, such as 1.234,50 € or n/a.

        A column of such cells has no type, so that the rules for text give it the same values again. If they would
        not, as when the user had to say what its cells mean, it is text.
        """
        by_column, spelled = {}, []
        for name in self.columns:
            cells, spellings = self._cells_as_written(name, keep_values=False), self._spellings.get(name)
            if spellings and spellings.has_values and not spellings.has_other_cells:
                cells = [None if cell is None else text_of(cell) for cell in cells]
                spelled.append(name)
            by_column[name] = cells
        rows = [dict(zip(self.columns, row, strict=True)) for row in zip(*by_column.values(), strict=True)]
        again = Table.from_records(Records(lambda: rows, names=spelled)).rows if spelled else []
        types = dict(self.types)
        for name in spelled:
            is_same = all(own.get(name) == other[name] for own, other in zip(self.rows, again, strict=True))
            types[name] = None if is_same and not self._spellings[name].has_typed_cells else "text"
        return self.from_rows(rows, types, self.remarks)

    def _cells_as_written(self, name: str, *, keep_values: bool) -> list[Any]:
        values = [row.get(name) for row in self.rows]
        return self._spellings[name].as_written(values, keep_values=keep_values) if name in self._spellings else values

    def encoded(self, suffix: str) -> bytes:
        """The bytes of a .csv, .tsv or .xlsx file. Raises ValueError, or ConfigError without the `data` extra."""
        from planact.core.tables.writing.formats import encoded

        names = list(dict.fromkeys([*self.columns, *(name for row in self.rows for name in row)]))
        by_column = [self._cells_as_written(name, keep_values=suffix == ".xlsx") for name in names]
        # In a text file, a cell that was read with a unit already has it in its spelling.
        spelled = {name for name, spellings in self._spellings.items() if spellings.has_values and suffix != ".xlsx"}
        types = [None if name in spelled else self.types.get(name) for name in names]
        marks = [self._marks.of(row) for row in self.rows] if self._marks and suffix == ".xlsx" else ()
        if self._marks and self._marks.has_doubts and suffix != ".xlsx":  # a text file has no way to mark a cell
            by_column.append([self._marks.doubts_of(row) for row in self.rows])
            names, types = distinct_names([*names, "doubts"]), [*types, "text"]
        return encoded(Grid(names, types, list(zip(*by_column, strict=True)), marks), suffix)

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Write a .csv, .tsv or .xlsx file, all at once or not at all, and return its path."""
        from planact.core.whole_files import write_whole

        expect("Table.save", path, str | os.PathLike, "a path")
        target = Path(os.path.expanduser(path))  # noqa: PTH111, since Path's raises for an unknown user
        try:
            if self._origin and self._origin.exists() and target.exists() and target.samefile(self._origin):
                raise ValueError("the table was read from it, and it may hold more than the table; choose another name")
            write_whole(target, self.encoded(target.suffix.lower()))
        except (ValueError, OSError) as error:
            raise ConfigError(f"Cannot write {target}: {getattr(error, 'strerror', None) or error}.") from None
        return target

    def with_types(self) -> tuple[object, Types]:
        forms = {name: as_json_number for name in self.columns if places_of(self.types.get(name)) is not None}
        forms |= {name: _as_digits for name in self.columns if self.types.get(name) == INTEGER_AS_TEXT}
        rows = self.rows
        if forms:
            rows = [row | {name: form(row.get(name)) for name, form in forms.items()} for row in rows]
        return rows, [{name: self.types.get(name) for name in self.columns}]

    def to_pandas(self) -> Any:
        """Decimals stay Decimals, and a column of whole numbers stays one even where it has empty cells."""
        try:
            pandas = import_module("pandas")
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


def _as_digits(value: Any) -> Any:
    return str(value) if type(value) is int else value


def as_json_number(value: Any) -> Any:
    """A Decimal as a float, if that has the same digits."""
    if isinstance(value, Decimal) and Decimal(repr(float(value))) == value:
        return float(value)
    return value
