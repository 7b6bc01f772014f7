"""The ways in which an endpoint can differ from the plain protocol.

What is known of an endpoint is a set of quirks. It starts from `capabilities.py`, and `http/refusals.py` adds to it.
Each quirk is the sentence that the progress lines show when it is learned.
"""

from typing import TypeAlias

from planact.core.data.json import JsonObject, digest

Quirks: TypeAlias = frozenset[str]

USE_CHAT = "requests go to the chat-completions API"
USE_RESPONSES = "requests go to the Responses API"
NO_TOOLS = "tools are offered as JSON actions"
TOOLS_WITHOUT_REASONING = "reasoning is turned off when tools are offered (the Responses API allows both)"
NO_SCHEMAS = "replies are asked for as JSON, without a schema"
NO_FORMATS = "the answer's form is left to the prompt"
STRICT_ONLY = "only strict schemas without recursion are enforced"
SCHEMA_OR_TOOLS = "the answer's form is left to the prompt when tools are offered"
NO_SYSTEM = "system messages are sent as the user's"
NO_STREAM = "replies are not streamed"
STREAMED = "replies are streamed even when nobody listens"
NO_ECHO = "reasoning is not sent back"
NEW_LIMIT = "the output limit is called max_completion_tokens"
OTHER_LIMIT = "the output limit goes by its other name"
BLANK_REASONING = "calls carry reasoning_content, if only an empty one"
BLANK_SIGNATURE = "calls made by another model carry a placeholder signature"
BRIDGED = "an assistant message parts a tool's result from the user's next message"
UNOPENED_THOUGHTS = "replies start inside a think block"
NO_IMAGES = "images are not sent"
NO_PDFS = "PDFs are sent as their text"
PDFS_AS_IMAGES = "PDFs are sent in the place of an image"
SMALL_IMAGES = "large images are scaled down"
ASKS_FOR_REASONING = "encrypted reasoning is asked for"
FILES_APART = "a tool's files follow its result in a user message"
CACHE_ON_REQUEST = "prompt caching is asked for"
CACHE_AT_BREAKPOINTS = "prompts are cached up to their breakpoints"
NO_BREAKPOINTS = "cache breakpoints are left out"
PLAIN_PARAMETERS = "parameters with unusual names are respelled"
OBJECTS_AS_TEXT = "a parameter that is an open object is asked for as JSON text"
ALTERNATING = "the user never has two messages in a row"
READS_FORMAT = "the model reads the schema in the response format"
IGNORES_FORMAT = "the schema is in the prompt as well as in the response format"


def no_parameter(name: str) -> str:
    return f"{name} is left out"


def no_keyword(name: str) -> str:
    return f"{name} is left out of schemas"


def not_strict(schema: JsonObject) -> str:
    return f"schema {digest(schema, 8)} is not sent as strict"


def not_enforced(schema: JsonObject) -> str:
    return f"schema {digest(schema, 8)} is left to the prompt"


def not_shown(sha256: str) -> str:
    return f"image {sha256[:8]} is not sent"


def as_text(sha256: str) -> str:
    return f"PDF {sha256[:8]} is sent as its text"
