"""What an exception says about whether a call reached the other side.

HTTP and database libraries each have their own classes, which share no base; their names are what they have in common.
"""

import re
from typing import Literal

_NEVER_SENT = re.compile(r"Connect(or\w*Error|Error|Timeout|ionRefused|ionTimeout)|PoolTimeout|NewConnection|gaierror")
_TIMED_OUT = re.compile(r"Timeout|TimedOut|DeadlineExceeded")
_BROKEN = re.compile(r"Connection\w*Error|Disconnected|ReadError|WriteError|ProtocolError|IncompleteRead|PayloadError")


def doubt_in(error: BaseException) -> Literal["timed out", "broken"] | None:
    """None when the call plainly failed, or never left."""
    names, seen = [], set()
    cause: BaseException | None = error
    while cause is not None and cause not in seen:
        seen.add(cause)
        names += [kind.__name__ for kind in type(cause).__mro__]
        cause = cause.__cause__ or cause.__context__
    text = " ".join(names)
    if _NEVER_SENT.search(text):
        return None
    return "timed out" if _TIMED_OUT.search(text) else "broken" if _BROKEN.search(text) else None
