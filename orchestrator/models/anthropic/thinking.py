"""Which thinking blocks may go back.

Claude signs a block together with all that came before it, and refuses the block once any of that has changed, as it
does after compaction, a change of tools or redaction. So each reply keeps a checksum of the request that it answered,
and its thinking goes back only while the conversation still begins that way.
"""

import zlib
from collections.abc import Iterator
from itertools import accumulate

from planact.core.data.json import JsonObject, dumps
from planact.core.redaction import MARK
from planact.models import quirks
from planact.models.http.wire_request import WireRequest

THINKING = ("thinking", "redacted_thinking")


def checksums(sent: WireRequest) -> Iterator[int]:
    """Of all that comes before each message, and last of the whole request."""
    offer = b"".join(tool.fingerprint for tool in sent.tools.values()) + dumps(sent.format).encode()
    prints = (message.fingerprint for message in sent.messages)
    return accumulate(prints, lambda before, more: zlib.crc32(more, before), initial=zlib.crc32(offer))


def still_valid(kept: JsonObject, checksum: int, sent: WireRequest) -> bool:
    if kept.get("after") != checksum or quirks.NO_ECHO in sent.quirks:
        return False
    return not any(MARK in block.get("thinking", "") for block in kept["blocks"])
