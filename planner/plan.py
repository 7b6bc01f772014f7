"""A plan is data: tasks, and what each must wait for."""

import json
import operator
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from enum import Enum, auto
from functools import lru_cache, wraps
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_serializer, field_validator

from planact.core.data.field_types import INTACT, Arguments, Name, PathOrList
from planact.core.data.json import Json, JsonObject, dumps, jsonable
from planact.core.data.schema import Shape, explain
from planact.core.data.values import number_in, to_json
from planact.core.errors import PlanError, expect
from planact.core.tables.types import Types, family, restored
from planact.planner import references

if TYPE_CHECKING:
    import networkx

Operator = Literal["true", "false", "==", "!=", "<", "<=", ">", ">=", "contains", "in"]

_NOT_IN_JSON = ("decimal", "date", "datetime", "time", "duration")
_COMPARISONS: dict[str, Callable[[Any, Any], object]] = {
    "true": lambda found, _: found,
    "false": lambda found, _: not found,
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "contains": lambda found, value: _folded(value) in _folded(found),
    "in": lambda found, value: found in value,
}


class TaskKind(Enum):
    SPECIALIST = auto()  # or a team
    CALL = auto()
    SQL = auto()
    MAP = auto()


class Data(BaseModel):
    """A part of a plan. It cannot be changed, and a mistake in it raises PlanError."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    if not TYPE_CHECKING:  # type checkers derive the signature from the fields

        @wraps(BaseModel.__init__)  # so that the signature shows the fields alone
        def __init__(self, *unnamed, **fields):
            if unnamed:
                kind = type(self)
                raise PlanError([f"name each argument, as in {kind.__name__}({next(iter(kind.model_fields))}=…)"])
            try:
                super().__init__(**fields)
            except ValidationError as error:
                where = f"task {fields['id']!r}: " if "id" in fields else ""
                raise PlanError([where + explain(error)]) from None

        # Nested values are validated by pydantic directly, so that every problem is reported at once.
        __init__.__pydantic_base_init__ = True


class Condition(Data):
    """A test of an earlier result: `Condition(ref="sky.rain_mm", op=">", value=0)`."""

    ref: Name
    op: Operator | None = None
    """Left out, it is "==" if there is a value, and "true" otherwise."""
    value: Any = None

    _bare = field_validator("ref")(references.bare)

    @field_validator("value")
    @staticmethod
    def _as_json(value: Any) -> Json:
        """As are the results that it is compared with."""
        is_short_number = isinstance(value, Decimal) and Decimal(str(float(value))) == value
        return to_json(float(value) if is_short_number else value).value


def paths_tested(condition: Condition) -> list[str]:
    return [condition.ref, *references.paths_in(condition.value)]


def holds(condition: Condition, lookup: references.Lookup, types: Types = None) -> bool:
    """`types` are those of the value that it tests."""
    found, value = references.follow(condition.ref, lookup), condition.value
    op = condition.op or ("true" if value is None else "==")
    try:
        wanted = references.resolve(value, lookup)
        if family(types) in _NOT_IN_JSON and op != "contains":
            with suppress(TypeError):  # The value may be the start of a date, such as "2026-01", or a word.
                return bool(_COMPARISONS[op](_comparable(found, types), _comparable(wanted, types)))
        is_text_to_match = op in ("==", "!=") and isinstance(value, str) and value == wanted
        return bool(_COMPARISONS[op](*((found, wanted) if is_text_to_match else _as_numbers(op, found, wanted))))
    except TypeError:
        if found is None:
            return False
        raise references.Unresolved(
            f"the condition cannot be tested: {dumps(found)[:60]} {op} {dumps(value)[:60]}"
        ) from None


def _comparable(value: Json, types: Types) -> Any:
    """As SQL has it: a day is its midnight, a time with no zone is in UTC, and a duration is its seconds."""
    if isinstance(value, list):
        return [_comparable(entry, types) for entry in value]
    value = restored(value, types)
    if isinstance(value, timedelta):
        return value.total_seconds()
    if not isinstance(value, date):
        return value
    moment = value if isinstance(value, datetime) else datetime(value.year, value.month, value.day)
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


def _as_numbers(op: Operator, found: Json, wanted: Json) -> tuple[Any, Any]:
    """A Decimal is recorded as text, and must still compare as the number that it is."""
    if op == "contains" and isinstance(found, list):
        return _as_numbers("in", wanted, found)[::-1]
    if op == "contains" or (number := number_in(found)) is None:
        return found, wanted
    if op == "in":
        has_it = isinstance(wanted, list) and any(number_in(x) == number for x in wanted if type(x) is not type(found))
        return found, [found] if has_it else wanted
    other = number_in(wanted)
    return (number, other) if other is not None or op in ("true", "false") else (found, wanted)


class _Schema(dict[str, Any]):
    """A JSON Schema that remembers the Python type it came from, for as long as this process lives."""

    shape: Shape


class Task(Data):
    """One piece of work, of one of four kinds.

    A specialist's (`role` and `instruction`), a direct call (`tool` and `arguments`), a query over earlier results
    (`sql`), or a map step (`instruction` alone), which is one model call with no tools.
    """

    id: Name
    role: Name | None = None
    instruction: str = ""
    tool: Name | None = None
    arguments: Arguments = Field(default_factory=dict)
    after: list[Name] = Field(default_factory=list)
    done_when: str = ""
    output: Annotated[Any, INTACT] = Field(default=None, exclude_if=lambda output: output is None)
    """A pydantic type or a JSON Schema for the result. It reads back as the schema."""
    when: Condition | None = None
    """Skip the task unless this holds. A bare path tests that value for truth."""
    for_each: PathOrList | None = None
    """The path of a list: the task runs once for each `${item}`, and its output is the list of results.

    It may also be the list itself, as JSON."""
    must_call: list[Name] = Field(default_factory=list)
    writes: list[Name] = Field(default_factory=list)
    """Artifacts that the task must write."""
    estimate: float = Field(default=1, ge=0, allow_inf_nan=False)
    """How long it takes relative to other tasks. When slots are short, the longest remaining path goes first."""
    sql: str | None = None
    """One SQLite query, in which earlier tasks are tables named by their ids. Its output is a list of records."""
    tolerate: int = Field(default=0, ge=0)
    """How many items of a fan-out may fail without holding up what follows. The run is then `partial`."""
    pack: int | None = Field(default=None, ge=1, le=1_000)
    """Of a map step: how many items go in one call. None lets planact find out, and 1 never packs."""
    reuse: bool = True
    """Of a map step: False asks afresh, even for identical items and for those that an earlier run has answered."""
    choose_from: Name | None = None
    """Of a map step: the path of a list or a table. The result is one of its rows, or None."""
    sample: int | None = Field(default=None, ge=1, le=1_000)
    """Of a map step: so many random items are done first, and the run waits for a person to look at them."""
    agreement: float | None = Field(default=None, gt=0, le=1)
    """Of a map step: on this share of a sample a stronger model must agree, or the step is improved or escalated."""
    exposed_to: list[Name] = Field(default_factory=list)
    """In a saved job: the outside text that the model which wrote this task had read. Its writes then need a person."""

    @property
    def worker(self) -> str:
        """Who does it, for people to read: the tool, the role, "sql" or "map"."""
        return self.tool or self.role or ("map" if self.sql is None else "sql")

    @field_validator("arguments")
    @classmethod
    def _as_json(cls, arguments: JsonObject) -> Json:
        return jsonable(arguments)

    @field_validator("when", mode="before")
    @classmethod
    def _from_path(cls, when: object) -> object:
        return {"ref": when} if isinstance(when, str) else when

    @field_validator("for_each", mode="before")
    @classmethod
    def _path_or_list(cls, given: object) -> object:
        if isinstance(given, str) and not given.lstrip().startswith("["):
            return references.bare(given)
        items = json.loads(given) if isinstance(given, str) else given
        return dumps(jsonable(items)) if isinstance(items, list) else items

    @field_validator("choose_from")
    @classmethod
    def _as_path(cls, given: str | None) -> str | None:
        return given and references.bare(given)

    @field_validator("output")
    @classmethod
    def _as_schema(cls, output: Any) -> _Schema | None:
        if output is None or isinstance(output, _Schema):
            return output
        shape = Shape(output)
        schema = _Schema(shape.schema)
        schema.shape = shape
        return schema

    @field_serializer("output", when_used="unless-none")
    def _plain_schema(self, output: _Schema) -> JsonObject:
        return dict(output)


def shape_of(task: Task) -> Shape | None:
    return None if task.output is None else task.output.shape


def paths_of(task: Task) -> Iterator[str]:
    """Every reference that must resolve for the task to run."""
    yield from references.paths_in(task.arguments)
    if task.when:
        yield from paths_tested(task.when)
    if task.for_each and listed_items(task) is None:
        yield task.for_each
    if task.choose_from:
        yield task.choose_from
    yield from references.paths_in(task.sql)


def listed_items(task: Task) -> list[Json] | None:
    """Of a fan-out that holds its own list."""
    return json.loads(task.for_each) if task.for_each and task.for_each.startswith("[") else None


@lru_cache(maxsize=256)
def tables_read(sql: str | None) -> tuple[str, ...]:
    """The paths of the tables in a query, such as `facts` or `inputs.rows`."""
    if not sql:
        return ()
    from planact.core.tables.sql import query

    return tuple(query.tables_read(sql))


def lists_read(task: Task) -> tuple[str, ...]:
    """The paths of what a task goes through row by row."""
    return (task.for_each,) if task.for_each and listed_items(task) is None else tables_read(task.sql)


def kind_of(task: Task) -> TaskKind:
    if task.sql is not None:
        return TaskKind.SQL
    if task.tool is not None:
        return TaskKind.CALL
    return TaskKind.MAP if task.role is None else TaskKind.SPECIALIST


def sources_of(task: Task) -> list[str]:
    """The first name of all that it refers to. In an instruction or a query, some may be no task's id."""
    paths = [*paths_of(task), *references.paths_in(task.instruction)]
    paths += tables_read(task.sql)
    return list(dict.fromkeys(map(references.root, paths)))


def sources_besides_list(task: Task) -> list[str]:
    """Of a fan-out: what each item refers to, apart from its own item."""
    return sources_of(task.model_copy(update={"for_each": None}))


class Plan(Data):
    tasks: list[Task]
    intent: str = ""
    """What the coordinator took the user to want."""
    assumptions: list[str] = Field(default_factory=list)
    answer: Any = None
    """The run's output, made of references such as "${top}", so that no model has to retype it."""

    _as_json = field_validator("answer")(jsonable)

    @field_validator("tasks")
    @classmethod
    def _with_implied_after(cls, tasks: list[Task]) -> list[Task]:
        """A task waits for whatever it refers to. One that it waits for through others is not listed again."""
        ids = {task.id for task in tasks}
        unlisted = [[name for name in sources_of(task) if name in ids and name not in task.after] for task in tasks]
        if not any(unlisted):
            return tasks
        from planact.planner.ancestry import Ancestry

        ancestry, tasks = Ancestry(cls.model_construct(tasks=tasks).graph()), list(tasks)
        for position, (task, names) in enumerate(zip(tasks, unlisted, strict=True)):
            if implied := [name for name in names if not ancestry.precedes(name, task.id)]:
                tasks[position] = task.model_copy(update={"after": [*task.after, *implied]})
        return tasks

    def to_json(self, *, indent: int | None = 2) -> str:
        return self.model_dump_json(indent=indent, exclude_defaults=True)

    @classmethod
    def from_json(cls, text: str | bytes) -> Self:
        expect("Plan.from_json", text, str | bytes | bytearray, "JSON text (for a dict, write Plan(**fields))")
        try:
            return cls.model_validate_json(text.lstrip("\ufeff") if isinstance(text, str) else _decode(text))
        except ValidationError as error:
            raise PlanError([explain(error)]) from None

    def graph(self) -> "networkx.DiGraph[str]":
        """A new graph with an edge from each task to those that wait for it. A node's `task` attribute is the Task."""
        import networkx

        graph: networkx.DiGraph[str] = networkx.DiGraph()
        graph.add_nodes_from((task.id, {"task": task}) for task in self.tasks)
        # `add_edge` would invent a node for a mistyped id.
        graph.add_edges_from((before, task.id) for task in self.tasks for before in task.after if before in graph)
        return graph

    def mermaid(self) -> str:
        numbers = {task.id: number for number, task in enumerate(self.tasks)}
        lines = ["flowchart TD"]
        for task in self.tasks:
            label = f"{task.id}: {task.worker}" + (f", for each of {task.for_each}" if task.for_each else "")
            lines.append(f'    n{numbers[task.id]}["{_escape(label)}"]')
        for task in self.tasks:
            arrow = "-.->" if task.when else "-->"
            lines += [
                f"    n{numbers[before]} {arrow} n{numbers[task.id]}" for before in task.after if before in numbers
            ]
        return "\n".join(lines)


def record_of(value: Data) -> JsonObject:
    return value.model_dump(mode="json", exclude_defaults=True)


def _escape(label: str) -> str:
    return "".join(char if char.isalnum() or char in " _-:,." else f"#{ord(char)};" for char in label)


def _decode(data: bytes) -> str:
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError:
        raise PlanError(["the text is not UTF-8 or UTF-16; save it again as UTF-8"]) from None


def _folded(value: Json) -> Json:
    if isinstance(value, list):
        return [_folded(entry) for entry in value]
    return value.casefold() if isinstance(value, str) else value
