"""Checking a finished run against a scenario's expectations."""

import inspect
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from decimal import Decimal
from functools import cached_property
from itertools import zip_longest

from networkx import ancestors

from planact.core.data.json import Json, JsonObject, as_text, jsonable, loads
from planact.core.errors import unknown
from planact.core.journal import keys
from planact.core.journal.steps import Kind, Step
from planact.engine.run.journal import History
from planact.engine.run.result import Result
from planact.engine.run.result_tables import graph_of
from planact.planner import references
from planact.planner.plan import Plan, record_of
from planact.reflection.checks import objection_in
from planact.roles.tools.call_user_code import call
from planact.scenario.expect.expectations import CallPattern, Ceilings, Expect, Match, PlanShape, Range
from planact.scenario.expect.problems import ScenarioProblem, against, shown
from planact.scenario.file.base_model import fits, same
from planact.scenario.file.load import Scenario
from planact.scenario.file.yaml_source import Address
from planact.scenario.replay.secrets import without_secrets
from planact.testing import script_names

_WHOLE = r"(?:[0-9]{1,3}(?:,[0-9]{3})+(?![0-9])|[0-9]+)"
_NUMBER = re.compile(rf"((?<![0-9A-Za-z])[-−])?({_WHOLE}(?:\.[0-9]+)?|(?<![\w.])\.[0-9]+)")
_CALLS_SHOWN = 5


class Checks:
    def __init__(self, scenario: Scenario, result: Result, history: History) -> None:
        self._scenario, self._result, self._history = scenario, result, history
        self._problems: list[ScenarioProblem] = []

    async def problems(self, expect: Expect) -> list[ScenarioProblem]:
        result = self._result
        if result.status not in expect.status:
            self._fail(("status",), " or ".join(expect.status), f"{result.status} ({result.reason})")
        await self._match(("reason",), expect.reason, result.reason)
        await self._match(("output",), expect.output, result.output)
        for name, expected in expect.tasks.items():
            if self._exist(("tasks", name), name):
                task = result.tasks[name]
                if expected.status not in (None, task.status):
                    actual = f"{task.status} ({task.error})" if task.error else task.status
                    self._fail(("tasks", name, "status"), str(expected.status), actual)
                await self._match(("tasks", name, "output"), expected.output, task.output)
                await self._match(("tasks", name, "error"), expected.error, task.error)
        for name, matches in expect.artifacts.items():
            if name in result.artifacts:
                await self._match(("artifacts", name), matches, result.artifacts[name])
            else:
                self._fail(("artifacts", name), "it is written", unknown("artifact", name, result.artifacts))
        repairs = sum(keys.parse(step.key).kind is keys.WorkKind.REPAIR for step in self._history.of_kind(Kind.RESULT))
        self._count(("revisions",), expect.revisions, result.revisions)
        self._count(("repairs",), expect.repairs, repairs)
        self._count(("doubts",), expect.doubts, len(result.doubts))
        self._calls_made(expect)
        if expect.plan:
            self._shape(expect.plan)
        if expect.at_most:
            self._ceilings(expect.at_most)
        return self._problems

    async def _match(self, address: Address, matches: Sequence[Match], whole: object) -> None:
        for number, match in enumerate(matches):
            at, value = (*address, number), whole
            if match.path:
                try:
                    value = references.follow(f"value.{match.path}", lambda _: _parsed(jsonable(whole)))
                except references.Unresolved as error:
                    self._fail((*at, "path"), f"a value at {match.path}", str(error).partition("}: ")[2])
                    continue
            for test, expected in _unmet(match, jsonable(value)):
                self._fail((*at, test), expected + (f" at {match.path}" if match.path else ""), shown(value))
            if match.check and (objection := await self._objection(match.check, value, (*at, "check"))):
                self._fail((*at, "check"), f"passes {match.check}: {objection}", shown(value))

    async def _objection(self, reference: str, value: object, address: Address) -> str | None:
        with self._scenario.at("expect", *address):
            function = self._scenario.function(reference)
        offered = {"result": self._result, "case": self._scenario.case}
        wanted = list(inspect.signature(function).parameters)[1:]
        try:
            verdict = await call(function, value, **{name: offered[name] for name in wanted if name in offered})
        except Exception as error:
            return f"{type(error).__name__}: {error}".removesuffix(": ")
        return objection_in(verdict, f"it returned {verdict!r}")

    def _calls_made(self, expect: Expect) -> None:
        for number, called in enumerate(expect.called):
            times = called.times or Range(min=1)
            if not times.holds(len(found := self._fitting(("called", number), called))):
                actual = f"{len(found)}; {self._listing([c for c in self._calls if c.data['tool'] == called.tool])}"
                self._fail(("called", number), f"{times} of {_described(called)}", actual)
        for number, pattern in enumerate(expect.not_called):
            if found := self._fitting(("not_called", number), pattern):
                self._fail(("not_called", number), f"no call of {_described(pattern)}", self._listing(found))
        firsts = [self._fitting(("order", number), pattern)[:1] for number, pattern in enumerate(expect.order)]
        positions = [first[0].seq for first in firsts if first]
        if len(positions) < len(firsts) or positions != sorted(set(positions)):
            named = {pattern.tool for pattern in expect.order}
            actual = self._listing([step for step in self._calls if step.data["tool"] in named])
            self._fail(("order",), ", then ".join(map(_described, expect.order)), actual)

    def _fitting(self, address: Address, pattern: CallPattern) -> list[Step]:
        if pattern.task and pattern.task not in self._task_names:
            self._fail((*address, "task"), f"a task {pattern.task}", unknown("task", pattern.task, self._result.tasks))
        return [
            step
            for step in self._calls
            if step.data["tool"] == pattern.tool and fits(pattern.arguments, step.data["arguments"])
            if pattern.task is None or {pattern.task, f"task:{pattern.task}"} & set(script_names(step.key))
        ]

    def _shape(self, shape: PlanShape) -> None:
        if shape.equals is not None:
            self._whole_plan(shape.equals)
        after = graph_of(self._result).plan().graph()
        self._count(("plan", "size"), shape.size, len(after))
        for part, pairs in (("depends", shape.depends), ("independent", shape.independent)):
            for name, other in ((name, other) for name, others in pairs.items() for other in others):
                address = ("plan", part, name)
                if missing := [task for task in (name, other) if task not in after]:
                    self._fail(address, f"a task {missing[0]}", unknown("task", missing[0], after))
                elif part == "depends" and other not in ancestors(after, name):
                    actual = f"it waits for {', '.join(sorted(ancestors(after, name))) or 'nothing'}"
                    self._fail(address, f"{name} waits for {other}", actual)
                elif part == "independent":
                    for first, second in ((name, other), (other, name)):
                        if second in ancestors(after, first):
                            self._fail(address, f"{name} is independent of {other}", f"{first} waits for {second}")

    def _whole_plan(self, expected: JsonObject) -> None:
        """Only the first part that differs is shown."""
        with self._scenario.at("expect", "plan", "equals"):
            expected = record_of(Plan(**expected))
        actual = without_secrets(record_of(self._result.plan or Plan(tasks=[])))
        for number, (wanted, task) in enumerate(zip_longest(expected.pop("tasks"), actual.pop("tasks"))):
            if not same(wanted, task):
                self._fail(("plan", "equals", "tasks", number), shown(wanted), shown(task))
                return
        if not same(expected, actual):
            self._fail(("plan", "equals"), shown(expected), shown(actual))

    def _ceilings(self, ceilings: Ceilings) -> None:
        usage = self._result.usage
        asked = [step.key for step in self._history.of_kind(Kind.MODEL) if not keys.is_summary(step.key)]
        turns = Counter(scope for scope in map(keys.parse, asked) if scope.kind is keys.WorkKind.TASK)
        spent = {
            "tokens": usage.total_tokens,
            "usd": usage.usd if usage.model_calls else 0,
            "model_calls": usage.model_calls,
            "tool_calls": len(self._calls),
            "steps": max(turns.values(), default=0),
        }
        for name, most in ceilings.given().items():
            if (amount := spent[name]) is None or amount > most:
                actual = "unknown: the model has no price" if amount is None else f"{amount:,}"
                self._fail(("at_most", name), f"at most {most:,}", actual)

    @cached_property
    def _calls(self) -> list[Step]:
        return [step for step in self._history.of_kind(Kind.CALL) if not self._history.get(keys.unmade(step.key))]

    @cached_property
    def _task_names(self) -> set[str]:
        started = self._history.of_kind(Kind.START)
        return {*self._result.tasks, *(name for step in started for name in script_names(step.key))}

    def _listing(self, calls: list[Step]) -> str:
        listed = [f"{step.data['tool']}({shown(step.data['arguments'])})" for step in calls[:_CALLS_SHOWN]]
        if not listed:
            return "the tools called were: " + (", ".join(sorted({s.data["tool"] for s in self._calls})) or "none")
        return ", then ".join(listed) + (f", and {len(calls) - len(listed)} more" if len(calls) > len(listed) else "")

    def _count(self, address: Address, expected: Range | None, actual: int) -> None:
        if expected and not expected.holds(actual):
            self._fail(address, str(expected), str(actual))

    def _exist(self, address: Address, task: str) -> bool:
        if task not in self._result.tasks:
            self._fail(address, f"a task {task}", unknown("task", task, self._result.tasks))
        return task in self._result.tasks

    def _fail(self, address: Address, expected: str, actual: str) -> None:
        what = ".".join(name for name in ("expect", *address) if isinstance(name, str))
        self._problems.append(
            ScenarioProblem(self._scenario.where("expect", *address), what, against(expected, actual))
        )


def _unmet(match: Match, value: Json) -> Iterator[tuple[str, str]]:
    text = "" if value is None else as_text(value)
    if match.has("equals") and not same(match.equals, value if isinstance(match.equals, str) else _parsed(value)):
        yield "equals", shown(match.equals)
    if absent := [part for part in match.contains if part not in text]:
        yield "contains", f"contains {', '.join(map(shown, absent))}"
    if present := [part for part in match.not_contains if part in text]:
        yield "not_contains", f"does not contain {', '.join(map(shown, present))}"
    if match.matches and not re.search(match.matches, text):
        yield "matches", f"matches /{match.matches}/"
    if match.near is not None:
        # In decimal, so that 1.1 is within 0.1 of 1.
        near, within = Decimal(str(match.near)), Decimal(str(match.within))
        if not any(abs(number - near) <= within for number in _numbers(value)):
            yield "near", f"a number within {within} of {near}"


def _parsed(value: Json) -> Json:
    """An answer in text that spells a number or an object counts as that."""
    with suppress(ValueError):
        return loads(value) if isinstance(value, str) else value
    return value


def _numbers(value: Json) -> list[Decimal]:
    if isinstance(value, str):
        return [Decimal("-" * bool(sign) + digits.replace(",", "")) for sign, digits in _NUMBER.findall(value)]
    return [Decimal(str(value))] if isinstance(value, int | float) and not isinstance(value, bool) else []


def _described(pattern: CallPattern) -> str:
    return (
        pattern.tool
        + f" with {shown(pattern.arguments)}" * bool(pattern.arguments)
        + f" in {pattern.task}" * bool(pattern.task)
    )
