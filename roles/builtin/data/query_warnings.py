"""Why a query's figures may be wrong although it ran: SQLite adds text as 0, and takes an odd date for NULL."""

import re
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import suppress

from planact.core.data.sql import quoted
from planact.roles.builtin.data.cells import Note

_CHECKED_ROWS = 100_000
_COMPUTES = re.compile(r"(?i)\b(?:where|order|group|join)\b|[(+/-]|\w\W?\s*\*\s*(?!from)\w")
_TEXT = re.compile(r"""'[^']*'|--.*|(?s:/\*.*?\*/)|(?i:\bas)\s+"[^"]*["]""")
_WRAPPERS = r"\s*\((?:\s*(?:distinct|'',|(?:coalesce|ifnull|nullif|cast|round|abs)?\s*\())*\s*"
_DATE_FUNCTION = rf"\b(?:date|datetime|julianday|strftime|unixepoch){_WRAPPERS}COLUMN(?!\W?\s*\|\|)"
_COMPARED = r"""["`\]]?\s*(?:[=<>!]|->|(?:is|in|not|like|glob|between)\b)"""
# Where a column is used as a kind of value; the SQL for a value that is not of that kind; and what then happens.
_MISUSES = [
    (
        rf"(?:\b(?:sum|avg|total){_WRAPPERS}|[-+*/]\s*)COLUMN(?!{_COMPARED})|(?<![\w.])COLUMN\s*[-+*/](?![-*>])",
        "x >= '' AND typeof(x) = 'text' AND CAST(x AS NUMERIC) != x",
        "holds text, such as {!r}, which SQL adds as 0 or as its leading digits",
    ),
    (
        rf"\b(?:(?:max|min){_WRAPPERS}|order\s+by\s+)COLUMN|(?<![\w.])COLUMN\s*(?:[<>]=?|between)\s*-?\d",
        # ISO dates, times and codes with leading zeros sort well as text, and a few numbers among names are names.
        "typeof(x) = 'text' AND ltrim(x, '-$€£¥') GLOB '[1-9]*' AND NOT (x GLOB '??:*' OR x GLOB '????[-Q]*') "
        "AND (SELECT max(ltrim(x, '$€£¥')) < 'A' OR avg(CAST(x AS NUMERIC) = x) > 0.25 FROM sample)",
        "holds text, such as {!r}, which SQL compares letter by letter, so that '9' is above '10'",
    ),
    (
        _DATE_FUNCTION,
        "typeof(x) = 'text' AND x != '' AND date(x) ISNULL",
        "holds values that are not ISO dates, such as {!r}, for which date functions give NULL",
    ),
    (
        rf"{_DATE_FUNCTION}(?!\s*[-+])|(?<![\w.])COLUMN\s*(?:[<>=]+|between|like)\s*'date'",
        "typeof(x) IN ('integer', 'real') AND x BETWEEN 20000 AND 70000",
        "holds numbers such as {}, which may be spreadsheet day numbers: datetime(x + 2415018.5) gives the date",
    ),
]


def warnings_for(connection: sqlite3.Connection, sql: str, notes: Sequence[Note]) -> list[str]:
    """A query that only shows rows as they are gets none."""
    read: dict[tuple[str, str, str], None] = {}

    def watch(action: int, table: str | None, column: str | None, schema: str | None, _: str | None) -> int:
        if action == sqlite3.SQLITE_READ:
            read[table or "", column or "", schema or "main"] = None
        return sqlite3.SQLITE_OK

    if not _COMPUTES.search(sql := sql.strip()) or sql.lower().startswith("pragma"):
        return []
    found: dict[tuple[str, str], list[Note]] = {}
    bare = _without_text(sql)
    with suppress(sqlite3.Error):  # such as the query's own deadline
        connection.set_authorizer(watch)
        connection.execute(f"EXPLAIN {sql}")
        for table, column, schema in list(read):
            for place in ((table, ""), (table, column)):
                found[place] = [note for note in notes if note.warn and (note.table, note.column) == place]
            if column and not found[table, column]:
                found[table, column] += _misuses(connection, bare, schema, table, column)
    return [f"{note}." for each in found.values() for note in each]


def _without_text(sql: str) -> str:
    """So that a value, a comment or a label is not taken for a column's name."""
    return _TEXT.sub(lambda text: "'date'" if re.match(r"'\d{4}-", text[0]) else "''", sql)


def _misuses(connection: sqlite3.Connection, sql: str, schema: str, table: str, column: str) -> Iterator[Note]:
    spelled = rf"""(?:[\w"]+\.)?["`\[]?{re.escape(column)}["`\]]?(?![\w(])"""
    values = f"SELECT {quoted(column)} AS x FROM {quoted(schema)}.{quoted(table)} LIMIT {_CHECKED_ROWS}"
    for use, misfit, effect in _MISUSES:
        if re.search(use.replace("COLUMN", spelled), sql, re.IGNORECASE):
            for (value,) in connection.execute(
                f"WITH sample AS ({values}) SELECT x FROM sample WHERE {misfit} LIMIT 1"
            ):
                yield Note(effect.format(str(value)[:40]), column, table=table)
