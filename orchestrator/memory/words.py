"""The words by which a memory is found.

They are kept in an ordinary table, which works on every database and keeps each caller's index apart. SQLite's
tokenizer is only borrowed, so that memory and documents are split and stemmed alike.
"""

import sqlite3
from contextlib import closing
from functools import cache

from planact.roles.retrieval.search_terms import TOKENIZER, indexable

_CHARACTERS = 4_000
_WORDS = 400
_LETTERS = 40
# A caller has too few memories for rarity alone to show that these say nothing.
_FILLERS = """a about an and are as at be by can do does for from had has have how i if in is it me my of on or our
please s should so that the their them they this to was we were what when where which who why will with would you your
的 了 是 我 你 他 她 它 们 在 和 与 吗 呢 吧 请 把 这 那 个 一 有 什 么 什么 我们 我的"""


def words_of(text: str) -> list[str]:
    """Stemmed, each once, in the order of the text."""
    fillers = _fillers()
    return [word for word in _stems(text[:_CHARACTERS]) if word not in fillers][:_WORDS]


@cache
def _fillers() -> frozenset[str]:
    return frozenset(_stems(_FILLERS))


def _stems(text: str) -> list[str]:
    with closing(sqlite3.connect(":memory:")) as scratch:
        scratch.execute(f"CREATE VIRTUAL TABLE sample USING fts5(text, tokenize='{TOKENIZER}')")
        scratch.execute("CREATE VIRTUAL TABLE words USING fts5vocab(sample, instance)")
        scratch.execute("INSERT INTO sample VALUES (?)", [indexable(text)])
        rows = scratch.execute("SELECT CAST(term AS BLOB) FROM words ORDER BY offset")
        # The stemmer works on bytes, and can cut a character in half.
        return list(dict.fromkeys(term.decode(errors="ignore")[:_LETTERS] for (term,) in rows))
