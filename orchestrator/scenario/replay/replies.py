"""Where replies come from when no model is asked: a script in the file, or a recording."""

from collections import Counter

from planact.core.data.json import Json
from planact.core.errors import unknown
from planact.core.journal import keys
from planact.core.llm.faults import REQUESTS_FAULTS, Fault, ModelError
from planact.core.llm.messages import ModelRequest, Reply, ToolCall, Usage
from planact.core.llm.serialization import reply_from, to_record
from planact.scenario.expect.problems import ScenarioProblem, step_name
from planact.scenario.file.load import Scenario
from planact.scenario.replay.recording import Recording, message_lines, offer_lines
from planact.scenario.replay.secrets import without_secrets
from planact.testing import capped, name_in_script, place_in_script, scripted_reply


class Script:
    def __init__(self, scenario: Scenario) -> None:
        self._scenario = scenario
        self._replies = {
            name: [self._reply(entry, name, turn) for turn, entry in enumerate(_listed(given))]
            for name, given in scenario.spec.replies.items()
        }
        self._used: set[tuple[str, int]] = set()

    def reply(self, request: ModelRequest, malformed_turns: int) -> Reply | ScenarioProblem:
        """Turns that a fault made malformed take nothing from the script."""
        name, index = place_in_script(self._replies, request)
        index = max(index - malformed_turns, 0)
        if index < len(self._replies.get(name, ())):
            self._used.add((name, index))
            return capped(self._replies[name][index], request)
        if request.turn > 1:
            hint = f"The model had just been told: {request.messages[-1].content[:500]}"
        elif self._replies:
            hint = f"Add one under `{name}`."
        else:
            hint = "Script `replies`, record some with --record, or ask a model with --live."
        where = self._scenario.where("replies", name)
        return ScenarioProblem(where, f"there is no scripted reply for {step_name(request.key)}", (hint,))

    def has_reply(self, key: str, malformed_turns: int = 0) -> bool:
        """For the turn that a key is, or lies under."""
        turn, replies = keys.turn_number(key), self._replies.get(name_in_script(self._replies, key), ())
        return turn is not None and turn - malformed_turns <= len(replies)

    def unused(self) -> list[ScenarioProblem]:
        problems = []
        for name, replies in self._replies.items():
            if left := [index for index in range(len(replies)) if (name, index) not in self._used]:
                what = f"the scripted reply for {name}, turn {left[0] + 1}, was never asked for"
                problems.append(ScenarioProblem(self._scenario.where("replies", name, left[0]), what))
        return problems

    def _reply(self, entry: Json, *address: str | int) -> Reply:
        entries = _listed(entry)
        if entries and all(isinstance(each, dict) and "call" in each for each in entries):
            for each in entries:
                for key in sorted(each.keys() - {"call", "with"}):
                    raise self._scenario.mistake(unknown("key", key, ["call", "with"]), "replies", *address, key)
                if not isinstance(each["call"], str) or not isinstance(each.get("with", {}), dict):
                    raise self._scenario.mistake("write {call: TOOL, with: {NAME: VALUE}}", "replies", *address)
            return Reply(calls=tuple(ToolCall(each["call"], each.get("with", {})) for each in entries))
        if entry is None:
            raise self._scenario.mistake('this reply has no value; write "" for an empty one', "replies", *address)
        node = self._scenario.document.nearest(("replies", *address))
        return scripted_reply(str(address[0]), node.spelling or entry)


class Replay:
    def __init__(self, recording: Recording) -> None:
        self._recording = recording
        self._refused = Counter[str]()
        self._stale: set[str] = set()
        self._costs = {
            (reply.get("input_tokens", 0), reply.get("output_tokens", 0), reply.get("cached_tokens", 0)): exchange.usd
            for exchange in recording.replies.values()
            if (reply := exchange.reply) and exchange.usd is not None
        }
        tokens = sum(sent + received for sent, received, _ in self._costs)
        # A model that reported no counts gives no rate: its whole cost must not be taken for one token's.
        self._rate = (sum(self._costs.values()) / tokens if tokens else 0.0) if self._costs else None

    def reply(self, key: str) -> Reply | None:
        """None if it was never recorded. Raises the ModelErrors that shaped the recorded run."""
        if (exchange := self._recording.replies.get(key)) is None:
            return None
        if exchange.reply is not None and self._refused[key] >= len(exchange.refusals):
            return reply_from(exchange.reply)
        if not exchange.refusals:
            return None
        refusal = exchange.refusals[min(self._refused[key], len(exchange.refusals) - 1)]
        self._refused[key] += 1
        fault = refusal.fault if refusal.fault in REQUESTS_FAULTS else Fault.ACCESS
        raise ModelError(fault, refusal.error, window=refusal.window)

    def has_reply(self, key: str) -> bool:
        exchange = self._recording.replies.get(key)
        return exchange is not None and exchange.reply is not None

    def unchanged_reply(self, request: ModelRequest) -> Reply | None:
        """The recorded reply, if this request and those before it in its conversation are as they were."""
        scope, exchange = keys.scope_of(request.key), self._recording.replies.get(request.key)
        if exchange and exchange.reply and scope not in self._stale and self._was_asked(request, exchange.prompt):
            return reply_from(exchange.reply)
        self._stale.add(scope)
        return None

    def cost(self, usage: Usage) -> float | None:
        """What the recorded request cost, and for any other the recording's average rate."""
        if self._rate is None:  # One with no reply at all, as when every answer was reused, costs nothing.
            return None if self._recording.replies else 0.0
        counts = (usage.input_tokens, usage.output_tokens, usage.cached_tokens)
        return self._costs.get(counts, self._rate * usage.total_tokens)

    def _was_asked(self, request: ModelRequest, prompt: list[str]) -> bool:
        messages = [to_record(message) for message in request.messages]
        start = max(
            (number + 1 for number, message in enumerate(messages) if message["role"] == "assistant"), default=0
        )
        said = message_lines(messages if prompt[:1] == ["<system>"] else messages[start:])
        tools = [to_record(spec) for spec in request.tools]
        offers = [offer_lines(tools, request.schema), *([offer_lines(tools, None), []] if request.turn > 1 else [])]
        comparable = self._recording.comparable
        return any(comparable(prompt) == comparable(without_secrets(said + offer)) for offer in offers)


def _listed(value: Json) -> list[Json]:
    return value if isinstance(value, list) else [value]
