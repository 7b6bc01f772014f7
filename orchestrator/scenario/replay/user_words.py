"""What the user wrote that reaches a prompt. A recording keeps it, so that a replay can tell when it has changed.

Whole prompts are never compared: most of their text is planact's own, which any release may change.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from planact.core.data.json import Json, dumps
from planact.core.data.schema import Shape
from planact.core.data.schema_outline import outline
from planact.engine.config import Config
from planact.engine.job import Job
from planact.planner.plan import record_of
from planact.roles.builtin_text import is_built_in, users_description, users_instructions
from planact.roles.role import Role
from planact.roles.team import with_members
from planact.roles.tools.tool import Tool
from planact.scenario.replay.secrets import without_secrets

GOAL, INPUTS, ANSWER_TYPE, ROLES = "the goal", "the inputs", "the answer's type", "the roles"
_CHECKS = ("done_when", "must_call", "writes")


@dataclass(frozen=True)
class Words:
    text: str
    role: str | None = None
    """Set if only this role's tasks see them, apart from those who plan."""
    task: str | None = None


def words_of(config: Config, job: Job) -> dict[str, Words]:
    """By what they are, such as "the instructions of clerk"."""
    inputs = without_secrets(job.inputs, config.redact)
    words = {
        GOAL: Words(job.goal),
        INPUTS: Words("\n".join(f"{name}: {dumps(value)}" for name, value in inputs.items())),
        ANSWER_TYPE: Words(outline(job.output)),
        ROLES: Words("\n".join(role.name for role in with_members(config.roles)), role=""),
    }
    for role in with_members(config.roles):
        words |= {label: Words(text, role.name) for label, text in _of_role(role)}
    words |= {label: Words(text, "") for label, text in _of_tools("no role", config.tools)}
    for task in job.plan.tasks if job.plan else ():
        words[f"the instruction of task {task.id}"] = Words(task.instruction, task=task.id)
        checks = {name: value for name, value in record_of(task).items() if name in _CHECKS}
        words[f"the checks of task {task.id}"] = Words(f"{dumps(checks)}\n{outline(task.output)}".strip(), task=task.id)
    texts = without_secrets([each.text for each in words.values()], config.redact)
    return {label: Words(text, each.role, each.task) for (label, each), text in zip(words.items(), texts, strict=True)}


def _of_role(role: Role) -> Iterator[tuple[str, str]]:
    yield f"the description of {role.name}", users_description(role)
    yield f"the instructions of {role.name}", users_instructions(role)
    yield f"the output type of {role.name}", outline(role.output and Shape(role.output).schema)
    yield from _of_tools(role.name, role.tools)


def _of_tools(owner: str, entries: Json) -> Iterator[tuple[str, str]]:
    """A toolset's are left out: a replay takes them from the recording."""
    tools = [entry for entry in entries if isinstance(entry, Tool) and not is_built_in(entry)]
    yield f"the tools of {owner}", "\n".join(sorted(tool.name for tool in tools))
    for tool in tools:
        yield f"the description of the tool {tool.name} of {owner}", tool.description
        yield f"the parameters of the tool {tool.name} of {owner}", outline(tool.parameters.schema)
