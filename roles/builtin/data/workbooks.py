"""The visible sheets of an Excel or OpenDocument workbook, with the values that a spreadsheet would show."""

import io
import re
import warnings
import zipfile
from collections.abc import Iterator
from datetime import timedelta
from typing import Any

from planact.core.errors import PlanactError, require
from planact.roles.builtin.data.cells import Cell, Sheet

_PURPOSE = "Reading a workbook"
_FORMULA = rb"<f(?: [^>]*/>|(?: [^>]*)?>[^<]*</f>)"
_NO_RESULT = re.compile(rb'(?<!t="str")>' + _FORMULA + rb"(?:<v ?/>|<v></v>)?</c>")  # a text result may be empty
_ZERO_RESULT = re.compile(_FORMULA + rb"<v>0</v>")
_ERRORS_OR_PADDING = re.compile(rb'<c [^>]*t="e"|formatCode="00+"')


def workbook_sheets(data: bytes) -> list[Sheet]:
    calamine = require("python_calamine", "data", _PURPOSE)
    kind = "not a readable xlsx or ods workbook" if data[:2] == b"PK" else "an old or password-protected Excel file"
    try:
        xml = _excel_xml(data)
        # Libraries leave a formula's result out, or write 0 and ask the spreadsheet to calculate when it opens.
        if (b"fullCalcOnLoad" in xml and _ZERO_RESULT.search(xml)) or _NO_RESULT.search(xml):
            kind = "a workbook whose formulas were never calculated, and cannot be here"
            data = require("formualizer", "data", _PURPOSE).recalculate_xlsx_bytes(data)["bytes"]
            xml = _excel_xml(data)
        book = calamine.load_workbook(io.BytesIO(data))
        visible = [page.name for page in book.sheets_metadata if page.visible == calamine.SheetVisibleEnum.Visible]
        merges = b"opendocument" not in data[:200] and (bool(xml) or data[:2] != b"PK")
        found = {name: book.get_sheet_by_name(name, load_merged_cells=merges) for name in visible}
        pages = {name: page for name, page in found.items() if page.height}
        grids = {name: page.to_python(skip_empty_area=False) for name, page in pages.items()}
        for name, row, column, text in _as_shown(data) if _ERRORS_OR_PADDING.search(xml) else ():
            if name in grids:
                grids[name][row][column] = text
    except PlanactError:
        raise
    except Exception as error:  # a damaged workbook raises whatever its XML and zip readers do
        raise ValueError(f"it is {kind} ({error}); open it in a spreadsheet, and save it as plain xlsx") from error
    return [_sheet(name if len(pages) > 1 else "", page, grids[name], merges) for name, page in pages.items()]


def _excel_xml(data: bytes) -> bytes:
    if not data.startswith(b"PK"):
        return b""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        return b"".join(archive.read(name) for name in archive.namelist() if name.startswith(("xl/work", "xl/styles")))


def _as_shown(data: bytes) -> Iterator[tuple[str, int, int, str]]:
    """The cells that calamine does not give as they are shown: errors, and postcodes with their leading zeros."""
    with warnings.catch_warnings(action="ignore"):  # about styles and extensions, which do not matter here
        book = require("openpyxl", "data", _PURPOSE).load_workbook(io.BytesIO(data), read_only=True, data_only=True)
    for page in book.worksheets:
        page.reset_dimensions()  # some programs declare a size that would cut the sheet short
        for cell in (cell for row in page.iter_rows() for cell in row):
            padded = type(cell.value) is int and re.fullmatch("00+", cell.number_format)
            if padded or cell.data_type == "e":
                yield page.title, cell.row - 1, cell.column - 1, str(cell.value).zfill(len(padded[0]) if padded else 0)


def _sheet(title: str, page: Any, grid: list[list[Any]], merges: bool) -> Sheet:
    first = page.start[1]
    for (top, left), (bottom, _) in (merges and page.merged_cell_ranges) or ():
        # A merged label holds for each of its rows, but a merged amount must be counted once.
        if top < len(grid) and left < len(grid[0]) and (left == first or type(grid[top][left]) not in (int, float)):
            for row in grid[top + 1 : bottom + 1]:
                row[left] = grid[top][left]
    return Sheet(enumerate(([*map(_cell, row[first:])] for row in grid), 1), title)


def _cell(value: object) -> Cell:
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int | float):
        return int(value) if abs(value) < 2**53 and value == int(value) else float(value)
    if isinstance(value, timedelta):
        return f"{value / timedelta(hours=1):.10f} hours"
    return str(value).strip().removesuffix(" 00:00:00")
