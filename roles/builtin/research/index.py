"""A folder's documents as a SQLite file of searchable passages. It is a cache: deleting it loses nothing.

Every method blocks and has a connection of its own, so threads and processes can share one index.
"""

import json
import logging
import re
import secrets
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from itertools import pairwise
from pathlib import Path
from threading import Event, Lock
from typing import NamedTuple

from planact.core.documents.document import SCAN, Document
from planact.core.documents.folders import Entry, entries_of, stamp_of
from planact.core.documents.reading import format_of, read_document
from planact.core.errors import ConfigError, MissingExtra, Unreadable
from planact.core.private_files import private_file
from planact.core.stoppable_thread import Stopped
from planact.roles.retrieval.ranking import Vectors, fuse
from planact.roles.retrieval.search_terms import TOKENIZER, Query, indexable

logger = logging.getLogger("planact.roles")

VERSION = 3
"""Part of the file's name. Raise it when the schema, the passages or the terms change."""

_SCHEMA = f"""
CREATE TABLE IF NOT EXISTS documents (
    source TEXT PRIMARY KEY, stamp TEXT, problem TEXT, notice TEXT, page_starts TEXT, text TEXT);
CREATE TABLE IF NOT EXISTS passages (
    id INTEGER PRIMARY KEY, source TEXT, start INTEGER, page INTEGER, text TEXT, vector BLOB);
CREATE INDEX IF NOT EXISTS passages_by_source ON passages (source, start);
CREATE INDEX IF NOT EXISTS passages_by_vector ON passages (length(vector));
CREATE VIRTUAL TABLE IF NOT EXISTS terms USING fts5(title, body, tokenize='{TOKENIZER}');
UPDATE documents SET stamp = '' WHERE problem LIKE '%pip install%';
"""
_PASSAGE = "source, start, page, text, NOT EXISTS (SELECT 1 FROM passages o WHERE o.source = p.source AND o.id != p.id)"
_PASSAGE_CHARACTERS = 1000
_BREAKS = ("\n#", "\n\n", "\n", ". ", "。", " ")
_ALL_SCANS = "it is a picture or a scan, with no text; a task with for_each over list_documents can look at it"
_TITLE_WEIGHT = 2
_CANDIDATES = 50
_COMMIT_DOCUMENTS = 200
_RANKED = f"""
SELECT id FROM (SELECT rowid AS id, bm25(terms, {_TITLE_WEIGHT}, 1) AS score FROM terms WHERE terms MATCH ?
                ORDER BY score LIMIT {10 * _CANDIDATES})
JOIN passages USING (id) ORDER BY score, source, start LIMIT {_CANDIDATES}
"""


class Passage(NamedTuple):
    source: str
    offset: int
    page: int | None
    text: str
    whole_document: bool


class Index:
    def __init__(self, root: Path, file: Path, encoding: str | None) -> None:
        self._root = root
        self._file = file
        self._encoding = encoding
        self._vectors: tuple[int, Vectors[int]] | None = None  # with the version of the file that they came from
        self._loading = Lock()

    def create(self) -> None:
        """Raises OSError or sqlite3.Error if the file cannot be written."""
        private_file(self._file)  # it holds the documents' text
        try:
            with self._connect() as connection:
                connection.executescript(_SCHEMA)
        except sqlite3.DatabaseError as error:
            if error.sqlite_errorcode not in (sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_CORRUPT):
                raise
            self._file.unlink()
            self.create()

    def entries(self) -> dict[str, Entry]:
        """By the name that is cited. The cache may lie inside the folder, and is none of its documents."""
        cache = str(self._file.absolute().with_suffix(""))
        found = entries_of(self._root).items()
        return {name: entry for name, entry in found if not str(entry.location).startswith(cache)}

    def refresh(self, stop: Event) -> bool:
        """Read the files that are new or changed, and forget those that are gone. Returns whether any was read."""
        files, stamps = self.entries(), {}
        for source, entry in files.items():
            stamps[source] = entry.problem or "missing"
            with suppress(OSError):  # reading it gives the reason
                stamps[source] = entry.problem or stamp_of(entry.location)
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
                _store(connection, source, stamps[source], _read(files[source], self._encoding, stop))
        return bool(changed)

    def contents(self) -> dict[str, tuple[str | None, str | None]]:
        """Every file, with the reason that it could not be read and a notice of what may be misread, if any."""
        with self._connect() as connection:
            rows = connection.execute("SELECT source, problem, notice FROM documents ORDER BY source")
            return {source: (problem, notice) for source, problem, notice in rows}

    def excerpt(self, source: str, offset: int, length: int) -> tuple[str, int]:
        """Part of a document's text, and the length of the whole."""
        with self._connect() as connection:
            query = "SELECT substr(text, ?, ?), length(text) FROM documents WHERE source = ?"
            return connection.execute(query, (offset + 1, length, source)).fetchone() or ("", 0)

    def page_starts(self, source: str) -> list[int]:
        with self._connect() as connection:
            found = connection.execute("SELECT page_starts FROM documents WHERE source = ?", (source,)).fetchone()
            return list(json.loads(found[0])) if found else []

    def unembedded(self, limit: int) -> list[tuple[int, Passage]]:
        with self._connect() as connection:
            query = f"SELECT id, {_PASSAGE} FROM passages p WHERE length(vector) ISNULL LIMIT ?"
            return [(key, _passage(*rest)) for key, *rest in connection.execute(query, (limit,))]

    def store_vectors(self, passages: Sequence[tuple[int, Passage]], vectors: Sequence[bytes]) -> None:
        with self._connect() as connection:
            # The text is compared because the file may have changed meanwhile, and its id been reused.
            rows = [(vector, key, passage.text) for (key, passage), vector in zip(passages, vectors, strict=True)]
            connection.executemany("UPDATE passages SET vector = ? WHERE id = ? AND text = ?", rows)

    def drop_vectors_unlike(self, vector: bytes) -> bool:
        """An endpoint can put another model behind the same name; one of another size, at least, is noticed."""
        with self._connect() as connection:
            unlike = "length(vector) < ?1 OR length(vector) > ?1"  # unlike !=, this uses the index
            if found := connection.execute(f"SELECT 1 FROM passages WHERE {unlike}", (len(vector),)).fetchone():
                connection.execute(f"UPDATE passages SET vector = NULL WHERE {unlike}", (len(vector),))
            return found is not None

    def search(self, query: Query, vector: bytes | None, limit: int) -> tuple[list[Passage], list[str]]:
        """The best passages, and the words of the query that no passage has."""
        with self._connect() as connection:

            def matching(expression: str, most: int = -1) -> list[int]:
                found = connection.execute("SELECT rowid FROM terms WHERE terms MATCH ? LIMIT ?", (expression, most))
                return [key for (key,) in found]

            connection.execute("BEGIN")  # one snapshot for the rankings and their passages
            rankings = [[key for (key,) in connection.execute(_RANKED, (query.ranked,))]] if query.ranked else []
            if vector is not None:
                among = matching(query.required) if query.required else None
                rankings.append(
                    [key for key, _ in self._stored_vectors(connection).nearest(vector, _CANDIDATES, among)]
                )
            fetch = f"SELECT {_PASSAGE} FROM passages p WHERE id = ?"
            best = [_passage(*connection.execute(fetch, (key,)).fetchone()) for key in fuse(*rankings)[:limit]]
            return best, [word for word, expression in query.words.items() if not matching(expression, 1)]

    def _stored_vectors(self, connection: sqlite3.Connection) -> Vectors[int]:
        """Reading them takes far longer than comparing them, so they stay in memory until the file changes."""
        (version,) = connection.execute("PRAGMA user_version").fetchone()
        with self._loading:
            if self._vectors is None or self._vectors[0] != version:
                stored = "SELECT id, vector FROM passages WHERE vector NOTNULL ORDER BY source, start"
                self._vectors = version, Vectors(connection.execute(stored))
            return self._vectors[1]

    @contextmanager
    def _connect(self) -> Iterator[sqlite3.Connection]:
        with closing(sqlite3.connect(self._file, timeout=120)) as connection, connection:
            yield connection
            if connection.total_changes:
                connection.execute(f"PRAGMA user_version = {secrets.randbits(31)}")


def _passage(source: str, offset: int, page: int | None, text: str, alone: int) -> Passage:
    return Passage(source, offset, page, text, bool(alone))


def title_of(source: str) -> str:
    return re.sub(r"[/_]", " ", re.sub(r"(?<=.)\.\w{1,8}$", "", source))


def _read(entry: Entry, encoding: str | None, stop: Event) -> Document | str:
    """The document, or why it has no text."""
    if entry.problem:
        return entry.problem
    try:
        document = read_document(entry.location, encoding=encoding, stop=stop)
    except Unreadable as error:
        # These formats are too common for answers to be given without them.
        if isinstance(error, MissingExtra) and format_of(entry.location) in ("pdf", "word", "html"):
            raise ConfigError(str(error)) from error
        return error.reason
    return _ALL_SCANS if document.is_all_scans else document


def _notice_of(document: Document) -> str | None:
    scans = f"{len(document.scans):,} of its pages are pictures, whose text is not searched" if document.scans else None
    return "; ".join(filter(None, [document.notice, scans])) or None


def _forget(connection: sqlite3.Connection, source: str) -> None:
    connection.execute("DELETE FROM terms WHERE rowid IN (SELECT id FROM passages WHERE source = ?)", (source,))
    connection.execute("DELETE FROM passages WHERE source = ?", (source,))
    connection.execute("DELETE FROM documents WHERE source = ?", (source,))


def _store(connection: sqlite3.Connection, source: str, stamp: str, read: Document | str) -> None:
    _forget(connection, source)
    problem, document = (read, Document("")) if isinstance(read, str) else (None, read)
    row = (source, stamp, problem, _notice_of(document), json.dumps(document.page_starts), document.text)
    connection.execute("INSERT INTO documents VALUES (?, ?, ?, ?, ?, ?)", row)
    title = indexable(title_of(source))
    for start, page, passage in _passages(document):
        added = connection.execute(
            "INSERT INTO passages VALUES (NULL, ?, ?, ?, ?, NULL)", (source, start, page, passage)
        )
        terms = (added.lastrowid, title, indexable(passage))
        connection.execute("INSERT INTO terms (rowid, title, body) VALUES (?, ?, ?)", terms)


def _passages(document: Document) -> Iterator[tuple[int, int | None, str]]:
    """Each with its offset and its page. None runs on into the next page, so that the page that is cited is right."""
    text = document.text
    for start, end in pairwise([*(document.page_starts or [0]), len(text)]):
        if page := document.page_at(start):
            start = text.find(")", start) + len(")\n")  # the page's label is no part of its words
        while start < end:
            cut = _end_of_passage(text, start, end)
            if passage := text[start:cut].replace(SCAN, "").strip():
                yield start, page, passage
            start = cut


def _end_of_passage(text: str, start: int, end: int) -> int:
    """At the strongest break in the later two thirds of its room."""
    limit = start + _PASSAGE_CHARACTERS
    if end <= limit:
        return end
    cuts = (text.rfind(mark, start + _PASSAGE_CHARACTERS // 3, limit) for mark in _BREAKS)
    return next((cut + 1 for cut in cuts if cut >= 0), limit)
