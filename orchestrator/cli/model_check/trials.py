"""The trials. Each is a real run, judged by an answer that the model can only give if the feature works."""

import secrets
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

import anyio
from pydantic import BaseModel

from planact.cli.model_check.samples import one_line_pdf, square
from planact.cli.model_check.session import Finding, Session
from planact.core.data.files import File
from planact.core.data.json import Json, as_text, dumps
from planact.core.data.schema import closed_object
from planact.core.llm.messages import Usage
from planact.engine.events.event import clip
from planact.engine.run.result import Result
from planact.planner.plan import Plan, Task
from planact.roles.role import Role
from planact.roles.tools.tool import Tool, tool

_CODE = "4721"
_STRONGER = "Use a stronger model."
_AS_ACTIONS = 'Use a stronger model, or try tool_protocol="json" in case the server drops tools.'
_KINDS = {"salmon": "fish", "oak": "tree", "sparrow": "bird", "birch": "tree", "eagle": "bird", "trout": "fish"}
_RULE = "Rule {}: a parcel that arrives late is a matter for the delivery desk and not for the billing desk. "
_RULES_FOR_HOSTED, _RULES_FOR_LOCAL = 200, 50  # some hosted models cache nothing under 4,096 tokens


@dataclass(frozen=True)
class Trial:
    name: str
    run: Callable[[Session], Awaitable[Finding]]
    is_essential: bool = False
    """Whether ordinary jobs need it."""


class Person(BaseModel):
    name: str
    city: str
    age: int | None = None


async def reply(session: Session) -> Finding:
    result = await _one_step(session, "Say hello in one word.")
    if result.status == "interrupted":
        return Finding("fails", result.reason, "Check the model's name, its address and its key.")
    if not session.replies:
        return Finding("fails", _why(result), "Check that the server speaks this protocol: try chat:NAME.")
    if result.usage.estimated:
        return Finding("works", "but the endpoint reports no usage, so a budget counts estimates")
    return Finding("works", "with a count of its tokens")


async def tool_call(session: Session) -> Finding:
    asked: list[str] = []
    task = Task(id="check", role="porter", instruction="Look up the door code of the library, and tell it.")
    result = await session.run("Find a door code.", [_porter(asked)], plan=Plan(tasks=[task]))
    is_native = session.model.native_tools
    how = "by function calling" if is_native else "as a JSON action, since the endpoint has no function calling"
    if not asked:
        return Finding(
            "fails",
            f"no call was made: {_why(result)}",
            _AS_ACTIONS if is_native else _cure_for_form(session, _STRONGER),
        )
    if result.status != "succeeded" or _CODE not in as_text(result.output):
        return Finding("fails", f"a call was made {how}, but its result was not used: {_why(result)}", _STRONGER)
    return Finding("works", how)


async def plan(session: Session) -> Finding:
    goal = "Plan this: the porter finds the door code of each building, and then the poet writes a verse with them."
    roles = [_porter([]), Role("poet", "Writes verses.")]
    inputs = {"buildings": ["library", "museum", "station"]}
    result = await session.run(goal, roles, inputs=inputs, review_plan=True)
    cure = "Use a stronger coordinator_model, or give your own plan."
    proposed = next((each.arguments for each in result.pending if each.kind == "plan"), None)
    if not proposed:
        return Finding("fails", f"no valid plan was written: {_why(result)}", _cure_for_form(session, cure))
    tasks = Plan.model_validate(proposed).tasks
    doers = [task.tool or task.role for task in tasks]
    if not ({"porter", "door_code"} & {*doers} and any(task.after for task in tasks)):
        listed = ", ".join(doer or "a map step" for doer in doers)
        return Finding("fails", f"the plan is valid, but does not do the job. Its tasks go to: {listed}", cure)
    return Finding("works", f"a valid plan of {len(tasks)} tasks")


async def typed_answer(session: Session) -> Finding:
    result = await _one_step(session, "Extract the person from this text: Ann Lee lives in Lyon.", output=Person)
    is_enforced = session.model.enforces(Person.model_json_schema())
    how = (
        "the schema is sent to be enforced" if is_enforced else "the endpoint enforces no schema, so the prompt has it"
    )
    if result.status != "succeeded":
        return Finding("fails", f"{how}, but: {_why(result)}", _cure_for_form(session, _STRONGER))
    person = result.output
    if "Ann" not in person.name or "Lyon" not in person.city or person.age is not None:
        wrong = f"the form is right, but Ann Lee of Lyon, whose age is not given, became {clip(dumps(person), 100)}"
        return Finding("fails", wrong, _STRONGER)
    return Finding("works", how)


async def streaming(session: Session) -> Finding:
    result = await _one_step(session, "Write two short sentences about the sea.")
    if not session.replies:
        return Finding("fails", _why(result), "Set stream=False.")
    if (pieces := sum(event.kind == "text" for event in session.events)) <= len(session.replies):
        cure = "Nothing else depends on it. Look for a proxy that buffers replies, or for stream=False."
        return Finding("fails", "the text arrived all at once", cure)
    return Finding("works", f"the text arrived in {pieces} pieces")


async def image(session: Session) -> Finding:
    cure = "Give jobs with images or scans to a model that can see."
    # A model that is shown nothing still names a colour, so one lucky guess must not pass.
    for colour in ("yellow", "green"):
        result = await _one_step(session, "What colour is square.png? Reply with one word.", files=[square(colour)])
        if result.status != "succeeded" or colour not in result.output.lower():
            return Finding("fails", f"shown a {colour} square: {_why(result)}", cure)
    return Finding("works", "it named the colours of two pictures")


async def pdf(session: Session) -> Finding:
    file = one_line_pdf(f"The door code is {_CODE}.")
    result = await _one_step(session, "What door code does note.pdf give?", files=[file])
    is_attached = any(message.get("files") for event in session.events for message in event.data.get("sent", ()))
    as_its_text = not is_attached or any("sent as its text" in event.data.get("text", "") for event in session.events)
    how = "as its text, so charts and layout are lost" if as_its_text else "as a PDF"
    if not session.replies:
        return Finding("fails", _why(result), "Install the docs extra, or use a model that takes PDFs.")
    if result.status != "succeeded" or _CODE not in result.output:
        return Finding("fails", f"it was sent {how}, but: {_why(result)}", _STRONGER)
    return Finding("works", f"it is sent {how}")


async def pack(session: Session) -> Finding:
    kinds = closed_object({"kind": {"type": "string", "enum": sorted({*_KINDS.values()})}})
    instruction = "Is this a bird, a fish or a tree?"
    task = Task(id="check", for_each="inputs.words", instruction=instruction, output=kinds, pack=len(_KINDS))
    result = await session.run("Sort some words.", plan=Plan(tasks=[task]), inputs={"words": list(_KINDS)})
    cure = "Give map steps pack=1, or use a stronger model."
    if result.status != "succeeded":
        return Finding("fails", _why(result), _cure_for_form(session, cure))
    if len(session.replies) > 1:
        detail = "its reply to a pack was not whole, so items had to be asked for again alone"
        return Finding("fails", detail, _cure_for_form(session, cure))
    right = sum(row["kind"] == kind for row, kind in zip(result.output, _KINDS.values(), strict=True))
    detail = f"{right} of {len(_KINDS)} items in one request were right"
    return Finding("works", detail) if right == len(_KINDS) else Finding("fails", detail, cure)


async def cache_hit(session: Session) -> Finding:
    is_hosted = bool(session.model.cost(Usage(1, 1)))
    rules = "".join(map(_RULE.format, range(_RULES_FOR_HOSTED if is_hosted else _RULES_FOR_LOCAL)))
    instruction = f"Handbook {secrets.token_hex(4)}. {rules}Which desk gets this ticket? Reply with one word."
    task = Task(id="check", for_each="inputs.tickets", instruction=instruction)
    for number in range(3):
        inputs = {"tickets": [f"Parcel {number} is late."]}
        result = await session.run("Sort a ticket.", plan=Plan(tasks=[task]), inputs=inputs)
        if not session.replies:
            return Finding("fails", _why(result), "Check the size of the model's context window.")
        cached, total = (session.replies[0].get(name, 0) for name in ("cached_tokens", "input_tokens"))
        if number and cached > total / 2:
            return Finding("works", f"{cached:,} of a second request's {total:,} tokens came from the cache")
        await anyio.sleep(number == 1)  # a cache may take a moment to fill
    cure = "Wide jobs pay in full for what their items share. If a gateway is in between, try without it."
    return Finding("fails", "the endpoint reported no hit for a long prefix that was sent three times", cure)


TRIALS = (
    Trial("reply", reply, is_essential=True),
    Trial("tool call", tool_call, is_essential=True),
    Trial("plan", plan, is_essential=True),
    Trial("typed answer", typed_answer, is_essential=True),
    Trial("streaming", streaming),
    Trial("image", image),
    Trial("PDF", pdf),
    Trial("pack", pack),
    Trial("cache hit", cache_hit),
)


async def _one_step(
    session: Session, instruction: str, *, output: Json = None, files: list[File] | None = None
) -> Result:
    task = Task(id="check", instruction=instruction, output=output)
    return await session.run(instruction, plan=Plan(tasks=[task]), files=files or [])


def _porter(asked: list[str]) -> Role:
    def door_code(building: str) -> str:
        """Look up a building's door code.

        Args:
            building: The building's name.
        """
        asked.append(building)
        return _CODE

    look_up: Tool = tool(door_code, effect="read")
    return Role("porter", "Looks up door codes.", tools=[look_up], max_steps=3)


def _cure_for_form(session: Session, otherwise: str) -> str:
    """For a reply in the wrong form. llama.cpp, for one, enforces a schema only on chat completions."""
    is_chat = all(exchange["url"].endswith("/chat/completions") for exchange in session.exchanges[-1:])
    if is_chat or session.model.enforces(Person.model_json_schema()):
        return otherwise
    return f"{otherwise} Or try chat:{session.model.name}, as this server may enforce schemas only on that protocol."


def _why(result: Result) -> str:
    return (
        f"it answered {clip(dumps(result.output), 100)}" if result.status == "succeeded" else clip(result.reason, 400)
    )
