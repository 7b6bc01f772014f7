"""How a run ended. Code decides the status from what the tasks did: a model can lower it, never raise it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from planact.core.data.deferred import Deferred, deferred_size
from planact.core.data.json import Json
from planact.core.journal.rows import EndRow
from planact.core.journal.status import Status
from planact.core.journal.steps import Steps
from planact.planner.fan_out.fan_out import tolerated
from planact.planner.graph import Graph
from planact.planner.nodes import Node, has_results
from planact.reflection.doubts import Doubt
from planact.roles.tools.effects import in_doubt


@dataclass(frozen=True)
class Ending:
    status: str
    reason: str
    output: Json = None
    doubts: Sequence[Doubt] = ()

    def to_record(self) -> EndRow:
        record = EndRow(status=self.status, reason=self.reason)
        if isinstance(self.output, _ById):  # each of them is stored already
            record["outputs_of"] = list(self.output)
        elif isinstance(self.output, _OfOneTask):
            record |= {"outputs_of": [self.output.task], "output": None}
        else:
            record["output"] = self.output
        if self.doubts:
            record["doubts"] = [doubt.to_record() for doubt in self.doubts]
        return record

    @classmethod
    def from_record(cls, record: EndRow, graph: Graph) -> "Ending":
        nodes = [graph.nodes[name] for name in record.get("outputs_of", ()) if name in graph.nodes]
        if nodes and "output" in record:  # It is the one task's output itself, and not under that task's id.
            output = _outputs(nodes)
        else:
            output = {node.id: node.output for node in nodes} or record.get("output")
        doubts = [Doubt.from_record(each) for each in record.get("doubts", ())]
        return cls(record["status"], record["reason"], output, doubts)


MESSAGE_WAITS = Ending("waiting", "A message came just as the run was ending. Resume it.")


class _ById(dict[str, Json]):
    """Several tasks' outputs."""


class _OfOneTask(Deferred):
    """An output that is kept out of memory, and is stored already."""

    def __init__(self, node: Node) -> None:
        super().__init__(node.held.load, node.held.size)
        self.task = node.id


def with_answer(graph: Graph, answer: Json, *, gap: str | None = None, reason: str = "No task failed.") -> Ending:
    """The answer has passed the run's checks. `gap` is what its author says is left undone."""
    failures = _failures(graph)
    if gap:
        return Ending("partial", f"{failures} Left undone: {gap}".strip(), answer)
    return Ending(_short_of_success(graph), failures, answer) if failures else Ending("succeeded", reason, answer)


def fell_short(graph: Graph, why: str, output: Json) -> Ending:
    return Ending(_short_of_success(graph), f"{_failures(graph)} {why}".strip(), output)


def without_review(graph: Graph, refused_answer: str | None) -> Ending:
    """The output is what the last tasks gave."""
    if refused_answer or _failures(graph):
        return fell_short(graph, refused_answer or "", work_so_far(graph))
    return Ending("succeeded", "No task failed.", _outputs(graph.last()))


def with_writes_in_doubt(ending: Ending, journal: Steps) -> Ending:
    """A run has not succeeded while nobody knows whether one of its writes took effect."""
    tools = sorted({effect["tool"] for effect in in_doubt(journal)})
    if not tools or Status(ending.status).resumable:
        return ending
    doubt = f"A call of {', '.join(tools)} was cut short and may have taken effect."
    if ending.status == "succeeded":
        return replace(ending, status="partial", reason=doubt)
    return ending if "may have taken effect" in ending.reason else replace(ending, reason=f"{ending.reason} {doubt}")


def work_so_far(graph: Graph) -> Json:
    return _outputs(graph.last(among_succeeded=True))


def _outputs(nodes: list[Node]) -> Json:
    if len(nodes) == 1:
        return _OfOneTask(nodes[0]) if deferred_size(nodes[0].held) else nodes[0].output
    return _ById({node.task.id: node.output for node in nodes if has_results(node)}) or None


def _short_of_success(graph: Graph) -> str:
    return "partial" if any(node.status == "succeeded" for node in graph.with_items()) else "failed"


def unresolved(graph: Graph) -> list[Node]:
    """The failed tasks that keep a run from success.

    The coordinator may try things, as any agent does. Its failed look-ups and queries do not count, unless they held
    something up, and nor does its failed write if a later round called the same tool with success.
    """
    tasks = list(graph.nodes.values())
    failed, awaited = [], {name for node in tasks if not node.direct for name in node.task.after}
    for position, node in enumerate(tasks):
        if node.status != "failed":
            continue
        looked = node.direct == "read" or (node.task.sql is not None and node.origin.is_round)
        later = (other for other in tasks[position:] if other.origin != node.origin and other.status == "succeeded")
        made_later = node.direct and any(other.task.tool == node.task.tool for other in later)
        if node.task.id in awaited or not (looked or made_later):
            failed.append(node)
    return failed


def _failures(graph: Graph) -> str:
    sentences = [sentence for node in graph.nodes.values() if node.fan and (sentence := tolerated(node))]
    if in_part := [state for state in graph.with_items() if state.gap]:
        others = f" So were {len(in_part) - 1:,} more." if len(in_part) > 1 else ""
        sentences.append(f"Task {in_part[0].id!r} was done in part: {(in_part[0].gap or '').rstrip('.')}.{others}")
    if failed := unresolved(graph):
        others = f" {len(failed) - 1} more failed too." if len(failed) > 1 else ""
        sentences.insert(0, f"Task {failed[0].task.id!r} failed: {(failed[0].error or '').rstrip('.')}.{others}")
    return " ".join(sentences)
