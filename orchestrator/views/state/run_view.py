"""The one model of a run behind every view: the terminal's live board, `planact show`, the report and the console.

It takes steps as they come, at a cost that does not grow with the run. A scheduler of its own follows them, so each
task is seen as it was when its turn came, and the run itself may be anywhere.
"""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

from planact.core.errors import NotFoundError, unknown
from planact.core.journal import keys
from planact.core.journal.clock import Clock
from planact.core.journal.keys import WorkKind
from planact.core.journal.outcomes import NotDone
from planact.core.journal.rows import NoteRow, RequestRow
from planact.core.journal.steps import Kind, Step
from planact.core.llm.messages import Usage
from planact.engine.events.event import Event, owner_of
from planact.engine.run.journal import History
from planact.engine.run.result import Result, open_requests
from planact.engine.run.stored_run import StoredRun
from planact.engine.schedule.due_work import Work
from planact.engine.schedule.scheduler import Scheduler
from planact.planner.nodes import Node, TaskState
from planact.stores.store import RunRecord
from planact.views.state.plan_versions import Version, Withdrawal
from planact.views.state.work_view import WorkView


class _NoOutcomes(History):
    """With this for its record, a scheduler takes no step that it is not told of."""

    def __init__(self, history: History) -> None:
        super().__init__()
        self._history = history

    def begun(self, scope: str) -> int | None:
        return self._history.begun(scope)

    def was_started(self, scope: str) -> bool:
        return self._history.was_started(scope)

    def was_due(self, scope: str) -> bool:
        return self._history.was_due(scope)

    def was_skipped(self, scope: str) -> bool:
        return self._history.was_skipped(scope)


class RunView:
    def __init__(self, stored: StoredRun) -> None:
        self.job, self.history, self.clock, self.usage = stored.job, History(), Clock(), Usage()
        self.stored = replace(stored, history=self.history)
        self.scheduler = Scheduler(stored.job, _NoOutcomes(stored.history))
        self.ended: dict[str, str] = {}
        """By task: how its latest attempt turned out. A fan-out is `gathered`, so that no failure counts twice."""
        self.withdrawals: list[Withdrawal] = []
        """One for each message that has been delivered."""
        self._by_scope: dict[str, WorkView] = {}
        self._placed: dict[str, WorkView] = {}
        """The work whose place in the graph is known, each after those that it needs."""
        self._arriving: dict[WorkView, str] = {}
        """The key of the reply whose text is arriving."""
        self._earlier_versions: list[Version] = []
        self.add(stored.history.steps)

    def add(self, steps: Sequence[Step], record: RunRecord | None = None) -> None:
        """Take in the next steps, and how the store says that the run stands."""
        if record:
            self.stored = replace(self.stored, record=record)
        for step in steps:
            self._take_in(step)
        for cached in ("result", "requests", "_waiting"):
            vars(self).pop(cached, None)
        self._follow([step.scope for step in steps if step.kind in (Kind.START, Kind.RESULT)])
        for step in steps:  # the scheduler knows nothing of the answer that is written when the budget runs out
            if step.kind is Kind.START and keys.parse(step.key).kind is WorkKind.CLOSING:
                self._place(step.scope, None, list(self._placed.values()))

    def add_event(self, event: Event) -> None:
        if event.kind != "text":
            self.add([Step(event.key, Kind(event.kind), event.data, event.at, event.seq or 0)])
        elif not self.history.get(event.key):  # or else the whole reply is here already
            work = self.at(keys.scope_of(event.key))
            work.text = (work.text if self._arriving.get(work) == event.key else "") + event.text
            self._arriving[work] = event.key

    def at(self, scope: str) -> WorkView:
        if (work := self._by_scope.get(scope)) is None:
            work = self._by_scope[scope] = WorkView(scope, keys.parse(scope).kind, self._standing)
        return work

    def known(self, scope: str) -> WorkView | None:
        """None if the run has no such work."""
        node = None
        with suppress(ValueError):  # the scope may be anything that a visitor typed
            node = self.scheduler.owner_of(scope).graph.find(keys.parse(scope).own_name)
        return self.of(node) if node and node.scope == scope else self._placed.get(scope)

    def of(self, node: TaskState) -> WorkView:
        work = self._placed.get(node.scope)
        return work if work and len(work.items) == len(node.items or ()) else self._place_task(node)

    @cached_property
    def result(self) -> Result:
        return replace(self.stored).result()

    @cached_property
    def requests(self) -> list[Step[RequestRow]]:
        """Those that wait for a person."""
        return open_requests(self.history, self.scheduler)

    @property
    def tasks(self) -> dict[str, WorkView]:
        """The latest attempt at each task, a fan-out's items included, in the plan's order."""
        return {node.id: self.of(node) for node in self.scheduler.graph.with_items()}

    @property
    def planned(self) -> dict[str, WorkView]:
        """The same without items."""
        return {name: self.of(node) for name, node in self.scheduler.graph.nodes.items()}

    @property
    def withdrawn(self) -> dict[str, WorkView]:
        """The tasks that a message took out of the plan, and that have not been planned again."""
        tasks = {work.task.id: work for each in self.withdrawals for work in each.tasks if work.task}
        return {name: work for name, work in tasks.items() if name in self.scheduler.graph.withdrawn}

    def plan_of_team(self, work: WorkView) -> tuple[dict[str, WorkView], list[WorkView]]:
        """Like `planned` and `turns`, for a team's task."""
        team = self.scheduler.team_of(work.scope)
        tasks = {name: self.of(node) for name, node in team.graph.nodes.items()} if team else {}
        return tasks, [turn for turn in work.teamwork if turn.node is None and turn.steps]

    def team_around(self, scope: str) -> WorkView | None:
        return next(map(self.at, keys.teams_around(scope)), None)

    @property
    def tally(self) -> Counter[str]:
        """How many tasks have each status. A fan-out counts as its items."""
        return Counter(self.of(node).status for node in self.scheduler.graph.with_items() if not node.items)

    @property
    def turns(self) -> list[WorkView]:
        """The work of the coordinator and the critic on the run as a whole, in order."""
        return [work for work in self._placed.values() if not keys.task_of(work.scope) and work.steps]

    @property
    def warnings(self) -> list[Step[NoteRow]]:
        """About the run as a whole."""
        return [
            step
            for step in self.history.of_kind(Kind.NOTE)
            if keys.parse(step.key).kind is None and "call" not in step.data
        ]

    @property
    def work(self) -> list[WorkView]:
        """All of it, each after those that it needs."""
        tasks = list(map(self.of, self.scheduler.graph.at_any_depth()))  # first, as this places those not yet due
        return list(dict.fromkeys([*self._placed.values(), *tasks]))

    @property
    def worked(self) -> list[WorkView]:
        """The work that took time, in the order in which it began."""
        return sorted((work for work in self._placed.values() if work.start is not None), key=lambda w: w.start or 0)

    @property
    def versions(self) -> list[Version]:
        return [*self._earlier_versions, self._version()] if self.scheduler.history.versions else []

    @property
    def revisions(self) -> list[Version]:
        """The versions after the first."""
        return self.versions[1:] if self._earlier_versions else []

    def rounds_of(self, version: Version) -> list[WorkView]:
        """The rounds that started a version's tasks, if there are several. One alone says nothing."""
        sources = {work.source for work in version.tasks.values()}
        rounds = [self.at(scope) for scope, _ in self.scheduler.history.rounds if scope in sources]
        return rounds if len(rounds) > 1 else []

    @property
    def answer_so_far(self) -> str:
        """The answer that is being written: the coordinator's, the critic's, or without those a last task's."""
        for scope, due in self.scheduler.open_work.items():
            is_last = (
                isinstance(due.node, Node) and self.scheduler.plan.verdict.last_tasks_answer and not due.node.dependents
            )
            if (due.node is None or is_last) and not keys.parse(scope).team and (text := self.at(scope).text):
                return text
        return ""

    def find(self, name: str) -> list[WorkView]:
        """Every attempt at a task with its repairs, all the rounds or reviews, or one unit of work by its scope."""
        units = self.work
        found = [work for work in units if keys.task_of(work.scope) == name]
        found = found or [
            work for work in units if name == work.scope or (name in (work.kind, work.doer) and not work.task)
        ]
        if found:
            return found
        known = (
            [s.key for s in self.history.steps]
            if "/" in name
            else {keys.task_of(w.scope) or str(w.kind) for w in units}
        )
        raise NotFoundError(f"Run {self.stored.record.id!r}: {unknown('step' if '/' in name else 'task', name, known)}")

    def _take_in(self, step: Step) -> None:
        self.history.add(step)
        self.clock.add(step)
        work = self.at(owner_of(step))
        work.steps.append(step)
        if step.kind is Kind.RESULT:
            work.outcome = dict(self.history.outcome(work.scope) or {})
            if work.kind == "task" and not keys.parse(work.scope).team:
                self.ended[keys.task_of(work.scope) or ""] = "gathered" if work.items else work.status
        if self.clock.openings:  # what comes before that is a fork's inheritance
            work.end = max(work.end, self.clock(step.at))
            if step.kind is Kind.START:
                work.start = work.end
            elif step.kind in (Kind.MODEL, Kind.ATTEMPT):
                usage = Usage(**step.data["usage"])
                self.usage, work.usage = self.usage + usage, work.usage + usage
                if self._arriving.get(work) == (keys.request_of(step.key) if step.kind is Kind.ATTEMPT else step.key):
                    work.text = ""

    def _follow(self, scopes: list[str]) -> None:
        """Take the scheduler as far as the recorded outcomes go."""
        scheduler = self.scheduler
        ended: dict[str, Work] = {}

        def move_on(due: Work) -> None:
            team = scheduler.team_of(due.scope)
            if not team and self.history.is_delegated(due.scope):
                scheduler.delegate(due)
            elif self.at(due.scope).outcome and (not team or team.verdict.ending):
                ended[due.scope] = due

        for due in filter(None, map(scheduler.open_work.get, scopes)):
            move_on(due)
        while True:
            for scope, outcome in scheduler.unrecorded.outcomes:
                work = self._place_task(scheduler.owner_of(scope).graph.at(keys.parse(scope).own_name))
                work.outcome = work.outcome or dict(outcome)  # a skip may not be written down yet
            scheduler.unrecorded.outcomes.clear()
            for item, attempt, outcome in scheduler.unrecorded.implied:
                self.at(keys.task(item.name, attempt)).outcome = dict(outcome)
                if not item.place.teams:
                    self.ended[item.name] = outcome["status"]
            scheduler.unrecorded.implied.clear()
            while scheduler.has_ready:
                self._place_due(due := scheduler.take())
                move_on(due)
            if not ended:
                if not self._deliver_message():
                    return
                continue
            scope, due = ended.popitem()
            version = self._version() if not keys.task_of(scope) and scheduler.history.versions else None
            attempts = {node: node.scope for node in (due.node, *due.others) if node}
            scheduler.finish(due, self.history.outcome(scope) or NotDone(type="not done", status="skipped"))
            for retried in (node for node in attempts if node.scope != attempts[node]):
                waiting: Sequence[TaskState] = (
                    retried.dependents
                    if isinstance(retried, Node)
                    else [retried.parent, *retried.fan.downstream_of(retried)]
                )
                for later in waiting:
                    self._placed.pop(later.scope, None)  # it now waits for the new attempt
            if version and version.number < len(scheduler.history.versions):
                self._earlier_versions.append(version)

    def _deliver_message(self) -> bool:
        """Whether the run has come to the place where its next message cut in."""
        scheduler, scope = self.scheduler, self.scheduler.next_message
        if (delivery := self.history.outcome(scope)) is None:
            return False
        unfinished = [(node, self.of(node)) for node in scheduler.graph.at_any_depth() if node.status == "pending"]
        if not scheduler.deliver(delivery):
            return False
        for work in (*map(self.at, scheduler.history.messages[-1].withdrawn), *(work for _, work in unfinished)):
            work.outcome = {"status": "withdrawn", "error": "Withdrawn when the user sent a message."}
        (sent,) = Kind.MESSAGE.among(self.history.within(scope))
        tasks = [work for node, work in unfinished if not (node.parent or node.place.teams)]
        self.withdrawals.append(Withdrawal(sent.data, tasks, len(scheduler.history.versions)))
        return True

    def _place_due(self, due: Work) -> WorkView:
        if due.node is None:
            team = self.team_around(due.scope)
            return self._place(due.scope, None, [*team.needs, *team.teamwork] if team else list(self._placed.values()))
        if due.kind in (WorkKind.WAVE, WorkKind.PACK):
            fan_out = self.of(due.node)
            before = [each for each in fan_out.waves if each.kind is WorkKind.WAVE][-1:]
            awaited = self.scheduler.owner_of(due.scope).graph.awaited(due.node)
            work = self._place(due.scope, due.node, before or [self.at(other.scope) for other in awaited])
            fan_out.waves.append(work)
            return work
        if due.kind is WorkKind.REPAIR:
            return self._place(due.scope, due.node, [self.of(due.node)])
        return self._place_task(due.node)

    def _place_task(self, node: TaskState) -> WorkView:
        items = [self.of(child) for child in node.items or ()]
        scopes, graph = [node.top.origin.scope], self.scheduler.owner_of(node.scope).graph
        for earlier in node.retries.scopes[-1:]:
            scopes += [earlier, keys.repair_of(earlier)]
        awaited = (other for own in (node, node.parent) if own for other in graph.awaited(own))
        needs = items or [*(self.at(other.scope) for other in awaited), *self.at(node.scope).teamwork]
        work = self._place(node.scope, node, needs + [self._placed[s] for s in scopes if s in self._placed])
        work.items, work.source = items, scopes[0]
        earlier_attempts = [self.at(scope) for scope in node.retries.scopes if keys.task_of(scope) == node.name]
        work.failures = [(w, self.at(keys.repair_of(w.scope))) for w in earlier_attempts if w.status == "failed"]
        before = keys.task(node.name, node.version - len(earlier_attempts) - 1) if node.version > 1 else ""
        work.replaced = self._placed.get(before)
        return work

    def _place(self, scope: str, node: TaskState | None, needs: list[WorkView]) -> WorkView:
        self._placed.pop(scope, None)
        work = self._placed[scope] = self.at(scope)
        work.node, work.attempted, work.needs = node, node.task if node else None, needs
        if team := self.team_around(scope):
            team.teamwork[work] = None
        return work

    def _standing(self, work: WorkView) -> str:
        status = self.stored.record.status
        if status == "cancelled":
            return "cancelled"
        if work.scope in self._waiting or (status == "waiting" and work.tally["waiting"]):
            return "waiting"
        return "pending" if not (work.steps or work.items) else "running" if status == "running" else "unfinished"

    @cached_property
    def _waiting(self) -> set[str]:
        return {scope for step in self.requests for scope in (step.scope, *keys.teams_around(step.key))}

    def _version(self) -> Version:
        graph, (source, adopted) = self.scheduler.graph, self.scheduler.history.versions[-1]
        told = {work for earlier in self._earlier_versions for work in earlier.repairs}
        own = (work for work in self.worked if work.kind == "repair" and not keys.parse(work.scope).team)
        repairs = [work for work in own if work.outcome and work not in told]
        revised_by = self.at(source) if self._earlier_versions else None
        version = Version(len(self.scheduler.history.versions), graph.plan(), self.planned, revised_by, repairs)
        if self._earlier_versions:
            version.compare(self._earlier_versions[-1], adopted)
        return version
