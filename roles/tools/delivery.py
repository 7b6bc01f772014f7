"""What an exception says about whether a call reached the other side.

HTTP and database libraries each have their own classes, which share no base; their names are what they have in common.
"""

import re
from typing import Literal

_NEVER_SENT = re.compile(r"Connect(or\w*Error|Error|Timeout|ionRefused|ionTimeout)|PoolTimeout|NewConnection|gaierror")
_TIMED_OUT = re.compile(r"Timeout|TimedOut|DeadlineExceeded")
_BROKEN = re.compile(r"Connection\w*Error|Disconnected|ReadError|WriteError|ProtocolError|IncompleteRead|PayloadError")


def doubt_in(error: BaseException, seen: set[int] | None = None) -> Literal["timed out", "broken"] | None:
    """None when the call plainly failed, or never left."""
    seen = seen or set()  # by id, as a dataclass has no hash
    names, members = "", list[BaseException]()
    cause: BaseException | None = error
    while cause is not None and id(cause) not in seen:
        seen.add(id(cause))
        own = " ".join(kind.__name__ for kind in type(cause).__mro__)
        names += f" {own}"
        members += cause.exceptions if isinstance(cause, BaseExceptionGroup) else ()
        # A timeout is not excused by what was being handled at the time, such as another server's refusal.
        cause = cause.__cause__ or (None if _TIMED_OUT.search(own) else cause.__context__)
    if _NEVER_SENT.search(names):
        return None
    doubts = {doubt_in(member, seen) for member in members}
    if _TIMED_OUT.search(names) or "timed out" in doubts:
        return "timed out"
    return "broken" if _BROKEN.search(names) or "broken" in doubts else None
