"""A grid as the bytes of a file."""

from planact.core.tables.writing.delimited import delimited_bytes
from planact.core.tables.writing.grid import Grid
from planact.core.tables.writing.workbook import workbook_bytes

SUFFIXES = (".csv", ".tsv", ".xlsx")


def encoded(grid: Grid, suffix: str) -> bytes:
    """Raises ValueError, or ConfigError if a workbook needs the `data` extra."""
    if suffix not in SUFFIXES:
        raise ValueError(f"a table's name ends in one of {', '.join(SUFFIXES)}")
    return workbook_bytes(grid) if suffix == ".xlsx" else delimited_bytes(grid, "\t" if suffix == ".tsv" else ",")
