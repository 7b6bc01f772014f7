"""Figures and names, worded the same way in every view."""

import json
from datetime import UTC, datetime

from planact.core.messages import Usage
from planact.core.steps import task_of
from planact.core.values import Json
from planact.planner.plan import Task

MARKS = {
    "succeeded": "✓", "failed": "✗", "skipped": "–", "cancelled": "■", "waiting": "?", "running": "▸", "pending": "·",
    "restarted": "↻", "unfinished": "…",
}  # fmt: skip


def duration(seconds: float) -> str:
    if seconds < 0.9995:
        return f"{max(seconds, 0) * 1000:.0f} ms"
    if seconds < 59.95:
        return f"{seconds:.1f} s"
    minutes, seconds = divmod(round(seconds), 60)
    return f"{minutes} min {seconds} s" if minutes < 60 else f"{minutes // 60} h {minutes % 60} min"


def tokens(usage: Usage) -> str:
    """`~` marks an estimate."""
    return f"{'~' if usage.estimated else ''}{usage.total_tokens:,}" if usage.model_calls else ""


def dollars(usd: float | None) -> str:
    if usd is None:
        return ""
    return f"${usd:,.2f}" if usd >= 1 or usd == 0 else f"${usd:.4f}" if usd >= 0.00005 else "<$0.0001"


def spent(usage: Usage) -> str:
    if not usage.model_calls:
        return "no model calls"
    parts = [plural(usage.model_calls, "model call"), f"{tokens(usage)} tokens", dollars(usage.usd)]
    return ", ".join(filter(None, parts))


def plural(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def moment(at: float) -> str:
    return datetime.fromtimestamp(at, UTC).strftime("%Y-%m-%d %H:%M:%S UTC")


def pretty(value: Json) -> str:
    return value if isinstance(value, str) else json.dumps(value, indent=2, ensure_ascii=False)


def doer(task: Task) -> str:
    return f"{task.tool}()" if task.tool else task.role or ""


def title(scope: str) -> str:
    """`sky`, `sky (attempt 2)`, `repair of sky`, `plan`, `review 2`."""
    kind, _, name = scope.partition("/")
    if (task := task_of(scope)) is None:
        return "partial answer" if kind == "closing" else kind if name == "1" else f"{kind} {name}"
    version = name.rpartition("@")[2]
    return ("repair of " if kind == "repair" else "") + task + ("" if version == "1" else f" (attempt {version})")
