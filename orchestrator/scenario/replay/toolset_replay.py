"""Keeping a replay away from toolsets, since opening one may start a server, load data or call an embedder.

What a toolset offered is recorded, with how its tools read the arguments that they were given, and stands in for it.
"""

from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import partial
from typing import Any

from planact.core.data.json import Json, JsonObject, digest, dumps, jsonable, loads
from planact.core.redaction import Redact
from planact.roles.tools.call_user_code import call
from planact.roles.tools.parameters import Parameters
from planact.roles.tools.tool import OpenToolset, Tool, Toolset
from planact.scenario.replay.recording import Binding, Offer, RecordedToolset
from planact.scenario.replay.secrets import without_secrets

_Clean = Callable[[Json], Json]


class Toolsets:
    def __init__(self, recorded: dict[str, RecordedToolset]) -> None:
        self.listings: dict[str, RecordedToolset] = {}
        """Of those that this run has opened, really or not."""
        self._recorded = recorded
        self._wrappers: dict[Toolset, Toolset] = {}

    def in_place_of(self, owner: str, entries: Sequence[Any], redact: Redact) -> tuple[Any, ...]:
        def clean(value: Json) -> Json:
            return without_secrets(value, redact)

        for number, entry in enumerate((entry for entry in entries if isinstance(entry, Toolset)), 1):
            name = f"{owner}/{number}"
            self._wrappers.setdefault(entry, _Wrapper(name, entry, self._recorded.get(name), self.listings, clean))
        return tuple(self._wrappers[entry] if isinstance(entry, Toolset) else entry for entry in entries)


class _Wrapper(Toolset):
    def __init__(
        self,
        name: str,
        toolset: Toolset,
        recorded: RecordedToolset | None,
        listings: dict[str, RecordedToolset],
        clean: _Clean,
    ) -> None:
        self._name, self._toolset, self._recorded, self._listings = name, toolset, recorded, listings
        self._clean = clean

    @asynccontextmanager
    async def open(self) -> AsyncIterator[OpenToolset]:
        if listing := self._recorded:
            self._listings[self._name] = listing
            yield OpenToolset([self._stand_in(name, offer) for name, offer in listing.tools.items()], listing.notes)
            return
        async with self._toolset.open() as opened:
            # What these functions would decide is not in a recording.
            needs_its_code = any(callable(tool.approval) or tool.reconcile for tool in opened.tools)
            yield opened if needs_its_code else self._listed(opened)

    def _listed(self, opened: OpenToolset) -> OpenToolset:
        # After a crash it is opened again, and what was noted before must stay.
        listing = self._listings.setdefault(self._name, RecordedToolset(notes=self._clean(opened.notes), tools={}))
        watched = []
        for tool in opened.tools:
            offer = listing.tools.setdefault(tool.name, self._offer(tool))
            harmless = partial(self._noted, tool.harmless, offer) if callable(tool.harmless) else tool.harmless
            watched.append(replace(tool, parameters=_Watched(tool.parameters, offer, self._clean), harmless=harmless))
        return OpenToolset(watched, opened.notes)

    async def _noted(self, is_harmless: Callable[[JsonObject], Any], offer: Offer, arguments: JsonObject) -> bool:
        fingerprint = digest(self._clean(arguments), 8)
        if (holds := bool(await call(is_harmless, arguments))) and isinstance(offer.harmless, list):
            offer.harmless = sorted({*offer.harmless, fingerprint})
        return holds

    def _offer(self, tool: Tool) -> Offer:
        schema, returns = tool.parameters.schema, tool.parameters.returns
        return Offer(
            description=self._clean(tool.description),
            parameters=dumps(self._clean(schema)),
            returns=dumps(self._clean(returns)) if returns else None,
            effect=tool.effect,
            approval=bool(tool.approval),
            trusted=tool.trusted if isinstance(tool.trusted, bool | None) else list(tool.trusted),
            harmless=[] if callable(tool.harmless) else tool.harmless,
            retries=tool.retries,
            follows=list(tool.follows),
        )

    def _stand_in(self, name: str, offer: Offer) -> Tool:
        def was_harmless(arguments: JsonObject) -> bool:
            return isinstance(offer.harmless, list) and digest(self._clean(arguments), 8) in offer.harmless

        return Tool(
            name,
            offer.description,
            never_called,
            _Recalled(offer, self._clean),
            effect=offer.effect,
            approval=offer.approval,
            trusted=offer.trusted,
            harmless=offer.harmless if isinstance(offer.harmless, bool) else was_harmless,
            retries=offer.retries,
            follows=offer.follows,
        )


class _Watched(Parameters):
    """Notes wherever a tool's own parameters refuse, convert or add to what they are given: prompts show that."""

    def __init__(self, real: Parameters, offer: Offer, clean: _Clean) -> None:
        self.schema, self.context_name, self.returns = real.schema, real.context_name, real.returns
        self._real, self._offer, self._clean = real, offer, clean

    def restore(self, result: Json) -> Any:
        return self._real.restore(result)

    def _validate(self, arguments: JsonObject) -> dict[str, Any]:
        given = self._clean(arguments)
        try:
            kwargs = self._real._validate(arguments)  # noqa: SLF001
        except ValueError as error:
            # With the arguments, so that a redacted field's value is also taken out of the message.
            self._offer.bindings[digest(given, 8)] = Binding(error=self._clean([arguments, str(error)])[1])
            raise
        if dumps(bound := self._clean(jsonable(kwargs))) != dumps(given):
            new = {
                name: value for name, value in bound.items() if name not in given or dumps(given[name]) != dumps(value)
            }
            self._offer.bindings[digest(given, 8)] = Binding(names=list(bound), changed=new)
        return kwargs


class _Recalled(Parameters):
    def __init__(self, offer: Offer, clean: _Clean) -> None:
        self.schema, self.returns = loads(offer.parameters), loads(offer.returns) if offer.returns else None
        self._bindings, self._clean = offer.bindings, clean

    def _validate(self, arguments: JsonObject) -> dict[str, Any]:
        if (binding := self._bindings.get(digest(self._clean(arguments), 8))) is None:
            return arguments
        if binding.error is not None:
            raise ValueError(binding.error)
        return {name: (arguments | binding.changed)[name] for name in binding.names}


def never_called(**_: Json) -> None:
    raise AssertionError("this tool's calls are answered by stubs, or from the recording")
