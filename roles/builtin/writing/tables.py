"""Tables as CSV, TSV and xlsx files in which text stays text: a spreadsheet never takes it for a formula."""

import csv
import io
import re
import zipfile
from datetime import datetime

from planact.core.data.json import Json, dumps
from planact.core.errors import ConfigError, ToolError, require

SUFFIXES = (".csv", ".tsv", ".xlsx")

_FORMULA = re.compile(r"\s*[-=+@＝＋－＠]|[\t\r]")
_NUMBER = re.compile(r"[-+]?\d+(?:[.,]\d+)*%?")
_NOT_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
_XLSX_ROWS, _XLSX_COLUMNS, _XLSX_CHARACTERS, _XLSX_EXACT = 1_048_576, 16_384, 32_767, 10**15


def grid_of(table: Json) -> list[list[Json]]:
    """The header and rows of a query's result, a list of objects or a list of lists."""
    if isinstance(table, dict) and "result" in table:
        table = table["result"]
    if isinstance(table, dict) and isinstance(table.get("rows"), list) and "columns" in table:
        table = [table["columns"], *table["rows"]]
    if isinstance(table, list) and table and all(isinstance(row, dict) for row in table):
        columns = list(dict.fromkeys(name for row in table for name in row))
        table = [columns, *([row.get(name) for name in columns] for row in table)]
    if not isinstance(table, list) or not table or not all(isinstance(row, list) for row in table):
        raise ToolError('That is not a table. It must be {"columns", "rows"}, a list of objects or a list of lists.')
    for number, row in enumerate(table):
        if len(row) != len(table[0]):
            raise ToolError(f"Row {number} has {len(row)} values for {len(table[0])} columns.")
    return [[dumps(cell) if isinstance(cell, list | dict) else cell for cell in row] for row in table]


def encoded(grid: list[list[Json]], suffix: str) -> bytes:
    if suffix == ".xlsx":
        return _workbook(grid)
    text = io.StringIO(newline="")
    # All text is quoted, or a spreadsheet that expects semicolons would find a new cell in "a;=b".
    writer = csv.writer(text, delimiter="\t" if suffix == ".tsv" else ",", quoting=csv.QUOTE_NONNUMERIC)
    writer.writerows([_inert(cell) for cell in row] for row in grid)
    content = text.getvalue()
    return content.encode("ascii" if content.isascii() else "utf-8-sig")  # Excel needs the mark to see UTF-8


def _inert(cell: Json) -> Json:
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) and not _NUMBER.fullmatch(cell) else cell


def _workbook(grid: list[list[Json]]) -> bytes:
    try:
        openpyxl = require("openpyxl", "data", "Writing an xlsx file")
    except ConfigError as error:
        raise ToolError(f"{error} Write a .csv file instead.") from error
    longest = max((len(cell) for row in grid for cell in row if isinstance(cell, str)), default=0)
    if len(grid) > _XLSX_ROWS or len(grid[0]) > _XLSX_COLUMNS or longest > _XLSX_CHARACTERS:
        raise ToolError("The table, or one of its values, is too large for xlsx. Write a .csv file instead.")
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet()

    def typed(value: Json) -> Json:
        if not isinstance(value, str) and not (isinstance(value, int) and abs(value) >= _XLSX_EXACT):
            return value
        cell = openpyxl.cell.WriteOnlyCell(sheet, _NOT_XML.sub("\ufffd", str(value)))
        cell.data_type = "s"
        return cell

    for row in grid:
        sheet.append([typed(value) for value in row])
    saved = io.BytesIO()
    book.save(saved)
    return _timeless(saved)


def _timeless(saved: io.BytesIO) -> bytes:
    """The same table must give the same bytes, or a repeated call would look like an overwrite."""
    result, epoch = io.BytesIO(), datetime(1980, 1, 1).isoformat().encode()
    with zipfile.ZipFile(saved) as original, zipfile.ZipFile(result, "w") as copy:
        for name in original.namelist():
            data = original.read(name)
            if name == "docProps/core.xml":
                data = re.sub(rb"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d", epoch, data)
            copy.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED)
    return result.getvalue()
