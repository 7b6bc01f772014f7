"""Text as SQLite's FTS5 should see it: store `indexable(text)` under `TOKENIZER`, and match `any_of(query)`.

FTS5 splits at spaces, which Chinese, Japanese and Thai do not have. Their characters are indexed singly and in pairs,
which finds any word without a dictionary. Korean is treated alike, because its particles cling to the word.
"""

import re
import string
import unicodedata
from typing import NamedTuple

TOKENIZER = "porter unicode61 remove_diacritics 2 categories ''L* N* Co M*''"
"""For `tokenize='…'`. Marks belong to a word, or Hindi would fall apart at every vowel."""

_UNSPACED = re.compile("[\u0e00-\u0eff\u3041-\u30fa\u30fc\u3400-\u9fff\uac00-\ud7a3\U00020000-\U000323af]+")
_INVISIBLE = re.compile("[\xad\u200b-\u200d\u2060\ufe0f\ufeff]")
_MAX_QUERY_CHARACTERS = 4000
_MAX_TERMS = 200
_REQUIRED = re.compile(r'["“]([^"“”]+)["”]|(?<!\S)\+(\S+)')


class Query(NamedTuple):
    """MATCH expressions for a table with the columns `title` and `body`."""

    ranked: str
    required: str
    """What a result must match, however it was found; empty if nothing."""
    words: dict[str, str]
    """For each word of the query as it was written."""


def indexable(text: str) -> str:
    return _UNSPACED.sub(_singles_and_pairs, _INVISIBLE.sub("", unicodedata.normalize("NFKC", text)).casefold())


def any_of(query: str) -> str | None:
    """A MATCH expression for any word of the query, in which nothing is syntax. None if it has no words."""
    return " OR ".join(f'"{word}"' for word in list(dict.fromkeys(_words(query)))[:_MAX_TERMS]) or None


def parse_query(query: str, title: str = "") -> Query:
    """A "quoted phrase" and a +word are required, as are the words of `title` in the title. Nothing else is syntax."""
    query = query[:_MAX_QUERY_CHARACTERS]
    phrases = (_phrase(phrase or word) for phrase, word in _REQUIRED.findall(query))
    required = " AND ".join(
        [*filter(None, phrases), *(f"title: ({each})" for each in map(_phrase, title.split()) if each)]
    )
    ranked = " AND ".join(f"({part})" for part in (required, any_of(f"{query} {title}")) if part)
    written = (word.strip(string.punctuation + "“”") for word in query.split()[:_MAX_TERMS])
    return Query(ranked, required, {word: each for word in written if (each := any_of(word))})


def _phrase(text: str) -> str:
    """A run of unspaced characters is indexed as its pairs and then its singles, so its pairs are a phrase alone."""
    parts = [_words(part) for part in re.split(f"({_UNSPACED.pattern})", text)]
    parts[1::2] = [words[: len(words) // 2] or words for words in parts[1::2]]
    return " AND ".join(f'"{" ".join(words)}"' for words in parts if words)


def _words(text: str) -> list[str]:
    text = indexable(text[:_MAX_QUERY_CHARACTERS])
    return "".join(letter if unicodedata.category(letter)[0] in "LNM" else " " for letter in text).split()


def _singles_and_pairs(match: re.Match[str]) -> str:
    run = match[0]
    return " " + " ".join([*(run[start : start + 2] for start in range(len(run) - 1)), *run]) + " "
