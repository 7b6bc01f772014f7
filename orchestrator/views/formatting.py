"""Figures and names, worded the same way in every view."""

import json
from collections import Counter
from datetime import UTC, datetime

from planact.core.data.files import File, is_reference
from planact.core.data.json import Json
from planact.core.journal import keys
from planact.core.journal.keys import WorkKind
from planact.core.journal.rows import ForecastRow
from planact.core.llm.messages import Usage
from planact.engine.events.event import clip
from planact.planner.fan_out.forecast import rounded_up
from planact.planner.plan import Task

_LINE = 80

MARKS = {
    "succeeded": "✓", "failed": "✗", "skipped": "–", "cancelled": "■", "waiting": "?", "running": "▸", "pending": "·",
    "restarted": "↻", "unfinished": "…", "denied": "⊘", "withdrawn": "↩",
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
    if not usd:
        return ""
    return f"${usd:,.2f}" if usd >= 1 or usd == round(usd, 2) else f"${usd:.4f}" if usd >= 0.00005 else "<$0.0001"


def spent(usage: Usage) -> str:
    if not usage.model_calls:
        return "no model calls"
    parts = [plural(usage.model_calls, "model call"), f"{tokens(usage)} tokens", dollars(usage.usd)]
    return ", ".join(filter(None, parts))


def forecast(row: ForecastRow) -> str:
    used = f"{rounded_up(row['tokens']):,.0f} tokens" if row["tokens"] else ""
    cost = ", ".join(filter(None, [used, dollars(row["usd"])]))
    return f"forecast: {f'{cost} in all, and ' if cost else ''}about {duration(row['seconds'])} to go"


def plural(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def tally(counts: Counter[str]) -> str:
    return ", ".join(f"{number:,} {status}" for status, number in counts.most_common())


def moment(at: float) -> str:
    return datetime.fromtimestamp(at, UTC).strftime("%Y-%m-%d %H:%M:%S UTC")


def ago(seconds: float) -> str:
    for size, name in ((86_400, "d"), (3_600, "h"), (60, "min")):
        if seconds >= size:
            return f"{seconds // size:.0f} {name} ago"
    return "just now"


def size(count: int) -> str:
    """Of a file."""
    return plural(count, "byte") if count < 1e3 else f"{count / 1e3:.0f} kB" if count < 1e6 else f"{count / 1e6:.1f} MB"


def cell(value: Json, characters: int) -> str:
    """A value on one short line. Of a record, only its values."""
    if is_reference(value):
        return File.from_reference(value).name
    if isinstance(value, dict):
        value = " · ".join(cell(entry, characters) for entry in value.values())
    return "" if value is None else clip(value, characters)


def fields(schema: Json) -> str:
    """A result's type in short: `name (string), staff (integer)`."""
    if not isinstance(schema, dict) or not (properties := schema.get("properties")):
        return clip(schema, 2_000)
    types = {name: part.get("type") if isinstance(part, dict) else None for name, part in properties.items()}
    return ", ".join(f"{name} ({kind})" if isinstance(kind, str) else name for name, kind in types.items())


def pretty(value: Json) -> str:
    """Text as it is; anything else as JSON in which what is short, such as a table's row, stays on one line."""
    return value if isinstance(value, str) else _laid_out(value, "")


def _laid_out(value: Json, margin: str) -> str:
    flat = json.dumps(value, ensure_ascii=False)
    if not isinstance(value, dict | list) or len(flat) + len(margin) <= _LINE or len(margin) > _LINE // 2:
        return flat
    inner = margin + "  "
    if isinstance(value, dict):
        lines = [f"{_laid_out(name, '')}: {_laid_out(entry, inner)}" for name, entry in value.items()]
    else:
        lines = [_laid_out(entry, inner) for entry in value]
    return f"{flat[0]}\n{inner}" + f",\n{inner}".join(lines) + f"\n{margin}{flat[-1]}"


def doer(task: Task) -> str:
    return f"{task.tool}()" if task.tool else task.worker


def title(key: str) -> str:
    """Of the unit of work that a key belongs to."""
    scope = keys.parse(key)
    if scope.kind is not WorkKind.PLAN:
        return scope.title
    return f"round {scope.own_name}" + (f" of {scope.team.title}" if scope.team else "")
