"""What a fan-out will cost, judging by the items that have ended."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from planact.core.journal.rows import ForecastRow
from planact.core.journal.steps import Kind, Steps
from planact.core.llm.messages import Usage
from planact.planner.nodes import Item, Node

_STANDARD_ERRORS = 2


@dataclass(frozen=True)
class Estimate:
    """Of one thing that a budget limits."""

    spent: float
    to_come: float
    at_least: float
    """What is to come even if the first items were dear by chance. Only this stops a run."""

    @classmethod
    def of(cls, samples: Sequence[float], items_left: float, spent: float = 0, spent_on_those: float = 0) -> "Estimate":
        mean = fmean(samples) if samples else 0
        error = math.sqrt(sum((sample - mean) ** 2 for sample in samples)) / max(len(samples) - 1, 1)
        low = mean - _STANDARD_ERRORS * error
        return cls(spent, max(mean * items_left - spent_on_those, 0), max(low * items_left - spent_on_those, 0))


@dataclass(frozen=True)
class Forecast:
    task: str
    done: int
    items: int
    estimates: dict[str, Estimate]
    """By the names of a Budget's fields."""

    @classmethod
    def of(cls, node: Node, journal: Steps, seconds: Sequence[float], slots: int) -> "Forecast":
        """`seconds` says how long items have taken in this process."""
        items = node.items or []
        ended, left = list[Usage](), list[Usage]()
        for item in items:
            # A stage has yet to find out how many of its items are skipped, so those so far count as free samples.
            if not item.kept and (item.status != "skipped" or item.upstream):
                (left if item.status == "pending" else ended).append(_usage(item, journal))
        estimates = {"seconds": Estimate.of(seconds, len(left) / slots)}
        for name, field in (("tokens", "total_tokens"), ("usd", "usd"), ("model_calls", "model_calls")):
            samples, begun = ([getattr(usage, field) or 0 for usage in group] for group in (ended, left))
            estimates[name] = Estimate.of(samples, len(left), sum(samples) + sum(begun), sum(begun))
        return cls(node.name, len(items) - len(left), len(items), estimates)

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


def _usage(item: Item, journal: Steps) -> Usage:
    steps = [step for scope in journal.with_teamwork([item.scope]) for step in journal.within(scope)]
    charges = (*Kind.MODEL.among(steps), *Kind.ATTEMPT.among(steps))
    return sum((Usage(**step.data["usage"]) for step in charges), Usage())
