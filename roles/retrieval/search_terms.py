"""Text as SQLite's FTS5 should see it: store `indexable(text)` under `TOKENIZER`, and match `any_of(query)`.

FTS5 splits at spaces, which Chinese, Japanese and Thai do not have. Their characters are indexed singly and in pairs,
which finds any word without a dictionary. Korean is treated alike, because its particles cling to the word.
"""

import re
import unicodedata

TOKENIZER = "porter unicode61 remove_diacritics 2 categories ''L* N* Co M*''"
"""For `tokenize='…'`. Marks belong to a word, or Hindi would fall apart at every vowel."""

_UNSPACED = re.compile("[\u0e00-\u0eff\u3041-\u30fa\u30fc\u3400-\u9fff\uac00-\ud7a3\U00020000-\U000323af]+")
_INVISIBLE = re.compile("[\xad\u200b-\u200d\u2060\ufe0f\ufeff]")
_MAX_QUERY_CHARACTERS = 4000
_MAX_TERMS = 200


def indexable(text: str) -> str:
    return _UNSPACED.sub(_singles_and_pairs, _INVISIBLE.sub("", unicodedata.normalize("NFKC", text)).casefold())


def any_of(query: str) -> str | None:
    """A MATCH expression for any word of the query, in which nothing is syntax. None if it has no words."""
    text = indexable(query[:_MAX_QUERY_CHARACTERS])
    words = "".join(letter if unicodedata.category(letter)[0] in "LNM" else " " for letter in text).split()
    return " OR ".join(f'"{word}"' for word in list(dict.fromkeys(words))[:_MAX_TERMS]) or None


def _singles_and_pairs(match: re.Match[str]) -> str:
    run = match[0]
    return " " + " ".join([*(run[start : start + 2] for start in range(len(run) - 1)), *run]) + " "
