"""One frame of the live board. It is made of Text, in which Rich reads no markup."""

from collections.abc import Sequence
from textwrap import wrap

from rich.cells import cell_len, chop_cells
from rich.console import ConsoleOptions
from rich.text import Text

from planact.core.terminal_text import inert
from planact.engine.events.event import clip
from planact.views import formatting
from planact.views.state.live_state import LiveState, TaskRow

STYLES = {
    "succeeded": "green", "failed": "red", "running": "cyan", "waiting": "yellow", "partial": "yellow",
    "interrupted": "yellow", "over_budget": "yellow", "unfinished": "yellow", "skipped": "dim", "pending": "dim",
    "cancelled": "dim", "revised": "magenta",
}  # fmt: skip

_SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
_ASCII = str.maketrans("✓✗–■▸·↻…━─│" + _SPINNER, "+x-#>.~~=-|" + "|/-\\|/-\\|/")
_MOST_ROWS = 30
_ANSWER_LINES = 6
_BAR = 20


def frame(board: LiveState, now: float, window: ConsoleOptions, *, final: bool = False) -> Text:
    width, height = window.size
    answer = [] if final else _answer(board.answer(), width, min(_ANSWER_LINES, height // 4))
    footer = _footer(board, now, width)
    rows = board.rows(now, min(max(height - len(answer) - len(footer) - 3, 1), _MOST_ROWS))
    lines = [*_table(rows, now, width, final), *footer, *answer]
    for line in lines:
        line.truncate(width, overflow="ellipsis")
        if window.ascii_only:
            line.plain = line.plain.translate(_ASCII)
    return Text("\n").join(lines)


def _table(rows: Sequence[TaskRow], now: float, width: int, final: bool) -> list[Text]:
    """A narrow window gives up the doer first, and then the tokens."""
    names = min(max((cell_len(row.name) for row in rows), default=0), max(width // 3, 8))
    doers = min(max((cell_len(row.doer) for row in rows), default=0), width // 6) if width >= 64 else 0
    tokens = 12 if width >= 50 and any(row.usage.model_calls for row in rows) else 0
    times = max((len(formatting.duration(row.seconds or 0)) for row in rows), default=0)
    times = max(times, 6)
    rest = width - 2 - sum(size + 2 for size in (names, doers, times, tokens) if size)
    lines = []
    for row in rows:
        spins = row.status == "running" and not final
        mark = _SPINNER[int(now * 10) % len(_SPINNER)] if spins else formatting.MARKS[row.status]
        cells = [
            (row.name, names, "dim" if row.status in ("pending", "skipped") else "bold"),
            (row.doer, doers, "dim"),
            (formatting.duration(row.seconds).rjust(times) if row.seconds is not None else "", times, "dim"),
            (f"{formatting.tokens(row.usage)} tok".rjust(tokens) if row.usage.model_calls else "", tokens, "dim"),
        ]
        line = Text.assemble((mark, STYLES.get(row.status, "")), " ")
        for content, size, style in [*cells, (clip(row.doing, 400), rest, _doing_style(row.status))]:
            if size > 0:
                cell = Text(inert(content), style)
                cell.truncate(size, overflow="ellipsis", pad=True)
                line.append_text(cell).append("  ")
        line.rstrip()
        lines.append(line)
    return lines


def _doing_style(status: str) -> str:
    return "dim" if status == "succeeded" else "" if status == "running" else STYLES.get(status, "")


def _footer(board: LiveState, now: float, width: int) -> list[Text]:
    tally, usage, seconds = board.tally(), board.usage, board.seconds(now)
    total = tally.total()
    done = total - tally["pending"] - tally["running"] - tally["waiting"]
    filled = _BAR * done // total if total else 0
    counts = [f"{tally[status]:,} {status}" for status in ("running", "waiting", "failed", "skipped") if tally[status]]
    versions = len(board.scheduler.plans)
    standing = [f"{done:,}/{total:,} tasks" if total else "planning", *counts, f"plan {versions}" * (versions > 1)]
    limit = board.budget.get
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
