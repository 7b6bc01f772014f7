"""Keeping secrets out of a recording. The store lacks the models' keys already, but a recording gets committed."""

import os
import re
from collections.abc import Iterator
from dataclasses import replace
from urllib.parse import unquote

from planact.core.data.json import Json, dumps, loads
from planact.core.redaction import MARK, Redact, Redactor

STAND_IN = "[secret]"  # not the store's own mark, since a writing call that holds that is refused

_SECRET_NAME = re.compile(r"(KEY|TOKEN|PASS|_PWD|_AUTH|CREDENTIALS?)$|SECRET|PASSWORD|PASSWD", re.IGNORECASE)
_SHORTEST, _SHORTEST_WORD = 6, 12

# In each, the group `secret` is what goes. They are applied to JSON, so none reaches past a quote or a backslash.
_CREDENTIALS = [
    # postgresql://app:PASSWORD@host, and redis://:PASSWORD@host
    re.compile(r"""://[^\s:/@"\\]*:(?P<secret>[^\s/"\\]+)@"""),
    # Password=… in a connection string, and ?api_key=… in a URL
    re.compile(r"""(?i)(?:password|\bpwd|[?&](?:\w*(?:secret|api_?key|access_token|signature)|sig))=
                   (?P<secret>[^\s&;,"'\\(){}]+)""", re.VERBOSE),
    # Authorization: Bearer TOKEN
    re.compile(r"\bBearer (?P<secret>(?=[\w.~+/-]*\d)[\w.~+/-]{12,}=*)"),
]  # fmt: skip


def without_secrets(value: Json, redact: Redact | None = None) -> Json:
    """Without what `redact` names, the environment's secrets, and anything that is written like a credential."""
    values = [secret for secret in _in_environment() if _is_distinctive(secret)]
    redact = replace(redact, values=[*redact.values, *values]) if redact else Redact(values=values)
    text = dumps(Redactor(redact).data(value) if redact.values or redact.fields else value)
    for pattern in _CREDENTIALS:
        text = pattern.sub(_masked, text)
    return loads(text.replace(MARK, STAND_IN))


def _in_environment() -> Iterator[str]:
    for name, text in os.environ.items():
        if _SECRET_NAME.search(name):
            yield text
        if "@" in text or "=" in text:
            for found in filter(None, (pattern.search(text) for pattern in _CREDENTIALS)):
                yield from (found["secret"], unquote(found["secret"]))


def _is_distinctive(secret: str) -> bool:
    """A password such as `postgres` is also a word, and taking every such word out would garble the recording."""
    is_word_or_number = secret.isalpha() or secret.isdecimal()
    return len(secret) >= (_SHORTEST_WORD if is_word_or_number else _SHORTEST)


def _masked(found: re.Match[str]) -> str:
    start, end = found.span("secret")
    return found.string[found.start() : start] + STAND_IN + found.string[end : found.end()]
