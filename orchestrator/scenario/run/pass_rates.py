"""Pass rates of live runs, and how far to trust them."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

from planact.core.data.json import JsonObject
from planact.scenario.run.compare import Variant
from planact.scenario.run.trial import Verdict

_Z = 1.96  # 95%


@dataclass(frozen=True)
class Rate:
    """Of one file's runs in one variant. Runs that could not be made are no part of it."""

    path: Path
    variant: Variant | None
    verdicts: Sequence[Verdict]
    threshold: float | None
    """None for the variants that are only there for comparison."""

    @property
    def passed(self) -> int:
        return sum(verdict.passed for verdict in self.verdicts)

    @property
    def share(self) -> float:
        return self.passed / len(self.verdicts)

    @property
    def falls_short(self) -> bool:
        return self.threshold is not None and self.share < self.threshold

    @property
    def interval(self) -> tuple[float, float]:
        """Repeats of a case tend to agree, so with several cases each counts as one observation."""
        cases = len({verdict.trial.scenario.case_id for verdict in self.verdicts})
        return wilson(self.share, cases if cases > 1 else len(self.verdicts))

    def to_record(self) -> JsonObject:
        """Tokens, dollars and seconds are means of a run."""
        usages = [verdict.usage for verdict in self.verdicts]
        priced = any(usage.usd is not None for usage in usages)
        return {
            "scenario": self.path.as_posix(),
            "arm": self.variant,
            "runs": len(self.verdicts),
            "passed": self.passed,
            "rate": self.share,
            "interval": self.interval,
            "threshold": self.threshold,
            "tokens": fmean(usage.total_tokens for usage in usages),
            "usd": fmean(usage.usd or 0 for usage in usages) if priced else None,
            "seconds": fmean(verdict.seconds for verdict in self.verdicts),
        }


def rates(verdicts: Sequence[Verdict], threshold: float | None) -> list[Rate]:
    """`threshold` replaces each file's own."""
    groups: dict[tuple[Path, Variant | None], list[Verdict]] = defaultdict(list)
    for verdict in verdicts:
        if verdict.error is None:
            groups[verdict.trial.scenario.path, verdict.trial.variant].append(verdict)
    found = []
    for (path, variant), group in groups.items():
        least = group[0].trial.scenario.spec.threshold if threshold is None else threshold
        found.append(Rate(path, variant, group, least if variant in (None, Variant.REFLECT) else None))
    return found


def wilson(share: float, observations: int) -> tuple[float, float]:
    weight = _Z**2 / observations
    centre = (share + weight / 2) / (1 + weight)
    spread = math.sqrt(weight * (share * (1 - share) + weight / 4)) / (1 + weight)
    return max(centre - spread, 0), min(centre + spread, 1)


def table(found: Sequence[Rate]) -> list[str]:
    rows = [["", "passed", "rate", "95% interval", "tokens/run", "cost/run", "time/run", ""]]
    for rate in found:
        record, (low, high) = rate.to_record(), rate.interval
        rows.append(
            [
                record["scenario"] + (f" ({rate.variant})" if rate.variant else ""),
                f"{rate.passed}/{len(rate.verdicts)}",
                f"{rate.share:.0%}",
                f"{low:.0%} to {high:.0%}",
                f"{record['tokens']:,.0f}",
                "unknown" if record["usd"] is None else f"${record['usd']:.4f}",
                f"{record['seconds']:.1f} s",
                f"below {rate.threshold:.0%}" if rate.falls_short else "",
            ]
        )
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]).rstrip() for row in rows]
