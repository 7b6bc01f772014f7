"""What `planact test` prints, and its exit code."""

import textwrap
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from planact.cli.common import Exit
from planact.cli.terminal.streams import emit, print_json, say
from planact.core.errors import ConfigError
from planact.core.terminal_text import inert
from planact.scenario.expect.problems import ScenarioProblem
from planact.scenario.run import pass_rates
from planact.scenario.run.ci_reports import write_page
from planact.scenario.run.harness import Mode
from planact.scenario.run.suite import Suite
from planact.scenario.run.trial import Verdict


class TestOutput:
    def __init__(self, suite: Suite, report_dir: Path | None, *, as_json: bool) -> None:
        self._suite, self._report_dir, self._as_json = suite, report_dir, as_json
        self._started = time.monotonic()
        self._told: set[tuple[str, str]] = set()
        self._first_with: dict[tuple[str, ...], str] = {}
        self._pages: dict[str, Path] = {}
        if passed_over := suite.passed_over:
            more = f" and {len(passed_over) - 3} more" if len(passed_over) > 3 else ""
            say(f"Not scenarios, so left out: {', '.join(map(str, passed_over[:3]))}{more}.")
        if not (suite.trials or suite.unreadable):
            raise ConfigError("No scenario was found. One is a YAML or JSON file with `goal` and `expect`.")
        for path, error in suite.unreadable.items():
            self._print(f"ERROR {path.as_posix()}", error)

    def announce(self, verdict: Verdict) -> None:
        """Of a scenario's shuffled orders, only the first to end in each way is shown."""
        trial, explanation = verdict.trial, verdict.explanation()
        outcome = (trial.name if trial.mode.live else trial.scenario.name, explanation)
        if outcome in self._told:
            return
        self._told.add(outcome)
        problems = [self._once(problem, trial.scenario.name) for problem in verdict.problems]
        explanation = replace(verdict, problems=problems).explanation()
        notes = [verdict.note] if verdict.note else []
        if self._report_dir and verdict.stored:
            self._pages[trial.name] = write_page(self._report_dir, verdict)
            notes.append(f"report: {self._pages[trial.name]}")
        self._print(f"{_word(verdict).upper():5} {trial.name}", "\n".join(filter(None, [explanation, *notes])))

    def conclude(self, verdicts: Sequence[Verdict], threshold: float | None) -> Exit:
        measured = any(verdict.trial.mode is Mode.LIVE for verdict in verdicts)
        rates = pass_rates.rates(verdicts, threshold) if measured else []
        words = [_word(verdict) for verdict in verdicts] + ["error"] * len(self._suite.unreadable)
        counts = {"passed": words.count("pass"), "failed": words.count("fail"), "not tested": words.count("error")}
        if rates:
            self._print("\n" + "\n".join(pass_rates.table(rates)))
        tally = ", ".join(f"{count} {label}" for label, count in counts.items() if count)
        self._print(f"\n{tally} in {time.monotonic() - self._started:.1f} s")
        if self._as_json:
            runs = [{"name": str(path), "outcome": "error", "why": why} for path, why in self._suite.unreadable.items()]
            runs += [{"name": v.trial.name, "outcome": _word(v), "why": v.explanation()} for v in verdicts]
            print_json({"runs": runs, "rates": [rate.to_record() for rate in rates]})
        if counts["not tested"]:
            return Exit.USAGE
        failed = any(rate.falls_short for rate in rates) if measured else counts["failed"]
        return Exit.DID_NOT if failed else Exit.SUCCEEDED

    def _once(self, problem: ScenarioProblem, scenario: str) -> ScenarioProblem:
        """A change that several scenarios share is spelled out for the first alone."""
        if not problem.is_drift or (first := self._first_with.setdefault(problem.details, scenario)) == scenario:
            return problem
        return replace(problem, details=(f"{problem.details[0]} the same change as in {first}",))

    def _print(self, line: str, details: str = "") -> None:
        text = f"{line}\n{textwrap.indent(details, '      ')}" if details else line
        if self._as_json:
            say(text)
        else:
            emit(inert(text) + "\n")


def _word(verdict: Verdict) -> str:
    return "pass" if verdict.passed else "fail" if verdict.error is None else "error"
