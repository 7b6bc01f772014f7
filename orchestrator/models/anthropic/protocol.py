"""Anthropic's Messages API."""

from planact.models import quirks
from planact.models.anthropic import reply, request
from planact.models.anthropic.stream import MessagesStream
from planact.models.http.protocol import Protocol
from planact.models.strict_schemas import CONSTRAINTS

_BOUNDS = (word for word in CONSTRAINTS if word != "format")

MESSAGES = Protocol(
    "messages",
    "/messages",
    request.write,
    MessagesStream,
    reply.read_usage,
    reply.read,
    frozenset([quirks.STRICT_ONLY, quirks.PLAIN_PARAMETERS, *map(quirks.no_keyword, _BOUNDS)]),
)
