"""Annotations by which a stored field tells redaction what it is.

| type                  | is                                   | redaction                                     |
|-----------------------|--------------------------------------|-----------------------------------------------|
| `Name`, `Structure`   | what a resume needs intact           | leaves it alone, as it does numbers and enums |
| `str`                 | text                                 | replaces secrets in it                        |
| `Json`, `JsonObject`  | data from users, models and tools    | also replaces the named fields in it          |
| `Arguments`           | such data under parameter names      | the same, but leaves those names alone        |
| `TypeNames`           | the types of such data               | replaces secrets in its fields' names         |

A field that no type declares is treated as data.
"""

from dataclasses import dataclass
from typing import Annotated, Any

from planact.core.data.json import JsonObject

INTACT = "never redacted"
TYPE_NAMES = "the types of data"
LISTS_ONLY = "redacted if it is a list"

Name = Annotated[str, INTACT]
"""An id, a key, a path, a fingerprint, or the name of a role, tool or model."""
Structure = Annotated[JsonObject, INTACT]
"""A schema, a budget or a count of tokens."""
PathOrList = Annotated[str, LISTS_ONLY]
"""A path, which is a name, or a list written out as JSON, which is data."""
Arguments = dict[Name, Any]
TypeNames = Annotated[Any, TYPE_NAMES]
"""In `{"salary": "decimal"}`, the word "decimal" is no value of a salary, and must not be learnt as a secret."""


@dataclass(frozen=True)
class RecordOf:
    """Marks a dict as the stored form of a class, whose own annotations then apply. A class of a higher layer is
    given by name."""

    cls: type | str
    has_references: bool = False
    """Whether `${…}` in its text is a reference, and so structure."""
