"""OpenAI's chat-completions protocol, which nearly every server speaks."""

from planact.models import quirks
from planact.models.chat import reply, request
from planact.models.chat.stream import ChatStream
from planact.models.http.protocol import Protocol
from planact.models.http.usage import read_usage

CHAT = Protocol(
    "chat",
    "/chat/completions",
    request.write,
    ChatStream,
    read_usage,
    reply.read,
    frozenset([quirks.SCHEMA_OR_TOOLS, quirks.FILES_APART]),  # on many servers, a schema's grammar rules out calls
)
