"""The user's words in a recording of the first release, which kept them only inside its prompts.

The patterns are that release's prompts, so they never change. What the prompts do not show exactly is left out.
"""

import re
from collections.abc import Iterator, Sequence

import docstring_parser

from planact.core.data.json import JsonObject, loads
from planact.core.data.schema_outline import outline
from planact.core.journal import keys
from planact.migrations.migration import Today
from planact.roles.builtin_text import BuiltInRole
from planact.roles.role import Role
from planact.roles.tools.docstrings import read_docstring
from planact.roles.tools.signatures import docstring_of
from planact.roles.tools.tool import Tool

_Words = Iterator[tuple[str, str]]
"""Each label, such as "the goal", with the text that the recording shows for it."""

_END = r"(?=\n\n# |\n<(?:offered|reply schema) |\Z)"
_SPECIALIST = re.compile(r"<system>\nYou are the specialist '(.*?)'\. (.*?)\n\nDo your task[^\n]*(.*?)\n<user>\n", re.S)
_OFFER = re.compile(r"^<offered (\S+)>\n(.*?)\n(\{[^\n]*\})$", re.S | re.M)
_ANSWER_TYPE = re.compile(r"^# (?:`answer` must fit|The final answer will have) this JSON Schema\n(.*)", re.M)
_TEAM = re.compile(r"^# The team\n(.*?)\n<user>\n", re.S | re.M)
_TEAM_TOOL = re.compile(r"(  tool|- tool of no specialist,) ([^(]+)\(.*?\)(?: -> (?:\{.*?\}|\S+))?: (.*)")
_INLINE_ARGS = re.compile(r"(?<=\S)[ \t]+Args:[ \t]+(?=\w+:)")
_WORKSPACE_TOOLS = {"ask_user", "list_artifacts", "read_artifact", "search_artifacts", "write_artifact"}


def add_words(recording: JsonObject, today: Today) -> None:
    words = recording.setdefault("words", {})
    for key, exchange in recording.get("replies", {}).items():
        if keys.turn_number(key) == 1 and not keys.is_summary(key):
            prompt = "\n".join(exchange.get("prompt", ()))
            for label, text in (*_of_job(key, prompt, today), *_of_roles(prompt, recording, today)):
                words.setdefault(label, text)


def _of_job(key: str, prompt: str, today: Today) -> _Words:
    scope = keys.parse(key)
    if (goal := _section(prompt, "Goal", today.words["the goal"])) is not None:
        yield "the goal", goal
    is_cut = re.search(r"first [\d,]+ of |are not shown\)", prompt)
    if not is_cut and "[" not in scope.name:
        yield "the inputs", "\n".join(re.findall(r"^input:(.*)", prompt, re.M))
    if scope.kind in (keys.WorkKind.PLAN, keys.WorkKind.REVIEW):
        match = _ANSWER_TYPE.search(prompt)
        yield "the answer's type", outline(loads(match[1])) if match else ""
    label = f"the instruction of task {keys.without_item(scope.name)}"
    instruction = today.words.get(label)
    is_shown_as_written = instruction is not None and scope.version == 1 and "${" not in instruction
    if is_shown_as_written and (text := _section(prompt, "Your task", instruction or "")):
        yield label, text


def _section(prompt: str, title: str, expected: str) -> str | None:
    """The expected text is tried first, since it may hold what looks like the next heading."""
    match = re.search(rf"^# {title}\n({re.escape(expected)}|.*?){_END}", prompt, re.S | re.M)
    return match[1] if match else None


def _of_roles(prompt: str, recording: JsonObject, today: Today) -> _Words:
    roles = {role.name: role for role in today.roles}
    if (match := _SPECIALIST.match(prompt)) and match[1] in roles:
        yield from _of_specialist(roles[match[1]], match[2], match[3], prompt, recording, today)
    elif match := _TEAM.search(prompt):
        yield from _of_team(match[1], roles, today)


def _of_specialist(role: Role, description: str, rest: str, prompt: str, recording: JsonObject, today: Today) -> _Words:
    """`rest` is the end of the system message: the role's instructions, and then its toolsets' notes."""
    if today.words[label := f"the description of {role.name}"]:
        yield label, description
    toolsets = [each for name, each in recording.get("toolsets", {}).items() if name.rpartition("/")[0] == role.name]
    rest = rest.removesuffix("\n".join(filter(None, (toolset.get("notes") for toolset in toolsets)))).strip()
    if isinstance(role, BuiltInRole) and role.built_in_instructions:
        rest = rest.partition("\n\n")[2]
    label = f"the instructions of {role.name}"
    has_toolsets = not all(isinstance(each, Tool) for each in role.tools)
    notes_follow = has_toolsets and rest.startswith(today.words[label]) and not toolsets
    yield label, today.words[label] if notes_follow else rest
    offers = [offer for offer in _OFFER.findall(prompt) if offer[0] not in _WORKSPACE_TOOLS]
    if not has_toolsets and not isinstance(role, BuiltInRole):
        yield f"the tools of {role.name}", "\n".join(sorted(name for name, _, _ in offers))
    for name, text, parameters in offers:
        yield from _of_tool(role.tools, role.name, name, text, loads(parameters), today)


def _of_team(team: str, roles: dict[str, Role], today: Today) -> _Words:
    names: list[str] = []
    for line in team.splitlines():
        if tool := _TEAM_TOOL.fullmatch(line):
            if tool[1] == "  tool" and names and (role := roles.get(names[-1])):
                yield from _of_tool(role.tools, role.name, tool[2], tool[3], None, today)
            else:
                yield from _of_tool(today.tools, "no role", tool[2], tool[3], None, today)
        elif member := re.fullmatch(r"- ([\w .-]+): (.*)", line):
            names.append(member[1])
            description = today.words.get(label := f"the description of {member[1]}")
            if description and "\n" not in description:
                yield label, member[2]
    if not any("\n" in role.description for role in roles.values()):
        yield "the roles", "\n".join(names)


def _of_tool(
    tools: Sequence[object], owner: str, name: str, text: str, schema: JsonObject | None, today: Today
) -> _Words:
    """That release read less of a docstring. A tool is unchanged if it would still describe the tool as recorded."""
    label = f"the description of the tool {name} of {owner}"
    if label not in today.words:
        return
    tool = next(each for each in tools if isinstance(each, Tool) and each.name == name)
    description, parameters = _as_first_read(tool)
    yield label, today.words[label] if description.split() == text.split() else text
    if schema and outline(schema) != outline(parameters):
        yield f"the parameters of the tool {name} of {owner}", outline(schema)


def _as_first_read(tool: Tool) -> tuple[str, JsonObject]:
    """That release read only the text before a docstring's first section, and one entry of an inline `Args:`."""
    docstring, schema = docstring_of(tool.function), tool.parameters.schema
    properties = dict(schema.get("properties", {}))
    description_now, described_now = read_docstring(docstring, properties)
    parsed = docstring_parser.parse(_INLINE_ARGS.sub("\n\nArgs:\n    ", docstring))
    described_then = {entry.arg_name: entry.description for entry in parsed.params}
    for name, parameter in properties.items():
        if isinstance(parameter, dict) and parameter.get("description") == described_now.get(name):
            properties[name] = parameter | {"description": described_then.get(name)}
    is_from_docstring = tool.description == description_now
    description = (parsed.description or "").strip() if is_from_docstring else tool.description
    return description, schema | {"properties": properties}
