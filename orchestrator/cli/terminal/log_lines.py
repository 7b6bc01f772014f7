"""The lines that stay: what is worth saying about each event, given how much else is shown."""

from textwrap import indent

from planact.core.data.json import as_text
from planact.core.journal import keys
from planact.core.llm.faults import Fault
from planact.engine.events.event import Event, call_text, owner_of
from planact.reflection.rows.agreement import Agreement
from planact.views import formatting
from planact.views.state.run_view import RunView

_MILESTONES = ("open", "fork", "request", "decision")
_TASKS_NAMED = 50  # in a larger plan, tasks that go well are only counted
_FAILURES_NAMED = 20
_LONGEST_RESULT = 4_000


class LogLines:
    def __init__(self, run: RunView, *, verbose: bool, has_board: bool) -> None:
        self._run, self._verbose, self._has_board = run, verbose, has_board
        self._failures = self._tenths = 0

    def tell(self, event: Event) -> list[tuple[str, str]]:
        """Each line with the status that colours it."""
        if event.kind in ("hold", "end") or not (self._run.clock.openings or event.kind == "fork"):
            return []
        if keys.parse(event.key).kind is keys.WorkKind.WAVE and event.kind in ("start", "result") and not self._verbose:
            lines = [(line, "") for line in (*_reuse(event), *_findings(event))]
        elif event.kind == "result":
            lines = self._result(event)
        elif event.kind in ("attempt", "note") and "file" not in event.data:  # a file's notice comes as a doubt
            failed = event.kind == "attempt" and event.data.get("fault") != Fault.ADAPTED
            lines = [(("request failed: " if failed else "") + event.summary, "waiting")]
        elif self._verbose:
            lines = [(line, "") for line in _in_full(event)]
        elif not self._has_board and (event.kind in _MILESTONES or self._is_named_start(event)):
            lines = [(f"Run {event.run_id}" if event.kind == "open" else event.summary, "")]
        else:
            lines = []
        owner = keys.parse(owner_of(event))
        name = f"{formatting.title(str(owner))}: " if owner.kind else ""
        clock = f"[{self._run.clock.total:6.1f}s] "
        # Later lines are indented, so that no text from a model or a tool can pose as a line of ours.
        told = [(clock + indent(name + line, " " * len(clock)).lstrip(), status) for line, status in lines]
        return told + [(clock + line, "") for line in self._count(event)]

    def _result(self, event: Event) -> list[tuple[str, str]]:
        data, status = event.data, event.status or ""
        if status == "failed":
            self._failures += 1
            return [(f"failed: {event.summary}", status)] if self._verbose or self._failures <= _FAILURES_NAMED else []
        if "action" in data or data.get("verdict") in ("revise", "give_up") or "denied" in data:
            return [(event.summary, "revised")]
        if not self._verbose and (self._has_board or (event.task and self._is_large())):
            return []
        if event.task is None:
            return [(event.summary, "")]
        work = self._run.at(keys.scope_of(event.key))
        if work.start is None:
            return [(f"{status}. {event.error}" if event.error else status, status)]
        spent = f", {formatting.tokens(work.usage)} tokens" if work.usage.model_calls else ""
        return [(f"{status} in {formatting.duration(work.end - work.start)}{spent}", status)]

    def _count(self, event: Event) -> list[str]:
        if event.kind != "result" or event.task is None or self._has_board or not self._is_large():
            return []
        ended, total = self._run.ended, self._run.scheduler.graph.size
        if (tenths := 10 * len(ended) // total) == self._tenths:
            return []
        self._tenths = tenths
        failed = sum(status == "failed" for status in ended.values())
        return [f"{len(ended):,} of {total:,} tasks ended" + (f", {failed:,} failed" if failed else "")]

    def _is_named_start(self, event: Event) -> bool:
        return event.kind == "start" and event.role is not None and not (event.task and self._is_large())

    def _is_large(self) -> bool:
        return self._run.scheduler.graph.size > _TASKS_NAMED


def _reuse(event: Event) -> list[str]:
    recalled = event.data.get("recalled", {})
    counts = {"answered by an earlier run": recalled.get("known"), "the same as another": recalled.get("same")}
    return [f"{formatting.plural(len(items), 'item')} {how}" for how, items in counts.items() if items]


def _findings(event: Event) -> list[str]:
    """Of a map step's sample or check, if it has changed or measured anything."""
    data = event.data
    lines = [event.summary] if data.get("revised") or data.get("doubted") or "instruction" in data else []
    return [*lines, str(Agreement.of(**data["audit"]))] if data.get("audit", {}).get("rows") else lines


def _in_full(event: Event) -> list[str]:
    if event.kind == "model":
        thought = event.data["reply"].get("reasoning")
        return [f"{verb}: {text}" for verb, text in (("thinks", thought), ("says", event.output)) if text]
    if event.kind == "call":
        return [f"calls {call_text(event.tool or '', event.arguments)}"]
    if event.kind == "tool":
        said = f"failed: {event.error}" if event.error else f"gave {as_text(event.output)}"
        more = f"… ({len(said):,} characters)" if len(said) > _LONGEST_RESULT else ""
        return [f"{event.tool} {said[:_LONGEST_RESULT]}{more}"]
    return [event.summary]
