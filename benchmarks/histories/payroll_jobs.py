"""The payrolls that are drawn, and the scripted model that works on them from what its requests hold."""

import json
import re
from dataclasses import dataclass

from hypothesis import strategies as st

from benchmarks.histories.bank import CENTS, MISHAPS, NAMES
from benchmarks.histories.deployments import MESSAGE
from benchmarks.histories.payroll_team import roles
from planact import Condition, Plan, Task
from planact.core.llm.messages import Reply
from planact.testing import accept, call, plan, revise

OPEN = Condition(ref="staff.open", op="contains", value="today")
_SMALL_WINDOW = 12_000
_MUSING = "Let me think. " * 1_100
"""Two of these overfill the small window."""


def _direct(name, payee, **fields):
    return Task(id=name, tool="pay", arguments={"name": payee, "cents": CENTS}, after=["staff"], **fields)


def _clerk(name, payees, **fields):
    return Task(id=name, role="clerk", instruction=f"Pay <{payees}>.", after=["staff"], **fields)


# The ways to pay a list of n. A revision may go from any of them to any other.
SHAPES = {
    "fan-out": lambda name, n: [_direct(name, "${item}", for_each="staff.payees")],
    "tolerant fan-out": lambda name, n: [_direct(name, "${item}", for_each="staff.payees", tolerate=1)],
    "conditional fan-out": lambda name, n: [_direct(name, "${item}", for_each="staff.payees", when=OPEN)],
    "agent each": lambda name, n: [_clerk(name, "${item}", for_each="staff.payees")],
    "one agent": lambda name, n: [_clerk(name, "${staff.payees}", when=OPEN)],
    "stages": lambda name, n: [
        Task(id=f"{name}_found", tool="find", arguments={"name": "${item}"}, for_each="staff.payees"),
        _direct(name, "${item.account}", for_each=f"{name}_found", tolerate=1),
    ],
    "query": lambda name, n: [
        Task(id=f"{name}_rows", sql="SELECT value AS name FROM staff, json_each(staff.payees)", after=["staff"]),
        _direct(name, "${item.name}", for_each=f"{name}_rows"),
    ],
    "team each": lambda name, n: [Task(id=name, role="payroll", instruction="Pay.", for_each="staff.payees")],
    "one team": lambda name, n: [Task(id=name, role="payroll", instruction="Pay them all.", after=["staff"])],
    "task each": lambda name, n: [_direct(f"{name}{i}", f"${{staff.payees[{i}]}}") for i in range(n)],
}


@dataclass(frozen=True)
class Job:
    lists: list[list[str]]
    """Who is to be paid, by version. The review revises the plan until it has reached the last."""
    shapes: list[tuple[str, str]]
    """By version: the id of the paying task, and its shape."""
    closed: str | None
    """An account that can never be paid."""
    mishaps: dict[str, str]
    stumbles: bool
    """Whether an agent's first attempt fails after it has paid."""
    repairs: bool
    writers: bool
    """Whether two more tasks, side by side, write one artifact."""
    planner: str
    """The `caller`, or the coordinator: as `text`, in `rounds` of plans, or by `calls` of the tools themselves."""
    review_plan: bool
    seed: int
    forgetful: bool = False
    """Whether an agent that has paid talks until its history is summarised, and then starts from the beginning."""

    goal = "Pay the staff."

    def options(self):
        return {"plan": self.plan() if self.planner == "caller" else None, "review_plan": self.review_plan}

    def setup(self, version, model):
        return {"model": model, "roles": roles(version, self.has_team)}

    def in_scenario(self, version):
        return {"roles": [f"benchmarks.histories.payroll_team:{version.upper()}{'_WITH_TEAM' * self.has_team}"]}

    @property
    def team_key(self):
        """The same for jobs that can share an orchestrator."""
        return self.has_team, self.window

    @property
    def takes_messages(self):
        """With several lists, the model could not tell which one a message means."""
        return len(self.lists) == 1 and self.planner != "calls"

    @property
    def window(self):
        return _SMALL_WINDOW if self.forgetful else 128_000

    @property
    def has_team(self):
        return self.planner != "calls" and any("team" in shape for _, shape in self.shapes[: len(self.lists)])

    def plan(self, version=0, lister="list_payees"):
        name, shape = self.shapes[version]
        tasks = [Task(id="staff", tool=lister, arguments={"version": version})]
        tasks += SHAPES[shape](name, len(self.lists[version]))
        notes = [Task(id=f"note{n}", role="clerk", instruction="Take notes.", writes=["notes"]) for n in (1, 2)]
        return Plan(tasks=tasks + notes * self.writers)

    def reply(self, request):
        if request.role == "summariser":
            return "Nobody has been paid yet."
        unit, _, number = request.key.split("/turn/")[0].replace("@", "/").rpartition("/")
        if "." in number:
            return self._lead_team(request) if unit == "plan" else {"verdict": "give_up", "assessment": "Unpaid."}
        if unit == "plan" and any(MESSAGE in message.content for message in request.messages):
            return self._start_again(request)
        if unit == "plan" and self.planner != "text":
            return self._round(request) if self.planner == "rounds" else self._calls(request)
        if unit == "plan":  # the second draft is for a team that has lost a tool of the first
            other = Task(id="other", tool="balance")
            return self.plan() if request.turn == 1 else Plan(tasks=[other])
        if unit == "review" and int(number) < len(self.lists) and self.planner in ("caller", "text"):
            return self._revision(int(number), request)
        if request.task is None:
            return accept("Done.")
        if unit.startswith("repair"):
            return {"action": "retry" if self.repairs else "give_up"}
        return _note(request, _results(request)) if request.task.startswith("note") else self._pay(request, number)

    def _round(self, request):
        """A plan that was refused is tried once more."""
        version = sum(result["ok"] for result in _results(request))
        if version >= len(self.lists) or request.turn > len(self.lists) + 1:
            return "Done." if version else "FAILED: no plan was accepted."
        tasks = self.plan(version).tasks
        before = {task.id for task in self.plan(version - 1).tasks} if version else set()
        return plan(*tasks, remove=sorted(before - {task.id for task in tasks}))

    def _start_again(self, request):
        if request.messages[-1].role != "tool" and MESSAGE in request.messages[-1].content:
            return plan(*self.plan().tasks)
        return "Done." if [result["ok"] for result in _results(request)][-1:] == [True] else "PARTIAL: it was refused."

    def _lead_team(self, request):
        if request.turn > 1:
            return "FAILED: no"
        whom = {"for_each": "inputs.staff.payees"} if "Pay them all." in request.messages[1].content else {}
        arguments = {"name": "${item}" if whom else "${inputs.item}", "cents": CENTS}
        stumbles = self.stumbles and "~" not in request.key
        return plan(Task(id="paid", tool="pay", arguments=arguments, **whom), answer=None if stumbles else "${paid}")

    def _revision(self, version, request):
        shown = re.findall(r'^(wages\w*|rest\w*|other): \{"', request.messages[1].content, re.MULTILINE)
        if request.turn > 1:
            return accept("The revision was refused.")
        tasks = self.plan(version).tasks
        return revise(
            "The list changed.", *tasks, evidence=shown[:1], remove=sorted(set(shown) - {t.id for t in tasks})
        )

    def _pay(self, request, attempt):
        names = re.findall(r"\[redacted\]|\w+", re.search(r"# Your task\nPay <(.*)>", request.messages[1].content)[1])
        if more := self._next_payments(request, names):
            return more
        stumbles = self.stumbles and attempt == "1"
        return "FAILED: no" if stumbles or not _has_paid(request, names) else "Paid."

    def _calls(self, request):
        """The coordinator reads the list, and pays it."""
        if not (lists := _results(request, "list_payees")):
            return call("list_payees", version=0)
        if not lists[0]["ok"]:
            return "FAILED: there is no list."
        names = lists[0]["data"].get("payees", "[redacted]")
        names = names if isinstance(names, list) else [names]
        if more := self._next_payments(request, names):
            return more
        return "Done." if _has_paid(request, names) else "PARTIAL: not all were paid."

    def _next_payments(self, request, names):
        """Pay everyone, and then try once more what failed, as models do. None when that has been done."""
        calls, results = [call("pay", name=name, cents=CENTS) for name in names], _results(request, "pay")
        failed = [again for again, result in zip(calls, results, strict=False) if not result["ok"]]
        if not results or (failed and len(results) == len(calls)):
            return failed or calls
        is_summarised = any("# Your notes on the turns" in message.content for message in request.messages)
        if self.forgetful and not is_summarised:
            return Reply(text=_MUSING, calls=(call("balance"),))
        return None


def _results(request, tool=None):
    """Those that the request still shows, of one tool or of all."""
    called = [each.name for message in request.messages for each in message.calls]
    results = [json.loads(message.content) for message in request.messages if message.role == "tool"]
    return [result for name, result in zip(called, results, strict=True) if tool in (None, name)]


def _has_paid(request, names):
    return sum(result["ok"] for result in _results(request, "pay")) >= len(names)


def _note(request, results):
    write = call("write_artifact", name="notes", content=request.task)
    if not results or "text" in results[-1].get("data", ()):
        return write
    return "Noted." if results[-1]["ok"] else call("read_artifact", name="notes", from_any_task=True)


_names = st.sampled_from(NAMES)
_seldom = st.sampled_from([False, False, False, True])
jobs = st.builds(
    Job,
    lists=st.lists(st.lists(_names, min_size=1, max_size=3), min_size=1, max_size=3),
    shapes=st.tuples(*[st.tuples(st.sampled_from(["wages", "wages", "rest"]), st.sampled_from(list(SHAPES)))] * 3),
    closed=st.none() | _names,
    mishaps=st.dictionaries(_names, st.sampled_from(list(MISHAPS)), max_size=2),
    stumbles=st.booleans(),
    repairs=st.booleans(),
    writers=_seldom,
    planner=st.sampled_from(["caller", "caller", "text", "rounds", "rounds", "calls"]),
    review_plan=_seldom,
    seed=st.integers(0, 9),
    forgetful=_seldom,
)
