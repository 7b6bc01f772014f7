"""The workspace: named, versioned artifacts, as a view of the journal.

A task sees the run's inputs, its own writes, and its successful ancestors' writes and results, so its prompts do not
depend on which sibling happened to finish first. A version is a journal key, so two writers cannot both have it.
"""

import re
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

from planact.core.data.json import Json, JsonObject, jsonable
from planact.core.errors import ToolError, unknown
from planact.core.journal import keys
from planact.core.journal.rows import ArtifactRow
from planact.core.journal.steps import Journal, Kind, Step

ARTIFACT_NAME = re.compile(r"\w[\w .-]{0,99}")


@dataclass(frozen=True)
class Artifact:
    name: str
    version: int
    content: Json
    scope: str
    """The unit of work that wrote it; empty for the run's inputs."""

    @property
    def writer(self) -> str:
        return keys.task_of(self.scope) or self.scope or "the user"


def output_name(task: str) -> str:
    """The artifact that holds a task's result. Names with a colon are planact's own."""
    return f"output:{task}"


def written(step: Step[ArtifactRow]) -> Artifact:
    return Artifact(step.data["name"], step.data["version"], step.data["content"], step.data["scope"])


class View:
    """What one unit of work can see."""

    def __init__(
        self,
        journal: Journal,
        scope: str,
        inputs: JsonObject,
        ancestors: Callable[[], Mapping[str, Json]],
        retired: Collection[str] = (),
    ) -> None:
        """`ancestors` gives outputs by scope. `retired` scopes were replaced, so their writes count for nothing."""
        self.journal = journal
        self.scope = scope
        self.retired = retired
        self._inputs = inputs
        self._find_ancestors = ancestors

    @cached_property
    def _ancestors(self) -> Mapping[str, Json]:
        return self._find_ancestors()

    def writes(self, *, of_anyone: bool = False) -> Iterator[Artifact]:
        for artifact in map(written, self.journal.of_kind(Kind.ARTIFACT)):
            if artifact.scope in self.retired:
                continue
            if of_anyone or artifact.scope == self.scope or artifact.scope in self._ancestors:
                yield artifact

    def inherited(self) -> list[Artifact]:
        return [artifact for artifact in self.writes() if artifact.scope != self.scope]

    def artifacts(self) -> dict[str, Artifact]:
        """The newest visible version of each name."""
        found = [Artifact(f"input:{name}", 1, value, "") for name, value in self._inputs.items()]
        for scope, output in self._ancestors.items():
            found.append(Artifact(output_name(keys.task_of(scope) or scope), 1, output, scope))
        for scope in (*self._ancestors, self.scope):
            for step in Kind.TOOL.among(self.journal.within(scope)):
                if "artifact" in step.data:
                    found.append(Artifact(step.data["artifact"], 1, step.data["data"], scope))
        found += self.writes()
        return {entry.name: entry for entry in sorted(found, key=lambda entry: (entry.name, entry.version))}

    def versions_read(self, name: str) -> list[int]:
        steps = Kind.TOOL.among(self.journal.within(self.scope))
        return [version for step in steps for read, version in step.data.get("reads", ()) if read == name]


class Workspace:
    """The workspace as one tool call uses it. What it reads is recorded with the call."""

    def __init__(self, view: View, call: str) -> None:
        self._view = view
        self._call = call
        self._writes = 0
        self.reads: list[tuple[str, int]] = []

    def list(self) -> tuple[Artifact, ...]:
        """The artifacts that this task can see, by name."""
        return tuple(self._view.artifacts().values())

    def read(self, name: str, *, from_any_task: bool = False) -> Json:
        """An artifact's content. `from_any_task` also reaches tasks that this one does not depend on."""
        visible = self._view.artifacts()
        if from_any_task:
            newest_last = sorted(self._view.writes(of_anyone=True), key=lambda artifact: artifact.version)
            visible |= {artifact.name: artifact for artifact in newest_last}
        if name not in visible:
            raise ToolError(unknown("artifact", name, visible))
        self.reads.append((name, visible[name].version))
        return jsonable(visible[name].content)

    async def write(self, name: str, content: object) -> int:
        """Store the next version and return its number. Raises ToolError if that would lose another task's write."""
        if not ARTIFACT_NAME.fullmatch(name):
            raise ToolError("An artifact's name has 1 to 100 letters, digits, spaces, dots, dashes or underscores.")
        view = self._view
        self._writes += 1
        origin = keys.write_origin(self._call, self._writes)
        await view.journal.refresh()
        while True:
            versions = [step for step in view.journal.of_kind(Kind.ARTIFACT) if step.data["name"] == name]
            for step in versions:
                if step.data["origin"] == origin:  # this very write, before a crash
                    return written(step).version
            self._refuse_if_stale(name)
            version = 1 + max((written(step).version for step in versions), default=0)
            row = ArtifactRow(name=name, version=version, content=jsonable(content), scope=view.scope, origin=origin)
            await view.journal.contend(keys.artifact(name, version), Kind.ARTIFACT, row)

    def _refuse_if_stale(self, name: str) -> None:
        seen = [artifact.version for artifact in self._view.writes() if artifact.name == name]
        seen += self._view.versions_read(name) + [version for read, version in self.reads if read == name]
        for other in self._view.writes(of_anyone=True):
            if other.name == name and other.version > max(seen, default=0):
                raise ToolError(
                    f"Conflict: task {other.writer!r} wrote version {other.version} of {name!r}, which you have not "
                    "seen. Read it with from_any_task and merge, or use another name."
                )
