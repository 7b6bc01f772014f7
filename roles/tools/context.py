"""What a tool, a policy or a validator is told about the call at hand."""

from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, Generic

from typing_extensions import TypeVar

from planact.core.data.json import Json, JsonObject, digest
from planact.core.workspace import Workspace

Deps = TypeVar("Deps", default=Any, covariant=True)


@dataclass(frozen=True)
class ToolContext(Generic[Deps]):
    """Give a tool a parameter of this type to receive it. The model never sees that parameter."""

    run_id: str
    task: str | None
    role: str | None
    tool: str
    caller: str | None
    """Who started the run."""
    deps: Deps
    """The host's own objects, from `deps` or `deps_for`. Write `ToolContext[YourType]` to have them type-checked."""
    inputs: Mapping[str, Json]
    workspace: Workspace
    key: str
    """The call's path in the journal."""
    room: int
    """About how many tokens of the result the model will be shown. More becomes a preview."""
    read: tuple[str, ...] = ()
    """The sources of the outside text that the caller had read: names of tools, `input:NAME` and `file:NAME`."""

    @property
    def idempotency_key(self) -> str:
        """The same for this call after any retry or resume, and different for every other call."""
        return digest([self.run_id, self.key], 32)


# A tool may change its inputs, so each call has its own copy. Most never look at them, so it is made on first use.
ToolContext.inputs = property(  # type: ignore[assignment]
    lambda context: vars(context)["inputs"](),
    lambda context, inputs: vars(context).update(inputs=cache(partial(deepcopy, inputs))),
)


@dataclass(frozen=True)
class Call:
    """A recorded tool call, as evidence for a validator."""

    tool: str
    arguments: JsonObject
    ok: bool
    result: Json
    """What the tool returned, or the error."""
    files_read: frozenset[str] = frozenset()
    """Of a call that listed a folder: the paths of the files that a task went on to read."""
