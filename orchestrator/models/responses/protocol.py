"""OpenAI's Responses API, on which its current models can reason and call tools in one request."""

from planact.models.http.protocol import Protocol
from planact.models.http.usage import read_usage
from planact.models.responses import reply, request
from planact.models.responses.stream import ResponsesStream

RESPONSES = Protocol("responses", "/responses", request.write, ResponsesStream, read_usage, reply.read)
