"""An xlsx workbook with a frozen header, fitted widths, and a sheet for each column of lists."""

import io
import math
import re
import unicodedata
import zipfile
from collections.abc import Iterator
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any

from planact.core.data.tables import distinct_names
from planact.core.errors import require
from planact.core.tables.marks import Mark
from planact.core.tables.records import Fields, as_record, has_fields, record_types, value_under
from planact.core.tables.types import Types, entry_types, field_types, merged, name_of, unit_of
from planact.core.tables.writing.grid import Grid, text_of
from planact.core.tables.writing.saved_types import with_saved_types

_MOST_ROWS = 1_048_575
_MOST_COLUMNS = 16_384
_MOST_CHARACTERS = 32_767
_MOST_SHEETS = 50
_MOST_NOTES = 50_000  # A spreadsheet with more is slow to open, so then only the doubts get one.
_LONGEST_NOTE = 2_000
_DOUBTED = "FFFFE699"
_MOST_DIGITS = 15  # A spreadsheet rounds a number that has more.
_FIRST_DAY = date(1900, 3, 1)  # Spreadsheets disagree about the days before it.
_MEASURED_ROWS = 1000
_WIDTHS = 8, 60
_MAIN_SHEET = "Sheet"
_NOT_IN_XML = re.compile(r"[\x00-\x08\x0b-\x1f]|_(?=x[0-9A-Fa-f]{4}_)")
_NOT_CHARACTERS = re.compile(r"[\ud800-\udfff\ufffe\uffff]")
_NOT_IN_TITLES = re.compile(r"[\[\]:*?/\\'\x00-\x1f]")
_FORMATS: dict[type, str] = {
    date: "yyyy-mm-dd",
    datetime: "yyyy-mm-dd hh:mm:ss",
    time: "hh:mm:ss",
    timedelta: "[h]:mm:ss",
}


def workbook_bytes(grid: Grid) -> bytes:
    """The same table always gives the same bytes. Raises ValueError, or ConfigError without the `data` extra."""
    openpyxl = require("openpyxl", "data", "Writing an xlsx file")
    sheets = _sheets(grid)
    for each in sheets.values():
        _check_size(each)
    book = openpyxl.Workbook(write_only=True)
    for title, each in sheets.items():
        _add_sheet(openpyxl, book.create_sheet(title), each)
    book.save(saved := io.BytesIO())
    return _repacked(saved, list(sheets.values()))


def _sheets(grid: Grid) -> dict[str, Grid]:
    """A list of records would be unreadable in a cell, so the cell only says where its rows are."""
    sheets = {_MAIN_SHEET: grid}
    rows, types = [list(row) for row in grid.rows], list(grid.types)
    for position, name in enumerate(grid.names):
        lists = [row[position] for row in rows if isinstance(row[position], list)]
        if not any(lists) or len(sheets) == _MOST_SHEETS:
            continue
        title = distinct_names([*sheets, _NOT_IN_TITLES.sub("_", name)[:26]])[-1]
        sheets[title] = _entries(grid, position)
        has_records = any(has_fields(entry) for entries in lists for entry in entries)
        if has_records or any(len(text_of(entries)) > _MOST_CHARACTERS for entries in lists):
            types[position] = "text"
            for row in rows:
                if isinstance(entries := row[position], list):
                    row[position] = f"{len(entries):,} on the sheet {title}" if entries else None
    return sheets | {_MAIN_SHEET: Grid(grid.names, types, rows, grid.marks)}


def _entries(grid: Grid, position: int) -> Grid:
    """A row for each entry of a column's lists, with the number and the first cell of the row that it belongs to."""
    keys = [0] if position > 0 and not isinstance(grid.types[0], list) else []
    fields, owned = Fields(), []
    for number, row in enumerate(grid.rows, 2):  # That is its number in the spreadsheet, under the header.
        for entry in map(as_record, row[position]) if isinstance(row[position], list) else ():
            fields.add(entry)
            owned.append(([number, *(row[key] for key in keys)], entry))
    columns = fields.columns()
    rows = [[*owner, *(value_under(entry, spellings) for spellings in columns.values())] for owner, entry in owned]
    declared = record_types(entry_types(grid.types[position]))
    found = [_types_in(rows, at) for at in range(1 + len(keys), len(rows[0]))]
    types = [field_types(declared, name) or own for name, own in zip(columns, found, strict=True)]
    names = distinct_names(["row", *(grid.names[key] for key in keys), *columns])
    return Grid(names, ["integer", *(grid.types[key] for key in keys), *types], rows)


def _types_in(rows: list[list[Any]], position: int) -> Types:
    return merged(*map(name_of, {type(row[position]) for row in rows}))


def _check_size(grid: Grid) -> None:
    if len(grid.rows) > _MOST_ROWS or len(grid.names) > _MOST_COLUMNS:
        raise ValueError(f"a workbook holds at most {_MOST_ROWS:,} rows; write a .csv file instead")
    for number, row in enumerate(grid.rows, 1):
        for name, value in zip(grid.names, row, strict=True):
            if isinstance(value, str | list | dict) and len(_escaped(text_of(value))) > _MOST_CHARACTERS:
                limit = f"the {_MOST_CHARACTERS:,} characters that a workbook's cell holds"
                raise ValueError(f"{name!r} in row {number} is longer than {limit}; write a .csv file instead")


def _add_sheet(openpyxl: Any, sheet: Any, grid: Grid) -> None:
    letter = openpyxl.utils.get_column_letter
    for position, width in enumerate(_widths(grid), 1):
        sheet.column_dimensions[letter(position)].width = width
    sheet.freeze_panes = "A2"
    if grid.names:
        sheet.auto_filter.ref = f"A1:{letter(len(grid.names))}{len(grid.rows) + 1}"

    def cell(value: Any, unit: str = "") -> Any:
        if value is None or isinstance(value, bool) or (type(value) is int and not unit and _fits_a_cell(value)):
            return value
        if not _fits_a_cell(value):
            made = openpyxl.cell.WriteOnlyCell(sheet, _escaped(text_of(value)))
            made.data_type = "s"  # This keeps it from being a formula or an error.
        elif type(value) in _FORMATS:
            made = openpyxl.cell.WriteOnlyCell(sheet, value)
            made.number_format = _FORMATS[type(value)]
        else:
            made = openpyxl.cell.WriteOnlyCell(sheet, text_of(value))  # openpyxl would drop a float's 17th digit.
            made.data_type, made.number_format = "n", _number_format(value, unit)
        return made

    header = [cell(name) for name in grid.names]
    for heading in header:
        heading.font = openpyxl.styles.Font(bold=True)
    sheet.append(header)
    units = [unit_of(types) for types in grid.types]
    positions = {name: position for position, name in enumerate(grid.names)}
    shows_places = sum(map(len, grid.marks)) <= _MOST_NOTES
    for number, row in enumerate(grid.rows):
        cells = list(map(cell, row, units))
        for name, mark in grid.marks[number].items() if grid.marks else ():
            if mark.doubt or shows_places:
                cells[positions[name]] = _marked(openpyxl, sheet, cells[positions[name]], mark)
        sheet.append(cells)


def _marked(openpyxl: Any, sheet: Any, cell: Any, mark: Mark) -> Any:
    """A note says where its value was found, or why it is in doubt. A doubted one is yellow as well."""
    cell = cell if isinstance(cell, openpyxl.cell.Cell) else openpyxl.cell.WriteOnlyCell(sheet, cell)
    text = _escaped((mark.doubt or str(mark.place))[:_LONGEST_NOTE])
    cell.comment = openpyxl.comments.Comment(text, "planact", height=110, width=360)
    if mark.doubt:
        cell.fill = openpyxl.styles.PatternFill("solid", fgColor=_DOUBTED)
    return cell


def _fits_a_cell(value: Any) -> bool:
    """Whether a workbook has a type that holds this value exactly. Any other is saved as text."""
    if isinstance(value, float):
        return math.isfinite(value)
    if isinstance(value, int):
        return len(str(abs(value))) <= _MOST_DIGITS
    if isinstance(value, Decimal):
        return value.is_finite() and len(text_of(value).replace(".", "").lstrip("-0").rstrip("0")) <= _MOST_DIGITS
    if isinstance(value, timedelta):
        return value >= timedelta(0) and value.microseconds % 1000 == 0
    if isinstance(value, datetime | time) and (value.tzinfo or value.microsecond % 1000):
        return False
    if isinstance(value, date):
        return value.toordinal() >= _FIRST_DAY.toordinal()
    return isinstance(value, time)


def _number_format(value: int | float | Decimal, unit: str) -> str:
    """It shows 9.50 with its zero, and with the unit that its cell had."""
    places = len(text_of(value).partition(".")[2]) if isinstance(value, Decimal) else 0
    digits = "0." + "0" * min(places, 30) if places else "General"
    if not unit:
        return digits
    return f'"{unit}"{digits}' if unit[-1] in "$£¥" else f'{digits}" {unit}"'


def _escaped(text: str) -> str:
    """XML cannot hold a control character, so a workbook writes one as _x0007_."""
    return _NOT_IN_XML.sub(lambda found: f"_x{ord(found[0]):04X}_", _NOT_CHARACTERS.sub("\ufffd", text))


def _widths(grid: Grid) -> Iterator[int]:
    narrowest, widest = _WIDTHS
    for position, name in enumerate(grid.names):
        unit = unit_of(grid.types[position])
        texts = (text_of(row[position])[:widest] + unit for row in grid.rows[:_MEASURED_ROWS])
        longest = max(map(_shown_width, [name + "  ", *texts]))  # The header also has the filter's button.
        yield min(max(longest + 2, narrowest), widest)


def _shown_width(text: str) -> int:
    return len(text) if text.isascii() else sum(1 + (unicodedata.east_asian_width(each) in "WF") for each in text)


def _repacked(saved: io.BytesIO, grids: list[Grid]) -> bytes:
    """With no time of saving, or a repeated call would look like an overwrite."""
    result, epoch = io.BytesIO(), datetime(1980, 1, 1).isoformat().encode()
    with zipfile.ZipFile(saved) as original, zipfile.ZipFile(result, "w") as copy:
        for name in original.namelist():
            data = original.read(name)
            if name == "docProps/core.xml":
                data = re.sub(rb"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d", epoch, data)
            elif name == "docProps/app.xml":
                data = with_saved_types(data, [grid.types for grid in grids])
            copy.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED)
    return result.getvalue()
