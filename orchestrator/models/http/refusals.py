"""What a refusal teaches: the quirk that would have avoided it.

A refusal is judged against the quirks that the refused request was written with. So requests that meet one quirk at the
same time all try again, and none tries for ever.
"""

import re
from collections.abc import Iterator
from itertools import pairwise

from planact.core.data.json import dumps
from planact.models import quirks
from planact.models.emulation.image_limits import is_large
from planact.models.http.errors import ProviderError
from planact.models.http.wire_request import WireRequest
from planact.models.strict_schemas import CONSTRAINTS

_OPTIONAL_PARAMETERS = (
    "stream_options",
    "temperature",
    "tool_choice",
    "prompt_cache_key",
    "include",
    "store",
)
_NO_TOOLS = re.compile(
    r"(not|n't) support(ed)?\W+(\w+\W+){0,3}(tool(?!.choice)|function)|\b(tools?|function)\b[\w '\"`]{0,30}\b(not |un)"
    r"(supported|enabled)|tool.call.parser|--jinja|no endpoints found that support tool"
    r"|(unsupported|unknown|unrecognized|unexpected|extra)[\w ]{0,30}\W+tools\b(?![.\[])|\btools\W+extra inputs"
)
_REFUSAL = re.compile(
    r"support|unknown|unrecogni[sz]ed|unexpected|not (allowed|permitted|enabled|available|accepted)"
    r"|extra.(inputs|forbidden)|deprecated|instead|must be verified|invalid (role|parameter)"
)
_SYSTEM_ROLE = re.compile(r"(system|developer)\W+(role|message|prompt|instruction)|role\b.{0,40}\bsystem")
_BAD_SCHEMA = re.compile(
    r"invalid (json.)?schema|schemas? (is invalid|conversion|must|is too|contains too)|grammar|in context="
)
_STALE_REASONING = re.compile(r"\brs_|different conversation|encrypted.content|\b(redacted_)?thinking\W+block")
_BLIND = re.compile(
    r"(not|n't|no endpoints found that) support\w*\W+(\w+\W+){0,2}(image|vision|multi.?modal)(?! (format|type|size))"
    r"|(images?|image.(url|input|content)|vision)\W+(is |are )?(only|not) supported|not a multi.?modal|mmproj"
    r"|unknown variant `image|content`? must be a string"
)
_ABOUT_PDFS = re.compile(r"\b(pdf|document|file|input_file|file_data)s?\b|content.(part|block|item|type)|mime.?type")
_ABOUT_MESSAGES = re.compile(r"(messages|input)\W+\d+\W+(\w+\W+)?content|message (format|content)|invalid argument")
_UNEXPLAINED = re.compile(r"[\w ]{0,30}(invalid (argument|request)|bad request|no reason given)\W*", re.IGNORECASE)


def lessons(error: ProviderError, sent: WireRequest) -> Iterator[str]:
    """The quirks that may explain why a request was refused, the likeliest first."""
    if error.is_about_the_reply:
        # The model strayed from the schema: llama.cpp drops a grammar in silence when it cannot compile a pattern.
        if '"pattern":' in dumps(sent.format):
            yield quirks.no_keyword("pattern")
    elif "input" in sent.body and error.lacks_responses:
        yield quirks.USE_CHAT
    elif error.wants_responses:
        if error.names("reasoning_effort") and "reasoning_effort" not in sent.body:
            yield quirks.TOOLS_WITHOUT_REASONING
        yield quirks.USE_RESPONSES
    elif quirks.TOOLS_WITHOUT_REASONING in sent.fall_backs and error.names("reasoning_effort"):
        yield quirks.USE_RESPONSES  # this model cannot stop reasoning
    elif not error.is_about_the_model:
        yield from _about_files(error, sent)
        if error.may_be_about_the_request:
            yield from _about_settings(error, sent)
            yield from _about_history(error, sent)
            yield from _about_format(error, sent)
            if _ABOUT_MESSAGES.search(error.text):  # only a guess, so it comes last and holds for these files alone
                yield from (quirks.as_text(file.sha256) for each in sent.messages for file in each.files if file.is_pdf)


def _about_files(error: ProviderError, sent: WireRequest) -> Iterator[str]:
    files = [file for message in sent.messages for file in message.files]
    if error.is_about_an_image or error.status == 413:
        yield from _about_images(error, sent)
    blind = _BLIND.search(error.text)
    if blind or (error.may_be_about_the_request and _ABOUT_PDFS.search(error.text)) or error.status == 413:
        # A PDF that is too long or damaged says nothing about the next one.
        in_general = blind or (_REFUSAL.search(error.text) and not error.names("pages?", "size", "password"))
        yield from (quirks.NO_PDFS if in_general else quirks.as_text(file.sha256) for file in files if file.is_pdf)
    if blind and any(file.is_image for file in files):
        yield quirks.NO_IMAGES


def _about_images(error: ProviderError, sent: WireRequest) -> Iterator[str]:
    if any(file.is_image and is_large(file) for message in sent.messages for file in message.files):
        yield quirks.SMALL_IMAGES
    # A tool's image may be meant for the user, so the task goes on without it. The newest is the likeliest cause.
    results = (message for message in reversed(sent.request.messages) if message.role == "tool")
    if error.is_about_an_image:
        yield from (quirks.not_shown(file.sha256) for message in results for file in message.files if file.is_image)


def _about_settings(error: ProviderError, sent: WireRequest) -> Iterator[str]:
    body, refuses = sent.body, _REFUSAL.search(error.text)
    if sent.offers_tools and _NO_TOOLS.search(error.text):
        yield quirks.SCHEMA_OR_TOOLS if sent.format else quirks.NO_TOOLS
    if sent.offers_tools and "property keys should match" in error.text:
        yield quirks.PLAIN_PARAMETERS
    if sent.offers_tools and re.search("non-empty for object|object schema missing properties", error.text):
        yield quirks.OBJECTS_AS_TEXT
    for name in _OPTIONAL_PARAMETERS:
        # The last two are everyday words as well.
        if name in body and error.names(name) and (refuses or name not in ("include", "store")):
            yield quirks.no_parameter(name)
    if error.names("cache_control") and b'"cache_control":' in sent.payload:
        yield quirks.no_parameter("cache_control")
    if error.names("prompt_cache_(breakpoint|options)", "developer") and quirks.CACHE_AT_BREAKPOINTS in sent.quirks:
        yield quirks.NO_BREAKPOINTS
    if "include" in body and refuses and error.names("encrypted.content"):
        yield quirks.no_parameter("include")
    if refuses and any(name in body and error.names(name) for name in ("max_tokens", "max_completion_tokens")):
        yield quirks.OTHER_LIMIT
    if sent.streamed and refuses and error.names("stream", "streaming"):
        yield quirks.NO_STREAM
    if not sent.streamed and re.search(r"stream\w*\W+(must be|is required)|only support\w* stream", error.text):
        yield quirks.STREAMED


def _about_history(error: ProviderError, sent: WireRequest) -> Iterator[str]:
    text = error.text
    speaks_twice = any(one.role == other.role == "user" for one, other in pairwise(sent.messages))
    if speaks_twice and re.search("alternat|successive|consecutive", text):
        yield quirks.ALTERNATING
    about_system = (_REFUSAL.search(text) and _SYSTEM_ROLE.search(text)) or "must alternate" in text
    if about_system and sent.messages[0].role == "system":
        yield quirks.NO_SYSTEM
    if "role 'user' after role 'tool'" in text or ("must alternate" in text and sent.offers_tools):
        yield quirks.BRIDGED
    echoed = ("reasoning(_content|_details)?(?![.])", "extra_content", "(thought_)?signature")
    if error.names("reasoning_content") and re.search("missing|passed back|required", text):
        yield quirks.BLANK_REASONING
    elif error.names("thought_signature") and "missing" in text:
        yield quirks.BLANK_SIGNATURE
    elif error.names(*echoed) or _STALE_REASONING.search(text):
        given = [call.vendor for message in sent.messages for call in message.calls]
        if any(map(sent.given_back, given + [message.vendor for message in sent.messages])):
            yield quirks.NO_ECHO


def _about_format(error: ProviderError, sent: WireRequest) -> Iterator[str]:
    if not (form := sent.format) or sent.schema is None:
        return
    names = error.names
    about_format = names(
        *("response.format", r"text\.format", r"output_config(?!\.effort)", "output.format"),
        *("json.schema", "json.object", "json mode", "structured outputs?", "schemas?"),
    )
    if about_format and sent.offers_tools and names("tools", "function calling"):
        yield quirks.SCHEMA_OR_TOOLS
    if form["type"] != "json_schema":
        if about_format:
            yield quirks.NO_FORMATS
        return
    written = dumps(form) if about_format or _REFUSAL.search(error.text) else ""
    for word in CONSTRAINTS:
        if f'"{word}":' in written and names(r"(?<![.])(?<!response.)(?<!output.)format" if word == "format" else word):
            yield quirks.no_keyword(word)
    if _BAD_SCHEMA.search(error.text) or names("strict"):
        yield quirks.not_strict(sent.schema) if form["strict"] else quirks.not_enforced(sent.schema)
    elif about_format:
        # Whoever refuses the parameter by name, and not one of its types, will refuse json_object too.
        by_type = names("json.schema", "json.object", "type", "structured outputs?")
        yield quirks.NO_SCHEMAS if by_type else quirks.NO_FORMATS
    elif _UNEXPLAINED.fullmatch(error.message):
        yield quirks.not_enforced(sent.schema)  # Gemini names nothing when a schema is too much for it
