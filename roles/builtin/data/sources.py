"""The user's data files, gathered into SQLite files. Databases are read where they lie; the rest is copied."""

import logging
import os
import re
import sqlite3
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import closing, nullcontext
from dataclasses import dataclass
from itertools import chain, count
from pathlib import Path
from threading import Event
from typing import Literal

from planact.core.errors import ConfigError, require
from planact.roles.builtin.common.role_options import path_of
from planact.roles.builtin.data import sheets
from planact.roles.builtin.data.database import MAX_FILES
from planact.roles.builtin.data.loading import Conventions, load

logger = logging.getLogger("planact.roles")

_SUFFIXES = {".csv", ".tsv", ".xlsx", ".xlsm", ".sqlite", ".sqlite3", ".db"}
_OWN_SCHEMAS = ("main", "temp")
_UNREADABLE = {
    b"\xd0\xcf\x11\xe0": "an old or password-protected Excel file: save it as plain xlsx or CSV",
    b"\x1f\x8b": "compressed: unpack it",
    b"PAR1": "a Parquet file: export it as CSV",
    b"%PDF": "a PDF: give it to researcher()",
}


@dataclass(frozen=True)
class Source:
    path: Path
    format: Literal["sqlite", "xlsx", "text"]
    name: str
    """Of its table or, for a database, its schema."""


def find(given: Sequence[str | os.PathLike[str]]) -> list[Source]:
    """A folder stands for the data files directly in it. Raises ConfigError."""
    paths: list[Path] = []
    for entry in given:
        path = path_of("analyst", entry)
        if path.is_dir():
            inside = [file for file in sorted(path.iterdir()) if file.suffix.lower() in _SUFFIXES and file.is_file()]
            paths += [file for file in inside if not file.name.startswith((".", "~$"))]
        elif path.is_file():
            paths.append(path)
        else:
            raise ConfigError(f"There is no data file at {os.fspath(entry)}.")
    if not paths:
        raise ConfigError("analyst() needs at least one SQLite, CSV, TSV or xlsx file.")
    paths = list(dict.fromkeys(paths))
    stems = Counter(_identifier(path.stem).lower() for path in paths)
    sources = []
    for path in paths:
        unique = stems[_identifier(path.stem).lower()] == 1
        siblings = sum(other.with_suffix("") == path.with_suffix("") for other in paths) > 1
        name = path.stem if unique else path.name if siblings else f"{path.parent.name}_{path.stem}"
        sources.append(Source(path, _format(path), _identifier(name)))
    if sum(source.format == "sqlite" for source in sources) > MAX_FILES:
        raise ConfigError(f"One analyst reads at most {MAX_FILES} SQLite files; share them among several.")
    return sources


def gather(
    sources: Sequence[Source], scratch: Path, given: Conventions, stop: Event
) -> tuple[dict[str, Path], list[str]]:
    """SQLite files by schema name, and remarks on how the other files were read. Raises ConfigError."""
    files: dict[str, Path] = {}
    remarks: list[str] = []
    for source in sources:
        try:
            if source.format == "sqlite":
                with closing(sqlite3.connect(f"{source.path.as_uri()}?mode=ro", uri=True)) as connection:
                    connection.execute("SELECT count(*) FROM sqlite_master")
                files[_free(source.name, [*_OWN_SCHEMAS, *files])] = source.path
            else:
                remarks += _copy(source, scratch, given, stop)
        except (ValueError, OSError, sqlite3.Error) as error:
            raise ConfigError(f"{source.path} cannot be read: {error}.") from error
    if scratch.exists():
        files[_free("files", files)] = scratch
    return files, remarks


def _copy(source: Source, scratch: Path, given: Conventions, stop: Event) -> list[str]:
    logger.info("Loading %s", source.path.name)
    remarks = []
    with (
        sheets.workbook(source.path)
        if source.format == "xlsx"
        else nullcontext([sheets.delimited(source.path, given.encoding)]) as found,
        closing(sqlite3.connect(scratch)) as connection,
    ):
        if not found:
            raise ValueError("it is empty")
        connection.executescript("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF")
        for sheet in found:
            taken = [name for (name,) in connection.execute("SELECT name FROM sqlite_master")]
            table = _free(_identifier(f"{source.name} {sheet.title}"), taken)
            try:
                remarks += [f"{table}: {remark}" for remark in load(connection, table, sheet, given, stop)]
            except ValueError as error:
                raise ValueError(f"on sheet {sheet.title!r}, {error}" if sheet.title else error) from error
    for remark in remarks:
        logger.info("%s", remark)
    return remarks


def _format(path: Path) -> Literal["sqlite", "xlsx", "text"]:
    """By content, since exports often carry the wrong extension."""
    try:
        with path.open("rb") as file:
            start = file.read(16)
    except OSError as error:
        raise ConfigError(f"{path} cannot be read: {error.strerror}.") from error
    for signature, problem in _UNREADABLE.items():
        if start.startswith(signature):
            raise ConfigError(f"{path} is {problem}.")
    if start.startswith(b"PK\x03\x04"):
        require("openpyxl", "data", "Reading an xlsx file")
        return "xlsx"
    is_database = start == b"SQLite format 3\0" or path.suffix.lower() in (".sqlite", ".sqlite3", ".db")
    return "sqlite" if is_database else "text"


def _identifier(name: str) -> str:
    return re.sub(r"\W+", "_", unicodedata.normalize("NFC", name).strip()).rstrip("_") or "data"


def _free(name: str, taken: Iterable[str]) -> str:
    lowered = set(map(str.lower, taken))
    return next(free for free in chain([name], (f"{name}_{n}" for n in count(2))) if free.lower() not in lowered)
