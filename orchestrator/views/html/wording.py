"""A run in the words of someone who has not read the manual, for the report and the console."""

import re
from collections import Counter

from planact.core.budget import ceilings
from planact.core.data.json import Json
from planact.core.journal import keys
from planact.core.journal.rows import NoteRow
from planact.core.journal.steps import Kind, Step
from planact.engine.events.event import clip
from planact.engine.run.each_row_table import TASK, is_for_each_row
from planact.engine.run.receipts import decisions_on, sentences
from planact.reflection.doubts import Doubt
from planact.views import formatting
from planact.views.state.run_view import RunView
from planact.views.state.work_view import WorkView

_DOERS = {"map": "a model", "sql": "SQL query"}
_FIELDS = {
    "item": "This row",
    "for_each": "A row for each of",
    "tolerate": "Rows that may fail",
    "output": "Gives",
    "sql": "Query",
    "when": "Only if",
    "sample": "Rows shown first",
    "pack": "Rows in a request",
    "choose_from": "Chooses a row of",
}
_ITEM = re.compile(r"(?<!\$)\$\{item(?:\.([^{}]+))?\}")


def with_rows(name: str) -> str:
    """`refunds[0]` as `refunds, row 1`. Ids count from 0, and people from 1."""
    return re.sub(r"^([^\s\[]*|(?:Task|repair of) [^\s\[]+)\[(\d+)\]", lambda m: f"{m[1]}, row {int(m[2]) + 1:,}", name)


def heading_of(run: RunView, work: WorkView) -> str:
    """A row that is a record is too long to stand in a heading, and a job for each row has no other rows."""
    title = with_rows(work.title if isinstance(work.item, dict) else work.label)
    if not is_for_each_row(run.job):
        return title
    return "All rows" if title == TASK else title.replace(f"{TASK}, row", "Row", 1)


def doer(work: WorkView) -> str:
    is_named = work.task and (work.task.role or work.task.tool)
    return work.doer if is_named else _DOERS.get(work.doer, work.doer)


def assignment(work: WorkView) -> dict[str, str]:
    """What a task was asked to do, by the heading of each part."""

    def worded(name: str, given: Json) -> str:
        if name == "item" and isinstance(given, dict):
            return "\n".join(f"{field}: {formatting.cell(value, 2_000)}" for field, value in given.items())
        text = formatting.fields(given) if name == "output" else given if isinstance(given, str) else clip(given, 2_000)
        if name == "item" or work.item is not None:
            return text
        return _ITEM.sub(lambda found: f"‹each row’s {found[1]}›" if found[1] else "‹each row›", text)

    parts = {name: given for name, given in work.assignment.items() if name != "after"}
    return {_FIELDS.get(name, name.replace("_", " ").capitalize()): worded(name, part) for name, part in parts.items()}


def progress(run: RunView) -> list[str]:
    """Such as `1 of 2 tasks` and `120 of 300 rows`. A fan-out is one task."""
    planned = run.planned.values()
    tasks, rows = Counter(work.status for work in planned), sum((work.tally for work in planned), Counter[str]())
    tasks = Counter() if rows and is_for_each_row(run.job) and len(planned) == 1 else tasks
    shares = [_share(counts, noun) for counts, noun in ((tasks, "task"), (rows, "row")) if counts]
    reused = sum(state.reused for state in run.scheduler.graph.at_any_depth())
    left_out = {"reused": reused, "denied": run.tally["denied"], "withdrawn": len(run.withdrawn)}
    return shares + [f"{count:,} {why}" for why, count in left_out.items() if count]


def work_of_doubt(run: RunView, doubt: Doubt) -> WorkView | None:
    """The task or the row whose result holds the value."""
    state = run.scheduler.graph.find(doubt.task) if doubt.task else None
    return run.of(state) if state else None


def warnings(run: RunView) -> list[Step[NoteRow]]:
    """Without those about a budget that has since been replaced."""
    budgets = [step.data["budget"] for step in run.history.of_kind(Kind.OPEN)]
    given = {keys.budget_warning(unit, limit) for budget in budgets for unit, limit in budget.items()}
    in_force = {keys.budget_warning(unit, limit) for unit, limit in ceilings(run.stored.budget).items()}
    return [step for step in run.warnings if step.key not in given - in_force]


def why_it_succeeded(run: RunView) -> str:
    """The result's reason speaks of the plan as it ended, and so is silent on what was put right on the way."""
    failures = sum(work.kind == "task" and work.status == "failed" and not work.items for work in run.work)
    if not failures:
        return run.result.reason
    mended = f"{formatting.plural(failures, 'attempt')} failed on the way, and a repair or a revision made up for that."
    return f"{mended} {run.result.reason.removeprefix('No task failed.')}".strip()


def decisions(run: RunView) -> list[str]:
    """Who decided what."""
    return sentences(decisions_on(run.history, run.history.of_kind(Kind.REQUEST)))


def _share(counts: Counter[str], noun: str) -> str:
    whole = formatting.plural(counts.total(), noun)
    return whole if counts["succeeded"] == counts.total() else f"{counts['succeeded']:,} of {whole}"
