"""A folder's documents as a SQLite file of searchable passages. It is a cache: deleting it loses nothing.

Every method blocks and has a connection of its own, so threads and processes can share one index.
"""

import logging
import os
import re
import sqlite3
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from threading import Event

from planact.roles.builtin.common.stoppable_thread import Stopped
from planact.roles.builtin.research import formats
from planact.roles.retrieval.ranking import fuse, nearest
from planact.roles.retrieval.search_terms import TOKENIZER, any_of, indexable

logger = logging.getLogger("planact.roles")

VERSION = 1
"""Part of the file's name. Raise it when the schema, the passages or the terms change."""

_SCHEMA = f"""
CREATE TABLE IF NOT EXISTS documents (source TEXT PRIMARY KEY, stamp TEXT, problem TEXT, text TEXT);
CREATE TABLE IF NOT EXISTS passages (id INTEGER PRIMARY KEY, source TEXT, start INTEGER, text TEXT, vector BLOB);
CREATE INDEX IF NOT EXISTS passages_by_source ON passages (source, start);
CREATE INDEX IF NOT EXISTS passages_to_embed ON passages (id) WHERE vector IS NULL;
CREATE VIRTUAL TABLE IF NOT EXISTS terms USING fts5(title, body, tokenize='{TOKENIZER}');
"""
_PASSAGE = "source, start, text, NOT EXISTS (SELECT 1 FROM passages o WHERE o.source = p.source AND o.id != p.id)"
_PASSAGE_CHARACTERS = 1000
_BREAKS = ("\n#", "\n\n", "\n", ". ", "。", " ")
_TITLE_WEIGHT = 2
_CANDIDATES = 50
_COMMIT_DOCUMENTS = 200
_SKIPPED_FOLDERS = ("node_modules", "__pycache__")


@dataclass(frozen=True)
class Passage:
    source: str
    offset: int
    text: str
    whole_document: bool


def documents_in(root: Path) -> dict[str, Path]:
    """By the name that is cited. Hidden files, and links that lead out of the folder, are left out."""
    if root.is_file():
        return {source_name(root.name): root}
    found = {}
    for folder, inner, names in os.walk(root):
        inner[:] = [name for name in inner if not name.startswith(".") and name not in _SKIPPED_FOLDERS]
        for path in (Path(folder, name) for name in names if not name.startswith((".", "~$"))):
            if path.is_file() and (not path.is_symlink() or path.resolve().is_relative_to(root)):
                found[source_name(path.relative_to(root).as_posix())] = path
    return dict(sorted(found.items()))


def source_name(name: str) -> str:
    return unicodedata.normalize("NFC", name.encode(errors="replace").decode())


class Index:
    def __init__(self, root: Path, file: Path) -> None:
        self._root = root
        self._file = file

    def create(self) -> None:
        """Raises OSError or sqlite3.Error if the file cannot be written."""
        self._file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._file.touch(mode=0o600)  # it holds the documents' text
        try:
            with self._connect() as connection:
                connection.executescript(_SCHEMA)
        except sqlite3.DatabaseError as error:
            if error.sqlite_errorcode not in (sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_CORRUPT):
                raise
            self._file.unlink()
            self.create()

    def refresh(self, stop: Event) -> bool:
        """Read the files that are new or changed, and forget those that are gone. Returns whether any was read."""
        files, stamps = documents_in(self._root), {}
        for source, path in files.items():
            with suppress(FileNotFoundError):
                status = path.stat()
                stamps[source] = f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
        with self._connect() as connection:
            known = dict(connection.execute("SELECT source, stamp FROM documents"))
            for source in known.keys() - stamps.keys():
                _forget(connection, source)
            changed = [source for source, stamp in stamps.items() if known.get(source) != stamp]
            for done, source in enumerate(changed):
                if stop.is_set():
                    raise Stopped
                if done % _COMMIT_DOCUMENTS == 0:
                    connection.commit()
                    logger.info("Indexing documents: %s to go", f"{len(changed) - done:,}")
                _store(connection, source, stamps[source], *_read(files[source]))
        return bool(changed)

    def contents(self) -> dict[str, str | None]:
        """Every file, with the reason that it could not be read, if any."""
        with self._connect() as connection:
            return dict(connection.execute("SELECT source, problem FROM documents ORDER BY source"))

    def excerpt(self, source: str, offset: int, length: int) -> tuple[str, int]:
        """Part of a document's text, and the length of the whole."""
        with self._connect() as connection:
            query = "SELECT substr(text, ?, ?), length(text) FROM documents WHERE source = ?"
            return connection.execute(query, (offset + 1, length, source)).fetchone() or ("", 0)

    def unembedded(self, limit: int) -> list[tuple[int, Passage]]:
        with self._connect() as connection:
            query = f"SELECT id, {_PASSAGE} FROM passages p WHERE vector IS NULL LIMIT ?"
            return [(key, _passage(*rest)) for key, *rest in connection.execute(query, (limit,))]

    def store_vectors(self, passages: Sequence[tuple[int, Passage]], vectors: Sequence[bytes]) -> None:
        with self._connect() as connection:
            # The text is compared because the file may have changed meanwhile, and its id been reused.
            rows = [(vector, key, passage.text) for (key, passage), vector in zip(passages, vectors, strict=True)]
            connection.executemany("UPDATE passages SET vector = ? WHERE id = ? AND text = ?", rows)

    def drop_vectors_unlike(self, vector: bytes) -> bool:
        """An endpoint can put another model behind the same name; one of another size, at least, is noticed."""
        with self._connect() as connection:
            unlike = connection.execute("SELECT 1 FROM passages WHERE length(vector) != ?", (len(vector),)).fetchone()
            if unlike:
                connection.execute("UPDATE passages SET vector = NULL WHERE length(vector) != ?", (len(vector),))
            return unlike is not None

    def search(self, query: str, vector: bytes | None, limit: int) -> list[Passage]:
        with self._connect() as connection:
            connection.execute("BEGIN")  # one snapshot for the rankings and their passages
            rankings = []
            if expression := any_of(query):
                matches = connection.execute(
                    "SELECT id FROM terms JOIN passages ON id = terms.rowid WHERE terms MATCH ? "
                    f"ORDER BY bm25(terms, {_TITLE_WEIGHT}, 1), source, start LIMIT {_CANDIDATES}",
                    (expression,),
                )
                rankings.append([key for (key,) in matches])
            if vector is not None:
                stored = connection.execute(
                    "SELECT id, vector FROM passages WHERE vector IS NOT NULL ORDER BY source, start"
                )
                rankings.append([key for key, _ in nearest(vector, stored, _CANDIDATES)])
            fetch = f"SELECT {_PASSAGE} FROM passages p WHERE id = ?"
            return [_passage(*connection.execute(fetch, (key,)).fetchone()) for key in fuse(*rankings)[:limit]]

    @contextmanager
    def _connect(self) -> Iterator[sqlite3.Connection]:
        with closing(sqlite3.connect(self._file, timeout=120)) as connection, connection:
            yield connection


def _passage(source: str, offset: int, text: str, alone: int) -> Passage:
    return Passage(source, offset, text, bool(alone))


def title_of(source: str) -> str:
    return re.sub(r"[/_]", " ", source.rpartition(".")[0] or source)


def _read(path: Path) -> tuple[str, str | None]:
    """A file's text, or else why it has none."""
    try:
        if (kind := formats.BY_SUFFIX.get(path.suffix.lower())) is None:
            return "", "its format is not supported"
        if path.stat().st_size > formats.MAX_BYTES:
            return "", f"it is over {formats.MAX_BYTES // 10**6} MB"
        return formats.text_of(path.read_bytes(), kind), None
    except OSError as error:
        return "", error.strerror or "it cannot be opened"
    except ValueError as error:
        return "", str(error)


def _forget(connection: sqlite3.Connection, source: str) -> None:
    connection.execute("DELETE FROM terms WHERE rowid IN (SELECT id FROM passages WHERE source = ?)", (source,))
    connection.execute("DELETE FROM passages WHERE source = ?", (source,))
    connection.execute("DELETE FROM documents WHERE source = ?", (source,))


def _store(connection: sqlite3.Connection, source: str, stamp: str, text: str, problem: str | None) -> None:
    _forget(connection, source)
    connection.execute("INSERT INTO documents VALUES (?, ?, ?, ?)", (source, stamp, problem, text))
    title = indexable(title_of(source))
    for start, passage in _passages(text):
        added = connection.execute("INSERT INTO passages VALUES (NULL, ?, ?, ?, NULL)", (source, start, passage))
        row = (added.lastrowid, title, indexable(passage))
        connection.execute("INSERT INTO terms (rowid, title, body) VALUES (?, ?, ?)", row)


def _passages(text: str) -> Iterator[tuple[int, str]]:
    """Each ends at the strongest break in the later two thirds of its room."""
    start = 0
    while start < len(text):
        end = start + _PASSAGE_CHARACTERS
        if end < len(text):
            cuts = (text.rfind(mark, start + _PASSAGE_CHARACTERS // 3, end) for mark in _BREAKS)
            end = next((cut + 1 for cut in cuts if cut >= 0), end)
        if passage := text[start:end].strip():
            yield start, passage
        start = end
