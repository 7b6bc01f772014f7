"""Running the trials in turn, and telling what they found."""

import platform
from collections.abc import Callable
from dataclasses import asdict
from importlib.metadata import version

from planact.cli.model_check.session import Finding, OutOfBudget, Session
from planact.cli.model_check.trials import TRIALS
from planact.core.data.json import JsonObject
from planact.core.llm.messages import Usage
from planact.core.llm.model import Model
from planact.core.llm.serialization import usage_record
from planact.core.terminal_text import inert
from planact.views import formatting

_SAMPLE_TOKENS = 1_000  # a million could reach a dearer tier


async def check_model(model: Model, usd: float, show: Callable[[str], None]) -> JsonObject:
    """The report. `show` takes each line as soon as it is known."""
    session, findings = Session(model, usd), dict[str, Finding]()
    async with model.connect():
        for trial in TRIALS:
            known = len(session.exchanges)
            if findings and findings[TRIALS[0].name].outcome != "works":
                finding = Finding("not tried", "the model gave no reply")
            else:
                try:
                    finding = await trial.run(session)
                except OutOfBudget:
                    finding = Finding("not tried", "the budget does not cover it", "Raise --budget-usd.")
            findings[trial.name] = finding
            for exchange in session.exchanges[known:]:
                exchange["trial"] = trial.name
            show(_line(trial.name, f"{finding.outcome:<10} {finding.detail}"))
            if finding.cure:
                show(_line("", f"{'':<10} {finding.cure}"))
    urls = list(dict.fromkeys(exchange["url"] for exchange in session.exchanges))
    show("")
    for name, text in (
        ("endpoint", ", ".join(urls) or "not known"),
        ("window", _window(model)),
        ("price", _price(model)),
        ("spent", formatting.spent(session.spent)),
    ):
        show(_line(name, text))
    return {
        "model": model.name,
        "planact": version("planact"),
        "python": platform.python_version(),
        "is_usable": all(findings[trial.name].outcome == "works" for trial in TRIALS if trial.is_essential),
        "trials": {name: asdict(finding) for name, finding in findings.items()},
        "context_window": model.context_window,
        "price": _rates(model),
        "usage": usage_record(session.spent),
        "exchanges": session.exchanges,
    }


def _line(name: str, text: str) -> str:
    return inert(f"{name:<13} {text}".rstrip())


def _window(model: Model) -> str:
    guess = ", which is only planact's default: set context_window= if the model's differs"
    return f"{model.context_window:,} tokens" + ("" if model.knows_window else guess)


def _rates(model: Model) -> dict[str, float] | None:
    """Dollars for a million tokens."""
    if (base := model.cost(Usage())) is None:
        return None
    usages = {
        "input": Usage(_SAMPLE_TOKENS),
        "output": Usage(0, _SAMPLE_TOKENS),
        "cached": Usage(_SAMPLE_TOKENS, cached_tokens=_SAMPLE_TOKENS),
    }
    return {name: round(((model.cost(usage) or 0) - base) * 1e6 / _SAMPLE_TOKENS, 6) for name, usage in usages.items()}


def _price(model: Model) -> str:
    if (rates := _rates(model)) is None:
        return "not known, so a budget in dollars needs price="
    if not any(rates.values()):
        return "free"
    return "${input:g} in, ${output:g} out and ${cached:g} from the cache, for a million tokens".format_map(rates)
