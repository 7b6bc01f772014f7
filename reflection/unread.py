"""Signs that an answer is about data which the run never read. Those that rest on words know only English ones."""

import re
from collections.abc import Collection, Iterable

from planact.core.data.json import json_values
from planact.planner.team import Roster
from planact.roles.tools.tool import Tool

OWN_KNOWLEDGE = "[own knowledge]"

LABEL = re.compile(
    r"(?i)\b(?:(?:own|general|my|common|background|prior) (?:general )?(?:knowledge|estimate|inference|calculation)"
    r"|from memory|training data|I (?:estimate|recall|would guess)|as far as I (?:know|recall)|rough guess"
    r"|hypothetical|allgemeinwissen|eigene[mn] wissen|mes connaissances|conocimientos? (?:propios?|general))"
    r"|常识|我自己的知识|我的知识"
)
"""Says that a paragraph is the model's own knowledge or inference."""

_DATA = r"(?:notes?|data(?:base|set)?|documents?|records?|files?|tables?|spreadsheets?|inbox|query|search|results?)"
_CLAIMS_A_SOURCE = re.compile(
    rf"(?i)\b(?:according to|based on) (?:the|your|our) (?:\w+ ){{0,2}}{_DATA}\b"
    rf"|\b(?:the|your|our) (?:\w+ )?{_DATA} (?:says?|shows?|mentions?|states?|indicates?|returns?|returned|showed)\b"
    r"|[\[【]\s*sources?\s*[:：](?!\s*none)"
)
_ANNOUNCES = re.compile(
    r"(?i)(?:\A|[.!\n]\s*)(?:(?:first|now|next),? )?(?:let me|let's|I(?:'ll| will| need to| am going to))"
    r"(?: now| first)? (?:run|query|search|check|look|call|use|fetch|execute|retrieve|find)\b[^.!?\n]{0,200}"
    r"[.!:…]*\s*\Z"
)
_CONDITION = re.compile(r"(?i)\b(?:if|once|when|whenever|as soon as)\b[^.!?\n]*[.!…]*\s*\Z|\?")
_ASKS = re.compile(
    r"(?i)[?？]|\A\s*(?:please )?(?:which|what|who|when|where|why|how|list|show|find|count|give|return|name|tell)\b"
)
_COMPOSES = re.compile(
    r"(?i)\s*(?:please |can you |could you )?"
    r"(?:write|draft|compose|invent|make up|brainstorm|suggest|explain|translate)\b(?!.{0,30}\b(?:report|summary)\b)"
)
_OWN_DATA = re.compile(rf"(?i)\b(?:my|our|the) (?:\w+ )?{_DATA}\b")
_ABOUT_THE_TEAM = re.compile(r"(?i)\b(?:columns?|schemas?|tables|fields|tools?|you|mean|meaning|define|translate)\b")
_WANTS_TEXT = re.compile(r"(?i)\b(?:sql|query|queries|json|code|plan|syntax|example|how (?:do|would|can|to))\b")
_QUERY = re.compile(r"\bSELECT\s[^;]{1,2000}?\sFROM\s+[\w\"`\[(]|```sql", re.DOTALL)
_TABLE = re.compile(r"^\S{1,200}\(.*\)$", re.MULTILINE)
_WORD = re.compile(r"[A-Z]?[a-z]+|[^\W\d_]+")
_PLAIN_WORDS = frozenset({
    "text", "integer", "real", "numeric", "nvarchar", "varchar", "datetime", "blob", "name", "date", "time", "type",
    "first", "last", "list", "find", "search", "read", "fetch", "look", "lookup", "query", "describe", "chart", "check",
    "show", "load", "from", "with", "info", "value", "file", "page", "tool", "year", "count", "country", "city",
    "state",
})  # fmt: skip
_SHORTEST_WORD = 4
_SHORTEST_CLAIM = 4


def written_as_text(answer: str, goal: str, roster: Roster, ran: Collection[str]) -> str | None:
    """What the answer holds that the model should have run: "query", "call" or "plan". `ran` names the tools that did.

    A user who asks for a query or a plan as text gets one.
    """
    if _WANTS_TEXT.search(goal):
        return None
    tools = {tool.name: tool for tool in roster.every_tool()}
    if _QUERY.search(answer) and (takers := {name for name, tool in tools.items() if _takes_sql(tool)}):
        return "query" if takers.isdisjoint(ran) and "sql" not in ran else None
    if not ran and '"tasks"' in answer and _holds_a_plan(answer, {*tools, *roster.specialists}):
        return "plan"
    for name in (name for name in tools if name not in ran and name in answer):
        escaped = re.escape(name)
        as_json = rf"""["'](?:name|tool|function|action)["']\s*:\s*["']{escaped}["']\s*,\s*["'](?:arg|param|input)"""
        if re.search(rf"""(?<![\w.]){escaped}\(\s*(?:\w+\s*=|["'{{])|{as_json}""", answer):
            return "call"
    return "call" if not ran and _ANNOUNCES.search(answer[-400:]) and not _CONDITION.search(answer[-400:]) else None


def claims_a_source(answer: str) -> bool:
    return bool(_CLAIMS_A_SOURCE.search(answer))


def is_question(goal: str) -> bool:
    return bool(_ASKS.search(goal))


def answers_about_the_data(answer: str, goal: str, roster: Roster) -> bool:
    """Whether the goal asks about something that a reading tool or a table is named for, and the answer says something.

    An answer that asks back says nothing, and nor does a bare "Done."
    """
    if not is_question(goal) or _ABOUT_THE_TEAM.search(goal) or _WANTS_TEXT.search(goal):
        return False
    if answer.rstrip().endswith(("?", "？")):
        return False
    words, notes = _WORD.findall(answer), _notes_of(roster)
    says_something = len(words) >= _SHORTEST_CLAIM or any(f"'{word}'" in notes for word in words)
    return says_something and _names_the_data(goal, roster)


def asks_for_a_draft(goal: str, roster: Roster) -> bool:
    """Whether the goal is a piece of writing that names none of the data. Its figures may be made up on purpose."""
    return bool(_COMPOSES.match(goal)) and not _names_the_data(goal, roster)


def _names_the_data(goal: str, roster: Roster) -> bool:
    readers = [tool.name for tool in roster.every_tool() if tool.effect == "read"]
    is_named = _stems([goal]) & _stems([*readers, *_TABLE.findall(_notes_of(roster))])
    return bool(is_named or (readers and _OWN_DATA.search(goal)))


def _notes_of(roster: Roster) -> str:
    """What its toolsets say of themselves, such as the analyst's tables and sample values."""
    return "\n".join(specialist.notes for specialist in roster.specialists.values())


def _stems(texts: Iterable[str]) -> set[str]:
    words = (word.lower().removesuffix("s") for text in texts for word in _WORD.findall(text))
    return {word for word in words if len(word) >= _SHORTEST_WORD} - _PLAIN_WORDS


def _takes_sql(tool: Tool) -> bool:
    parameters = tool.parameters.schema.get("properties", {})
    return "sql" in parameters or "sql" in tool.name.lower() or ("query" in parameters and "SQL" in tool.description)


def _holds_a_plan(answer: str, workers: Collection[str]) -> bool:
    drafts = (value.get("arguments", value) for value in json_values(answer) if isinstance(value, dict))
    lists = (draft.get("tasks") for draft in drafts if isinstance(draft, dict))
    tasks = (task for each in lists if isinstance(each, list) for task in each if isinstance(task, dict))
    return any("sql" in task or str(task.get("tool") or task.get("role")) in workers for task in tasks)
