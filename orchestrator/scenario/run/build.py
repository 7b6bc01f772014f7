"""From a scenario's roles, tools and options to an Orchestrator and a job."""

from dataclasses import replace
from typing import Any

from planact.api.built_in_roles import BUILT_IN, built_in_roles
from planact.api.each_row import as_one_team
from planact.api.imports import declared_team, load_object
from planact.api.orchestrator import Orchestrator, runtime_of, variant
from planact.api.run_options import RunOptions
from planact.core.budget import Budget, Limits
from planact.core.data.json import Json, JsonObject, dumps
from planact.core.errors import ConfigError, unknown
from planact.models.http.endpoint import OFFLINE
from planact.roles.builtin.common.role_options import RoleOptions, with_options
from planact.roles.role import Role, as_tools
from planact.roles.tools.tool import Tool, Toolset
from planact.scenario.file.inputs import Data, missing_columns
from planact.scenario.file.load import Scenario
from planact.scenario.file.spec import TOOL_OPTIONS, RoleSpec, ScenarioTool
from planact.scenario.replay.secrets import STAND_IN
from planact.scenario.replay.toolset_replay import never_called

_TYPES = ("string", "number", "integer", "boolean", "array", "object")


def orchestrator_of(scenario: Scenario, *, live: bool, team: Orchestrator | None = None) -> Orchestrator:
    """With its models still as the user named them. Only a live run is held to the environment's budget and limits.

    `team` is the one that the scenario names, if that is at hand.
    """
    OFFLINE.set(not live)
    spec = scenario.spec
    if team:
        base = team
        spec = spec.model_copy(update={"orchestrator": None, "roles": [], "tools": {}})
    else:
        base = Orchestrator() if live else Orchestrator(budget=Budget(), limits=Limits())
    if spec.orchestrator:
        with scenario.at("orchestrator"):
            found = [e for e in declared_team(spec.orchestrator, scenario.folder) if isinstance(e, Orchestrator)]
            if len(found) != 1:
                raise ConfigError(f"{spec.orchestrator} must be one Orchestrator; name it as file.py:name.")
            base = found[0]
    tools: dict[str, Tool] = {}
    for name, entry in spec.tools.items():
        if entry.use or entry.description:
            with scenario.at("tools", name):
                tools[name] = _tool(scenario, name, entry)
    config = runtime_of(base).config
    roles = list(config.roles)
    for number, role in enumerate(spec.roles):
        with scenario.at("roles", number):
            roles += _roles(scenario, role, tools)
    assigned = {name for role in spec.roles for name in role.tools}
    with scenario.at("roles"):
        return variant(
            base,
            model=spec.model or config.model,
            roles=as_one_team(roles, config.tools) if spec.one_team else roles,
            trusted=config.trusted or spec.trusted is True,
            tools=(*config.tools, *(tool for name, tool in tools.items() if name not in assigned)),
            budget=Budget(**spec.budget.given()) if spec.budget else config.budget,
            limits=replace(config.limits, **(spec.limits.given() if spec.limits else {})),
        )


def options_of(scenario: Scenario) -> RunOptions:
    """For a test."""
    return _options(Data.of_test(scenario))


def job_options(data: Data, *, live: bool = True) -> RunOptions:
    """For a run that counts. It must not go on with a stand-in where a secret was."""
    scenario, spec = data.scenario, data.scenario.spec
    if live:
        for name in data.lacking_secrets():
            cure = f"give it to the run, as in --input {name}=…"
            raise scenario.mistake(f"a secret was kept out of the input {name!r}: {cure}", "inputs", name)
        if STAND_IN in dumps(spec.plan):
            raise scenario.mistake(f"the plan has {STAND_IN} in place of a secret: refer to an input there.", "plan")
    options = _options(data)
    for name, problem in missing_columns(scenario, options["inputs"] or {}):
        raise scenario.mistake(problem, "columns", name)
    options["batch_api"] = spec.batch_api
    return options


def _options(data: Data) -> RunOptions:
    scenario, spec = data.scenario, data.scenario.spec
    with scenario.at("validators"):
        validators = [scenario.function(reference) for reference in spec.validators]
    with scenario.at("output"):
        output = load_object(spec.output, scenario.folder) if isinstance(spec.output, str) else spec.output
    inputs, files = data.read()
    return RunOptions(
        inputs=inputs,
        files=files,
        plan=scenario.plan(),
        output=output,
        validators=validators,
        reflect=spec.reflect,
        review_plan=spec.review_plan,
        sample=spec.sample,
        questions=spec.questions,
        caller=spec.caller,
        instructions=spec.instructions,
        history=spec.history,
    )


def _roles(scenario: Scenario, spec: RoleSpec, tools: dict[str, Tool]) -> list[Role]:
    options: Any = spec.given(*RoleOptions.__annotations__)
    if spec.tools:
        options["tools"] = [_named_tool(scenario, name, tools) for name in spec.tools]
    if spec.validators:
        options["validators"] = [scenario.function(reference) for reference in spec.validators]
    if spec.output:
        options["output"] = load_object(spec.output, scenario.folder) if isinstance(spec.output, str) else spec.output
    if spec.use in BUILT_IN:
        return built_in_roles(spec.use, spec.path, spec.options | options, scenario.folder)
    if spec.path or spec.options:
        raise ConfigError("`path` and `options` are for built-in roles.")
    if spec.use is None:
        return [Role(**options)]
    if not {":", "."} & set(spec.use):
        raise ConfigError(f"{unknown('built-in role', spec.use, BUILT_IN)} (Your own is written file.py:name.)")
    found = declared_team(spec.use, scenario.folder)
    if not all(isinstance(role, Role) for role in found):
        raise ConfigError(f"{spec.use} is a whole Orchestrator: give it as `orchestrator`.")
    return [with_options(role, options) if options else role for role in found if isinstance(role, Role)]


def _named_tool(scenario: Scenario, name: str, tools: dict[str, Tool]) -> Tool | Toolset:
    if name in tools:
        return tools[name]
    if ":" not in name:
        raise ConfigError(f"{unknown('tool', name, tools)} (Declare it under `tools`, or write file.py:name.)")
    found = load_object(name, scenario.folder)
    return found if isinstance(found, Toolset) else as_tools([scenario.function(name)])[0]


def _tool(scenario: Scenario, name: str, spec: ScenarioTool) -> Tool:
    options = spec.given(*TOOL_OPTIONS)
    if spec.use:
        found: Any = as_tools([scenario.function(spec.use)])[0]
        tool: Tool = replace(found, name=name, **options | spec.given("description"))
        return tool
    properties = {parameter: _parameter(schema) for parameter, schema in spec.parameters.items()}
    required = [parameter for parameter, schema in properties.items() if "default" not in schema]
    schema = {"type": "object", "properties": properties, "required": required, "additionalProperties": False}
    return Tool.from_schema(name, spec.description or "", schema, never_called, **options)


def _parameter(schema: Json) -> JsonObject:
    if isinstance(schema, dict):
        return schema
    if schema not in _TYPES:
        raise ConfigError(unknown("type", str(schema), _TYPES))
    return {"type": schema}
