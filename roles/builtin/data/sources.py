"""The user's data files as SQLite files. Databases are read where they lie; the rest is loaded once, and cached."""

import logging
import os
import re
import sqlite3
import time
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import closing, suppress
from itertools import chain, count, groupby
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Event
from typing import NamedTuple

from planact.core.data.json import digest, dumps, loads
from planact.core.data.sql import quoted
from planact.core.documents.folders import default_cache, files_under, stamp_of
from planact.core.errors import ConfigError
from planact.core.tables.notes import Note
from planact.core.tables.reading.formats import SUFFIXES
from planact.core.tables.reading.reader import Conventions
from planact.core.tables.sql.cells import Kind
from planact.roles.builtin.common.role_options import path_of
from planact.roles.builtin.data.database import MAX_FILES, Gathered
from planact.roles.builtin.data.loading import LoadedTable, load

logger = logging.getLogger("planact.roles")

_VERSION = 4  # part of a cached file's name: raise it when a file would be read differently
_UNUSED_SECONDS = 30 * 86400
_DATABASES = (".sqlite", ".sqlite3", ".db")
_USUAL = (".csv", ".tsv", ".xlsx", ".xlsm", *_DATABASES)
_SUFFIXES = (*SUFFIXES, *_DATABASES)


class Source(NamedTuple):
    path: Path
    name: str  # of its table or, for a database, its schema
    in_folder: str | None  # its path in the folder that the user gave, in which an unreadable file stops no other


def find(given: Sequence[str | os.PathLike[str]]) -> list[Source]:
    """A folder stands for all the files under it. Raises ConfigError."""
    found: dict[Path, str | None] = {}
    for entry in given:
        if (path := path_of("analyst", entry)).is_dir():
            found = {file: file.relative_to(path).as_posix() for file in files_under(path)} | found
        elif path.is_file():
            found[path] = None
        else:
            raise ConfigError(f"There is no data file at {os.fspath(entry)}.")
    if not (data := {path for path, inside in found.items() if not inside or path.suffix.lower() in _SUFFIXES}):
        raise ConfigError(f"analyst() needs at least one data file ({', '.join(_SUFFIXES)}).")

    def rank(path: Path) -> int:
        """Of namesakes, the usual kind of file at the top of its folder keeps the plain name."""
        return (inside := found[path] or "").count("/") * 2 + bool(inside and path.suffix.lower() not in _USUAL)

    sources, seen = [], Counter[object]()
    for _, group in groupby(sorted(found, key=rank), rank):
        stems = {path: _identifier(path.stem).lower() for path in group}
        seen.update(key for path, stem in stems.items() if path in data for key in (stem, (path.parent, stem)))
        for path, stem in stems.items():
            longer = path.name if seen[path.parent, stem] > 1 else f"{path.parent.name}_{path.stem}"
            sources.append(Source(path, _identifier(longer if seen[stem] > 1 else path.stem), found[path]))
    return sources


def stamps_of(sources: Sequence[Source]) -> dict[Path, str]:
    """They change with the files that are copied. A query reads a database as it is, so only its presence counts."""
    stamps = {}
    for path, _, in_folder in sources:
        if not in_folder or path.suffix.lower() in _SUFFIXES:
            with suppress(OSError):
                stamps[path] = "" if path.suffix.lower() in _DATABASES else stamp_of(path)
    return stamps


def gather(sources: Sequence[Source], given: Conventions, cache: Path | None, scratch: Path, stop: Event) -> Gathered:
    """What is no database is copied into one. Raises ConfigError."""
    data = Gathered()
    files, notes = data.files, data.notes
    cache, copies = _usable(cache or default_cache(), scratch), scratch / "files.sqlite"
    for path, name, in_folder in sources:
        try:
            if in_folder and path.suffix.lower() not in _SUFFIXES:
                raise ValueError("it is not a data file")
            if not _is_database(path):
                _copy(_loaded(path, given, cache, stop), name, copies, data)
            elif len(files) < MAX_FILES:
                files[_free(name, ["main", "temp", *files])] = path
            else:
                raise ValueError(f"one analyst reads at most {MAX_FILES} SQLite files; share them among several")
        except (ValueError, OSError, sqlite3.Error, ConfigError) as error:
            cause = str(getattr(error, "strerror", None) or error).rstrip(".")
            if not in_folder:
                raise ConfigError(f"{path} cannot be read: {cause}.") from error
            notes.append(Note(f"{in_folder} was not read: {cause}", warn=True))
    if copies.exists():
        data.loaded_schema = _free("files", files)
        files[data.loaded_schema] = copies
    if not files:
        raise ConfigError(f"analyst() has no data. {'; '.join(map(str, notes[:5]))}.")
    for note in notes:
        logger.log(logging.WARNING if note.warn or note.tell_user else logging.INFO, "%s", note)
    return data


def _is_database(path: Path) -> bool:
    with path.open("rb") as file:
        claimed = file.read(16) == b"SQLite format 3\0" or path.suffix.lower() in _DATABASES
    return claimed and bool(_first_row(path, "SELECT count(*) FROM sqlite_master"))


def _first_row(database: Path, sql: str) -> object:
    with closing(sqlite3.connect(f"{database.as_uri()}?mode=ro", uri=True)) as connection:
        return connection.execute(sql).fetchone()


def _usable(cache: Path, scratch: Path) -> Path:
    """The cache, without what has long been unused; or `scratch`, where nothing can be kept."""
    with suppress(OSError):
        cache.mkdir(mode=0o700, parents=True, exist_ok=True)
        for file in cache.glob("tables-*.sqlite"):
            if file.stat().st_mtime < time.time() - _UNUSED_SECONDS:
                file.unlink()
    return cache if os.access(cache, os.W_OK) and cache.is_dir() else scratch


def _loaded(path: Path, given: Conventions, cache: Path, stop: Event) -> Path:
    """A SQLite file of the file's tables. It is only ever replaced whole, so processes can share it."""
    file, stamp = cache / f"tables-{digest([_VERSION, str(path), given])}.sqlite", stamp_of(path)
    with suppress(sqlite3.Error):
        if _first_row(file, "SELECT stamp FROM contents") == (stamp,):
            file.touch()
            return file
    logger.info("Loading %s", path.name)
    with TemporaryDirectory(dir=cache) as folder:
        (draft := Path(folder, "draft")).touch(mode=0o600)
        with closing(sqlite3.connect(draft)) as connection, connection:
            connection.execute("PRAGMA journal_mode = OFF")  # The draft is thrown away if anything fails.
            tables = dumps(load(connection, path, given, stop))
            connection.execute("CREATE TABLE contents AS SELECT ? AS tables, ? AS stamp", [tables, stamp])
        return draft.replace(file)


def _copy(loaded: Path, name: str, target: Path, data: Gathered) -> None:
    """Add a cached file's tables to the one database that queries read, each under a name of its own."""
    with closing(sqlite3.connect(target, isolation_level=None)) as connection:
        connection.executescript("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF")
        connection.execute("ATTACH ? AS loaded", [str(loaded)])
        (contents,) = connection.execute("SELECT tables FROM loaded.contents").fetchone()
        made = connection.execute("SELECT name, sql FROM loaded.sqlite_master").fetchall()
        described: list[LoadedTable] = loads(contents)
        for about, (inner, creation) in zip(described, made, strict=False):
            taken = [each for (each,) in connection.execute("SELECT name FROM main.sqlite_master")]
            table = _free(_identifier(f"{name} {about['title']}"), taken)
            connection.execute(creation.replace(inner, f"main.{quoted(table)}", 1))
            connection.execute(f"INSERT INTO main.{quoted(table)} SELECT * FROM loaded.{inner}")
            data.notes.extend(Note(*note)._replace(table=table) for note in about["notes"])
            data.kinds[table] = {column: Kind(**kind) for column, kind in about["kinds"].items()}


def _identifier(name: str) -> str:
    return re.sub(r"\W+", "_", unicodedata.normalize("NFC", name).strip()).rstrip("_") or "data"


def _free(name: str, taken: Iterable[str]) -> str:
    lowered = set(map(str.lower, taken))
    return next(free for free in chain([name], (f"{name}_{n}" for n in count(2))) if free.lower() not in lowered)
