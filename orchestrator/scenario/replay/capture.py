"""Turning a stored run into a scenario and its recording."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from planact.core.budget import Limits, ceilings
from planact.core.data.files import File
from planact.core.data.json import JsonObject, dumps
from planact.core.errors import ConfigError
from planact.core.journal import keys, request_keys
from planact.core.journal.status import Status
from planact.core.journal.steps import Kind
from planact.engine.config import Config
from planact.engine.run.stored_run import StoredRun
from planact.planner.plan import record_of
from planact.roles.human_requests import place_in
from planact.scenario.file.inputs import looks_like_a_path
from planact.scenario.file.load import Scenario
from planact.scenario.file.writing import expect_new_scenario, write_scenario
from planact.scenario.file.yaml_source import FORMAT
from planact.scenario.replay.recorded_files import save_files
from planact.scenario.replay.recording import recording_of
from planact.scenario.replay.user_words import words_of
from planact.scenario.run.harness import Harness, Mode
from planact.scenario.run.trial import Trial, record, run_trial

_HEADER = "Captured from a run. If that run went wrong, make `expect` say what it should have done."
_LONGEST_OUTPUT = 20_000


def capture(
    stored: StoredRun, team: JsonObject, path: Path, files: Sequence[File] = (), config: Config | None = None
) -> Path:
    """Returns the recording's path.

    `team` holds the scenario's `roles`, `orchestrator` and `validators`, and `config` the user's words, if it is given.
    """
    recording = expect_new_scenario(path)
    if stored.ending.status == Status.RUNNING:
        raise ConfigError(f"Run {stored.record.id!r} is still running; wait for it, or cancel it.")
    if stored.job.forked_from:
        raise ConfigError(f"Run {stored.record.id!r} is a fork; capture its source, {stored.job.forked_from!r}.")
    for name in (name for name, value in stored.job.inputs.items() if looks_like_a_path(value)):
        raise ConfigError(f"A scenario would take the input {name!r} for a file to read: use `planact save` instead.")
    job, defaults = stored.job, asdict(Limits())
    parts = {
        "inputs": job.inputs,
        "input_types": {name: types for name, types in job.input_types.items() if types not in ("file", ["file"])},
        **team,
        "plan": job.plan and record_of(job.plan),
        "output": job.output,
        "review_plan": job.review_plan,
        "batch_api": job.batch_api,
        "sample": job.sample,
        "questions": job.questions,
        "caller": job.caller,
        "instructions": job.instructions,
        "history": job.history,
        "budget": ceilings(stored.budget),
        "limits": {name: limit for name, limit in asdict(job.limits).items() if limit != defaults[name]},
        "decisions": _decisions(stored),
        "messages": _messages(stored),
    }
    document = {"format": FORMAT, "goal": job.goal} | {name: part for name, part in parts.items() if part}
    document |= ({} if job.reflect is True else {"reflect": job.reflect}) | {"expect": _expectations(stored)}
    save_files(path.with_suffix(".files"), files)
    words = {label: each.text for label, each in words_of(config, job).items()} if config else {}
    known = {"words": words, "trusted": job.trusted, "checks_queries": job.checks_queries}
    recording_of(stored.history).model_copy(update=known).write(recording)
    write_scenario(path, document, [_HEADER])
    return recording


async def add_toolsets(scenario: Scenario) -> None:
    """A stored run does not hold all that its toolsets offered, nor the user's words, so one replay finds them."""
    harness = Harness(scenario, Mode.OFFLINE)
    record(harness, await run_trial(Trial(scenario), harness), harness.recording)


def stopped_short(stored: StoredRun) -> bool:
    """Whether something outside the run ended it, which a replay would not repeat."""
    status, history = stored.ending.status, stored.history
    if status == Status.INTERRUPTED:
        return all(exchange.reply for exchange in recording_of(history).replies.values())
    return status == Status.CANCELLED and bool(history.of_kind(Kind.CANCEL))


def _decisions(stored: StoredRun) -> list[JsonObject]:
    """Not those on a call that was cut short: the recording has the result that they settled on."""
    decisions = []
    for request in sorted(stored.history.of_kind(Kind.REQUEST), key=lambda step: keys.in_order(step.key)):
        if (step := stored.history.get(request_keys.decision(request.key))) and request.data[
            "kind"
        ] != "unknown_outcome":
            decided = step.data
            details = {"task": keys.parse(request.scope).task, "tool": request.data.get("tool")}
            details |= {"edit": decided.get("arguments"), "reason": decided.get("reason") or None}
            decision = {"choice": decided["choice"], "id": place_in(decided["id"])}
            decision |= {name: value for name, value in details.items() if value is not None}
            decision |= {"always": True} if "always_in" in decided else {}
            decisions.append(decision | ({"value": decided["value"]} if "value" in decided else {}))
    return decisions


def _messages(stored: StoredRun) -> list[JsonObject]:
    """One that withdrew nothing came as the run was ending, and so during the work that ended last."""
    messages, last = [], ""
    for step in stored.history.of_kind(Kind.RESULT):
        if step.data["type"] == "message":
            messages.append({"text": step.data["message"], "during": step.data["withdrawn"] or [last]})
        last = step.scope if not step.data.get("derived") else last
    return messages


def _expectations(stored: StoredRun) -> JsonObject:
    if stopped_short(stored):
        return {"status": Status.SUCCEEDED.value}
    if stored.ending.status == Status.OVER_BUDGET:  # how far it got was a matter of timing
        return {"status": Status.OVER_BUDGET.value}
    result = stored.result()
    expect: JsonObject = {"status": result.status.value}
    if result.output is not None and len(dumps(result.output)) <= _LONGEST_OUTPUT:
        expect["output"] = {"equals": result.output}
    if result.tasks:
        expect["tasks"] = {
            name: task.status.value for name, task in result.tasks.items() if keys.without_item(name) == name
        }
    if result.plan and result.plan.tasks and stored.job.plan is None:
        expect["plan"] = {"equals": record_of(result.plan)}
    if tools := sorted({step.data["tool"] for step in stored.history.of_kind(Kind.CALL)}):
        expect["called"] = tools
    return expect | {"revisions": result.revisions}
