"""The sheets of an Excel or OpenDocument workbook, with the values that a spreadsheet would show."""

import io
import re
import unicodedata
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from datetime import date, datetime, time
from typing import Any

from planact.core.data.json import loads
from planact.core.errors import PlanactError, require
from planact.core.tables.cells import Cell, read
from planact.core.tables.reading.sheet import Cells, Sheet
from planact.core.tables.types import Types, family, parse_duration, restored
from planact.core.tables.writing.saved_types import saved_types

_PURPOSE = "Reading a workbook"
_MOST_UNPACKED_BYTES = 2 * 10**9
_MOST_CELLS = 100_000_000
_FORMULA = rb"<f(?: [^>]*/>|(?: [^>]*)?>[^<]*</f>)"
_NO_RESULT = re.compile(rb'(?<!t="str")>' + _FORMULA + rb"(?:<v ?/>|<v></v>)?</c>")  # A text result may be empty.
_ZERO_RESULT = re.compile(_FORMULA + rb"<v>0</v>")
_ZERO_PADDING = re.compile(rb'formatCode="00+"')
_ODS_DURATION = re.compile(r"-?PT\d{1,7}H\d\dM\d\d(?:\.\d+)?S")
_DIMENSION = re.compile(rb'<dimension ref="(?:\w+:)?([A-Z]{1,3})(\d+)"')
_FILLED_CELL = re.compile(rb'<c r="([A-Z]{1,3})(\d+)"[^>]*(?<!/)>')


class _TooLarge(ValueError):
    pass


def workbook_sheets(data: bytes) -> list[Sheet]:
    calamine = require("python_calamine", "data", _PURPOSE)
    problem = "not a readable xlsx or ods workbook" if data[:2] == b"PK" else "an old or password-protected Excel file"
    try:
        parts = _parts(data)
        if _has_uncalculated_formulas(parts):
            problem = "a workbook whose formulas were never calculated, and cannot be here"
            data = require("formualizer", "data", _PURPOSE).recalculate_xlsx_bytes(data)["bytes"]
        return list(_sheets(calamine, data, parts))
    except (PlanactError, _TooLarge):
        raise
    except Exception as error:  # A damaged workbook raises whatever its XML and zip readers do.
        raise ValueError(f"it is {problem} ({error}); open it in a spreadsheet, and save it as plain xlsx") from error


def _parts(data: bytes) -> dict[str, bytes]:
    """The files inside a zipped workbook that tell more than its cells do."""
    if not data.startswith(b"PK"):
        return {}
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        if sum(entry.file_size for entry in archive.infolist()) > _MOST_UNPACKED_BYTES:
            raise _TooLarge(f"it unpacks to over {_MOST_UNPACKED_BYTES // 10**9} GB; save it as CSV")
        wanted = ("xl/work", "xl/styles", "docProps/app.xml", "mimetype")
        parts = {name: archive.read(name) for name in archive.namelist() if name.startswith(wanted)}
    for xml in parts.values():
        # The declared size is quick to find, but it also counts cells that only have a format.
        if _area(_DIMENSION.findall(xml[:2000])) > _MOST_CELLS and _area(_FILLED_CELL.findall(xml)) > _MOST_CELLS:
            raise _TooLarge(f"a sheet spans over {_MOST_CELLS:,} cells; delete any that stand far from the table")
    return parts


def _area(references: list[tuple[bytes, bytes]]) -> int:
    """Of the rectangle from A1 that holds these cells."""
    letters = max((letters for letters, _ in references), key=lambda each: (len(each), each), default=b"")
    width = sum((letter - ord("A") + 1) * 26**power for power, letter in enumerate(reversed(letters)))
    return width * max((int(row) for _, row in references), default=0)


def _has_uncalculated_formulas(parts: dict[str, bytes]) -> bool:
    """Libraries leave a formula's result out, or write 0 and ask the spreadsheet to calculate when it opens."""
    asks = b"fullCalcOnLoad" in parts.get("xl/workbook.xml", b"")
    return any(
        b"<f" in xml and (_NO_RESULT.search(xml) or (asks and _ZERO_RESULT.search(xml))) for xml in parts.values()
    )


def _sheets(calamine: Any, data: bytes, parts: dict[str, bytes]) -> Iterator[Sheet]:
    book = calamine.load_workbook(io.BytesIO(data))
    is_ods = data.startswith(b"PK") and not any(name.startswith("xl/") for name in parts)
    padded = _zero_padded(data) if _ZERO_PADDING.search(parts.get("xl/styles.xml", b"")) else {}
    types = saved_types(parts.get("docProps/app.xml", b""))
    for position, about in enumerate(book.sheets_metadata):
        if about.typ != calamine.SheetTypeEnum.WorkSheet:
            continue
        page = book.get_sheet_by_name(about.name, load_merged_cells=not is_ods)
        if not page.height:
            continue
        grid = page.to_python(skip_empty_area=False, preserve_errors=True)
        if position < len(types):
            yield _as_saved(about.name, grid, types[position])
            continue
        for row, column, text in padded.get(about.name, ()):
            grid[row][column] = text
        left_edge = page.start[1]
        if is_ods:
            _mend_durations(grid)
        else:
            _fill_merged_cells(grid, page.merged_cell_ranges, left_edge)
        rows = ([_cell(value) for value in row[left_edge:]] for row in grid)
        is_hidden = about.visible != calamine.SheetVisibleEnum.Visible
        yield Sheet(enumerate(rows, 1), about.name, has_types=True, is_hidden=is_hidden)


def _zero_padded(data: bytes) -> dict[str, list[tuple[int, int, str]]]:
    """By sheet: the numbers that are shown with leading zeros, as postcodes are. Calamine does not see formats."""
    with warnings.catch_warnings(action="ignore"):  # They are about styles and extensions, which do not matter here.
        book = require("openpyxl", "data", _PURPOSE).load_workbook(io.BytesIO(data), read_only=True, data_only=True)
    found = {}
    for page in book.worksheets:
        page.reset_dimensions()  # Some programs declare a size that would cut the sheet short.
        found[page.title] = [
            (cell.row - 1, cell.column - 1, str(cell.value).zfill(len(cell.number_format)))
            for row in page.iter_rows()
            for cell in row
            if type(cell.value) is int and re.fullmatch("00+", cell.number_format)
        ]
    return found


def _fill_merged_cells(grid: list[Cells], ranges: list[Any], left_edge: int) -> None:
    """A merged label holds for each of its rows, but a merged amount must be counted once."""
    for (top, left), (bottom, _) in ranges:
        if top >= len(grid) or left >= len(grid[0]):
            continue
        value = grid[top][left]
        if left == left_edge or type(value) not in (int, float):
            for row in grid[top + 1 : bottom + 1]:
                row[left] = value


def _mend_durations(grid: list[Cells]) -> None:
    """Calamine gives an ods file's duration as a time of day, or from 24 hours on as text such as PT30H00M00S."""
    for position in range(len(grid[0])):
        if not any(isinstance(cell := row[position], str) and _ODS_DURATION.fullmatch(cell) for row in grid):
            continue
        for row in grid:
            if isinstance(cell := row[position], time):
                row[position] = datetime.combine(date.min, cell) - datetime.min
            elif isinstance(cell, str) and _ODS_DURATION.fullmatch(cell):
                row[position] = parse_duration(cell)


def _cell(value: Any) -> Cell:
    if isinstance(value, str):
        return unicodedata.normalize("NFC", value.strip())
    if isinstance(value, float):
        return int(value) if value.is_integer() and abs(value) < 2**53 else value
    if isinstance(value, datetime) and value == datetime(value.year, value.month, value.day):
        return value.date()
    return value.value if type(value).__name__ == "CellError" else value


def _as_saved(name: str, grid: list[Cells], types: list[Types]) -> Sheet:
    header, *rows = grid
    cells = ([_saved_cell(value, kind) for value, kind in zip(row, types, strict=False)] for row in rows)
    declared = [None if kind == "json" else kind for kind in types]
    return Sheet(enumerate([header, *cells], 1), name, is_plain=True, has_types=True, types=declared)


def _saved_cell(value: Any, kind: Types) -> Cell:
    """What a workbook cannot hold, such as a list or a number of 20 digits, was saved as text."""
    if value == "":
        return None
    if not isinstance(value, str):
        value = value if kind == "datetime" else _cell(value)
    elif kind == "duration" and read(value).kind == "duration":
        return read(value).first
    elif kind == "json" or family(kind) == "integer":
        with suppress(ValueError):
            return loads(value)
    return restored(value, kind)
