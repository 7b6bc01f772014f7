"""The user's words in a recording of the first release, which kept them only inside its prompts.

The patterns are that release's prompts, so they never change. What the prompts do not show exactly is left out.
"""

import re
from collections.abc import Iterator, Mapping, Sequence

from planact.core.data.json import JsonObject, loads
from planact.core.journal import keys
from planact.engine.config import Config
from planact.roles.builtin_text import BuiltInRole
from planact.roles.role import Role
from planact.roles.tools.tool import Tool
from planact.roles.tools.workspace_tools import RESERVED_NAMES
from planact.scenario.replay.recording import Recording
from planact.scenario.replay.user_words import ANSWER_TYPE, GOAL, INPUTS, ROLES, Words, outline

_END = r"(?=\n\n# |\n<(?:offered|reply schema) |\Z)"
_SPECIALIST = re.compile(r"<system>\nYou are the specialist '(.*?)'\. (.*?)\n\nDo your task[^\n]*(.*?)\n<user>\n", re.S)
_OFFER = re.compile(r"^<offered (\S+)>\n(.*?)\n(\{[^\n]*\})$", re.S | re.M)
_ANSWER_TYPE = re.compile(r"^# (?:`answer` must fit|The final answer will have) this JSON Schema\n(.*)", re.M)
_TEAM = re.compile(r"^# The team\n(.*?)\n<user>\n", re.S | re.M)
_TEAM_TOOL = re.compile(r"(  tool|- tool of no specialist,) ([^(]+)\(.*?\)(?: -> (?:\{.*?\}|\S+))?: (.*)")


def words_in(recording: Recording, config: Config, now: Mapping[str, Words]) -> dict[str, str]:
    found: dict[str, str] = {}
    for key, exchange in recording.replies.items():
        if keys.turn_number(key) == 1 and not keys.is_summary(key):
            for label, text in _in_prompt(key, "\n".join(exchange.prompt), recording, config, now):
                found.setdefault(label, text)
    return found


def _in_prompt(
    key: str, prompt: str, recording: Recording, config: Config, now: Mapping[str, Words]
) -> Iterator[tuple[str, str]]:
    scope, roles = keys.parse(key), {role.name: role for role in config.roles}
    if (goal := _section(prompt, "Goal", now[GOAL].text)) is not None:
        yield GOAL, goal
    inputs = re.findall(r"^input:(.*)", prompt, re.M)
    if not re.search(r"first [\d,]+ of |are not shown\)", prompt) and "[" not in scope.name:
        yield INPUTS, "\n".join(inputs)
    if scope.kind in (keys.WorkKind.PLAN, keys.WorkKind.REVIEW):
        yield ANSWER_TYPE, outline(loads(match[1])) if (match := _ANSWER_TYPE.search(prompt)) else ""
    own = now.get(label := f"the instruction of task {keys.without_item(scope.name)}")
    if own and scope.version == 1 and "${" not in own.text and (text := _section(prompt, "Your task", own.text)):
        yield label, text
    if (match := _SPECIALIST.match(prompt)) and match[1] in roles:
        yield from _of_specialist(roles[match[1]], match[2], match[3], prompt, recording, now)
    elif match := _TEAM.search(prompt):
        yield from _of_team(match[1], config, now)


def _section(prompt: str, title: str, expected: str) -> str | None:
    """The expected text is tried first, since it may hold what looks like the next heading."""
    match = re.search(rf"^# {title}\n({re.escape(expected)}|.*?){_END}", prompt, re.S | re.M)
    return match[1] if match else None


def _of_specialist(
    role: Role, description: str, rest: str, prompt: str, recording: Recording, now: Mapping[str, Words]
) -> Iterator[tuple[str, str]]:
    if now[label := f"the description of {role.name}"].text:
        yield label, description
    toolsets = [each for name, each in recording.toolsets.items() if name.rpartition("/")[0] == role.name]
    rest = rest.removesuffix("\n".join(filter(None, (toolset.notes for toolset in toolsets)))).strip()
    if isinstance(role, BuiltInRole) and role.built_in_instructions:
        rest = rest.partition("\n\n")[2]
    label, has_toolsets = f"the instructions of {role.name}", not all(isinstance(each, Tool) for each in role.tools)
    notes_follow = has_toolsets and rest.startswith(now[label].text) and not toolsets
    yield label, now[label].text if notes_follow else rest
    offers = [offer for offer in _OFFER.findall(prompt) if offer[0] not in RESERVED_NAMES]
    if not has_toolsets and not isinstance(role, BuiltInRole):
        yield f"the tools of {role.name}", "\n".join(sorted(name for name, _, _ in offers))
    for name, text, parameters in offers:
        yield from _of_tool(role.tools, role.name, name, text, loads(parameters), now)


def _of_team(team: str, config: Config, now: Mapping[str, Words]) -> Iterator[tuple[str, str]]:
    owner, names, roles = "no role", [], {role.name: role for role in config.roles}
    for line in team.splitlines():
        if tool := _TEAM_TOOL.fullmatch(line):
            role = roles.get(owner) if tool[1] == "  tool" else None
            yield from _of_tool(
                role.tools if role else config.tools, role.name if role else "no role", tool[2], tool[3], None, now
            )
        elif member := re.fullmatch(r"- ([\w .-]+): (.*)", line):
            names.append(owner := member[1])
            if (own := now.get(label := f"the description of {owner}")) and own.text and "\n" not in own.text:
                yield label, member[2]
    if not any("\n" in role.description for role in roles.values()):
        yield ROLES, "\n".join(names)


def _of_tool(
    tools: Sequence[object], owner: str, name: str, text: str, schema: JsonObject | None, now: Mapping[str, Words]
) -> Iterator[tuple[str, str]]:
    """A tool is unchanged if that release would describe it as recorded, though today's says more of it."""
    described, typed = (f"the {part} of the tool {name} of {owner}" for part in ("description", "parameters"))
    if described in now:
        then = next(tool.first_spec for tool in tools if isinstance(tool, Tool) and tool.name == name)
        yield described, now[described].text if then.description.split() == text.split() else text
        if schema and outline(schema) != outline(then.parameters):
            yield typed, outline(schema)
