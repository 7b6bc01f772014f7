"""Making a server's list of tools usable, however odd one tool's schema is.

The SDK refuses the whole list over one such schema, so this is done to the message before the SDK reads it.
"""

from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from typing import Any, Self

from planact.core.data.json import JsonObject
from planact.core.data.schema import Shape, rewritten
from planact.roles.tools.parameters import standard_type


@asynccontextmanager
async def with_usable_schemas(transport: AbstractAsyncContextManager[Any]) -> AsyncIterator[Any]:
    async with transport as (incoming, outgoing):
        yield _Incoming(incoming), outgoing


class _Incoming:
    def __init__(self, stream: Any) -> None:
        self._stream = stream

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._stream.aclose()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Any:
        received = await anext(self._stream)
        result = getattr(getattr(received, "message", None), "result", None)
        if isinstance(result, dict) and isinstance(tools := result.get("tools"), list):
            for tool in (tool for tool in tools if isinstance(tool, dict)):
                tool["inputSchema"] = _usable(tool.get("inputSchema"))
                tool.pop("outputSchema", None)  # a result that misses it is still the result of a call that ran
        return received


def _usable(schema: object) -> JsonObject:
    """Without what cannot be checked here, such as a pattern that only JavaScript reads. The server still checks."""
    whole = rewritten(schema if isinstance(schema, dict) else {}, standard_type) | {"type": "object"}
    if _is_valid(whole):
        return whole
    dialect = {"$schema": whole["$schema"]} if isinstance(whole.get("$schema"), str) else {}

    def valid_part(node: JsonObject) -> JsonObject:
        if isinstance(fields := node.get("properties"), dict):
            node["properties"] = {
                name: field if isinstance(field, dict | bool) else {} for name, field in fields.items()
            }
        kept = {keyword: value for keyword, value in node.items() if _is_valid(dialect | {keyword: value})}
        if "patternProperties" in node.keys() - kept.keys():
            kept.pop("additionalProperties", None)
        if "pattern" in node.keys() - kept.keys():
            kept["description"] = f"{kept.get('description', '')} (It matches {node['pattern']})".strip()
        return kept

    return rewritten(whole, valid_part)


def _is_valid(schema: JsonObject) -> bool:
    try:
        Shape(schema).check_schema()
    except (ValueError, TypeError, AttributeError):  # the last two from a `$schema` that is no string
        return False
    return True
