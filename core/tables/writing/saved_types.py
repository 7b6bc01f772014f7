"""The types of a workbook's columns, noted in the workbook so that it reads back exactly as it was saved.

The note is a comment in a part that every spreadsheet program writes anew. So it is gone once someone has edited the
workbook, which is then read like any other.
"""

import re
from collections.abc import Sequence

from planact.core.data.json import dumps, loads
from planact.core.tables.types import Types, family

_NOTE = re.compile(rb"<!--planact types (.*?)-->")


def with_saved_types(application_part: bytes, sheets: Sequence[Sequence[Types]]) -> bytes:
    names = [[_name(types) for types in columns] for columns in sheets]
    return application_part + f"<!--planact types {dumps(names)}-->".encode()


def _name(types: Types) -> str:
    own = family(types)
    return "json" if own in ("list", "object") else "text" if own == "file" else "any" if own == "any" else str(types)


def saved_types(application_part: bytes) -> list[list[Types]]:
    """By sheet and column. A workbook that is not as planact saved it has none."""
    found = _NOTE.search(application_part)
    types: list[list[Types]] = loads(found[1]) if found else []
    return types
