"""What makes two calls the same: the tool, and the arguments that the caller gave.

A call has two fingerprints, and either identifies it. `given` is of the arguments as they were given, so no later
schema, policy or edit changes it. `digest` is of what the function gets, so that `5` and `"5"`, or a default that is
spelled out and one that is left out, are the same.
"""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Generic, TypeVar

from planact.core.data.json import JsonObject, digest
from planact.core.journal.rows import KnownCall
from planact.roles.tools.tool import Tool

_Known = TypeVar("_Known", bound=KnownCall)


@dataclass(frozen=True)
class Identity:
    tool: str
    given: str
    values: JsonObject
    """With the schema's defaults."""
    defaults: JsonObject

    @classmethod
    def of(cls, tool: Tool, given: JsonObject, kwargs: dict[str, Any], plain: JsonObject) -> "Identity":
        """`kwargs` is what validation made of the given arguments, and `plain` its JSON form."""
        fields = tool.parameters.schema.get("properties", {})
        defaults = {name: f["default"] for name, f in fields.items() if isinstance(f, dict) and "default" in f}
        # Validation is not always repeatable: a set has no order, a default may have a factory, a secret is masked.
        coerced = {
            name: plain[name]
            for name in given.keys() & plain.keys()
            if not isinstance(plain[name], dict | list) and not hasattr(kwargs[name], "get_secret_value")
        }
        return cls(tool.name, digest([tool.name, given]), defaults | given | coerced, defaults)

    @cached_property
    def digest(self) -> str:
        return digest([self.tool, self.values])

    def digests(self, parameters: Collection[str]) -> set[str]:
        """Today's, and the one that this call had when the tool had only these parameters."""
        added = {name for name, value in self.defaults.items() if name not in parameters and self.values[name] == value}
        return {self.digest, digest([self.tool, {name: v for name, v in self.values.items() if name not in added}])}


class CallIndex(Generic[_Known]):
    """Recorded calls, found by identity."""

    def __init__(self) -> None:
        self._parameters: defaultdict[str, set[frozenset[str]]] = defaultdict(set)
        self._calls: defaultdict[str, dict[str, _Known]] = defaultdict(dict)

    def add(self, call: _Known) -> None:
        self._parameters[call["tool"]].add(frozenset(call["arguments"]))
        known: KnownCall = call
        for fingerprint in (known["digest"], known["given"]):
            self._calls[fingerprint][call["call"]] = call

    def find(self, identity: Identity) -> list[_Known]:
        digests = {digest for names in self._parameters.get(identity.tool, ()) for digest in identity.digests(names)}
        found: dict[str, _Known] = {}
        for fingerprint in sorted({identity.given, *digests}):
            found |= self._calls.get(fingerprint, {})
        return list(found.values())
