"""Looking for one value in another."""

import re
from collections.abc import Iterator

from planact.core.data.files import is_reference
from planact.core.data.json import Json


def scalars_in(value: Json, path: str = "") -> Iterator[tuple[str, str | float]]:
    """Each text and number, with its path as a reference has it, such as `.rows.0.name`."""
    if isinstance(value, dict | list) and not is_reference(value):
        for name, entry in value.items() if isinstance(value, dict) else enumerate(value):
            yield from scalars_in(entry, f"{path}.{name}")
    elif isinstance(value, str | int | float) and not isinstance(value, bool):
        yield path, value


def has_phrase(text: str, phrase: str) -> bool:
    """In any case, and not as part of a longer word or number."""
    text, phrase = text.casefold(), phrase.casefold()
    whole = rf"(?<![0-9a-z_])(?<!\d\.){re.escape(phrase)}(?![0-9a-z_]|\.\d)"
    return bool(phrase) and phrase in text and re.search(whole, text) is not None
