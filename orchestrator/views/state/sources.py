"""Where things came from: who wrote and read each artifact, and which tool results hold the answer's figures."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from decimal import ROUND_HALF_UP, Context, Decimal

from planact.core.data.json import Json
from planact.core.journal import keys
from planact.core.journal.rows import ToolRow
from planact.core.journal.steps import Kind, Step
from planact.core.workspace import output_name
from planact.roles.tools.workspace_tools import RESERVED_NAMES
from planact.views.state.run_view import RunView

# Not part of a word, a date, a time or a version number.
FIGURE = re.compile(
    r"[$€£¥]?(?<![0-9A-Za-z_.])(?<!\d[-/:])(?:\d{1,3}(?:,\d{3}){1,6}(?!\d)|\d{1,20})(?:\.\d{1,20})?(?![0-9A-Za-z_]|[-/:.]\d)%?"
)
_SOURCES = 3
_ROUNDING = Context(prec=100, rounding=ROUND_HALF_UP)
_ECHOING_TOOLS = RESERVED_NAMES - {"ask_user"}  # they only repeat what was written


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
    """For each figure in the answer, the tool and SQL results that hold it, allowing for rounding and percentages.

    The match is by value, so a lone digit, which would match by chance, is not taken for a figure.
    """
    sources: dict[str, list[Step]] = {figure: [] for figure in FIGURE.findall(answer) if len(figure) > 1}
    wanted: defaultdict[tuple[int, int], dict[Decimal, list[str]]] = defaultdict(lambda: defaultdict(list))
    for figure in sources:
        value = _value(figure)
        for scale in (1, 100) if figure.endswith("%") else (1,):
            wanted[int(value.as_tuple().exponent), scale][value].append(figure)
    results = [s for s in run.history.of_kind(Kind.TOOL) if s.data["ok"] and s.data["tool"] not in _ECHOING_TOOLS]
    queries = [work for work in run.work if work.task and work.task.sql and work.status == "succeeded"]
    results += [Step(work.scope, Kind.TOOL, ToolRow(tool="sql", ok=True, data=work.output)) for work in queries]
    for step in sorted(results, key=lambda step: run.scheduler.is_retired(step.scope)) if wanted else ():
        for number in set(_numbers(step.data["data"])):
            for (exponent, scale), figures in wanted.items():
                rounded = (number * scale).quantize(Decimal(1).scaleb(exponent), context=_ROUNDING)
                for figure in figures.get(rounded, ()):
                    if len(sources[figure]) < _SOURCES and not any(step is other for other in sources[figure]):
                        sources[figure].append(step)
    asked = set(FIGURE.findall(run.job.goal))
    return {figure: steps for figure, steps in sources.items() if steps or figure not in asked}


def is_rounding_of(figure: str, number: str) -> bool:
    value, scales = _value(figure), (1, 100) if figure.endswith("%") else (1,)
    return any((_value(number) * scale).quantize(value, context=_ROUNDING) == value for scale in scales)


def _value(figure: str) -> Decimal:
    return Decimal(figure.strip("$€£¥%").replace(",", ""))


def _numbers(value: Json) -> Iterator[Decimal]:
    if isinstance(value, str):
        yield from map(_value, FIGURE.findall(value))
    elif isinstance(value, list | dict):
        for entry in value.values() if isinstance(value, dict) else value:
            yield from _numbers(entry)
    elif isinstance(value, int | float) and not isinstance(value, bool) and abs(value) < 1e30:
        yield Decimal(str(abs(value)))
