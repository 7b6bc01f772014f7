"""Reading the `history` that a run is given: a chat's messages, in the form that most chat APIs use."""

from collections.abc import Mapping, Sequence

from planact.core.data.json import dumps, jsonable
from planact.core.errors import ConfigError
from planact.core.journal.rows import ChatMessage

_ROLES = ("user", "assistant", "tool")
_MOST_CHARACTERS = 10_000_000
_FORM = "such as {'role': 'user', 'content': 'Hello'}"


def checked_history(history: object) -> list[ChatMessage]:
    """Each message as its role and its text."""
    if history is None:
        return []
    if not isinstance(history, list | tuple):
        raise ConfigError(f"`history` takes a list of messages, {_FORM}.")
    messages = [_message(f"history[{position}]", message) for position, message in enumerate(history)]
    if sum(len(message["content"]) + 1 for message in messages) > _MOST_CHARACTERS:
        raise ConfigError(f"`history` is longer than {_MOST_CHARACTERS:,} characters: leave out its oldest messages.")
    return [message for message in messages if message["content"]]


def _message(place: str, message: object) -> ChatMessage:
    if not isinstance(message, Mapping):
        raise ConfigError(f"{place} must be a message, {_FORM}.")
    role, content, calls = message.get("role"), message.get("content"), message.get("tool_calls")
    if role in ("system", "developer"):
        raise ConfigError(f"{place} is a {role} message, and `history` gives no orders: pass it as `instructions`.")
    if role not in _ROLES:
        raise ConfigError(f"{place} has the role {str(role)[:40]!r}; it must be one of {', '.join(_ROLES)}.")
    if isinstance(content, list | tuple):
        content = _joined(place, content)
    if role == "assistant" and calls and isinstance(content, str | None):
        content = f"{content or ''}\nCalled: {dumps(jsonable(calls))}".strip()
    if not isinstance(content, str):
        raise ConfigError(f"{place} needs text as its content, {_FORM}.")
    return {"role": str(role), "content": jsonable(content)}


def _joined(place: str, parts: Sequence[object]) -> str:
    texts = [part.get("text") if isinstance(part, Mapping) else None for part in parts]
    if not all(isinstance(text, str) for text in texts):
        raise ConfigError(f"{place} has a part that is not text: give images and documents as `files`.")
    return "\n".join(map(str, texts))
