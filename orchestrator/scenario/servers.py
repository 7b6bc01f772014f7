"""Keeping a replay away from MCP servers: what a server offered is recorded, and stands in for it.

This holds for any toolset whose tools are all given by JSON Schemas, since the schemas are then all there is to know.
"""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from typing import Any

from planact.core.values import Json, dumps, loads
from planact.roles.tools.parameters import SchemaParameters
from planact.roles.tools.tool import Kit, Tool, Toolset
from planact.scenario.recording import Listing, Offer, without_secrets


class Servers:
    def __init__(self, recorded: dict[str, Listing]) -> None:
        self.listings: dict[str, Listing] = {}
        """Of those that this run has opened, really or not."""
        self._recorded = recorded
        self._fronts: dict[Toolset, Toolset] = {}

    def fronted(self, owner: str, entries: Sequence[Any]) -> tuple[Any, ...]:
        for number, entry in enumerate((entry for entry in entries if isinstance(entry, Toolset)), 1):
            name = f"{owner}/{number}"
            self._fronts.setdefault(entry, _Front(name, entry, self._recorded.get(name), self.listings))
        return tuple(self._fronts[entry] if isinstance(entry, Toolset) else entry for entry in entries)


class _Front(Toolset):
    def __init__(self, name: str, toolset: Toolset, recorded: Listing | None, listings: dict[str, Listing]) -> None:
        self._name, self._toolset, self._recorded, self._listings = name, toolset, recorded, listings

    @asynccontextmanager
    async def open(self) -> AsyncIterator[Kit]:
        if listing := self._recorded:
            self._listings[self._name] = listing
            yield Kit([_tool(name, offer) for name, offer in listing.tools.items()], listing.notes)
            return
        async with self._toolset.open() as kit:
            if kit.tools and all(map(_is_described_fully, kit.tools)):
                record = {"notes": kit.notes, "tools": {tool.name: _offer(tool) for tool in kit.tools}}
                self._listings[self._name] = Listing.model_validate(without_secrets(record))
            yield kit


def _is_described_fully(tool: Tool) -> bool:
    return isinstance(tool.parameters, SchemaParameters) and not (callable(tool.approval) or tool.reconcile)


def _offer(tool: Tool) -> dict[str, Json]:
    parameters = dumps(tool.parameters.schema)
    return {"description": tool.description, "parameters": parameters, "effect": tool.effect, "approval": tool.approval}


def _tool(name: str, offer: Offer) -> Tool:
    schema = loads(offer.parameters)
    return Tool.from_schema(name, offer.description, schema, _absent, effect=offer.effect, approval=offer.approval)


def _absent(**_: Json) -> None:
    raise AssertionError("a recorded server's tools are answered from the recording")
