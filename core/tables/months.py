"""The names of the months. Those of other languages than English come from Babel, in the `data` extra."""

from collections import defaultdict
from functools import cache
from importlib.util import find_spec

_ENGLISH_NAMES = "january february march april may june july august september october november december"
_ENGLISH = {name[:length]: number for number, name in enumerate(_ENGLISH_NAMES.split(), 1) for length in (3, 4, 9)}
_LANGUAGES = (
    "af", "ar", "bg", "ca", "cs", "da", "de", "de_AT", "el", "es", "et", "fi", "fr", "he", "hr", "hu", "id", "it", "lt",
    "lv", "ms", "nb", "nl", "pl", "pt", "ro", "ru", "sk", "sl", "sr", "sr_Latn", "sv", "tr", "uk",
)  # fmt: skip
# Spreadsheets still write these, which Unicode's data no longer lists.
_OLDER_FORMS = {"mrz": 3, "mär": 3, "fév": 2, "aoû": 8}


def month_called(name: str) -> int | None:
    """None also where languages disagree: listopad is November in Polish, and October in Croatian."""
    name = name.lower()
    if name in _ENGLISH:
        return _ENGLISH[name]
    return _other_languages().get(name)


@cache
def _other_languages() -> dict[str, int]:
    if not find_spec("babel"):
        return {}
    from babel.dates import get_month_names

    meanings = defaultdict[str, set[int]](set)
    for language in _LANGUAGES:
        for context in ("format", "stand-alone"):
            for width in ("wide", "abbreviated"):
                for number, name in get_month_names(width, context, language).items():
                    meanings[name.split()[-1].lower().rstrip(".")].add(number)
    return _OLDER_FORMS | {name: min(numbers) for name, numbers in meanings.items() if len(numbers) == 1}
