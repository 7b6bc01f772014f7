"""How a run ended. Code decides the status from what the tasks did: a model can lower it, never raise it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from planact.core.data.json import Json
from planact.core.journal.rows import EndRow, ResultRow, ReviewOutcome
from planact.core.journal.status import Status
from planact.core.journal.steps import Steps
from planact.engine.schedule.fan_out import tolerated
from planact.engine.schedule.graph import Graph, Node, has_results
from planact.roles.tools.effects import in_doubt


@dataclass(frozen=True)
class Ending:
    status: str
    reason: str
    output: Json = None

    def to_record(self) -> EndRow:
        if isinstance(self.output, _ById):  # each of them is stored already
            return {"status": self.status, "reason": self.reason, "outputs_of": list(self.output)}
        return {"status": self.status, "reason": self.reason, "output": self.output}

    @classmethod
    def from_record(cls, record: EndRow, graph: Graph) -> "Ending":
        output = {name: graph.nodes[name].output for name in record.get("outputs_of", ()) if name in graph.nodes}
        return cls(record["status"], record["reason"], output or record.get("output"))


MESSAGE_WAITS = Ending("waiting", "A message came just as the run was ending. Resume it.")


class _ById(dict[str, Json]):
    """Several tasks' outputs."""


def with_answer(graph: Graph, answer: Json) -> Ending:
    """The answer has passed the run's checks."""
    failures = _failures(graph)
    return Ending(_short_of_success(graph) if failures else "succeeded", failures or "No task failed.", answer)


def after_round(graph: Graph, outcome: ResultRow, *, typed: bool) -> Ending:
    """The coordinator has answered, or could not."""
    failures = _failures(graph)
    if outcome["status"] == "failed":
        reason = f"{failures} The coordinator gave no answer. {outcome['error']}".strip()
        return Ending(_short_of_success(graph), reason, best_answer(graph, [], typed=typed))
    if "gap" in outcome:
        return Ending("partial", f"{failures} Left undone: {outcome['gap']}".strip(), outcome["answer"])
    return with_answer(graph, outcome["answer"])


def without_review(graph: Graph, refused_answer: ResultRow | None) -> Ending:
    if not (failures := f"{_failures(graph)} {refused_answer['error'] if refused_answer else ''}".strip()):
        return Ending("succeeded", "No task failed.", _outputs(graph.last()))
    return Ending(_short_of_success(graph), failures, work_so_far(graph))


def after_review(graph: Graph, reviews: Sequence[ResultRow], *, typed: bool, repeated: bool = False) -> Ending:
    review, failures = reviews[-1], _failures(graph)
    verdict, assessment = review.get("verdict"), review.get("assessment", "")
    if verdict == "accept" and "gap" in review:
        return Ending("partial", f"{failures} Left undone: {review['gap']}".strip(), review["answer"])
    if verdict == "accept" and not failures:
        return Ending("succeeded", assessment or "The review accepted the work.", review["answer"])
    if review["status"] == "failed":
        lead = f"The review gave no acceptable answer. {review['error']}"
    elif "denied" in review:
        lead = f"A person denied the revised plan. {review['denied']}"
    elif repeated:
        lead = f"The revision repeated an earlier plan. {assessment}"
    elif verdict == "revise":
        lead = f"The limit on revisions was reached. {assessment}"
    else:
        lead = f"The review gave up. {assessment}" if verdict == "give_up" else ""
    output = best_answer(graph, reviews, typed=typed)
    return Ending(_short_of_success(graph), f"{failures} {lead}".strip(), output)


def with_writes_in_doubt(ending: Ending, journal: Steps) -> Ending:
    """A run has not succeeded while nobody knows whether one of its writes took effect."""
    tools = sorted({effect["tool"] for effect in in_doubt(journal)})
    if not tools or Status(ending.status).resumable:
        return ending
    doubt = f"A call of {', '.join(tools)} was cut short and may have taken effect."
    if ending.status == "succeeded":
        return Ending("partial", doubt, ending.output)
    return ending if "may have taken effect" in ending.reason else replace(ending, reason=f"{ending.reason} {doubt}")


def best_answer(graph: Graph, reviews: Sequence[ReviewOutcome], *, typed: bool) -> Json:
    """The latest answer written, or else the results so far, unless they would pose as a typed answer."""
    answers = [review["answer"] for review in reviews if review.get("answer") is not None]
    return answers[-1] if answers else None if typed else work_so_far(graph)


def work_so_far(graph: Graph) -> Json:
    return _outputs(graph.last(among_succeeded=True))


def _outputs(nodes: list[Node]) -> Json:
    if len(nodes) == 1:
        return nodes[0].output
    return _ById({node.task.id: node.output for node in nodes if has_results(node)}) or None


def _short_of_success(graph: Graph) -> str:
    return "partial" if any(node.status == "succeeded" for node in graph.nodes.values()) else "failed"


def unresolved(graph: Graph) -> list[Node]:
    """The failed tasks that keep a run from success.

    The coordinator may try things, as any agent does. Its failed look-ups and queries do not count, unless they held
    something up, and nor does its failed write if a later round called the same tool with success.
    """
    tasks = [node for node in graph.in_order() if not node.parent]
    failed, awaited = [], {name for node in tasks if not node.direct for name in node.task.after}
    for position, node in enumerate(tasks):
        if node.status != "failed":
            continue
        looked = node.direct == "read" or (node.task.sql is not None and node.sees is not None)
        later = (other for other in tasks[position:] if other.source != node.source and other.status == "succeeded")
        made_later = node.direct and any(other.task.tool == node.task.tool for other in later)
        if node.task.id in awaited or not (looked or made_later):
            failed.append(node)
    return failed


def _failures(graph: Graph) -> str:
    tasks = graph.in_order()
    sentences = [sentence for node in tasks if not node.parent and (sentence := tolerated(node))]
    if in_part := [node for node in tasks if node.gap]:
        others = f" So were {len(in_part) - 1:,} more." if len(in_part) > 1 else ""
        sentences.append(f"Task {in_part[0].task.id!r} was done in part: {(in_part[0].gap or '').rstrip('.')}.{others}")
    if failed := unresolved(graph):
        others = f" {len(failed) - 1} more failed too." if len(failed) > 1 else ""
        sentences.insert(0, f"Task {failed[0].task.id!r} failed: {(failed[0].error or '').rstrip('.')}.{others}")
    return " ".join(sentences)
