"""Where things came from: who wrote and read each artifact, and which tool results hold the answer's figures."""

import re
from collections import defaultdict
from dataclasses import dataclass, field

from planact.core.data.json import Json
from planact.core.journal import keys
from planact.core.journal.rows import ToolRow
from planact.core.journal.steps import Kind, Step
from planact.core.workspace import output_name
from planact.reflection.tracing.contents import Source
from planact.reflection.tracing.figures import Passage, figures_in
from planact.reflection.tracing.run_sources import RunSources
from planact.views.state.run_view import RunView

_IN_DIGITS = re.compile(r"[^a-zA-Z]{2,}")
_SOURCES = 3


@dataclass
class ArtifactHistory:
    name: str
    version: int
    content: Json
    writer: str | None
    """A step's key or a scope. None for the run's inputs."""
    readers: list[Step] = field(default_factory=list)


def artifacts_of(run: RunView) -> list[ArtifactHistory]:
    """All that was written, and any input or task's result that a tool read by name."""
    found: list[ArtifactHistory] = []
    for step in run.history.steps:
        if Kind.ARTIFACT.matches(step):
            data = step.data
            found.append(
                ArtifactHistory(data["name"], data["version"], data["content"], keys.call_of_origin(data["origin"]))
            )
        elif Kind.TOOL.matches(step) and "artifact" in step.data:
            found.append(ArtifactHistory(step.data["artifact"], 1, step.data["data"], step.key))
    implicit = [ArtifactHistory(f"input:{name}", 1, value, None) for name, value in run.job.inputs.items()]
    implicit += [
        ArtifactHistory(output_name(work.task.id), 1, work.output, work.scope)
        for work in run.work
        if work.task and work.kind == "task" and work.status == "succeeded"
    ]
    # A name of planact's own is used again by a later attempt: a read means the latest one before it.
    namesakes = defaultdict(list)
    for artifact in (*found, *implicit):
        namesakes[artifact.name, artifact.version].append(artifact)
    for step in run.history.of_kind(Kind.TOOL):
        for name, version in dict.fromkeys((name, version) for name, version in step.data.get("reads", ())):
            candidates = namesakes[name, version]
            earlier = [artifact for artifact in candidates if _written_at(run, artifact) <= step.seq]
            for artifact in (earlier or candidates)[-1:]:
                artifact.readers.append(step)
    return found + [artifact for artifact in implicit if artifact.readers]


def _written_at(run: RunView, artifact: ArtifactHistory) -> int:
    step = run.history.get(artifact.writer or "") or run.history.get(keys.result(artifact.writer or ""))
    return step.seq if step else 0


def sources_of(run: RunView, answer: str) -> dict[str, list[Step]]:
    """For each figure in the answer, the tool and SQL results that hold it or that it was worked out from.

    A figure that the run was given is left out. So is a lone digit, which would be underlined all over a page.
    """
    passage = Passage(answer, figures_in(answer))
    shown = [figure for figure in passage.figures if _IN_DIGITS.fullmatch(figure.text)]
    traces = RunSources(run.history, run.scheduler.history).tracer().trace([passage]) if shown else {}
    sources: dict[str, list[Step]] = {}
    for figure in shown:
        if (trace := traces.get(figure)) is None:
            sources.setdefault(figure.text, [])
        elif found := [source for source in dict.fromkeys(trace.sources) if source.key]:
            found.sort(key=lambda source: run.scheduler.is_retired(keys.scope_of(source.key or "")))
            sources[figure.text] = [_step_of(run, source) for source in found[:_SOURCES]]
    return sources


def _step_of(run: RunView, source: Source) -> Step:
    """A query or a fan-out has no step of that kind, so one is made up for it."""
    key = source.key or ""
    return run.history.find(Kind.TOOL, key) or Step(key, Kind.TOOL, ToolRow(tool=source.tool, ok=True))
