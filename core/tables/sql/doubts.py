"""Why a query's figures may be wrong although it ran. Each column that it uses in a risky way is looked at."""

import sqlite3
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress

from planact.core.tables.columns import DAY_NUMBER_CURE, DAY_NUMBERS
from planact.core.tables.notes import Note
from planact.core.tables.sql.cells import Kind
from planact.core.tables.sql.scopes import Place
from planact.core.tables.sql.terms import Use

_SAMPLED_ROWS = 100_000
_DAY_NUMBER = f"typeof(x) IN ('integer', 'real') AND x BETWEEN {DAY_NUMBERS[0]} AND {DAY_NUMBERS[1]}"
_DAY_NUMBER_DOUBT = _DAY_NUMBER, "holds numbers such as {example}, which may be " + DAY_NUMBER_CURE
_NO_DATE_DOUBT = (
    "typeof(x) = 'text' AND x != '' AND date(x) ISNULL",
    "has {count:,} value(s) that are not ISO dates, such as {example!r}, which are NULL to date functions and do not "
    "compare as dates",
)
# For each use: the SQL that finds a value which the use gets wrong, and what to say of it.
_DOUBTS: dict[Use, list[tuple[str, str]]] = {
    "as number": [
        (
            "typeof(x) = 'text' AND trim(x) != '' AND planact_number(x) ISNULL",
            "has {count:,} value(s) that are not numbers, such as {example!r}, which counted as NULL",
        )
    ],
    "added by SQLite": [
        (
            "typeof(x) = 'text' AND x != '' AND CAST(x AS NUMERIC) != x",
            "holds text, such as {example!r}, which SQL adds as 0 or as its leading digits",
        )
    ],
    "ordered": [
        (
            # Dates, times and codes of one length sort well as text, and a few numbers among names are names.
            "typeof(x) = 'text' AND ltrim(x, '-$€£¥') GLOB '[1-9]*' AND NOT (x GLOB '??:*' OR x GLOB '????[-Q]*') "
            "AND (SELECT max(ltrim(x, '$€£¥')) < 'A' OR avg(CAST(x AS NUMERIC) = x) > 0.25 FROM sample) "
            "AND (SELECT min(length(x)) < max(length(x)) OR max(x GLOB '*[./$€£¥]*') FROM sample)",
            "holds text, such as {example!r}, which SQL compares letter by letter, so that '9' is above '10'",
        )
    ],
    "as date": [_NO_DATE_DOUBT, _DAY_NUMBER_DOUBT],
    "compared with date": [
        (f"{_NO_DATE_DOUBT[0]} AND NOT x GLOB '[0-9][0-9][0-9][0-9]-*'", _NO_DATE_DOUBT[1]),
        _DAY_NUMBER_DOUBT,
    ],
    "compared with blank": [
        (
            "x ISNULL AND NOT EXISTS (SELECT 1 FROM sample WHERE x = '')",
            "has {count:,} NULL(s) and no empty text: IS NULL finds them, and = '' does not",
        )
    ],
}


def doubts_about(
    connection: sqlite3.Connection,
    uses: Iterable[tuple[Use, Place]],
    source_of: Callable[[Place], tuple[str, str, Kind]],
) -> Iterator[Note]:
    """At most one for each column. `source_of` gives a column's table and name in SQL, and its kind."""
    doubted: set[Place] = set()
    for use, place in uses:
        table, column, kind = source_of(place)
        if place in doubted or (kind.family in ("date", "datetime") and not kind.has_words):
            continue
        # A user's own database may be of any size. The tables that planact loads are counted whole.
        limit = f" LIMIT {_SAMPLED_ROWS}" if kind.types is None or use != "as number" else ""
        for misfit, text in _DOUBTS[use]:
            sample = f"WITH sample AS (SELECT {column} AS x FROM {table}{limit})"
            with suppress(sqlite3.Error):  # It may be the query's own deadline.
                count, example = connection.execute(
                    f"{sample} SELECT count(*), x FROM sample WHERE {misfit}"
                ).fetchone()
                if count:
                    doubted.add(place)
                    yield Note(text.format(count=count, example=str(example)[:40]), place.column, True, place.table)
                    break
