"""What an exception says about whether a write took effect.

Any exception leaves that open, unless it proves that nothing was sent or is the service's own refusal. HTTP and
database libraries each have their own classes, which share no base; their names are what they have in common.
"""

import re
from collections.abc import Iterator
from typing import Literal, get_args

from planact.core.errors import CutShort, ToolError

Doubt = Literal["timed out", "broken", "raised"]
"""After the first two, the request may still be on its way. "raised" is any other error in the tool's own code."""

_NEVER_SENT = re.compile(
    r"Connect(or\w*Error|Error|Timeout|ionRefused|ionTimeout)|EndpointConnection|PoolTimeout|NewConnection|gaierror"
)
_SENT = re.compile(
    r"(Read|Write)(Error|Timeout)|Connection(Reset|Aborted|Closed|Lost|DoesNotExist)|BrokenPipe|Disconnected|"
    r"IncompleteRead|PayloadError|ChunkedEncoding|BadStatusLine|DecodingError"
)
# These may only be a wrapper around an error that says more.
_TIMED_OUT = re.compile(r"Timeout|TimedOut|DeadlineExceeded")
_TRANSPORT = re.compile(
    r"Connection\w*Error|(Protocol|Transport|Network|SSL|Rpc|URL|ClientOS|EOF)Error|BrokenResource|EndOfStream|"
    r"(?<!sqlite3\.)(Operational|Interface)Error|JSONDecodeError"
)


def doubt_in(error: BaseException) -> Doubt | None:
    """None when the call plainly failed, or never left. A tool may have tried several servers, and each try counts."""
    doubts = set(map(_doubt_in_try, _tries(error, set())))
    return next((doubt for doubt in get_args(Doubt) if doubt in doubts), None)


def _tries(error: BaseException | None, seen: set[int]) -> Iterator[list[BaseException]]:
    """Each separate failure behind an error, as a chain of wrappers with the outermost first."""
    chain: list[BaseException] = []
    while error is not None and id(error) not in seen:  # by id, as a dataclass has no hash
        seen.add(id(error))
        chain.append(error)
        for member in error.exceptions if isinstance(error, BaseExceptionGroup) else ():
            yield from ([*chain, *inner] for inner in _tries(member, seen))
        held = (entry for entry in error.args if isinstance(entry, BaseException))
        inner = error.__cause__ or error.__context__ or next(held, None)
        # What was being handled at the time is another try, unless this error shows that it only passes that one on.
        passes_on = error.__suppress_context__ and any(_NEVER_SENT.search(_names(outer)) for outer in chain)
        if isinstance(error, BaseExceptionGroup):
            chain = []
        elif not (error.__cause__ or passes_on or any(inner is entry for entry in error.args)):
            yield chain
            chain = []
        error = inner
    if chain:
        yield chain


def _doubt_in_try(chain: list[BaseException]) -> Doubt | None:
    names = ""
    for error in chain:
        own = _names(error)
        names += f" {own}"
        if (status := _http_status(error)) is not None:
            # A gateway or a server that fails may do so after the work was done. Any other status is an answer.
            return "broken" if status >= 500 or status == 408 else None
        if _NEVER_SENT.search(own) or (isinstance(error, ToolError) and not isinstance(error, CutShort)):
            return None
        if _SENT.search(own):
            return "timed out" if _TIMED_OUT.search(names) else "broken"
    if _TIMED_OUT.search(names):
        return "timed out"
    if _TRANSPORT.search(names):
        return "broken"
    return "raised"


def _names(error: BaseException) -> str:
    return " ".join(f"{kind.__module__}.{kind.__name__}" for kind in type(error).__mro__)


def _http_status(error: BaseException) -> int | None:
    holders = (error, getattr(error, "response", None))
    found = (getattr(holder, name, None) for holder in holders for name in ("status_code", "status"))
    return next((status for status in found if isinstance(status, int) and 300 <= status < 600), None)
