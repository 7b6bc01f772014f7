"""A recording: the model's replies and the tools' results, as a view of a stored run.

It is made from the store, so it holds nothing that redaction kept out. Steps are in the order of their keys, with no
times or ids, and each shows only the lines of the prompt that were new: the same run always gives the same file.
"""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_serializer

from planact.core.data.json import JsonObject, digest, dumps, loads
from planact.core.data.schema import explain
from planact.core.errors import ConfigError
from planact.core.journal import keys
from planact.core.journal.keys import in_order
from planact.core.journal.rows import EffectKind
from planact.core.journal.steps import Kind, Step
from planact.core.llm.faults import Fault
from planact.core.llm.serialization import reply_from
from planact.core.stops import OverBudget
from planact.engine.run.journal import History
from planact.migrations.files import migrate_recording
from planact.migrations.formats import MIGRATIONS
from planact.migrations.migration import Today
from planact.roles.tools.workspace_tools import RESERVED_NAMES, write_artifact
from planact.scenario.file.yaml_source import read_text, save
from planact.scenario.replay.secrets import STAND_IN, without_secrets

FORMAT = len(MIGRATIONS)
MAX_BYTES = 500_000_000

_CUT = re.compile(r"first [\d,]+ of [\d,]+ ")


class _Entry(BaseModel):
    model_config = ConfigDict(extra="forbid")


class _Stamp(BaseModel):
    format: int = Field(ge=1)


class RecordedModel(_Entry):
    """A role's model. Its sizes decide how prompts are cut."""

    name: str
    window: int = 128_000
    max_output_tokens: int | None = None


class RecordedError(_Entry):
    """An error that changed the course of the run. Those that a retry got past are left out."""

    fault: Fault
    error: str
    window: int | None = None


class Exchange(_Entry):
    prompt: list[str] = Field(default_factory=list)
    refusals: list[RecordedError] = Field(default_factory=list)
    reply: JsonObject | None = None
    usd: float | None = None


class ToolResult(_Entry):
    tool: str
    arguments: str
    """As JSON. Only a fingerprint if a model made the call: its reply shows them, and a policy may have added more."""
    returns: Any = None
    types: Any = None
    """Those of `returns`, where its JSON does not tell them."""
    error: str | None = None
    unknown: bool = False
    """The write gave that error, and may have taken effect."""
    cut_short: bool = False
    withheld: bool = False
    """The write was made, and `returns` only says why its result is not there."""
    artifacts: JsonObject = Field(default_factory=dict)
    files: list[JsonObject] = Field(default_factory=list)
    """References to those in `returns` and `artifacts`."""
    read: list[str] = Field(default_factory=list)
    """The sources of the outside text that the result was made from."""
    versions: dict[str, int] = Field(default_factory=dict)
    """Of those artifacts that other tasks wrote too. Which came first was a matter of timing."""


class Binding(_Entry):
    """What a tool made of some arguments: an error, or its parameters with those values that were not as given."""

    error: str | None = None
    names: list[str] = Field(default_factory=list)
    changed: JsonObject = Field(default_factory=dict)


class Offer(_Entry):
    description: str
    parameters: str
    returns: str | None = None
    effect: EffectKind
    approval: bool = False
    trusted: bool | list[str] | None = None
    harmless: bool | list[str] = False
    """If a predicate decides that: the fingerprints of the arguments for which it held."""
    retries: int = 0
    follows: list[str] = Field(default_factory=list)
    bindings: dict[str, Binding] = Field(default_factory=dict)
    """By the fingerprint of the arguments. Those that were taken as given are left out."""

    @field_serializer("bindings")
    def _in_order(self, bindings: dict[str, Binding]) -> dict[str, Binding]:
        return dict(sorted(bindings.items()))


class RecordedToolset(_Entry):
    """What a toolset offered."""

    notes: str = ""
    tools: dict[str, Offer]


class Recording(_Entry):
    format: int
    trusted: bool = False
    """Whether the run had no guard against outside text."""
    checks_queries: bool = True
    """Whether a plan with a wrong query was refused. If not, the replies go on from that query's failure."""
    words: dict[str, str] = Field(default_factory=dict)
    """The user's own, by what they are."""
    models: dict[str, RecordedModel] = Field(default_factory=dict)
    toolsets: dict[str, RecordedToolset] = Field(default_factory=dict)
    recall: JsonObject | None = None
    """What memory offered the run."""
    replies: dict[str, Exchange] = Field(default_factory=dict)
    results: dict[str, ToolResult] = Field(default_factory=dict)
    known: dict[str, JsonObject] = Field(default_factory=dict)
    """By task: what a map step took from outside the run, such as the answers of earlier runs."""
    reuses: dict[str, str] = Field(default_factory=dict)
    """Which call got each earlier write's result. Among identical calls, timing decides that."""
    over_budget: bool = False
    """Whether the budget stopped the run. Timing decides where, so a replay may stop sooner, and never goes further."""

    def stop_if_over_budget(self) -> None:
        """For a step that is not recorded."""
        if self.over_budget:
            raise OverBudget("The recorded run went over budget here. To go further, use --record-changed.")

    @classmethod
    def read(cls, path: Path, today: Today) -> "Recording":
        text = read_text(path, MAX_BYTES)
        try:
            # First, since a later format has keys that would look like damage.
            if (found := _Stamp.model_validate_json(text).format) > FORMAT:
                raise ConfigError(
                    f"{path} is of format {found}, and this planact reads up to {FORMAT}; upgrade planact."
                )
            migrate_recording(document := loads(text), today)
            recording = cls.model_validate(document)
            for exchange in recording.replies.values():
                reply_from(exchange.reply or {})
        except (ValidationError, TypeError, LookupError, AttributeError) as error:
            cause = explain(error) if isinstance(error, ValidationError) else error
            raise ConfigError(f"{path} is damaged ({cause}); restore it, or record it again with --record.") from None
        return recording

    def comparable(self, prompt: list[str]) -> list[str]:
        """A stand-in is not as long as its secret, so a value that is cut to fit no longer ends where it did."""
        if not self._lacks_secrets:
            return prompt
        return [re.sub(r"[\d,]+", "", line)[:40] if _CUT.search(line) else line for line in prompt]

    @cached_property
    def _lacks_secrets(self) -> bool:
        return STAND_IN in self.model_dump_json()

    def write(self, path: Path) -> None:
        text = json.dumps(self.model_dump(mode="json", exclude_defaults=True), indent=1, ensure_ascii=False)
        save(path, text + "\n")


def recording_of(history: History) -> Recording:
    ends = history.of_kind(Kind.END)
    over_budget = bool(ends) and ends[-1].data["status"] == "over_budget"
    steps = sorted(history.of_kind(Kind.MODEL), key=lambda step: in_order(step.key))
    if not over_budget:  # a partial answer was written before a resume, and a replay has no such stop
        steps = [step for step in steps if keys.parse(step.key).kind is not keys.WorkKind.CLOSING]
    models: dict[str, RecordedModel] = {}
    replies: dict[str, Exchange] = {}
    offers: dict[str, JsonObject] = defaultdict(dict)
    for step in steps:
        data = step.data
        role = "critic" if keys.is_audit(step.key) else data["role"]  # the critic's model audits a map step
        if "window" in data and role not in models:
            window, most = data["window"], data.get("max_output_tokens")
            models[role] = RecordedModel(name=data["model"], window=window, max_output_tokens=most)
        # A resume records the tools again, though they have not changed.
        offer: JsonObject = {part: data[part] for part in ("tools", "schema") if data.get(part)}
        new = {part: value for part, value in offer.items() if offers[step.scope].get(part) != value}
        offers[step.scope] |= offer
        prompt = message_lines(data["sent"]) + offer_lines(new.get("tools", ()), new.get("schema"))
        replies[step.key] = Exchange(prompt=prompt, reply=_reply(data["reply"]), usd=data["usage"].get("usd"))
    for key, refusals in _refusals(history).items():
        replies.setdefault(key, Exchange()).refusals = refusals
    recording = Recording(
        format=FORMAT,
        models=dict(sorted(models.items())),
        recall=dict(recall.data) if (recall := history.get(keys.RECALL)) and recall.data["memories"] else None,
        replies={key: replies[key] for key in sorted(replies, key=in_order)},
        results=_results(history),
        over_budget=over_budget,
        known=_known(history),
        reuses=dict(sorted((s.key, s.data["call"]) for s in history.of_kind(Kind.NOTE) if keys.is_stand_in(s.key))),
    )
    return Recording.model_validate(without_secrets(recording.model_dump(mode="json", exclude_defaults=True)))


def message_lines(messages: Iterable[JsonObject]) -> list[str]:
    lines = []
    for message in messages:
        lines += [f"<{message['role']}>", *message.get("content", "").split("\n")]
        lines += [f"{call.get('name')}({dumps(call.get('arguments', {}))})" for call in message.get("calls", ())]
    return lines


def offer_lines(tools: Iterable[JsonObject], schema: JsonObject | None) -> list[str]:
    lines = []
    for tool in tools:
        lines += [f"<offered {tool['name']}>", *tool.get("description", "").split("\n"), dumps(tool.get("parameters"))]
    return lines + ([f"<reply schema {digest(schema, 8)}>"] if schema else [])


def arguments_text(key: str, arguments: JsonObject) -> str:
    arguments = without_secrets(arguments)
    return (
        digest(arguments, 8) if keys.place_of_call(key) else json.dumps(arguments, sort_keys=True, ensure_ascii=False)
    )


def _reply(reply: JsonObject) -> JsonObject:
    kept = {name: value for name, value in reply.items() if name not in ("wire", "calls")}
    calls = [{name: value for name, value in call.items() if name != "id"} for call in reply.get("calls", ())]
    return ({"calls": calls} if calls else {}) | kept


def _known(history: History) -> dict[str, JsonObject]:
    known: dict[str, JsonObject] = {}
    for step in sorted(history.of_kind(Kind.RESULT), key=lambda step: in_order(step.key)):
        outcome = step.data
        if outcome["type"] == "wave" and "recalled" in outcome:
            known[keys.fan_out_of(step.scope)] = dict(outcome["recalled"])
        elif outcome["type"] == "done" and outcome.get("reused"):
            known[step.scope] = {"output": outcome["output"]}
    return known


def _refusals(history: History) -> dict[str, list[RecordedError]]:
    failures: dict[str, list[Step]] = defaultdict(list)
    for step in history.of_kind(Kind.ATTEMPT):
        if "fault" in step.data:
            failures[keys.request_of(step.key)].append(step)
    refusals = {}
    for key, attempts in failures.items():
        answer = history.get(key)
        window = answer.data.get("window") if answer else None
        kept = [
            RecordedError(fault=step.data["fault"], error=step.data["error"], window=window)
            for step in attempts
            if step.data["fault"] == Fault.OVERFLOW or (not answer and step is attempts[-1])
        ]
        if kept:
            refusals[key] = kept
    return refusals


def _results(history: History) -> dict[str, ToolResult]:
    artifacts: dict[str, JsonObject] = defaultdict(dict)
    versions: dict[str, dict[str, int]] = defaultdict(dict)
    contested = _contested(history)
    for step in history.of_kind(Kind.ARTIFACT):
        call, name = keys.call_of_origin(step.data["origin"]), step.data["name"]
        artifacts[call][name] = step.data["content"]
        versions[call] |= {name: step.data["version"]} if name in contested else {}
    files: dict[str, list[JsonObject]] = defaultdict(list)
    for made in history.with_files:
        call = keys.call_of_origin(made.data["origin"]) if made.kind is Kind.ARTIFACT else made.key
        files[call] += made.data["files"]
    results = {}
    for intent in sorted(history.of_kind(Kind.CALL), key=lambda step: in_order(step.key)):
        key, tool = keys.call_of(intent.key), intent.data["tool"]
        arguments = intent.data["arguments"]
        # The workspace's own tools run again in a replay, unless what they give depends on which task came first.
        raced = arguments.get("from_any_task") or (tool == write_artifact.name and arguments["name"] in contested)
        if tool in RESERVED_NAMES and not raced:
            continue
        outcome = result.data if (result := history.get(key)) else {}
        results[key] = ToolResult(
            tool=tool,
            arguments=arguments_text(key, arguments),
            returns=outcome.get("data"),
            types=outcome.get("types"),
            error=outcome.get("error"),
            unknown=bool(outcome.get("unknown") and not outcome.get("refused")),
            cut_short=not outcome,
            withheld=intent.data["effect"] == "write" and bool(outcome.get("withheld")),
            artifacts=artifacts.get(key, {}),
            files=files.get(key, []),
            read=outcome.get("read", []),
            versions=versions.get(key, {}),
        )
    return results


def _contested(history: History) -> set[str]:
    """The names of the artifacts that more than one task wrote, or tried to."""
    calls = [step for step in history.of_kind(Kind.CALL) if step.data["tool"] == write_artifact.name]
    writers = {(step.data["arguments"]["name"], step.scope) for step in calls}
    writers |= {(step.data["name"], step.data["scope"]) for step in history.of_kind(Kind.ARTIFACT)}
    return {name for name, count in Counter(name for name, _ in writers).items() if count > 1}
