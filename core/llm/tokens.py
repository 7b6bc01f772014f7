"""Sizes of text in tokens, without a tokenizer, and previews of what is too large to show."""

import string

from planact.core.data.json import Json, as_text, dumps

_LOWERCASE = (string.ascii_lowercase + " ").encode()
_HIGH_BYTES = bytes(range(128, 256))


def byte_size(text: str) -> int:
    """No token is shorter than a byte, so this bounds the count under every tokenizer."""
    return len(text) if text.isascii() else len(text.encode(errors="replace"))


def estimate_tokens(text: str) -> int:
    """A count that errs high: words are cheap; digits, punctuation, capitals and other scripts are not."""
    data = text.encode(errors="replace")
    rest = data.translate(None, _LOWERCASE)
    dense = len(rest.translate(None, _HIGH_BYTES))
    return int((len(data) - len(rest)) * 0.3 + dense + (len(rest) - dense) * 0.8) + 1


def fits(text: str, tokens: int) -> bool:
    return len(text) <= tokens * 4 and estimate_tokens(text) <= tokens


def head(text: str, tokens: int) -> str:
    """The start of `text`, as much as fits."""
    text = text[: max(tokens, 0) * 4]
    while text and (size := estimate_tokens(text)) > tokens:
        text = text[: len(text) * tokens // (size + 1)]
    return text


def preview(value: Json, tokens: int) -> tuple[Json, str]:
    """The start of a value that is too large, and what it leaves out: "first 5 of 12,000 rows"."""
    if isinstance(value, list) and (shown := leading(value, tokens)):
        return shown, f"first {len(shown):,} of {len(value):,} items"
    if isinstance(value, dict) and (lists := [name for name in value if isinstance(value[name], list)]):
        longest = max(lists, key=lambda name: len(dumps(value[name])))
        room = tokens - estimate_tokens(dumps({**value, longest: []}))
        if shown := leading(value[longest], room):
            return {**value, longest: shown}, f"first {len(shown):,} of {len(value[longest]):,} {longest}"
    text = as_text(value)
    start = head(text, tokens)
    while start and not fits(dumps(start), tokens):  # quoting adds escapes
        start = start[: len(start) * 3 // 4]
    return start, f"first {len(start):,} of {len(text):,} characters"


def is_preview(value: Json) -> bool:
    """Whether it stands for a table that is too large to show."""
    return isinstance(value, dict) and ("first rows" in value or is_preview(value.get("result")))


def leading(items: list[Json], tokens: int) -> list[Json]:
    """The first items, as many as fit."""
    for count, item in enumerate(items):
        tokens -= estimate_tokens(dumps(item)) + 1
        if tokens < 0:
            return items[:count]
    return items


def start_of(value: Json, tokens: int) -> Json:
    """The value if it fits, and otherwise its start, under a name that says how much is left out."""
    if fits(dumps(value), tokens):
        return value
    start, extent = preview(value, tokens)
    return {f"the {extent}": start}
