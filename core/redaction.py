"""Keeping secrets out of the store, and so out of every view of it."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from planact.core.data.json import Json, dumps
from planact.core.errors import ConfigError, expect

MARK = "[redacted]"
_SHORTEST = 4  # replacing anything shorter would garble unrelated text

# In a record, what lies under these keys came from users, models or tools…
_CONTENT = frozenset(["data", "arguments", "output", "content", "inputs", "item", "value", "answer", "result", "wire"])
# …and these, outside such content, are planact's own names, which a resume needs intact.
_STRUCTURE = frozenset(
    ["role", "status", "kind", "tool", "id", "call_id", "name", "scope", "task", "after", "verdict", "action",
     "effect", "choice", "origin", "digest", "call", "artifact", "reads", "hold", "output_at", "outputs_of", "setup",
     "schema", "op", "caller", "conversation"]
)  # fmt: skip


@dataclass(frozen=True, kw_only=True)
class Redact:
    """What must never be stored. API keys need not be listed."""

    values: Sequence[str] = ()
    fields: Sequence[str] = ()
    """Names, in any case, of fields in inputs, arguments and results. Their values are also removed from later text."""

    def __post_init__(self) -> None:
        if isinstance(self.values, str) or isinstance(self.fields, str):
            raise ConfigError("Redact takes lists: write values=[…] and fields=[…].")
        for entry in (*self.values, *self.fields):
            expect("Redact", entry, str, "lists of strings")
        if any(len(value) < _SHORTEST for value in self.values):
            raise ConfigError(f"Redact: a value needs at least {_SHORTEST} characters; name its field instead.")


class Redactor:
    """One run's redaction. It learns the values of named fields as they pass."""

    def __init__(self, rules: Redact) -> None:
        self._fields = {name.casefold() for name in rules.fields}
        self._values: list[str] = []
        self._spellings: set[str] = set()
        self._learn(rules.values)
        names = "|".join(map(re.escape, sorted(rules.fields)))
        self._field_in_text = re.compile(
            rf'("(?:{names})"\s*:\s*)("(?:[^"\\]|\\.)*"?|-?[\d.]+)' if names else "(?!)", re.IGNORECASE
        )

    def dumps(self, record: Json) -> str:
        text = dumps(record)
        if self._fields or any(spelling in text for spelling in self._spellings):
            return dumps(self.clean(record))
        return text

    def clean(self, record: Json, *, content: bool = False) -> Json:
        """`content` says that the whole value is a user's, not one of planact's records."""
        return self._without_values(self._without_fields(record, content), content)

    def text(self, text: str) -> str:
        for value in self._values:
            text = text.replace(value, MARK)
        return self._field_in_text.sub(rf'\1"{MARK}"', text) if self._fields else text

    def split(self, text: str) -> tuple[str, str]:
        """For a stream: what can be shown now, and an end that must wait because it may be the start of a secret."""
        text = self.text(text)
        for start in range(max(len(text) - len(self._values[0]), 0), len(text)) if self._values else ():
            if any(value.startswith(text[start:]) for value in self._values):
                return text[:start], text[start:]
        return text, ""

    def _learn(self, values: Iterable[str]) -> None:
        for value in values:
            if len(value) >= _SHORTEST and value not in MARK and value not in self._spellings:
                quoted = dumps(value)[1:-1]
                self._spellings |= {value, quoted, dumps(quoted)[1:-1]}
        self._values = sorted(self._spellings, key=len, reverse=True)

    def _without_fields(self, value: Json, content: bool) -> Json:
        if isinstance(value, list | tuple):
            return [self._without_fields(entry, content) for entry in value]
        if not isinstance(value, dict):
            return value
        cleaned = {}
        for name, entry in value.items():
            if content and name.casefold() in self._fields and not _is_reference(entry):
                self._learn(_scalars(entry))
                cleaned[name] = MARK
            elif name == "properties" and value.get("type") == "object" and _are_schemas(entry):
                cleaned[name] = entry
            else:
                cleaned[name] = self._without_fields(entry, content or name in _CONTENT)
        return cleaned

    def _without_values(self, value: Json, content: bool) -> Json:
        if isinstance(value, str):
            return self.text(value)
        if isinstance(value, list):
            return [self._without_values(entry, content) for entry in value]
        if not isinstance(value, dict):
            return value
        if content:
            return {self.text(name): self._without_values(entry, True) for name, entry in value.items()}
        return {
            name: entry if name in _STRUCTURE else self._without_values(entry, name in _CONTENT)
            for name, entry in value.items()
        }


def _is_reference(value: Json) -> bool:
    """A plan's references and schemas name a field without holding its value, and must still work after a resume."""
    return isinstance(value, str) and bool(re.fullmatch(r"\$\{[^{}]+\}", value))


def _are_schemas(fields: Json) -> bool:
    return isinstance(fields, dict) and all(
        isinstance(field, dict) and (not field or field.keys() & {"type", "$ref", "anyOf", "oneOf", "enum", "const"})
        for field in fields.values()
    )


def _scalars(value: Json) -> list[str]:
    if isinstance(value, dict | list):
        return [text for entry in (value.values() if isinstance(value, dict) else value) for text in _scalars(entry)]
    return [] if value is None or isinstance(value, bool) else [str(value)]
