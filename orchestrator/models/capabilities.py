"""What providers and families of models are known to do, before any request. Refusals correct it."""

import re
from dataclasses import dataclass

from planact.models import quirks
from planact.models.quirks import Quirks


@dataclass(frozen=True)
class Capabilities:
    quirks: Quirks = frozenset()
    output_cap: int = 16_384
    """For requests that set no limit, so that no reply runs for ever. Reasoning counts towards it."""
    cache_write_factor: float = 1
    """The price of a token written to the cache, over that of plain input. It completes a user's `price=`."""
    takes_tools: bool = False
    """Known to have function calling. Other servers may drop tools without a word."""


def _has(*known: str, takes_tools: bool = False) -> Capabilities:
    return Capabilities(frozenset(known), takes_tools=takes_tools)


_SINCE_GPT_5_6 = r"gpt-(5\.[6-9]|[6-9])"

# Each row holds where both patterns match: one for the provider's prefix, and one for the start of the model's name.
_DECLARED = (
    ("openai|azure", "", _has(quirks.NEW_LIMIT, *map(quirks.no_keyword, ("minLength", "maxLength")), takes_tools=True)),
    ("openai|azure", _SINCE_GPT_5_6, _has(quirks.TOOLS_WITHOUT_REASONING)),  # on chat completions alone
    ("anthropic", "", _has(quirks.STREAMED)),  # it drops a connection that stays silent for long
    ("anthropic", r"claude-(opus-4-[78]|[a-z]+-[5-9])", _has(quirks.no_parameter("temperature"))),
    ("gemini", "", _has(quirks.no_keyword("maxItems"))),  # their sum has a hidden limit
    ("gemini", "", _has(quirks.PDFS_AS_IMAGES, quirks.SMALL_IMAGES)),
    ("ollama", "", _has(quirks.ALTERNATING)),  # it drops whole messages from a long prompt, which is harder to notice
    ("openrouter", "claude-", _has(quirks.CACHE_ON_REQUEST)),
    ("deepseek|groq|mistral", "", _has(quirks.NO_PDFS)),
    # A slow server is streamed from, so that a reply that repeats itself can be cut short.
    (r"ollama|llama\.cpp", "", _has(quirks.STREAMED, quirks.NO_PDFS, quirks.FILES_APART, quirks.SCHEMA_OR_TOOLS)),
    ("", r"gpt-[5-9]|o\d|claude-[a-z]+-(4-[5-9]|[5-9])|gemini-(2\.5|[3-9])", Capabilities(output_cap=32_768)),
    ("", _SINCE_GPT_5_6, _has(quirks.CACHE_AT_BREAKPOINTS)),
    # Open models are held to a schema by a grammar, which they never see.
    ("", r"gpt-[4-9]|o\d|claude-|gemini-", _has(quirks.READS_FORMAT)),
    ("", "claude-", _has(quirks.PLAIN_PARAMETERS, quirks.SMALL_IMAGES)),
    # It comes unasked at OpenAI, but perhaps not elsewhere. A model that does not reason refuses to be asked.
    ("", r"gpt-[5-9](?!.*-chat)|o\d", _has(quirks.ASKS_FOR_REASONING)),
    ("openai", "", _has(quirks.READS_FORMAT)),
    ("deepseek", "", Capabilities(output_cap=32_768)),
    ("", f"{_SINCE_GPT_5_6}|claude-", Capabilities(cache_write_factor=1.25)),
)


def declared(provider: str, name: str) -> Capabilities:
    name = name.rpartition("/")[2].lower()
    rows = [Capabilities()] + [row for at, model, row in _DECLARED if re.match(at, provider) and re.match(model, name)]
    return Capabilities(
        frozenset().union(*(row.quirks for row in rows)),
        max(row.output_cap for row in rows),
        max(row.cache_write_factor for row in rows),
        any(row.takes_tools for row in rows),
    )
