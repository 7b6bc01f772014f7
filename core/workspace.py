"""The workspace: named, versioned artifacts, as a view of the journal.

A task sees the run's inputs, its own writes, and its successful ancestors' writes and results, so its prompts do not
depend on which sibling happened to finish first. A version is a journal key, so two writers cannot both have it.
"""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from planact.core.data.files import NAME_KEY, File, by_name, files_in
from planact.core.data.json import Json, JsonObject, dumps, jsonable
from planact.core.data.outside_text import is_prose
from planact.core.data.values import to_json
from planact.core.errors import ToolError, unknown
from planact.core.journal import keys
from planact.core.journal.rows import ArtifactRow
from planact.core.journal.steps import Journal, Kind, Step, Steps
from planact.core.tables.records import Records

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


def calls_name(task: str) -> str:
    """The artifact that holds a specialist's calls. Only those who see the whole run have it."""
    return f"calls:{task}"


def calls_in(steps: Steps, scope: str) -> list[JsonObject]:
    """The calls that an agent made in this scope, with their results."""
    intents = {keys.call_of(step.key): step.data for step in Kind.CALL.among(steps.within(scope))}
    calls = []
    for key in sorted(filter(keys.place_of_call, intents), key=keys.in_order):
        if result := steps.find(Kind.TOOL, key):
            gave = {"gave": result.data["data"]} if result.data["ok"] else {"failed": result.data["error"]}
            calls.append({"tool": intents[key]["tool"], "arguments": intents[key]["arguments"], **gave})
    return calls


def written(step: Step[ArtifactRow]) -> Artifact:
    return Artifact(step.data["name"], step.data["version"], step.data["content"], step.data["scope"])


def files_made(steps: Steps, scopes: Iterable[str]) -> list[File]:
    """By the work in these scopes: in their order, and within each in the order of its calls.

    A file that a tool only listed in a folder is not among them. It is reached by its reference, as an item is.
    """
    if not steps.with_files:
        return []

    def place(step: Step) -> list[int]:
        call = step.data["origin"] if Kind.ARTIFACT.matches(step) else step.key
        return [int(number) for number in re.findall("[0-9]+", call)]

    by_scope: dict[str, list[Step]] = {scope: [] for scope in scopes}
    for step in steps.with_files:
        by_scope.get(step.data.get("scope", step.scope), []).append(step)
    ordered = (step for own in by_scope.values() for step in sorted(own, key=place))
    return [File.from_reference(entry) for step in ordered for entry in step.data["files"] if "path" not in entry]


class View:
    """What one unit of work can see."""

    def __init__(
        self,
        journal: Journal,
        scope: str,
        inputs: JsonObject,
        ancestors: Callable[[], Mapping[str, Json]],
        is_retired: Callable[[str], bool],
        given_files: Mapping[str, File],
        item: Json = None,
        records_of: Callable[[str], Records | None] = lambda name: None,
    ) -> None:
        """`ancestors` gives outputs by scope, in the plan's order. Retired scopes were replaced, so their writes
        count for nothing. `given_files` are those in the inputs, and `item` is a fan-out's. `records_of` gives an
        input or a task's result as a table, by its artifact's name."""
        self.records_of = records_of
        self.given_files, self._item = given_files, item
        self.journal = journal
        self.scope = scope
        self._is_retired = is_retired
        self.inputs = inputs
        self._find_ancestors = ancestors

    @cached_property
    def _ancestors(self) -> Mapping[str, Json]:
        return self._find_ancestors()

    def writes(self, *, of_anyone: bool = False) -> Iterator[Artifact]:
        for artifact in map(written, self.journal.of_kind(Kind.ARTIFACT)):
            if self._is_retired(artifact.scope):
                continue
            if of_anyone or artifact.scope == self.scope or artifact.scope in self._ancestors:
                yield artifact

    def inherited(self) -> list[Artifact]:
        return [artifact for artifact in self.writes() if artifact.scope != self.scope]

    def files(self) -> Mapping[str, File]:
        """Without their bytes. If several have one name, it means the latest, and in a fan-out the item's own."""
        others = files_made(self.journal, self._ancestors) if self.journal.with_files else []
        later = [*others, *files_in(self._item), *files_made(self.journal, [self.scope])]
        if not self._earlier_files and all(self.given_files.get(file.name) == file for file in later):
            return self.given_files
        return by_name([*self._earlier_files, *self.given_files.values(), *later])

    @cached_property
    def _earlier_files(self) -> list[File]:
        """Those that the user attached in the conversation's earlier turns."""
        recall = self.journal.find(Kind.RECALL, keys.RECALL)
        return [File.from_reference(reference) for reference in recall.data.get("files", ())] if recall else []

    def artifacts(self) -> dict[str, Artifact]:
        """The newest visible version of each name. A file is version 0 of its name, and its content its reference."""
        found = [Artifact(f"input:{name}", 1, value, "") for name, value in self.inputs.items()]
        for name, file in self.files().items():
            is_given = self.given_files.get(name) == file or file in self._earlier_files
            found.append(Artifact(name, 0, file.reference, "" if is_given else "a tool"))
        own = keys.parse(self.scope)
        for scope, output in self._ancestors.items():
            task = keys.parse(scope).name.removeprefix(own.name.removesuffix(own.own_name))  # as its own plan has it
            found.append(Artifact(output_name(task), 1, output, scope))
            if own.task is None and (calls := calls_in(self.journal, scope)):
                found.append(Artifact(calls_name(task), 1, calls, scope))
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
        self.opened: list[Artifact] = []
        """All that the call was shown, whose marks of outside text go to its result."""
        self.sources: set[str] = set()
        """In a replay, which opens nothing: the sources of those marks."""
        self.saved: list[Json] = []
        """The content of each artifact that the call wrote."""
        self.unsaved: dict[str, File] = {}
        """By digest: the files that the call has come up with. Only those that reach its record are stored."""
        self.result_types: Json = None
        """Those of what the call's function returned."""

    def list(self) -> tuple[Artifact, ...]:
        """The artifacts that this task can see, by name."""
        self.opened += (visible := self._view.artifacts().values())
        return tuple(replace(entry, content=jsonable(entry.content)) for entry in visible)

    def names(self) -> Collection[str]:
        return self._view.artifacts().keys()

    def read(self, name: str, *, from_any_task: bool = False) -> Json:
        """An artifact's content. `from_any_task` also reaches tasks that this one does not depend on."""
        visible = self._view.artifacts()
        if from_any_task:
            newest_last = sorted(self._view.writes(of_anyone=True), key=lambda artifact: artifact.version)
            visible |= {artifact.name: artifact for artifact in newest_last}
        if name not in visible:
            self.opened += (each for each in visible.values() if is_prose(each.name))  # The error shows their names.
            raise ToolError(unknown("artifact", name, visible))
        self.reads.append((name, visible[name].version))
        self.opened.append(visible[name])
        return jsonable(visible[name].content)

    def records(self, name: str) -> Records | None:
        """An input or a task's result as a table with its types. None for any other artifact."""
        if (records := self._view.records_of(name)) and (artifact := self._view.artifacts().get(name)):
            self.reads.append((name, artifact.version))
            self.opened.append(artifact)
            return records
        return None

    def files(self) -> Mapping[str, File]:
        """The files that this task can see, by name and without their bytes."""
        return self._view.files()

    async def file(self, name: str | File | JsonObject) -> File:
        """A file with its bytes, by its name or its reference."""
        if isinstance(name, str):
            if name not in (files := self.files()):
                raise ToolError(unknown("file", name, files))
            name = files[name]
        return await self._view.journal.read_file(name if isinstance(name, File) else File.from_reference(name))

    def hold(self, files: Iterable[File]) -> None:
        self.unsaved |= {file.sha256: file for file in files if file.loaded}

    async def save_files(self, value: Json, *, reused: bool = False) -> Sequence[Json]:
        """Store the call's files that a value refers to, and give their references. `reused` ones are stored."""
        if not (self.unsaved or reused) or NAME_KEY not in dumps(value):
            return []
        files = [file for file in dict.fromkeys(files_in(value)) if reused or file.sha256 in self.unsaved]
        for file in files:
            if file.sha256 in self.unsaved:
                await self._view.journal.write_file(self.unsaved[file.sha256])
        return [file.reference for file in files]

    async def write(self, name: str, content: object) -> int:
        """Store the next version and return its number. Raises ToolError if that would lose another task's write."""
        if not ARTIFACT_NAME.fullmatch(name):
            raise ToolError("An artifact's name has 1 to 100 letters, digits, spaces, dots, dashes or underscores.")
        try:
            converted = to_json(content.renamed(name) if isinstance(content, File) and "." in name else content)
        except ValueError as error:
            raise ToolError(f"The artifact {name!r} has no JSON form: {error}.") from None
        view, content, files = self._view, converted.value, converted.files
        self._writes += 1
        origin = keys.write_origin(self._call, self._writes)
        self.saved.append(content)
        self.hold(files)
        saved = await self.save_files(content)
        await view.journal.refresh()
        while True:
            versions = [step for step in view.journal.of_kind(Kind.ARTIFACT) if step.data["name"] == name]
            for step in versions:
                if step.data["origin"] == origin:  # this very write, before a crash
                    return written(step).version
            self._refuse_if_stale(name)
            version = 1 + max((written(step).version for step in versions), default=0)
            row = ArtifactRow(name=name, version=version, content=content, scope=view.scope, origin=origin)
            if saved:
                row["files"] = [*saved]
            await view.journal.contend(keys.artifact(name, version), Kind.ARTIFACT, row)

    async def restore(self, name: str, content: Json, version: int) -> None:
        """For a replay: store a version under the number that it had, whichever writer comes first this time."""
        self.saved.append(content)
        self._writes += 1
        origin = keys.write_origin(self._call, self._writes)
        row = ArtifactRow(name=name, version=version, content=content, scope=self._view.scope, origin=origin)
        await self._view.journal.contend(keys.artifact(name, version), Kind.ARTIFACT, row)

    def _refuse_if_stale(self, name: str) -> None:
        seen = [artifact.version for artifact in self._view.writes() if artifact.name == name]
        seen += self._view.versions_read(name) + [version for read, version in self.reads if read == name]
        for other in self._view.writes(of_anyone=True):
            if other.name == name and other.version > max(seen, default=0):
                raise ToolError(
                    f"Conflict: task {other.writer!r} wrote version {other.version} of {name!r}, which you have not "
                    "seen. Read it with from_any_task and merge, or use another name."
                )
