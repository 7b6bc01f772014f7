"""Values as people type them, in a command or a form."""

import json
from contextlib import suppress
from typing import Any


def json_or_text(text: str) -> Any:
    """`3` is a number and `{"a": 1}` an object; `007`, `1.10` and `rain` stay text."""
    with suppress(ValueError, RecursionError):
        value = json.loads(text)
        if not isinstance(value, int | float) or json.dumps(value, allow_nan=False) == text:
            return value
    return text
