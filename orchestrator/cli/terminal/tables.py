"""Stored runs, laid out for a terminal. All goes through Text, in which Rich reads no markup."""

import math
import sys
from collections.abc import Container, Iterable, Iterator, Sequence
from textwrap import indent

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from planact.api.background.watching import RunSummary
from planact.cli.terminal.live_board import STYLES
from planact.cli.terminal.run_outcome import command, next_steps
from planact.cli.terminal.streams import emit
from planact.core.data.json import JsonObject, as_text, dumps
from planact.core.journal import keys
from planact.core.journal.steps import Kind
from planact.core.llm.messages import Usage
from planact.core.terminal_text import inert
from planact.engine.events.event import call_text, clip
from planact.reflection.rows.findings import agreement_of
from planact.views import formatting
from planact.views.beside_answer import NOTHING_CHANGED, change_lines, doubt_lines
from planact.views.commands import team_flags
from planact.views.state.diagnosis import diagnose
from planact.views.state.run_view import RunView
from planact.views.state.sources import artifacts_of
from planact.views.state.timeline import critical_path
from planact.views.state.transcript import Entry, entries
from planact.views.state.work_view import WorkView

_ROWS = 40
_FEW_ITEMS = 10
_TROUBLED = ("failed", "denied", "waiting", "running", "unfinished")
_LONGEST_VALUE = 2_000
_PIPE_WIDTH = 160


class _Page:
    def __init__(self) -> None:
        self._console = Console(soft_wrap=True, highlight=False, width=None if sys.stdout.isatty() else _PIPE_WIDTH)

    def line(self, text: str = "", style: str = "", depth: int = 0) -> None:
        self._print(Text(indent(inert(text), "  " * depth), style))

    def heading(self, text: str) -> None:
        self.line(f"\n{text}", "bold")

    def table(self, headings: Sequence[str], rows: Sequence[Sequence[str]], *, right: Container[int]) -> None:
        """Empty columns are left out, and the last one takes what room is left. The second holds a status."""
        cells = [[clip(cell, 300) for cell in row] for row in (headings, *rows)]
        columns = [index for index in range(len(headings)) if any(row[index] for row in rows)]
        widths = {index: max(cell_len(row[index]) for row in cells) for index in columns}
        lines = []
        for row in cells:
            line = Text(style="dim" if row is cells[0] else "")
            for index in columns:
                gap = " " * (widths[index] - cell_len(row[index]))
                style = STYLES.get(row[index].replace(" ", "_"), "") if index == 1 else ""
                line.append(gap + row[index] if index in right else row[index] + gap, style).append("  ")
            line.rstrip()
            line.truncate(max(self._console.width, sum(widths[i] + 2 for i in columns[:-1]) + 12), overflow="ellipsis")
            lines.append(line)
        self._print(Text("\n").join(lines))

    def _print(self, text: Text) -> None:
        with self._console.capture() as rendered:
            self._console.print(text)
        emit(rendered.get())


def print_runs(listed: Sequence[tuple[RunSummary, Usage]], now: float) -> None:
    rows = [
        (
            run.run_id,
            run.status.replace("_", " "),
            formatting.ago(now - run.created),
            formatting.tokens(usage),
            formatting.dollars(usage.usd),
            run.goal,
        )
        for run, usage in listed
    ]
    _Page().table(("RUN", "STATUS", "STARTED", "TOKENS", "COST", "GOAL"), rows, right=(2, 3, 4))


def print_run(run: RunView, db: str) -> None:
    page, result = _Page(), run.result
    standing = (
        f"{result.status.replace('_', ' ')}: {formatting.duration(run.clock.total)}, {formatting.spent(result.usage)}"
    )
    page.line(f"Run {result.run_id} {standing}", f"bold {STYLES[result.status]}")
    _print_diagnosis(page, run, db)
    page.heading("Goal")
    page.line(_shortened(run.job.goal, "the report has more"), depth=1)
    if result.output is not None:
        page.heading("Answer" if result.status == "succeeded" else "The work so far")
        page.line(_shortened(formatting.pretty(result.output), "--json gives all"), depth=1)
    if result.doubts:
        page.heading("Doubts")
        page.line("\n".join(doubt_lines(result.doubts)), "yellow", 1)
    if audits := [
        f"{node.name}: {found}" for node in run.scheduler.graph.nodes.values() if (found := agreement_of(node))
    ]:
        page.heading("Audits")
        page.line("\n".join(audits), depth=1)
    page.heading("Changes")
    page.line("\n".join(change_lines(result.effects)) or NOTHING_CHANGED, depth=1)
    for version in run.versions[1:]:
        page.heading(f"Revision {version.number - 1}")
        if by := version.revised_by:
            page.line(by.reason or f"By the {by.doer}, in {by.title}.", depth=1)
        changes = [f"{change} {name}" for name, change in version.changes.items() if change != "kept"]
        page.line(", ".join(changes + [f"removed {work.title}" for work in version.removed]), "dim", 1)
    _print_work(page, run)
    if artifacts := artifacts_of(run):
        page.heading("Artifacts")
        for artifact in artifacts[:_ROWS]:
            readers = ", ".join(dict.fromkeys(formatting.title(step.scope) for step in artifact.readers))
            writer = formatting.title(artifact.writer) if artifact.writer else "the user"
            read = f"; read by {readers}" if readers else ""
            page.line(f"{artifact.name}, version {artifact.version}: written by {writer}{read}", depth=1)
        if len(artifacts) > _ROWS:
            page.line(f"and {len(artifacts) - _ROWS:,} more", "dim", 1)
    if result.usage_by_role:
        page.heading("Cost by role")
        for role, usage in result.usage_by_role.items():
            page.line(f"{role}: {formatting.spent(usage)}", depth=1)
    page.line(f"\nOne task's transcript: {command('show', result.run_id, db, 'TASK')}", "dim")
    page.line(f"All of it, as a page:  {command('report', result.run_id, db)}", "dim")


def _print_diagnosis(page: _Page, run: RunView, db: str) -> None:
    if (diagnosis := diagnose(run)) is None:
        return
    result = run.result
    page.heading(diagnosis.heading)
    page.line(diagnosis.cause, depth=1)
    if step := diagnosis.evidence:
        page.line(f"Before that, {step.data.get('tool', 'a model request')} failed: {step.data['error']}", depth=1)
    if diagnosis.repair:
        page.line(f"The critic could not repair it: {diagnosis.repair}", depth=1)
    if diagnosis.blocked:
        page.line(f"It blocked {formatting.plural(diagnosis.blocked, 'later task')}.", depth=1)
    if result.status.resumable:
        page.line("\n".join(next_steps(result, db, team_flags(run.job))), depth=1)
    else:
        for purpose, (verb, *words) in diagnosis.commands:
            page.line(f"{purpose}: {command(verb, result.run_id, db, *words)}", "cyan", 1)


def _print_work(page: _Page, run: RunView) -> None:
    if not (units := _worth_a_row(run)):
        return
    page.heading(f"Work ({formatting.tally(run.tally)})" if run.tasks else "Work")
    ranked = sorted(units, key=lambda work: (_depth(work), work.status not in _TROUBLED, -(work.seconds or 0)))
    chosen = set(ranked[:_ROWS])
    rows = [
        (
            "· " * _depth(work) + work.label,
            work.decision or work.status,
            work.doer,
            "" if work.seconds is None else formatting.duration(work.seconds),
            formatting.tokens(work.usage_with_items),
            formatting.dollars(work.usage_with_items.usd),
            formatting.tally(work.tally) if work.items else work.summary,
        )
        for work in units
        if work in chosen
    ]
    page.table(("TASK", "STATUS", "BY", "TIME", "TOKENS", "COST", "RESULT"), rows, right=(3, 4, 5))
    if len(units) > _ROWS:
        page.line(f"These are the troubled and the slowest; {len(units) - _ROWS:,} more are left out.", "dim")
    if len(path := critical_path(run)) > 1:
        page.line(clip("Critical path: " + " > ".join(work.title for work in path), 400), "dim")


def _worth_a_row(run: RunView) -> list[WorkView]:
    """In the order in which they began. Under a fan-out come only its troubled items, unless it has few."""

    def began(work: WorkView) -> float:
        return min((part.start for part in (work, *work.items) if part.start is not None), default=math.inf)

    def rows(units: Iterable[WorkView]) -> Iterator[WorkView]:
        for work in sorted((work for work in units if not _is_item(work)), key=began):
            for row in (work, *work.items):
                if row is work or row.status in _TROUBLED or row.failures or len(work.items) <= _FEW_ITEMS:
                    yield row
                    yield from rows(row.teamwork)

    return list(rows(work for work in run.work if not run.team_around(work.scope)))


def _depth(work: WorkView) -> int:
    return _is_item(work) + len(list(keys.teams_around(work.scope)))


def _is_item(work: WorkView) -> bool:
    return bool(work.node and work.node.parent)


def print_transcripts(units: Sequence[WorkView], run_id: str, db: str) -> None:
    page = _Page()
    for work in units:
        facts = [
            work.decision or work.status,
            work.doer,
            "" if work.seconds is None else formatting.duration(work.seconds),
        ]
        facts += [formatting.spent(work.usage)] if work.usage.model_calls else []
        page.line(f"{work.label}: {', '.join(filter(None, facts))}", f"bold {STYLES.get(work.status, '')}")
        for name, value in work.assignment.items() if work.kind == "task" else ():
            page.line(f"{name.replace('_', ' ')}: {_shortened(as_text(value))}", depth=1)
        if work.items:
            page.line(clip("items: " + ", ".join(item.title for item in work.items), 400), depth=1)
        for entry in entries(work.steps):
            _print_entry(page, entry)
        if work.outcome:
            page.line(f"\nresult  {keys.result(work.scope)}", "dim", 1)
            said = work.outcome.get("error") or as_text(work.summary if work.output is None else work.output)
            page.line(_shortened(said), "red" if work.status == "failed" else "", 2)
        page.line()
    page.line(f"One step in full, with its exact request: {command('show', run_id, db, 'KEY')}", "dim")


def _print_entry(page: _Page, entry: Entry) -> None:
    step, data = entry.step, entry.step.data
    facts = [data.get("model", ""), "" if entry.seconds is None else formatting.duration(entry.seconds)]
    facts += [f"{formatting.tokens(entry.usage)} tokens"] if entry.usage.total_tokens else []
    page.line(f"\n{step.kind}  {step.key}  {', '.join(filter(None, facts))}".rstrip(), "dim", 1)
    if step.kind is Kind.MODEL:
        if thought := data["reply"].get("reasoning"):
            page.line(_shortened(thought), "italic", 2)
        page.line(_shortened(data["reply"].get("text") or entry.summary), depth=2)
    elif step.kind in (Kind.TOOL, Kind.CALL):
        page.line(_shortened(call_text(data["tool"], entry.arguments)), "cyan", 2)
        said = data.get("error") or as_text(data.get("data", "No result was recorded."))
        page.line(_shortened(said), "red" if "error" in data else "", 2)
    else:
        page.line(data.get("error") or entry.summary, "red" if "error" in data else "", 2)


def print_step(details: JsonObject) -> None:
    page, request = _Page(), dict(details.get("request", {}))
    page.line(f"{details['kind']}  {details['key']}  {formatting.moment(details['at'])}", "bold")
    for message in request.pop("messages", ()):
        page.line(f"\n{message['role']} {message.get('call_id', '')}".rstrip(), "cyan")
        calls = [
            f"{call.get('id')}: {call_text(call.get('name', ''), call.get('arguments'))}"
            for call in message.get("calls", ())
        ]
        page.line("\n".join(filter(None, [message.get("content"), *calls])), depth=1)
    for name, value in request.items():
        page.line(f"\n{name}", "cyan")
        page.line("\n".join(map(dumps, value)) if name == "tools" else as_text(value), depth=1)
    for name, value in details.items():
        if name not in ("kind", "key", "at", "request"):
            page.line(f"\n{name.replace('_', ' ')}", "cyan")
            page.line(formatting.pretty(value), depth=1)


def _shortened(text: str, cure: str = "show this step for all") -> str:
    return text if len(text) <= _LONGEST_VALUE else f"{text[:_LONGEST_VALUE]}… ({len(text):,} characters; {cure})"
