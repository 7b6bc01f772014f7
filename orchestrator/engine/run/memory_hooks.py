"""A run's two dealings with memory and its conversation.

It recalls before its first work. Before its end it leaves its turn, and what it learned.
"""

from planact.core.data.json import Json, JsonObject, dumps
from planact.core.errors import StoreError
from planact.core.journal import keys
from planact.core.journal.rows import RecallRow
from planact.core.journal.status import FINAL_STATUSES
from planact.core.journal.steps import Kind
from planact.core.llm.model import Model
from planact.core.llm.tokens import head, leading, start_of
from planact.core.offload import sized
from planact.core.redaction import Redactor
from planact.core.stops import Interrupted
from planact.engine.engine import Engine
from planact.engine.run.earlier_files import take_earlier_files
from planact.engine.run.journal import RunJournal
from planact.engine.run.turns import GOAL, earlier_turns, turn_of
from planact.engine.schedule.scheduler import Scheduler
from planact.memory.compaction import compacted
from planact.memory.recall import recall
from planact.memory.settings import remember_fact
from planact.memory.storage import READ, MemoryStorage
from planact.planner.outside.exposure import Exposure
from planact.planner.plan import record_of
from planact.reflection.ending import Ending
from planact.roles.tools.marks import JournalMarks

# In tokens.
_CONVERSATION = 8_000
_LESSON = 250
_PLAN = 1_200
_DETAIL = 200

_MOST_FROM_A_RUN = 20  # lessons
_CURE = "Resume the run once that is mended."
_PLAN_FIELDS = ("id", "role", "tool", "instruction", "arguments", "after", "for_each", "when")


class RunMemory:
    def __init__(
        self, engine: Engine, model: Model | None, scheduler: Scheduler, journal: RunJournal, redactor: Redactor
    ) -> None:
        """`model` is the run's own, if it has one."""
        self._memory, self._roster = engine.config.memory, engine.roster
        self._scheduler, self._journal = scheduler, journal
        self._conversation_tokens = min(engine.smallest_window(model) // 6, _CONVERSATION)
        self._job, self._redactor = scheduler.job, redactor
        self._storage = MemoryStorage(engine.store, self._job.caller)

    async def recall(self) -> None:
        """Work that began without a recall goes on without one, so that all of a run sees the same."""
        journal, job = self._journal, self._job
        if journal.get(keys.RECALL) or journal.of_kind(Kind.START):
            return
        goal = self._redactor.text(job.goal)
        try:
            earlier = await earlier_turns(self._storage.store, job, journal.lease.run, self._redactor)
            turns = await sized(len(earlier), lambda: compacted(earlier, self._conversation_tokens))
            recalled = RecallRow(memories=turns)
            if self._memory:
                recalled = await recall(self._memory, self._storage, goal, turns, plans=job.plan is None)
            if files := await take_earlier_files(self._storage.store, job, journal.lease.run):
                recalled["files"] = [file.reference for file in files]
        except StoreError as error:
            raise Interrupted(f"{error} {_CURE}") from error
        journal.append(keys.RECALL, Kind.RECALL, recalled)
        await journal.commit()

    async def learn(self, ending: Ending) -> Ending:
        """It comes before the end is recorded, so after a crash it is done again, to the same effect."""
        try:
            if ending.status in FINAL_STATUSES:
                await self._journal.commit()  # only what is durable is remembered
                await self._keep(ending)
        except Interrupted as halt:
            return Ending(halt.status, str(halt), ending.output)
        except StoreError as error:
            return Ending("interrupted", f"The work is done, but not yet remembered. {error} {_CURE}", ending.output)
        return ending

    async def _keep(self, ending: Ending) -> None:
        keep, job, run = self._storage.keep, self._job, self._journal.lease.run
        goal = head(self._redactor.text(job.goal), GOAL)
        if job.conversation is not None:
            turn = {"conversation": job.conversation} | turn_of(self._journal, self._scheduler, ending, self._redactor)
            await keep("turn", goal, turn, run=run, conversation=job.conversation, key=run)
        if self._memory is None or ending.status == "cancelled":
            return
        marks = JournalMarks(self._journal)
        for call, fact in self._facts().items():
            await keep("fact", self._redactor.text(fact), _after(marks.read_before(call)), run=run)
        if self._memory.learn:
            read = _after(Exposure(self._scheduler.history, self._journal, marks, self._roster).of_authors())
            for lesson in self._lessons(ending)[:_MOST_FROM_A_RUN]:
                await keep("lesson", goal, lesson | read, run=run, key=lesson)
            if ending.status == "succeeded" and job.plan is None:
                await keep("plan", goal, {"tasks": self._plan()} | read, run=run)

    def _facts(self) -> dict[str, str]:
        """By the call that gave each."""
        # Another tool of that name, from an MCP server say, has no such right.
        if any(tool.name == remember_fact.name and tool is not remember_fact for tool in self._roster.all_tools()):
            return {}
        steps = sorted(self._journal.of_kind(Kind.TOOL), key=lambda step: step.key)
        results = {step.key: step.data.get("data") for step in steps if step.data["tool"] == remember_fact.name}
        noted = {call: result for call, result in results.items() if isinstance(result, dict)}
        return {call: str(result["remembered"]) for call, result in noted.items() if "remembered" in result}

    def _lessons(self, ending: Ending) -> list[JsonObject]:
        """Only those that proved right: the last repair of a task that then succeeded, a revision of a run that did."""
        lessons = []
        for node in self._scheduler.graph.with_items():
            if node.status != "succeeded" or not node.retries.repairs:
                continue
            repair = self._journal.outcome(keys.repair_of(keys.task(node.id, node.version - 1)))
            if repair and "change" in repair:
                told = {name: self._kept(repair.get(name), _LESSON) for name in ("diagnosis", "action", "lesson")}
                lessons.append(told | {"then done by": node.task.tool or node.task.role})
        if ending.status == "succeeded":
            revisions = [review for review in self._scheduler.plan.verdict.reviews if "change" in review]
            lessons += [{"the plan was revised because": self._kept(r.get("assessment"), _LESSON)} for r in revisions]
        return list({dumps(lesson): lesson for lesson in lessons}.values())

    def _plan(self) -> list[Json]:
        records = map(record_of, self._scheduler.graph.plan().tasks)
        tasks = [{name: self._kept(task[name], _DETAIL) for name in _PLAN_FIELDS if name in task} for task in records]
        shown = leading(tasks, _PLAN)
        return shown if len(shown) == len(tasks) else [*shown, f"and {len(tasks) - len(shown)} more"]

    def _kept(self, value: Json, tokens: int) -> Json:
        """Redacted before it is cut: half a secret would no longer be recognised."""
        return start_of(self._redactor.data(value), tokens)


def _after(read: frozenset[str]) -> JsonObject:
    return {READ: sorted(read)} if read else {}
