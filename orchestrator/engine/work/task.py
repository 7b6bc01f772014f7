"""A task: a direct call of a tool, the work of a specialist or a team, a query or a map step."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial

from planact.core.data.json import Json, jsonable
from planact.core.journal import keys
from planact.core.journal.outcomes import Done, done
from planact.core.llm.messages import ToolCall
from planact.core.stops import Interrupted, Waiting
from planact.core.tables.types import types_of_schema
from planact.engine.work.environment import Environment
from planact.engine.work.sql_task import perform_sql, query_tools
from planact.planner import references
from planact.planner.nodes import Node, TaskState
from planact.planner.plan import TaskKind, kind_of, shape_of
from planact.planner.tasks.attachments import attach_for_task
from planact.planner.tasks.task_prompt import task_page
from planact.planner.types import with_ids_as_text
from planact.reflection.checks import check_claims, check_output
from planact.roles.agent.conversation import CodeChanged
from planact.roles.agent.loop import Agent, AgentInput, AgentLoop
from planact.roles.human_requests import approvals_of
from planact.roles.tools.context import Call
from planact.roles.tools.execution import call_tool
from planact.roles.tools.workspace_tools import READING_TOOLS, write_artifact
from planact.roles.work_context import Failure, WorkContext

_DIRECT_CALL_ROOM = 8_000


async def perform_task(env: Environment, node: TaskState) -> Done:
    if node.inner:
        return await _hand_back(env.of_team(node))
    match kind_of(node.task):
        case TaskKind.SQL:
            return await perform_sql(env, node)
        case TaskKind.CALL:
            try:
                return await _call(env, env.context(node.scope, node), node)
            except Waiting:
                await _ask_about_later_writes(env, node)
                raise
    return await _delegate(env, env.context(node.scope, node), node)


async def _ask_about_later_writes(env: Environment, node: TaskState) -> None:
    """A reply's writes are made in turn, but after outside text a person is to see them all at once."""
    requests = approvals_of(env.journal, keys.direct_call(node.scope))
    if node.direct in (None, "read") or not any("reply" in request.data for request in requests):
        return

    async def not_yet() -> None:
        raise Waiting("an earlier call has not run yet")

    write = node.top
    while writes := [other for other in write.dependents if other.direct not in (None, "read")]:
        write = writes[0]
        env.start(write.scope, write, {"tool": write.task.worker})
        with suppress(Waiting, Failure):
            await _call(env, env.context(write.scope, write), write, not_yet)


async def _call(
    env: Environment, unit: WorkContext, node: TaskState, my_turn: Callable[[], Awaitable[None]] | None = None
) -> Done:
    task = node.task
    try:
        tool = env.roster.tool_for(task)
        arguments = references.resolve(task.arguments, env.graph.lookup(node))
        call = ToolCall(tool.name, with_ids_as_text(task.arguments, arguments, tool.parameters.schema))
    except LookupError as error:
        raise Interrupted(f"Task {node.id!r} cannot run here: {error}. Resume with the run's own tools.") from None
    except references.Unresolved as error:
        raise Failure(str(error)) from None
    key, role = keys.direct_call(unit.scope), env.roster.role_for(task)
    row = (await call_tool(unit, {tool.name: tool}, call, key, role=role, room=_DIRECT_CALL_ROOM, my_turn=my_turn)).data
    if not row["ok"]:
        raise Failure(row["error"], final=row.get("refused", False))
    if row.get("withheld"):
        raise Failure(row["data"], final=True)
    try:
        check_claims(unit, task, [Call(tool.name, call.arguments, True, row["data"])])
        await check_output(row["data"], shape_of(task), (), ())
    except ValueError as error:
        raise Failure(f"The tool's result was not accepted: {error}") from None
    return Done(type="done", status="succeeded", output_at=key)


async def _delegate(env: Environment, unit: WorkContext, node: TaskState) -> Done:
    task = node.task
    if (specialist := env.roster.specialists.get(task.role or "")) is None:
        raise Interrupted(f"Task {task.id!r} needs the role {task.role!r}. Resume with the run's own roles.")
    if task.role in env.roster.teams:
        raise CodeChanged(
            f"The role of the unfinished task {node.name!r} has become a team. Restore it, or start that task afresh "
            "with resume(…, restart=True) or `planact resume --restart`."
        )
    role = specialist.role
    shape = shape_of(task) or specialist.shape or env.share_of_answer(node)
    asks_for_json = shape is not None and shape.schema != {"type": "string"}

    async def accept(answer: Json, calls: list[Call]) -> Json:
        check_claims(unit, task, calls)
        return await check_output(answer, shape, role.validators, calls)

    writes = role.workspace or task.writes or write_artifact.name in task.must_call
    to_read = unit.view.inherited() or unit.view.files()
    reads = writes or to_read or any(tool.name in task.must_call for tool in READING_TOOLS)
    steps, model = env.job.limits.steps or role.max_steps, env.model(role.model)
    page = task_page(env.history, node, unit, shape if asks_for_json else None)
    await attach_for_task(page, unit, env.graph, node, model, specialist.tools.values())
    queries = [tool for tool in query_tools(env, node) if tool.name not in specialist.tools]
    is_the_answer = isinstance(node, Node) and env.plan.verdict.is_answered_by(node)
    agent_input = AgentInput(
        page,
        accept,
        shape.schema if shape and asks_for_json else None,
        [*(READING_TOOLS if reads else ()), *([write_artifact] if writes else ()), *queries],
        streams=True,
        objector=partial(env.objection_to, task=node) if is_the_answer else None,
    )
    agent = Agent(role.name, specialist.system, model, specialist.tools, steps, role.temperature, specialist.setup)
    loop = AgentLoop(unit, agent, agent_input)
    outcome = done(await loop.run(), loop.gap)
    if asks_for_json and shape and task.output is None:  # A later process may not have the role that gave the type.
        outcome["types"] = types_of_schema(shape.schema)
    return outcome


async def _hand_back(team: Environment) -> Done:
    """The team has ended. An answer that falls short is a result with a gap."""
    verdict, ending = team.plan.verdict, team.plan.verdict.ending
    assert ending is not None
    is_partial_answer = ending.status == "partial" and verdict.has_answer and ending.output is not None
    if ending.status != "succeeded" and not is_partial_answer:
        raise Failure(ending.reason, final=ending.status == "cancelled")
    check = team.checks.check if verdict.last_tasks_answer else team.checks.parse
    try:
        return done(await check(jsonable(ending.output)), ending.reason if is_partial_answer else None)
    except ValueError as error:
        raise Failure(f"The team's answer was not accepted: {error}") from None
