"""Files as grids of cells: delimited text and xlsx workbooks. A grid is streamed, and can be read more than once."""

import importlib.util
import io
import re
import warnings
import zipfile
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime, time
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, TypeAlias

from planact.core.errors import require
from planact.roles.builtin import encodings
from planact.roles.builtin.data.cells import Cell

Row: TypeAlias = tuple[int, list[Cell]]
"""A line number and its cells."""

_CHUNK = 1 << 20
_SNIFFED_CHARACTERS = 1 << 16
_MAX_FIELD = 10_000_000
_SNIFFED_ROWS = 200
_SEPARATORS = "\t;|,"  # a tie goes to the one least likely to be part of a value
_PADDING = " \t\r\n\0\x1a\xa0\u3000\ufeff"
_UNCOMPUTED_FORMULA = re.compile(rb'<c (?![^>]*t="str")[^>]*><f[^>]*(?:/>|>[^<]*</f>)(?:<v ?/>|<v></v>)?</c>')


def _private_csv() -> Any:
    """A second instance of the standard parser, because each has one limit on a value's size for all of its users."""
    spec = importlib.util.find_spec("_csv")
    assert spec is not None
    assert spec.loader is not None
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    module.field_size_limit(_MAX_FIELD)
    return module


csv = _private_csv()


@dataclass(frozen=True)
class Sheet:
    title: str
    """Empty when it is the file's only one."""
    rows: Callable[[], Iterator[Row]]
    """Raises ValueError."""
    decimal: str | None = None
    """The decimal mark that the format implies, for when the values leave it open."""
    remarks: tuple[str, ...] = ()
    ragged: bool = False
    """Whether a row's length says nothing, because the format leaves out empty cells."""


def delimited(path: Path, encoding: str | None) -> Sheet:
    with path.open("rb") as file:
        try:
            codec = encodings.detect(iter(partial(file.read, _CHUNK), b""), encoding)
        except ValueError as error:
            raise ValueError(f"{error}; save it as UTF-8, or pass encoding= to analyst(), or --encoding") from None
    with path.open(encoding=codec, errors="replace", newline="") as text:
        sample = text.read(_SNIFFED_CHARACTERS)
    if sample.count("\0") > len(sample) / 100 + 1 or sample.lstrip().startswith(("<!", "<?xml", "<html", '{"', "[{")):
        raise ValueError("it is not a SQLite, CSV, TSV or xlsx file")
    declared = re.match(r'"?sep=(.)"?\s', sample, re.IGNORECASE)
    separator = declared[1] if declared else max(_SEPARATORS, key=partial(_regularity, sample))
    if not declared and not _regularity(sample, separator):
        separator = "\x1f"  # one column, in which a comma is part of the value
    quoting = separator != "\t" or _quotes_pair_up(sample)

    def rows() -> Iterator[Row]:
        with path.open(encoding=codec, newline="") as file:
            reader = csv.reader(
                file,
                delimiter=separator,
                skipinitialspace=True,
                strict=True,
                quoting=csv.QUOTE_MINIMAL if quoting else csv.QUOTE_NONE,
            )
            line = 1
            try:
                for cells in reader:
                    if not (declared and line == 1):
                        yield line, [cell.strip(_PADDING) for cell in cells]
                    line = reader.line_num + 1
            except csv.Error as error:
                raise ValueError(f"line {line} has an unpaired quote or an overlong value ({error})") from None
            except UnicodeError:
                raise ValueError(f"it is not all in one encoding (read as {codec}); save it as UTF-8") from None

    guessed = not encoding and not codec.startswith("utf")
    remarks = (f"the file is not UTF-8, and its encoding was guessed to be {codec}",) if guessed else ()
    return Sheet("", rows, "." if separator == "," else None, remarks)


def _regularity(sample: str, separator: str) -> float:
    """The share of rows that a separator splits into the same number of fields. A header must be among them."""
    rows: list[list[str]] = []
    with suppress(csv.Error):
        reader = csv.reader(io.StringIO(sample, newline=""), delimiter=separator, skipinitialspace=True)
        rows.extend(islice((row for row in reader if "".join(row).strip()), _SNIFFED_ROWS))
    split = [row for row in rows if len(row) > 1]
    if not split or (len(rows[0]) == 1 and not any(re.search(r"[^\W\d]", cell) for cell in split[0])):
        return 0
    share = Counter(map(len, split)).most_common(1)[0][1] / len(rows)
    return share if len(split) > len(rows) / 3 or len(rows[0]) > 1 else 0


def _quotes_pair_up(sample: str) -> bool:
    """Many programs write tab-separated text with no quoting, so that a quote is just a character."""
    try:
        list(csv.reader(io.StringIO(sample, newline=""), delimiter="\t", strict=True))
    except csv.Error as error:
        return len(sample) == _SNIFFED_CHARACTERS and "end of data" in str(error)
    return True


@contextmanager
def workbook(path: Path) -> Iterator[list[Sheet]]:
    """The visible sheets that hold anything."""
    openpyxl = require("openpyxl", "data", "Reading an xlsx file")
    with path.open("rb") as file:
        try:
            uncomputed = _has_uncomputed_formulas(path)
            with warnings.catch_warnings(action="ignore"):  # about styles and extensions, which do not matter here
                book = openpyxl.load_workbook(file, read_only=True, data_only=True)
        except Exception as error:  # a damaged workbook raises whatever its XML and zip readers do
            raise ValueError(f"it is not a readable xlsx workbook ({error})") from error
        with closing(book):
            if uncomputed:
                raise ValueError("it has formulas that were never calculated; open it in a spreadsheet and save it")
            pages = [page for page in book.worksheets if page.sheet_state == "visible"]
            pages = [page for page in pages if any(cell != "" for _, row in _page_rows(page) for cell in row)]
            several = len(pages) > 1
            yield [Sheet(page.title if several else "", partial(_page_rows, page), ragged=True) for page in pages]


def _has_uncomputed_formulas(path: Path) -> bool:
    """Libraries write formulas with no result, which would read as empty cells."""
    with zipfile.ZipFile(path) as archive:
        for name in archive.namelist():
            if name.startswith("xl/worksheets/"):
                with archive.open(name) as member:
                    chunks = iter(partial(member.read, _CHUNK), b"")
                    if any(b"<f" in chunk and _UNCOMPUTED_FORMULA.search(chunk) for chunk in chunks):
                        return True
    return False


def _page_rows(page: Any) -> Iterator[Row]:
    page.reset_dimensions()  # some programs declare a size that would cut the sheet short
    try:
        for line, cells in enumerate(page.iter_rows(), 1):
            yield line, [_cell(cell) for cell in cells]
    except (SyntaxError, LookupError, zipfile.BadZipFile) as error:
        raise ValueError(f"sheet {page.title!r} is damaged ({error})") from error


def _cell(cell: Any) -> Cell:
    value = cell.value
    if value is None:
        return ""
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int) and re.fullmatch("00+", cell.number_format or ""):
        return str(value).zfill(len(cell.number_format))  # a postcode, shown with its zeros
    if isinstance(value, int | float):
        return value if abs(value) < 2**63 else float(value)
    if isinstance(value, datetime) and value.time() == time():
        return value.date().isoformat()
    return str(value).strip()
