"""The text of a `sql` task: which tables it reads, and its references as bound parameters."""

import re
from collections.abc import Iterator

from planact.core.data.json import Json, as_text
from planact.planner import references

_TOKEN = re.compile(
    r"""'(?:[^']|'')*'|"(?:[^"]|"")*"|`[^`]*`|\[[^\]]*\]|\$\{[^{}]*\}|\w+"""  # text, names and references
    r"|--.*|/\*[\s\S]*?(?:\*/|\Z)|\s+|."
)
_CLAUSES = {"SELECT", "FROM", "WHERE", "GROUP", "HAVING", "WINDOW", "ORDER", "LIMIT", "VALUES"}


def table_paths(sql: str) -> list[str]:
    """What the query reads: `facts`, or a list inside a result or the inputs, such as `inputs.rows`."""
    words = [token for token in _TOKEN.findall(sql) if not _is_blank(token)] + ["", ""]
    own = {_unquoted(word).lower() for at, word in enumerate(words[:-2]) if _defines_table(words, at)}
    paths = []
    for at in _table_positions(words):
        if words[at + 1] != "(" and (name := _unquoted(words[at])).lower() not in own:
            paths.append(f"{name}.{_unquoted(words[at + 2])}" if words[at + 1] == "." else name)
    return list(dict.fromkeys(paths))


def bound(sql: str, lookup: references.Lookup) -> tuple[str, list[Json]]:
    """The query with a parameter for each reference, so that a value can never become SQL."""
    tokens = _TOKEN.findall(sql)
    places = [at for at, token in enumerate(tokens) if not _is_blank(token)]
    words = [tokens[at] for at in places]
    tables, values = set(_table_positions(words)), list[Json]()
    for at, word in enumerate(words):
        if word.startswith("'") and any(references.paths_in(word)):
            values.append(as_text(references.resolve(word[1:-1].replace("''", "'"), lookup)))
            tokens[places[at]] = "?"
        elif word.startswith("${") and at in tables:
            tokens[places[at]] = ".".join(f"`{name}`" for name in references.bare(word).split(".", 1))
        elif word.startswith("${"):
            values.append(references.resolve(word, lookup))
            before = [entry.upper() for entry in words[max(at - 2, 0) : at]] if isinstance(values[-1], list) else []
            each = "SELECT value FROM json_each(?)"
            tokens[places[at]] = each if before == ["IN", "("] else f"({each})" if before[-1:] == ["IN"] else "?"
    return "".join(tokens), values


def _table_positions(words: list[str]) -> Iterator[int]:
    clauses = [""]  # one for each open bracket
    for at, word in enumerate(words[:-1]):
        word = word.upper()
        if word == "(":
            clauses.append("")
        elif word == ")" and len(clauses) > 1:
            clauses.pop()
        elif word in _CLAUSES and (word != "FROM" or words[at - 1].upper() != "DISTINCT"):
            clauses[-1] = word
        if clauses[-1] == "FROM" and word in ("FROM", "JOIN", ",") and words[at + 1] not in ("(", ""):
            yield at + 1


def _defines_table(words: list[str], at: int) -> bool:
    """As `name` does in `WITH name(columns) AS (…)`."""
    if words[at + 1] == "(" and ")" in words[at:]:
        at = words.index(")", at)
    return words[at + 1].upper() == "AS" and words[at + 2].upper() in ("(", "MATERIALIZED", "NOT")


def _is_blank(token: str) -> bool:
    return token.isspace() or token.startswith(("--", "/*"))


def _unquoted(word: str) -> str:
    return word[1:-1] if word.startswith(('"', "`", "[", "'")) else references.bare(word)
