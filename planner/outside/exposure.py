"""What each unit of work is given of outside text, as the journal and the graph tell it.

| work                        | has read                                                                         |
|-----------------------------|----------------------------------------------------------------------------------|
| every task                  | all that the model which wrote or repaired it had read                           |
| a direct call               | the marked fields that its arguments refer to, and the artifacts that they name  |
| a query                     | for each column, the marked columns that it is made of                           |
| a specialist, a map step    | the inputs, the memories and the marked results of all the tasks that it follows |
| the coordinator, the critic | the inputs, the memories, and all that any work of their plan has read           |

All that a model writes after reading some is marked in turn, but for the values that its schema lists: enums, booleans
and the rows of a `choose_from`. The answer is recorded in a unit's first step, so it stands through any resume.
"""

from collections.abc import Callable, Iterator
from functools import cached_property

from planact.core.data.files import is_reference
from planact.core.data.json import Json, JsonObject, dumps
from planact.core.data.outside_text import (
    NOTHING,
    Marks,
    Sources,
    marked,
    merged,
    place_of,
    places_in,
    sources_in,
    under,
)
from planact.core.journal import keys, request_keys
from planact.core.journal.keys import WorkKind
from planact.core.journal.steps import Kind, Steps
from planact.core.workspace import Artifact
from planact.planner import references
from planact.planner.history import PlanHistory
from planact.planner.nodes import Item, Node, TaskState
from planact.planner.outside.inputs import InputMarks, marks_of_job
from planact.planner.outside.queries import marks_of_query
from planact.planner.plan import TaskKind, kind_of
from planact.planner.tasks.assignment import is_from_line
from planact.planner.team import Roster
from planact.roles.human_requests import approvals_of
from planact.roles.tools.marks import JournalMarks, marks_of, texts_in
from planact.roles.work_context import WorkContext

_ERROR = ("error",)
_ARTIFACTS = ("(artifacts)",)
"""No reference names this place, but whoever is given the whole result is also told of what its task left."""


class Exposure:
    """For one plan: the run's own, or a team's."""

    def __init__(
        self, history: PlanHistory, journal: Steps, marks: JournalMarks, roster: Roster, outer: "Exposure | None" = None
    ) -> None:
        self._history, self._graph, self._journal, self._marks = history, history.graph, journal, marks
        self._roster, self._outer = roster, outer
        self._results: dict[str, Marks] = {}
        self._given_to_all: dict[str, Sources] = {}
        self._in_earlier_stages: dict[str, Sources] = {}
        self._named: dict[tuple[str, int], Sources] = {}
        self._listed: dict[tuple[str, str | None], _Listed] = {}

    def at_start(self, scope: str, state: TaskState | None, unit: Callable[[], WorkContext]) -> Sources:
        """A query or a map step calls nothing, so it needs no record."""
        if not self._has_any:
            return NOTHING
        kind = keys.parse(scope).kind
        if state and kind is WorkKind.TASK and kind_of(state.task) is TaskKind.CALL:
            read = self.author_of(state) | self._referred_to(state.task.arguments, state)
            return read if state.direct else read | self._named_by(state, unit)
        if state and (kind is WorkKind.REPAIR or kind_of(state.task) is TaskKind.SPECIALIST):
            read = self.given_to(state) | (self._read_in_failures(state) if kind is WorkKind.REPAIR else NOTHING)
        elif kind in (WorkKind.PLAN, WorkKind.REVIEW):
            read = self._of_plan() | (self._inputs_of_coordinator() if kind is WorkKind.PLAN else self._all_inputs)
            if self._outer is None:
                return read
        else:
            return NOTHING
        told_of = {keys.scope_of(effect["call"]) for effect in unit().earlier().all}
        return read.union(*map(self._marks.read_in, told_of))

    def in_artifact(self, artifact: Artifact) -> Sources:
        name, scope = artifact.name, artifact.scope
        if name.startswith("input:"):
            return sources_in(self.inputs.of(name.removeprefix("input:")))
        if artifact.version == 0 and is_reference(artifact.content):
            return frozenset([f"file:{name}"]) if self.inputs.may_hold_prose(artifact.content) else NOTHING
        if not name.startswith("output:"):
            return self._marks.read_in(scope)
        state = self._graph.find(name.removeprefix("output:"))
        if state and state.scope == scope:
            return sources_in(self.of_result(state))
        return self._marks.in_whole_run | self._all_inputs  # It is of another plan.

    def reaches(self, task: Node) -> bool:
        """Whether a model that works on any of a task's items is given outside text."""
        if not self._has_any:
            return False
        stages = task.fan.line() if task.fan else ()
        return bool(self.given_to(task) or any(map(self.of_result, stages)))

    def of_authors(self) -> Sources:
        """Behind the plan as it stands, and the lessons of its repairs."""
        nodes = self._graph.nodes.values()
        behind = (self._marks.read_in(node.origin.scope) | self._marks.read_in_repairs(node.name) for node in nodes)
        return self._marks.inherited.union(*behind)

    def given_to(self, state: TaskState) -> Sources:
        """To a model that works on a task."""
        node = state.top
        if node.scope not in self._given_to_all:
            line = list(node.fan.line()) if node.fan and node.fan.flows else []
            results = [self.of_result(other) for other in self._graph.ancestors(node) if other not in line]
            self._given_to_all[node.scope] = sources_in(*results) | self._all_inputs | self._marks.recalled
        line_read = self._in_line(state) if isinstance(state, Item) and state.upstream else NOTHING
        return self._given_to_all[node.scope] | line_read | self.author_of(state)

    def _in_line(self, item: Item) -> Sources:
        """In the results that a stage's item was made from. One that may share a pack has read its neighbours' too."""
        if not (item.fan.waves and item.fan.waves.outcomes and "recalled" in item.fan.waves.outcomes[0]):
            return sources_in(*map(self.of_result, item.line()))
        if item.parent.scope not in self._in_earlier_stages:
            self._in_earlier_stages[item.parent.scope] = sources_in(*map(self.of_result, item.fan.line()))
        return self._in_earlier_stages[item.parent.scope]

    # Values.

    @cached_property
    def inputs(self) -> InputMarks:
        if self._outer is None or self._history.outer is None:
            return InputMarks(self._history.brief, marks_of_job(self._history.brief), self._roster)
        names = self._history.brief.named_inputs
        marks = {name: self._outer._of_teams_input(name, self._history.outer[1]) for name in names}
        return InputMarks(self._history.brief, marks, self._roster)

    def of_path(self, path: str, state: TaskState) -> Marks:
        """Those of what a task's reference names."""
        first = references.root(path)
        place = place_of(path.strip()[len(first) :])
        if first == references.INPUTS:
            return self.inputs.at(path)
        if first != references.ITEM:
            node = self._graph.nodes.get(first) or self._node_in_any_case(first)
            return under(self.of_result(node), place) if node else {}
        if not isinstance(state, Item):
            return {}
        if not is_from_line(path, state):
            return under(self.of_item(state), place)
        line = [self.of_item(item) for item in (state, *state.line())]
        if place[:1] == ("first_item",):
            return under(line[-1], place[1:])
        return merged(under(marks, place) for marks in line[1:])

    def of_item(self, item: Item) -> Marks:
        """Those of its value."""
        if upstream := item.upstream:
            return under(self.of_result(upstream), place_of(item.parent.task.for_each or "")[1:])
        author = marked([()], self.author_of(item.parent))
        return merged([author, self.of_path(item.fan.list_path, item.parent)]) if item.fan.list_path else author

    def of_result(self, state: TaskState) -> Marks:
        """Of a task or an item that has ended. What it follows is worked out first, so no chain is too long."""
        if isinstance(state, Item):
            return self._worked_out(state)
        stack = [state]
        while stack:
            before = self._graph.before(node := stack[-1]) if stack[-1].scope not in self._results else []
            if unknown := [other for other in before if other.settled and other.scope not in self._results]:
                stack += unknown
            elif stack.pop().scope not in self._results and node.settled:
                self._results[node.scope] = self._worked_out(node)
        return self._results[state.scope] if state.settled else self._worked_out(state)

    def _worked_out(self, state: TaskState) -> Marks:
        if state.items is not None:
            return merged(map(self._worked_out, state.items))
        task, kind = state.task, kind_of(state.task)
        scope = (state.kept if isinstance(state, Item) else None) or state.scope
        if state.status != "succeeded":
            return marked([_ERROR], self.given_to(state) | self._marks.read_in(scope)) if state.error else {}
        left = marked([_ARTIFACTS], self._marks.read_in(scope)) if self._marks.left_artifacts(scope) else {}
        if kind is TaskKind.CALL:
            step = self._journal.find(Kind.TOOL, call := keys.direct_call(scope))
            return merged([marks_of(step.data) if step else {}, marked([()], self._marks.read_before(call)), left])
        author = self.author_of(state)
        if kind is TaskKind.SQL:
            read = author | self._referred_to(task.sql, state)
            return merged([marked([()], read), marks_of_query(self, self._graph, state)])
        if task.choose_from:
            rows = self.of_path(self._history.brief.path_of_table(task.choose_from), state)
            return merged([marked([()], author), rows])
        read = self.given_to(state) | self._marks.read_in(scope)
        places = places_in(state.output, self._listed_for(state).lacks) if read else ()
        # An exposed author may have put outside text in the schema's own lists, so it marks the whole.
        return merged([marked([()], author), marked(places, read), left])

    def _listed_for(self, state: TaskState) -> "_Listed":
        if (key := (state.top.scope, state.task.role)) not in self._listed:
            role = self._roster.specialists.get(state.task.role or "")
            self._listed[key] = _Listed(state.task.output or (role.shape.schema if role and role.shape else None))
        return self._listed[key]

    def _referred_to(self, value: Json, state: TaskState) -> Sources:
        return sources_in(*(self.of_path(path, state) for path in references.paths_in(value)))

    def _named_by(self, state: TaskState, unit: Callable[[], WorkContext]) -> Sources:
        """In the artifacts and files that a planned write's arguments name, and that its tool may therefore open."""
        if (key := (state.top.scope, state.retries.repairs)) not in self._named:
            names = {text for text in texts_in(state.task.arguments) if "${" not in text}
            visible = unit().view.artifacts() if names and self._roster.is_direct_write(state.task) else {}
            self._named[key] = NOTHING.union(*(self.in_artifact(visible[name]) for name in names & visible.keys()))
        return self._named[key]

    def _node_in_any_case(self, name: str) -> Node | None:
        """As SQL names a task."""
        return next((node for node in self._graph.nodes.values() if node.id.lower() == name.lower()), None)

    def _of_teams_input(self, name: str, state: TaskState) -> Marks:
        """A team's input is one of this plan's, a result or its item, with underscores added if the names clash."""
        forms = [name[:end] for end in range(len(name.rstrip("_")), len(name) + 1)]
        earlier = {node.id for node in self._graph.ancestors(state)} | {references.ITEM}
        results = [self.of_path(form, state) for form in forms if form in earlier and self._has_ended(form)]
        return merged([self.inputs.of(name), *results])

    def _has_ended(self, name: str) -> bool:
        return name == references.ITEM or self._graph.nodes[name].settled

    # Who wrote a task.

    def author_of(self, state: TaskState) -> Sources:
        """What had been read by whoever chose the task's tool, arguments or instruction."""
        task, scope = state.task, state.top.origin.scope
        is_call = kind_of(task) is TaskKind.CALL
        read = NOTHING if is_call and self._was_approved(scope) else self._marks.read_in(scope)
        if state.retries.repairs:
            written = [each for _, each in self._history.written.get(state.top.id, ())[-1:]]
            if not (is_call and written and (written[0].tool, written[0].arguments) == (task.tool, task.arguments)):
                read |= self._marks.read_in_repairs(state.name)
        return read.union(self._marks.inherited, task.exposed_to, state.top.task.exposed_to)

    def _was_approved(self, scope: str) -> bool:
        """With `review_plan`, a person has seen each direct call that the round or the review wrote."""
        asked = approvals_of(self._journal, scope) if self._history.brief.review_plan else []
        decisions = (self._journal.find(Kind.DECISION, request_keys.decision(request.key)) for request in asked[-1:])
        return any(decision and decision.data["choice"] == "approve" for decision in decisions)

    def _read_in_failures(self, state: TaskState) -> Sources:
        """A repair that many items share is told of all their errors."""
        failed = [state, *(item for item in state.top.items or () if item.error and not item.settled)]
        return NOTHING.union(*(self._marks.read_in(each.scope) | self.given_to(each) for each in failed))

    # The whole plan.

    @property
    def _has_any(self) -> bool:
        return bool(self._all_inputs or self._behind_given_plan or self._marks.has_any)

    @cached_property
    def _behind_given_plan(self) -> Sources:
        plan = self._history.brief.plan
        return frozenset(source for task in plan.tasks for source in task.exposed_to) if plan else NOTHING

    @cached_property
    def _all_inputs(self) -> Sources:
        if self._outer and self._history.outer:
            return self._outer.given_to(self._history.outer[1]) | self.inputs.sources
        recall = self._journal.find(Kind.RECALL, keys.RECALL)
        has_earlier_files = recall is not None and "files" in recall.data
        return self.inputs.sources | frozenset(["input:files"] * has_earlier_files)

    def _of_plan(self) -> Sources:
        """Its coordinator and its critic work only when no task does, so this never depends on timing."""
        if self._outer is None or self._history.outer is None:
            return self._marks.in_whole_run | self._behind_given_plan
        read, task = self._marks.recalled | self._marks.inherited, self._history.outer[1]
        return read | self._marks.read_in(task.scope) | self._outer._in_goal_of_team(task)

    def _in_goal_of_team(self, state: TaskState) -> Sources:
        own_goal = self._outer._in_goal_of_team(self._history.outer[1]) if self._outer and self._history.outer else ()
        return self.author_of(state).union(self._referred_to(state.task.instruction, state), own_goal)

    def _inputs_of_coordinator(self) -> Sources:
        """What was kept from it at first comes back in the results of the tasks that went through it."""
        read = self.inputs.shown_to_coordinator
        planned = (*self._graph.nodes.values(), *self._graph.withdrawn.values()) if read != self._all_inputs else ()
        for node in planned:
            if kind_of(node.task) is TaskKind.SQL and not node.fan:
                read |= sources_in(self.of_result(node))
            elif not node.direct:
                return self._all_inputs
        return read


class _Listed:
    """The values and the names that a schema spells out, among which a model can only choose."""

    def __init__(self, schema: JsonObject | None) -> None:
        self._listed = set(map(dumps, _spelled_out(schema)))

    def lacks(self, value: Json) -> bool:
        return not (value is None or isinstance(value, bool) or dumps(value) in self._listed)


def _spelled_out(schema: Json) -> Iterator[Json]:
    if isinstance(schema, dict):
        for keyword in ("enum", "properties"):
            yield from schema[keyword] if isinstance(schema.get(keyword), list | dict) else ()
        yield from [schema["const"]] if "const" in schema else ()
    for part in schema.values() if isinstance(schema, dict) else schema if isinstance(schema, list) else ():
        yield from _spelled_out(part)
