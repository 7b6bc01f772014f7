"""One frame of the live board. It is made of Text, in which Rich reads no markup."""

from collections.abc import Sequence
from heapq import nsmallest
from textwrap import wrap

from rich.cells import cell_len, chop_cells
from rich.console import ConsoleOptions
from rich.text import Text

from planact.core.budget import ceilings
from planact.core.terminal_text import inert
from planact.engine.events.event import clip
from planact.views import formatting
from planact.views.state.run_view import RunView
from planact.views.state.work_view import WorkView

STYLES = {
    "succeeded": "green", "failed": "red", "running": "cyan", "waiting": "yellow", "partial": "yellow",
    "interrupted": "yellow", "over_budget": "yellow", "unfinished": "yellow", "skipped": "dim", "pending": "dim",
    "cancelled": "dim", "revised": "magenta", "denied": "yellow", "withdrawn": "dim",
}  # fmt: skip

_SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
_ASCII = str.maketrans("✓✗–■▸·↻…━─│" + _SPINNER, "+x-#>.~~=-|" + "|/-\\|/-\\|/")
_MOST_ROWS = 30
_ANSWER_LINES = 6
_ANSWER_CHARACTERS = 4_000
_BAR = 20
_URGENCY = {"waiting": 0, "running": 1, "failed": 2, "pending": 4}


def frame(run: RunView, now: float, window: ConsoleOptions, *, final: bool = False) -> Text:
    width, height = window.size
    answer = [] if final else _answer(run.answer_so_far[-_ANSWER_CHARACTERS:], width, min(_ANSWER_LINES, height // 4))
    footer = _footer(run, now, width)
    rows = _rows(run, min(max(height - len(answer) - len(footer) - 3, 1), _MOST_ROWS))
    lines = [*_table(rows, run.clock.running(now), width, final), *footer, *answer]
    for line in lines:
        line.truncate(width, overflow="ellipsis")
        if window.ascii_only:
            line.plain = line.plain.translate(_ASCII)
    return Text("\n").join(lines)


def _rows(run: RunView, most: int) -> list[WorkView]:
    """In the plan's order. If not all fit: what needs attention, then what ended last, then what is to come."""
    others = [run.at(scope) for scope, due in run.scheduler.open_work.items() if due.kind != "task"]
    others = [work for work in others if work.steps][: max(most // 2, 1)]
    tasks = run.tasks.values()
    chosen = set(nsmallest(most - len(others), tasks, lambda work: (_URGENCY.get(work.status, 3), -work.end)))
    return [work for work in tasks if work in chosen] + others


def _table(rows: Sequence[WorkView], now: float, width: int, final: bool) -> list[Text]:
    """A narrow window gives up the doer first, and then the tokens."""
    labels = {row: row.task.id if row.task and row.kind == "task" else row.title for row in rows}
    took = {
        row: formatting.duration((row.end if row.outcome else now) - row.start) for row in rows if row.start is not None
    }
    names = min(max(map(cell_len, labels.values()), default=0), max(width // 3, 8))
    doers = min(max((cell_len(row.doer) for row in rows), default=0), width // 6) if width >= 64 else 0
    tokens = 12 if width >= 50 and any(row.usage.model_calls for row in rows) else 0
    times = max([6, *map(len, took.values())])
    rest = width - 2 - sum(size + 2 for size in (names, doers, times, tokens) if size)
    lines = []
    for row in rows:
        spins = row.status == "running" and not final
        mark = _SPINNER[int(now * 10) % len(_SPINNER)] if spins else formatting.MARKS[row.status]
        cells = [
            (labels[row], names, "dim" if row.status in ("pending", "skipped") else "bold"),
            (row.doer, doers, "dim"),
            (took.get(row, "").rjust(times), times, "dim"),
            (f"{formatting.tokens(row.usage)} tok".rjust(tokens) if row.usage.model_calls else "", tokens, "dim"),
        ]
        line = Text.assemble((mark, STYLES.get(row.status, "")), " ")
        for content, size, style in [*cells, (clip(row.activity, 400), rest, _doing_style(row.status))]:
            if size > 0:
                cell = Text(inert(content), style)
                cell.truncate(size, overflow="ellipsis", pad=True)
                line.append_text(cell).append("  ")
        line.rstrip()
        lines.append(line)
    return lines


def _doing_style(status: str) -> str:
    return "dim" if status == "succeeded" else "" if status == "running" else STYLES.get(status, "")


def _footer(run: RunView, now: float, width: int) -> list[Text]:
    tally, usage, seconds = run.tally, run.usage, run.clock.running(now)
    total = tally.total()
    done = total - tally["pending"] - tally["running"] - tally["waiting"]
    filled = _BAR * done // total if total else 0
    worth_counting = ("running", "waiting", "failed", "denied", "skipped")
    counts = [f"{tally[status]:,} {status}" for status in worth_counting if tally[status]]
    versions = len(run.scheduler.history.versions)
    standing = [f"{done:,}/{total:,} tasks" if total else "planning", *counts, f"plan {versions}" * (versions > 1)]
    limit = ceilings(run.stored.budget).get
    spending = [
        formatting.duration(seconds) + (f" of {formatting.duration(most)}" if (most := limit("seconds")) else ""),
        _used(f"{usage.model_calls:,}", limit("model_calls"), " calls") if usage.model_calls else "",
        _used(formatting.tokens(usage), limit("tokens"), " tokens") if usage.model_calls else "",
        formatting.dollars(usage.usd)
        + (f" of {formatting.dollars(most)}" if (most := limit("usd")) and usage.usd else ""),
    ]
    first = Text.assemble(("━" * filled, "green"), ("─" * (_BAR - filled), "dim"), " ") if width >= 64 else Text()
    first.append(" · ".join(filter(None, standing)))
    second = Text(" · ".join(filter(None, spending)), "dim")
    return [Text(" · ").join([first, second])] if len(first) + len(second) + 3 <= width else [first, second]


def _used(amount: str, limit: float | None, unit: str) -> str:
    return amount + (f" of {limit:,.0f}" if limit else "") + unit


def _answer(text: str, width: int, most: int) -> list[Text]:
    room = max(width - 2, 2)
    wrapped = [piece for line in inert(text).splitlines()[-most:] for piece in wrap(line, room)]
    lines = [piece for line in wrapped for piece in chop_cells(line, room)]  # wide characters take two cells
    return [Text.assemble(("│ ", "cyan"), line) for line in lines[-most:]] if most else []
