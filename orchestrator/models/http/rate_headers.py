"""What a server's headers say about its rate limits."""

import math
import re
import time
from collections.abc import Iterator, Mapping
from datetime import datetime
from email.utils import parsedate_to_datetime

_DURATION = re.compile(r"(?:(\d+)h)?(?:(\d+)m(?!s))?(?:(\d+(?:\.\d+)?) ?(ms|s))?")
_FIRST_TIMESTAMP = 1e9  # no wait is this long


def retry_after(headers: Mapping[str, str]) -> float | None:
    if (wait := seconds(headers.get("retry-after-ms", ""))) is not None:
        return wait / 1000
    return seconds(headers.get("retry-after", ""))


def until_reset(headers: Mapping[str, str]) -> float | None:
    """The seconds until every allowance that is used up has been renewed. None if none is used up."""
    waits = (seconds(headers.get(name.replace("remaining", "reset"), "")) for name in _at_zero(headers, "remaining"))
    return max((wait for wait in waits if wait is not None), default=None)


def has_no_quota(headers: Mapping[str, str]) -> bool:
    """Whether an allowance is zero, so that no wait will help."""
    return any(_at_zero(headers, "limit"))


def seconds(value: str) -> float | None:
    """From a number of seconds, a duration such as "6m0s", a date, or a timestamp."""
    if (parts := _DURATION.fullmatch(value)) and value:
        hours, minutes, rest, unit = parts.groups()
        return int(hours or 0) * 3600 + int(minutes or 0) * 60 + float(rest or 0) / (1000 if unit == "ms" else 1)
    try:
        number = float(value)
    except ValueError:
        try:
            number = (datetime.fromisoformat if value[:4].isdecimal() else parsedate_to_datetime)(value).timestamp()
        except (ValueError, OverflowError):
            return None
        return max(number - time.time(), 0)
    if number > _FIRST_TIMESTAMP:
        number = number / (1000 if number > 1000 * _FIRST_TIMESTAMP else 1) - time.time()
    return max(number, 0) if math.isfinite(number) else None


def _at_zero(headers: Mapping[str, str], word: str) -> Iterator[str]:
    """OpenAI writes x-ratelimit-remaining-tokens, and Anthropic anthropic-ratelimit-tokens-remaining."""
    return (name for name, value in headers.items() if value == "0" and "ratelimit" in name and word in name.split("-"))
