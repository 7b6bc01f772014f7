"""What an endpoint turned out not to take.

Knowledge of an endpoint is a set of quirks that only grows. A refusal is judged against the set that the refused
request was written with: so requests that meet one quirk at the same time all try again, and none tries for ever.
"""

import re
from collections.abc import Iterator
from typing import TypeAlias

from planact.core.data.json import JsonObject, digest, dumps
from planact.models.http.errors import UNPARSED
from planact.models.strict_schemas import CONSTRAINTS

Quirks: TypeAlias = frozenset[str]

# Each quirk is the sentence that the trace shows when it is learned.
NO_TOOLS = "tools are offered as JSON actions"
NO_SCHEMAS = "replies are asked for as JSON, without a schema"
NO_FORMATS = "response_format is left out"
NO_SYSTEM = "system messages are sent as the user's"
NO_STREAM = "replies are not streamed"
NO_ECHO = "reasoning is not sent back"
OTHER_LIMIT = "the output limit goes by its other name"
BLANK_REASONING = "calls carry reasoning_content, if only an empty one"
BLANK_SIGNATURE = "calls made by another model carry a placeholder signature"
BRIDGED = "an assistant message parts a tool's result from the user's next message"
UNOPENED_THOUGHTS = "replies start inside a think block"

_OPTIONAL_PARAMETERS = ("stream_options", "temperature")
_NO_TOOLS = re.compile(
    r"(not|n't) support(ed)?\W+(\w+\W+){0,3}(tool|function)|\b(tools?|function)\b[\w '\"`]{0,30}\b(not |un)"
    r"(supported|enabled)|tool.call.parser|--jinja|no endpoints found that support tool"
    r"|(unsupported|unknown|unrecognized|unexpected|extra)[\w ]{0,30}\W+tools\b(?![.\[])|\btools\W+extra inputs"
)
_REFUSAL = re.compile(
    r"support|unknown|unrecogni[sz]ed|unexpected|not (allowed|permitted|enabled|available|accepted)"
    r"|extra.(inputs|forbidden)|deprecated|instead|must be verified|invalid (role|parameter)"
)
_SYSTEM_ROLE = re.compile(r"(system|developer)\W+(role|message|prompt|instruction)|role\b.{0,40}\bsystem")
_BAD_SCHEMA = re.compile(r"invalid (json.)?schema|schema (is invalid|conversion|must|is too)|grammar|in context=")


def no_parameter(name: str) -> str:
    return f"{name} is left out"


def no_keyword(name: str) -> str:
    return f"{name} is left out of schemas"


def not_strict(schema: JsonObject) -> str:
    return f"schema {digest(schema, 8)} is not sent as strict"


def not_enforced(schema: JsonObject) -> str:
    return f"schema {digest(schema, 8)} is left to the prompt"


def lesson(complaint: str, body: JsonObject, schema: JsonObject | None, known: Quirks) -> str | None:
    """The quirk that explains why `body` was refused, unless it was already allowed for."""
    return next((quirk for quirk in _suspects(complaint.lower(), body, schema) if quirk not in known), None)


def _suspects(complaint: str, body: JsonObject, schema: JsonObject | None) -> Iterator[str]:
    if UNPARSED in complaint:
        # The model strayed from the schema: llama.cpp drops a grammar in silence when it cannot compile a pattern.
        if '"pattern":' in dumps(body.get("response_format")):
            yield no_keyword("pattern")
        return
    refuses = bool(_REFUSAL.search(complaint))

    def names(*words: str) -> bool:
        return any(re.search(rf"(?<![a-z_]){word.lower()}(?![a-z_])", complaint) for word in words)

    if "tools" in body and _NO_TOOLS.search(complaint):
        yield NO_TOOLS
    yield from (no_parameter(name) for name in _OPTIONAL_PARAMETERS if name in body and names(name))
    if refuses and any(name in body and names(name) for name in ("max_tokens", "max_completion_tokens")):
        yield OTHER_LIMIT
    if body.get("stream") and refuses and names("stream", "streaming"):
        yield NO_STREAM
    about_system = (refuses and _SYSTEM_ROLE.search(complaint)) or "must alternate" in complaint
    if about_system and any(message["role"] == "system" for message in body["messages"]):
        yield NO_SYSTEM
    if "role 'user' after role 'tool'" in complaint or ("must alternate" in complaint and "tools" in body):
        yield BRIDGED
    if names("reasoning_content") and re.search("missing|passed back|required", complaint):
        yield BLANK_REASONING
    elif names("thought_signature") and "missing" in complaint:
        yield BLANK_SIGNATURE
    elif names("reasoning_content", "reasoning_details", "extra_content", "thought_signature", "signature"):
        yield NO_ECHO

    if not (sent := body.get("response_format")) or schema is None:
        return
    about_format = names("response.format", "json.schema", "json.object", "json mode", "structured outputs?", "schema")
    if sent["type"] == "json_schema":
        written = dumps(sent) if refuses or about_format else ""
        yield from (
            no_keyword(word)
            for word in CONSTRAINTS
            if f'"{word}":' in written and names("(?<!response.)format" if word == "format" else word)
        )
        if _BAD_SCHEMA.search(complaint) or names("strict"):
            yield not_strict(schema) if sent["json_schema"].get("strict") else not_enforced(schema)
        elif about_format:
            # Whoever refuses the parameter by name, and not one of its types, will refuse json_object too.
            yield NO_SCHEMAS if names("json.schema", "json.object", "type", "structured outputs?") else NO_FORMATS
    elif about_format:
        yield NO_FORMATS
