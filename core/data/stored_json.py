"""Reading a record back from the store."""

import json

from planact.core.data.json import Json, loads


def loads_stored(text: str) -> Json:
    """A value that is nested as deeply as `loads` allows lies deeper still in its record."""
    try:
        return loads(text)
    except ValueError:
        return json.loads(text)
