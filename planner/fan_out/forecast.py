"""What a fan-out will cost, judging by the items that have ended, and for a map step by the sizes of the rest."""

import math
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

from planact.core.data.files import NAME_KEY, files_in
from planact.core.data.json import dumps
from planact.core.journal import keys
from planact.core.journal.rows import ForecastRow
from planact.core.journal.steps import Kind, Steps
from planact.core.llm.messages import Usage
from planact.planner.fan_out.waves import Unit
from planact.planner.nodes import FanOut, Item

_STANDARD_ERRORS = 2
_LEAST_BYTES = 400  # of the instructions, beside which a few characters more or less mean nothing


@dataclass(frozen=True)
class Estimate:
    """Of one thing that a budget limits."""

    spent: float
    to_come: float
    at_least: float
    """What is to come even if the first items were dear by chance. Only this stops a run."""

    @classmethod
    def of(
        cls, samples: Sequence[tuple[float, float]], left: Sequence[float], spent: float = 0, begun: float = 0
    ) -> "Estimate":
        """`samples` are the size and the cost of work that has ended, and `left` the sizes of the rest, which has
        `begun` to spend so much. The cost is taken to be a fixed part, and a part that grows with the size."""
        if not samples or not left:
            return cls(spent, 0, 0)
        sizes, costs = zip(*samples, strict=True)
        size, cost, size_left = fmean(sizes), fmean(costs), fmean(left)
        slope = statistics.linear_regression(sizes, costs).slope if len(set(sizes)) > 1 else cost / size
        slope = min(max(slope, 0), cost / size)
        expected = cost + slope * (size_left - size)
        misses = [each - cost - slope * (its_size - size) for its_size, each in samples]
        error = math.hypot(*misses) / max(len(samples) - 1, 1)
        # A few samples may mislead about the slope, so the low figure takes whichever slope makes the rest cheapest.
        low = min(cost, cost * size_left / size) - _STANDARD_ERRORS * error * min(size_left / size, 1)
        return cls(spent, max(expected * len(left) - begun, 0), max(low * len(left) - begun, 0))


@dataclass(frozen=True)
class Forecast:
    task: str
    done: int
    items: int
    estimates: dict[str, Estimate]
    """By the names of a Budget's fields."""

    @classmethod
    def of(
        cls, fan: FanOut, units: Mapping[Unit[Item], int], journal: Steps, seconds: Mapping[str, float], slots: int
    ) -> "Forecast":
        """`units` is the work under way, with its sizes, and `seconds` how long some of it took in this process."""
        ended, left = dict[Unit[Item], Usage](), dict[Unit[Item], Usage]()
        for unit in units:
            first = unit.items[0]
            # A stage has yet to find out how many of its items are skipped, so those so far count as free samples.
            if not first.kept and (first.status != "skipped" or first.upstream):
                is_over = first.status != "pending" or journal.get(keys.result(unit.scope))
                (ended if is_over else left)[unit] = _usage(unit.scope, journal)
        sizes_left = [units[unit] for unit in left]
        timed = [(units[unit], seconds[unit.scope] / slots) for unit in ended if unit.scope in seconds]
        estimates = {"seconds": Estimate.of(timed, sizes_left)}
        own = {unit.scope for unit in units}
        earlier = [_usage(scope, journal) for scope in (fan.waves.scopes if fan.waves else ()) if scope not in own]
        for name, field in (("tokens", "total_tokens"), ("usd", "usd"), ("model_calls", "model_calls")):
            # A long item costs more tokens, but seldom more calls.
            samples = [
                (1 if name == "model_calls" else units[unit], getattr(usage, field) or 0)
                for unit, usage in ended.items()
            ]
            begun = sum(getattr(usage, field) or 0 for usage in left.values())
            spent = begun + sum(getattr(usage, field) or 0 for usage in (*ended.values(), *earlier))
            estimates[name] = Estimate.of(
                samples, [1] * len(left) if name == "model_calls" else sizes_left, spent, begun
            )
        items = fan.items or []
        return cls(
            fan.node.name, sum(item.status != "pending" or bool(item.kept) for item in items), len(items), estimates
        )

    def total(self, name: str) -> float:
        return self.estimates[name].spent + self.estimates[name].to_come

    def to_record(self) -> ForecastRow:
        return {
            "done": self.done,
            "items": self.items,
            "tokens": round(self.total("tokens")),
            "usd": self.total("usd") or None,
            "model_calls": round(self.total("model_calls")),
            "seconds": round(self.total("seconds"), 1),
        }

    def __str__(self) -> str:
        tokens, usd, seconds = (self.total(name) for name in ("tokens", "usd", "seconds"))
        time = f"{seconds / 60:,.0f} min" if seconds >= 120 else f"{seconds:.0f} s"
        cost = f"{rounded_up(tokens):,.0f} tokens" + (f" (${rounded_up(usd):,g})" if usd else "") + " in all, and "
        return (
            f"Forecast for {self.task}, after {self.done:,} of {self.items:,} items: "
            f"about {cost if tokens else ''}{time} more."
        )


def rounded_up(amount: float) -> float:
    """To two significant digits, which is all that a forecast has."""
    step = 10.0 ** (math.floor(math.log10(amount)) - 1) if amount else 1
    return float(f"{math.ceil(round(amount / step, 6)) * step:.2g}")


def size_of(item: Item) -> int:
    """Roughly how much a model has to read for it, in bytes."""
    text = dumps(item.value)
    return _LEAST_BYTES + len(text) + (sum(file.size for file in files_in(item.value)) if NAME_KEY in text else 0)


def _usage(scope: str, journal: Steps) -> Usage:
    steps = [step for each in journal.with_teamwork([scope]) for step in journal.within(each)]
    charges = (*Kind.MODEL.among(steps), *Kind.ATTEMPT.among(steps))
    return sum((Usage(**step.data["usage"]) for step in charges), Usage())
