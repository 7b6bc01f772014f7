"""A scenario, as it is written. schema.json is made from these classes: `python -m planact.scenario.file.spec`."""

import json
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, WithJsonSchema, model_validator

from planact.core.data.json import Json, JsonObject
from planact.core.journal.rows import EffectKind, RequestKind
from planact.planner.plan import Task
from planact.scenario.expect.expectations import Expect
from planact.scenario.file.base_model import Amount, Count, FileSection, Positive, Several, Text, mistake_at

TOOL_OPTIONS = ("effect", "approval", "trusted", "harmless", "retries")
_TASK_SCHEMA = {
    "type": "object",
    "required": ["id"],
    "properties": {name: {} for name in Task.model_fields},
    "additionalProperties": False,
}


class RoleSpec(FileSection):
    """A bare word stands for `use`. Without `use`, the role is declared here."""

    shorthand = ("use",)
    nullable = ("temperature",)

    use: Text | None = None
    """analyst, researcher, coder, writer, mcp_server or mcp_servers; or your own roles, as `file.py:name`."""
    path: Several[Text] = Field(default_factory=list)
    """A built-in role's files or folder."""
    options: JsonObject = Field(default_factory=dict)
    """A built-in role's other arguments."""
    name: Text | None = None
    description: Text | None = None
    instructions: str = ""
    tools: Several[Text] = Field(default_factory=list)
    """Names from the `tools` section, or `file.py:name`."""
    output: JsonObject | Text | None = None
    """A JSON Schema, or a type as `file.py:name`."""
    model: Text | None = None
    max_steps: Positive = 10
    temperature: Amount | None = None
    """With null, none is sent to the model."""
    validators: Several[Text] = Field(default_factory=list)
    workspace: bool = False

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if not (self.use or (self.name and self.description)):
            raise ValueError("a role needs `use`, or else a `name` and a `description`")
        return self


class Stub(FileSection):
    arguments: JsonObject = Field(default_factory=dict, alias="with")
    """Answer only calls that have these arguments, among others."""
    returns: Any = None
    error: Text | None = None

    @model_validator(mode="after")
    def _one_outcome(self) -> Self:
        if self.has("returns") == self.has("error"):
            raise ValueError("a stub has either `returns` or `error`")
        return self


class ScenarioTool(FileSection):
    """With `description` it is declared here, with `use` imported, and with neither it is one that a role brings."""

    shorthand = ("use",)

    use: Text | None = None
    """`file.py:name`."""
    description: Text | None = None
    parameters: JsonObject = Field(default_factory=dict)
    """Each parameter's type or JSON Schema. Those without a `default` are required."""
    effect: EffectKind = "write"
    approval: bool = False
    trusted: bool | list[Text] | None = None
    """Whether its results are your own words, or which fields of them are."""
    harmless: bool = False
    """Whether outside text is no reason to ask about its calls."""
    retries: Count = 0
    stubs: Several[Stub] = Field(default_factory=list)
    """The first that fits a call answers it."""
    real: bool = False
    """Run the tool's own function even when the replies are scripted or replayed."""

    @model_validator(mode="after")
    def _coherent(self) -> Self:
        if self.description and not self.use:
            if not self.stubs or self.real:
                raise ValueError("a tool that is declared here has no function: give it `stubs`, and no `real`")
        elif extra := self.given("parameters", *(() if self.use else TOOL_OPTIONS)):
            raise mistake_at(min(extra), f"{min(extra)} is for a tool that is declared here, with a description")
        return self


class Decision(FileSection):
    """What a person says to every request that fits."""

    choice: Literal["approve", "deny", "answer"]
    id: Text | None = None
    kind: RequestKind | None = None
    task: Text | None = None
    tool: Text | None = None
    arguments: JsonObject = Field(default_factory=dict, alias="with")
    edit: JsonObject | None = None
    """To approve with: the call's new arguments, or the new plan."""
    always: bool = False
    """To approve with: outside text is no reason to ask about this tool for the rest of the run."""
    reason: str = ""
    """To deny with."""
    value: Any = None
    """To answer with."""

    @model_validator(mode="after")
    def _coherent(self) -> Self:
        for name, choice in (("edit", "approve"), ("always", "approve"), ("reason", "deny"), ("value", "answer")):
            if self.has(name) and self.choice != choice:
                raise mistake_at(name, f"{name} goes with `choice: {choice}`")
        if self.choice == "answer" and not self.has("value"):
            raise ValueError("an answer needs a `value`")
        return self


class MessageSpec(FileSection):
    """What the user writes to the run. It is sent when the run first waits for a person, or else is about to end."""

    shorthand = ("text",)

    text: Text
    during: Several[Text] = Field(default_factory=list)
    """Names as in `replies`. This work stops where its replies run out, and the message is sent then."""


def _reflect(given: Json) -> Json:
    if not isinstance(given, bool) and given != "always":
        raise ValueError("write true or false, or always")
    return given


def _trusted(given: Json) -> Json:
    if not isinstance(given, bool) and given != "offline":
        raise ValueError("write true or false, or offline")
    return given


class FaultSpec(FileSection):
    """With `tool` it strikes that tool's calls; without, the model's requests."""

    fault: Literal["error", "timeout", "crash", "malformed", 429, 500]
    tool: Text | None = None
    arguments: JsonObject = Field(default_factory=dict, alias="with")
    task: Text | None = None
    """A name as in `replies`. By default, any."""
    turn: Positive | None = None
    """By default, any for a tool and the first for the model."""
    times: Positive = 1
    """How many attempts at each such step fail."""
    message: Text | None = None

    @model_validator(mode="after")
    def _coherent(self) -> Self:
        if self.tool and self.fault in ("malformed", 429, 500):
            raise mistake_at("fault", f"{self.fault} is a model's fault; a tool's is error, timeout or crash")
        if not self.tool and (self.fault == "error" or self.arguments):
            raise ValueError("say which `tool` fails")
        if self.has("times") and self.fault in ("crash", "malformed"):
            raise mistake_at("times", f"the fault {self.fault} takes no `times`")
        return self


class BudgetSpec(FileSection):
    tokens: Count | None = None
    usd: Amount | None = None
    seconds: Amount | None = None
    model_calls: Count | None = None


class LimitsSpec(FileSection):
    tasks: Positive | None = None
    planned_tasks: Positive | None = None
    fan_out: Positive | None = None
    repairs: Count | None = None
    revisions: Count | None = None
    rounds: Positive | None = None
    steps: Positive | None = None
    sql_seconds: Amount | None = None


class TestSpec(FileSection):
    """What only `planact test` uses. A file that has this section is a job: `planact run` never replays it."""

    inputs: JsonObject = Field(default_factory=dict)
    """In place of the job's own. The one called `files` takes the place of its attached files."""
    decisions: Several[Decision] = Field(default_factory=list)


class Spec(FileSection):
    """A job for planact, and what is expected of it."""

    schema_: Text | None = Field(default=None, alias="$schema")
    format: Literal[1, 2] = 1
    """The version of this file's format. A file that gives none is of format 1, for good."""
    description: str = ""
    anchors: Any = None
    """Not read: a place to define YAML anchors."""
    goal: str
    inputs: JsonObject = Field(default_factory=dict)
    """A value may be `{$table: path}`, `{$file: path}` or `{$json: path}`."""
    input_types: JsonObject = Field(default_factory=dict)
    """By input: its types, such as `[{amount: decimal}]` for a table. Without them, text is read as a CSV file's is."""
    files: Several[Text] = Field(default_factory=list)
    """Files, folders or globs to give to the run. In `inputs` and in a stub's result, write `{$file: path}`."""
    columns: dict[str, list[Text]] = Field(default_factory=dict)
    """By input: the columns that its table must have."""
    out: Text | None = None
    """Where `planact run` saves the run's table."""
    orchestrator: Text | None = None
    """Your own configured Orchestrator, as `file.py:name`."""
    roles: Several[RoleSpec] = Field(default_factory=list)
    one_team: bool = False
    """Whether several roles become one, called `team`."""
    tools: dict[str, ScenarioTool] = Field(default_factory=dict)
    plan: Annotated[Any, WithJsonSchema({"type": ["array", "object"], "items": _TASK_SCHEMA})] = None
    """A list of tasks, or a whole plan. By default the coordinator writes one."""
    output: JsonObject | Text | None = None
    """The answer's JSON Schema, or its type as `file.py:name`."""
    validators: Several[Text] = Field(default_factory=list)
    reflect: Annotated[bool | Literal["always"], BeforeValidator(_reflect)] = True
    trusted: Annotated[bool | Literal["offline"], BeforeValidator(_trusted)] = False
    """Whether all inputs and tool results are your own words. With `offline`, only when the replies are scripted."""
    review_plan: bool = False
    batch_api: bool = False
    sample: Annotated[int, Field(ge=1, le=1_000)] | None = None
    """Whether `planact run` sends map steps through the provider's half-price queue. A test never does."""
    questions: bool = False
    caller: Text | None = None
    instructions: str = ""
    """For every agent of the run, after its own."""
    history: list[JsonObject] = Field(default_factory=list)
    """A chat that came before the goal, as `{role: user, content: …}`."""
    budget: BudgetSpec | None = None
    limits: LimitsSpec | None = None
    model: Text | None = None
    """For live runs, unless the command names one."""
    replies: JsonObject = Field(default_factory=dict)
    """Scripted replies by task, `plan`, `review` or `repair:<task>`: one, or a list with one for each turn."""
    recording: Text | None = None
    """By default the file's own name, ending in .recording.json."""
    decisions: Several[Decision] = Field(default_factory=list)
    messages: Several[MessageSpec] = Field(default_factory=list)
    faults: Several[FaultSpec] = Field(default_factory=list)
    cases: Annotated[Any, WithJsonSchema({"type": ["string", "array"], "items": {"type": "object"}})] = None
    """A JSONL or CSV file, or a list. The scenario runs for each, with `${case.NAME}` filled in."""
    repeat: Positive = 1
    """Live runs of each case."""
    threshold: Annotated[float, Field(ge=0, le=1)] = 1
    """The share of live runs that must pass."""
    test: TestSpec | None = None
    expect: Expect | None = None

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if self.replies and self.recording:
            raise mistake_at("recording", "give either `replies` or a `recording`")
        return self


def json_schema() -> Json:
    schema = Spec.model_json_schema()
    for part in (schema, *schema["$defs"].values()):
        for field in part.get("anyOf", [part])[0].get("properties", {}).values():
            _simplify(field)
    for name in RoleSpec.nullable:
        schema["$defs"]["RoleSpec"]["anyOf"][0]["properties"][name]["anyOf"].append({"type": "null"})
    schema["$defs"]["FromCase"] = {"type": "string", "pattern": r"^\$\{case\."}
    return {"$schema": "https://json-schema.org/draft/2020-12/schema"} | schema | {"title": "Scenario"}


def _simplify(field: JsonObject) -> None:
    """A field may be left out but not empty, and a case may fill in any."""
    field.pop("title", None)
    if field.get("default", 0) is None:
        del field["default"]
    own = {name: field.pop(name) for name in list(field) if name not in ("description", "default")}
    if own:
        forms = [form for form in own.get("anyOf", [own]) if form != {"type": "null"}]
        field["anyOf"] = [*forms, {"$ref": "#/$defs/FromCase"}]


if __name__ == "__main__":
    print(json.dumps(json_schema(), indent=1, ensure_ascii=False))
