"""The tools that any agent can be offered: the workspace's, and a question for the user.

They bring no outside text in and send nothing out. What they read keeps the marks that it has.
"""

import re
from contextlib import suppress
from typing import Annotated

from pydantic import Field

from planact.core.data.files import File, is_reference
from planact.core.data.json import Json, JsonObject, as_text, dumps
from planact.core.errors import ToolError
from planact.core.journal import request_keys
from planact.core.llm.tokens import estimate_tokens, leading
from planact.roles.human_requests import ask_person
from planact.roles.tools.context import ToolContext
from planact.roles.tools.file_text import as_attached, has_text, text_to_show, with_notice
from planact.roles.tools.guards import denial
from planact.roles.tools.paging import ENVELOPE_TOKENS, Offset, continuation, page
from planact.roles.tools.tool import Tool, tool
from planact.roles.work_context import WorkContext

_EXCERPT = 100  # characters on each side of a match
_MAX_MATCHES = 200


@tool(effect="read", follows=["write_artifact"], trusted=True, harmless=True)
async def list_artifacts(context: ToolContext, offset: Offset = 0) -> JsonObject:
    """List the workspace artifacts that you can read."""
    entries = [{"name": entry.name, "version": entry.version, "by": entry.writer} for entry in context.workspace.list()]
    shown = leading(entries[offset:], context.room - ENVELOPE_TOKENS) or entries[offset : offset + 1]
    return {"artifacts": shown} | continuation(offset + len(shown), len(entries))


@tool(effect="read", follows=["write_artifact"], trusted=True, harmless=True)
async def read_artifact(context: ToolContext, name: str, offset: Offset = 0, from_any_task: bool = False) -> JsonObject:
    """Read a page of a workspace artifact.

    Args:
        name: Its exact name. A task's result is `output:<task>`, an input is `input:<name>`.
        from_any_task: Also look at tasks that yours does not depend on.
    """
    warning = {}
    if is_reference(content := context.workspace.read(name, from_any_task=from_any_task)):
        if (file := File.from_reference(content)).is_image or file.is_pdf:
            return file.reference  # the agent loop attaches it
        document = await as_attached(await context.workspace.file(file))
        content = with_notice(document)
        warning = {"source": name, "warning": document.notice} if document.notice else {}
    text = as_text(content)
    return warning | page(text[offset:], offset, len(text), context.room - estimate_tokens(dumps(warning)))


@tool(effect="read", follows=["write_artifact"], trusted=True, harmless=True)
async def search_artifacts(context: ToolContext, text: Annotated[str, Field(min_length=1)]) -> JsonObject:
    """Find text in the workspace artifacts. Gives each match's artifact, offset and surroundings.

    Args:
        text: A word or phrase, matched literally, in any case.
    """
    pattern = re.compile(re.escape(text), re.IGNORECASE)
    matches: list[JsonObject] = []
    total = 0
    for artifact in context.workspace.list():
        content = as_text(artifact.content)
        if is_reference(artifact.content) and has_text(File.from_reference(artifact.content)):
            with suppress(ToolError):  # reading it says why
                content = await text_to_show(await context.workspace.file(artifact.content))
        for match in pattern.finditer(content):
            total += 1
            if total <= _MAX_MATCHES:
                start = max(match.start() - _EXCERPT, 0)
                matches.append(
                    {"name": artifact.name, "offset": start, "text": content[start : match.end() + _EXCERPT]}
                )
    matches = leading(matches, context.room - ENVELOPE_TOKENS)
    for name in dict.fromkeys(match["name"] for match in matches):
        context.workspace.read(name)  # so that the read is on record
    return {"matches": matches, "total": total}


@tool(effect="idempotent", trusted=True, harmless=True)
async def write_artifact(context: ToolContext, name: str, content: str) -> JsonObject:
    """Save text in the workspace, for the tasks that depend on yours.

    Args:
        name: Such as `report.md`. A name in use gets a new version.
        content: The whole text.
    """
    return {"name": name, "version": await context.workspace.write(name, content)}


READING_TOOLS = (list_artifacts, read_artifact, search_artifacts)
RESERVED_NAMES = frozenset([*(entry.name for entry in READING_TOOLS), write_artifact.name, "ask_user"])
STAYS_IN_THE_RUN = frozenset([write_artifact.name, "run_python"])
"""The built-in tools that do more than read, and still change nothing but the run's own workspace."""


def question_tool(unit: WorkContext) -> Tool:
    async def ask_user(context: ToolContext, question: str) -> Json:
        """Ask the user something that you cannot find out or safely assume. The work waits for the answer.

        Args:
            question: One question that makes sense on its own.
        """
        decision = ask_person(unit.journal, request_keys.question(context.key), "question", {"message": question})
        if decision["choice"] == "deny":
            raise ToolError(denial("The user declined to answer", decision))
        return decision["value"]

    return tool(ask_user, effect="read", trusted=True, harmless=True)
