"""The plan of a saved job. A run's rounds and revisions become one plan, which needs no coordinator."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from planact.core.data.files import File, is_reference
from planact.core.data.json import Json, dumps
from planact.core.data.outside_text import in_words
from planact.core.journal import keys
from planact.core.journal.steps import Kind
from planact.core.workspace import output_name
from planact.engine.run.stored_run import StoredRun
from planact.planner import references
from planact.planner.nodes import Node
from planact.planner.outside.exposure import Exposure
from planact.planner.plan import Plan, Task, TaskKind, kind_of, record_of, sources_of
from planact.planner.results import is_tabular
from planact.planner.team import Roster
from planact.roles.tools.marks import JournalMarks
from planact.scenario.saving.kept_tasks import Work, needed, plans_answer
from planact.scenario.saving.typed_values import Seen, TypedValue, typed_values, with_parameters

_WRITERS_TOOLS = ("write_table", "write_chart", "write_file")
_NAMED = 5


@dataclass
class JobPlan:
    plan: Plan
    nodes: list[Node]
    """The run's own, one for each task."""
    needs_a_writer: bool
    """Whether a model has to write the answer in each run."""
    calls_made_direct: dict[str, str] = field(default_factory=dict)
    """By task: the key of a specialist's call that has become the task itself."""
    notes: list[str] = field(default_factory=list)
    """What the person who saves it should know."""


def job_plan(stored: StoredRun) -> JobPlan:
    return _Planner(Work(stored)).job_plan()


class _Planner:
    def __init__(self, work: Work) -> None:
        self._work, self._job = work, work.stored.job
        self._own = {task.id: task for task in self._job.plan.tasks} if self._job.plan else {}
        self._tasks: dict[Node, Task] = {}
        self._typed: dict[Node, list[TypedValue]] = {}
        self._calls: dict[str, str] = {}
        journal = work.stored.history
        self._exposure = Exposure(work.stored.scheduler.history, journal, JournalMarks(journal), Roster({}, {}))

    def job_plan(self) -> JobPlan:
        work = self._work
        nodes = for_the_answer = needed(work)
        # A task from whose result a value was typed has led to the answer too.
        while new := [node for node in nodes if node not in self._tasks]:
            for node in new:
                self._tasks[node] = self._task_of(node)
                self._typed[node] = self._typed_into(node)
            read = {references.root(each.source.path) for node in nodes for each in self._typed[node]}
            nodes = work.with_sources([*nodes, *(node for node in work.nodes if node.id in read)])

        answer, about_answer = self._answer(for_the_answer)
        needs_a_writer = answer is None and (self._job.plan is None or bool(self._job.reflect))
        writing = [node for node in nodes if work.writes(node)]
        plan = Plan(
            tasks=[self._in_order(node, nodes, writing) for node in nodes],
            answer=answer,
            assumptions=work.graph.adopted.assumptions,
        )
        notes = [*self._about_values(nodes), *self._about_writes(writing, nodes), *about_answer]
        if failed := [node.id for node in nodes if node.error]:
            notes.append(f"In the run, {_listed(failed)} did not succeed, and the test expects the same.")
        if left_out := [name for name in work.graph.nodes if name not in {node.id for node in nodes}]:
            notes.append(f"Left out, as neither the answer nor a write came of it: {_listed(left_out)}.")
        return JobPlan(plan, nodes, needs_a_writer, self._calls, notes)

    def _task_of(self, node: Node) -> Task:
        task = self._as_direct_call(node) or node.task
        changes: dict[str, object] = {"sample": None}  # Nobody is there to look at one.
        changes |= {
            name: references.bare(self._job.path_of_table(path))
            for name in ("for_each", "choose_from")
            if (path := getattr(task, name)) and not path.startswith("[")
        }
        if node.retries.lesson and task.instruction:  # in the words in which the attempt that succeeded had it
            changes["instruction"] = (
                f"{task.instruction}\n\nAn earlier attempt failed. The lesson: {node.retries.lesson}"
            )
        if task.tool in _WRITERS_TOOLS and (node.id in self._calls or _is_saved_file(node.output)):
            changes["arguments"] = task.arguments | {"overwrite": True}  # The next run finds this one's file there.
        if self._may_need_a_person(node, task):
            changes["exposed_to"] = sorted(self._exposure.author_of(node))
        task = task.model_copy(update=changes)
        return task if node.id in self._own else self._with_file_references(with_parameters(task, self._job.inputs))

    def _may_need_a_person(self, node: Node, task: Task) -> bool:
        """If a model wrote it after outside text. A call that only read, and did so unasked, does not."""
        if kind_of(task) is not TaskKind.CALL:
            return kind_of(task) is TaskKind.SPECIALIST
        steps = list(self._work.steps(node))
        only_read = {step.data["effect"] for step in Kind.CALL.among(steps)} == {"read"}
        return any(Kind.REQUEST.among(steps)) or not (only_read or task.tool in _WRITERS_TOOLS)

    def _as_direct_call(self, node: Node) -> Task | None:
        """A specialist that did nothing but save an earlier task's table needs no model to do that again."""
        if kind_of(node.task) is not TaskKind.SPECIALIST or node.fan or node.inner or node.id in self._own:
            return None
        steps, graph = list(self._work.steps(node)), self._work.graph
        made = {step.key for step in Kind.TOOL.among(steps) if step.data["ok"] and _is_saved_file(step.data["data"])}
        calls = [step for step in Kind.CALL.among(steps) if keys.call_of(step.key) in made]
        if self._work.writes(node) != ["write_table"] or len(calls) != 1 or node.dependents:
            return None
        arguments = calls[0].data["arguments"]
        source = str(arguments.get("artifact")).removeprefix(output_name(""))
        if source not in graph.nodes:
            return None
        self._calls[node.id] = keys.call_of(calls[0].key)
        return Task(
            id=node.id,
            role=node.task.role,
            tool="write_table",
            arguments=references.literal({"path": arguments["path"], "artifact": output_name(source)}),
            after=list(dict.fromkeys([*node.task.after, source])),
            when=node.task.when,
        )

    def _with_file_references(self, task: Task) -> Task:
        """A model names a file, and tomorrow's file has another name."""
        paths = {
            File.from_reference(entry).name: f"${{inputs.{name}{f'.{position}' if isinstance(value, list) else ''}}}"
            for name, value in self._job.inputs.items()
            for position, entry in enumerate(value if isinstance(value, list) else [value])
            if is_reference(entry)
        }
        if not paths or task.tool in _WRITERS_TOOLS:
            return task
        given = task.arguments.items()
        arguments = {name: paths.get(value, value) if isinstance(value, str) else value for name, value in given}
        return task.model_copy(update={"arguments": arguments})

    def _typed_into(self, node: Node) -> list[TypedValue]:
        history, task = self._work.stored.scheduler.history, self._tasks[node]
        written = history.written[node.id][-1][1]
        if node.id in self._calls or (written == self._own.get(node.id) and not node.retries.repairs):
            return []
        if node.fan and node.fan.sampled:  # What a person has added since is meant to stay.
            task = task.model_copy(update={"instruction": written.instruction})
        seen = [Seen(f"{references.INPUTS}.{name}", value) for name, value in self._job.named_inputs.items()]
        seen += [Seen(other.id, other.output) for other in self._seen_before(node)]
        return typed_values(task, seen, history.goal)

    def _seen_before(self, node: Node) -> list[Node]:
        """The tasks whose results were known when this one was written."""
        earlier = (other for other in self._work.nodes if other.origin.number < node.origin.number)
        return [other for other in earlier if other.status == "succeeded" and other.task.tool != "describe_table"]

    def _in_order(self, node: Node, nodes: list[Node], writing: list[Node]) -> Task:
        """Rounds ran one after another. That order matters wherever one of two tasks writes."""
        task, kept = self._tasks[node], {other.id for other in nodes}
        after = [name for name in task.after if name in kept]
        if kind_of(task) in (TaskKind.CALL, TaskKind.SPECIALIST):
            after += [other.id for other in self._work.read_from_workspace(node)]
            earlier = [
                other
                for other in (nodes if node in writing else writing)
                if other.origin.number < node.origin.number and (other.task.tool or other.task.role)
            ]
            # A task is skipped if all that it waits for is, and this one was not meant to be.
            if after or sources_of(task) or not all(other.task.when for other in earlier):
                after += [other.id for other in earlier]
        return task.model_copy(update={"after": list(dict.fromkeys(after))})

    def _answer(self, nodes: list[Node]) -> tuple[Json, list[str]]:
        answer, job = plans_answer(self._work), self._job
        named = {references.root(path) for path in references.paths_in(answer)}
        if (answer is not None and not named & self._calls.keys()) or (job.plan and not job.reflect):
            return answer, []
        reading = [node for node in nodes if not self._work.writes(node)] or nodes
        awaited = {name for node in reading for name in self._tasks[node].after}
        last = [node for node in reading if node.id not in awaited]
        if len(last) == 1 and is_tabular(last[0]) and not (job.output or job.validators):
            note = (
                f"The run answered in words. The job answers with the table of {last[0].id!r}, which costs no model "
                "call. For words, remove `answer` and `reflect`."
            )
            return f"${{{last[0].id}}}", [note]
        cure = f"For none, give the plan an `answer`, such as ${{{nodes[-1].id}}}."
        return None, [f"The run answered in words, so each run makes one model call to write its answer. {cure}"]

    def _about_values(self, nodes: list[Node]) -> Iterator[str]:
        for node in nodes:
            for source in dict.fromkeys(each.source.path for each in self._typed[node]):
                values = [each for each in self._typed[node] if each.source.path == source]
                where = source if references.root(source) == references.INPUTS else f"the result of {source!r}"
                is_one, reference = len(values) == 1, values[0].reference
                cure = f"write {reference} in its place" if is_one and reference else f"refer to ${{{source}}} instead"
                yield (
                    f"Task {node.id!r} has {_listed([each.text[:60] for each in values])}, which the coordinator read "
                    f"in {where} and typed in. {'It stays' if is_one else 'They stay'} the same on new data. If that "
                    f"is wrong, {cure}."
                )

    def _about_writes(self, writing: list[Node], nodes: list[Node]) -> Iterator[str]:
        for node in writing:
            task = self._tasks[node]
            if task.exposed_to:
                yield (
                    f"Task {node.id!r} was written after reading {in_words(task.exposed_to)}, so its writes wait for a "
                    "person in every run. If it does only what you want, delete its `exposed_to`."
                )
            if task.tool in _WRITERS_TOOLS or task.when or node.id in self._own:
                continue
            is_fixed = task.tool and not any(references.paths_in(record_of(task))) and not task.for_each
            what = f"{task.tool}({dumps(task.arguments)[:200]})" if is_fixed else ", ".join(self._work.writes(node))
            note = f"Every run of the job writes again: task {node.id!r} calls {what}."
            if is_fixed and (read := [other.id for other in self._seen_before(node) if other in nodes]):
                note += f" That was decided after reading {_listed(read)}. To have it depend on that, add a `when`."
            yield note


def _is_saved_file(result: Json) -> bool:
    """Whether it is what the built-in writer's tools return."""
    return isinstance(result, dict) and "saved" in result


def _listed(names: list[str]) -> str:
    more = f" and {len(names) - _NAMED:,} more" if len(names) > _NAMED else ""
    return ", ".join(map(repr, names[:_NAMED])) + more
