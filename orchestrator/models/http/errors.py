"""What a server's complaint means. Status codes alone mislead: a 429 may be an empty account, a 500 an overflow."""

import math
import re
import time
from collections.abc import Mapping
from dataclasses import dataclass
from email.utils import parsedate_to_datetime

from planact.core.data.json import Json, JsonObject, as_text
from planact.core.llm.model import Fault
from planact.models.chat.stream import as_object, objects

UNPARSED = "failed to parse input"
_MAX_MESSAGE = 1000
_NO_QUOTA = re.compile(
    r"insufficient.(quota|balance|credits|funds)|credit balance|billing.(hard.limit|not.active)|payment required"
    r"|exceeded your current quota(?!.*(retry in|perminute))|spend(ing)? limit",
    re.DOTALL,
)
_NO_ACCESS = re.compile(
    r"(invalid|incorrect|missing|wrong).api.key|api.key (not valid|expired|is invalid)|valid api key|unauthorized"
    r"|authentication.error|model.not.found|model\b.{0,120}(not exist|not found|decommissioned)|invalid.model"
    r"|not a valid model|unknown model|deploymentnotfound"
)
_OVERFLOW = re.compile(
    r"context.(length|size|window|limit)|(prompt|input) (is )?too long|maximum (prompt|model) length|too many tokens"
    r"|input token count.{0,40}exceeds|reduce the length of the messages|request too large|max_model_len"
    r"|input tokens exceed|`inputs` tokens \+"
)
_RATE_LIMIT = re.compile(r"rate.?limit|too many requests|resource.exhausted")
_WINDOW = re.compile(
    r"(?:context (?:length|size|window)|maximum (?:prompt|model) length|tokens allowed|\blimit|must be <=)"
    r"(?: is| of| is only)?[ :(]*(\d[\d,]{2,})|(\d[\d,]{2,}) maximum"
)
_OUTPUT_LIMIT = re.compile(
    r"max_(?:completion_)?tokens.{0,80}?(?:at most|less than or equal to|<=|range.{0,30}\[1,|\d > )[ `]*(\d+)"
)
_WAIT = re.compile(r"(?:try again|retry) (?:in|after) (?:(\d+)m(?!s))?([\d.]+) ?(ms|s)")


@dataclass(frozen=True)
class ProviderError:
    status: int | None
    """None for an error inside a 200 that names no status of its own."""
    message: str
    error: JsonObject

    @property
    def text(self) -> str:
        """The message, and the codes that came with it."""
        codes = (self.error.get(key) for key in ("code", "type", "param", "status"))
        return " ".join([self.message, *(f"[{code}]" for code in codes if isinstance(code, str))]).lower()

    @property
    def fault(self) -> Fault:
        status, text = self.status, self.text
        if self.is_about_the_reply:  # the rest of the message is the model's text, which may say anything
            return Fault.UNAVAILABLE
        if status == 402 or _NO_QUOTA.search(text):
            return Fault.ACCESS
        if status == 429 and "request too large" not in text:
            return Fault.RATE_LIMITED
        if status == 413 or _OVERFLOW.search(text):
            return Fault.OVERFLOW
        if status == 403 and re.search("moderation|flagged", text):
            return Fault.REJECTED
        if status in (401, 403, 404, 405, 407) or (status and 300 <= status < 400) or _NO_ACCESS.search(text):
            return Fault.ACCESS
        if _RATE_LIMIT.search(text):
            return Fault.RATE_LIMITED
        if status is None or status >= 500 or status in (408, 409, 424, 425, 498, 499):
            return Fault.UNAVAILABLE
        return Fault.REJECTED

    @property
    def may_hold_a_lesson(self) -> bool:
        """llama.cpp reports what a template refuses as a 500, and OpenRouter a missing feature as a 404."""
        disguised = self.status in (404, 500, 501) and re.search("support|jinja|template|alternate|schema", self.text)
        return self.fault is Fault.REJECTED or bool(disguised) or self.is_about_the_reply

    @property
    def is_about_the_reply(self) -> bool:
        """llama.cpp could not read what the model wrote."""
        return UNPARSED in self.text

    @property
    def window(self) -> int | None:
        if isinstance(size := self.error.get("n_ctx"), int):
            return size
        found = _WINDOW.search(self.text)
        return int((found[1] or found[2]).replace(",", "")) if found else None

    @property
    def output_limit(self) -> int | None:
        found = _OUTPUT_LIMIT.search(self.text)
        return int(found[1]) if found else None

    def retry_after(self, headers: Mapping[str, str]) -> float | None:
        if (wait := _seconds(headers.get("retry-after-ms", ""))) is not None:
            return wait / 1000
        if (wait := _seconds(headers.get("retry-after", ""))) is not None:
            return wait
        if (found := _WAIT.search(self.text)) and (wait := _seconds(found[2])) is not None:
            return int(found[1] or 0) * 60 + wait / (1000 if found[3] == "ms" else 1)
        return None


def read_complaint(body: Json, status: int | None) -> ProviderError:
    """From an error's body, in any of the shapes that servers use."""
    outer = next(iter(objects(body)), {})
    error = as_object(outer.get("error")) or outer
    said = error.get("message") or error.get("error") or error.get("detail") or body or "no reason given"
    upstream = as_object(error.get("metadata")).get("raw")  # OpenRouter passes on the provider's own words
    message = as_text(said) + (f": {as_text(upstream)}" if upstream else "")
    if message.lstrip().startswith("<"):
        message = re.sub(r"<[^<>]*>", " ", message[: 20 * _MAX_MESSAGE])
    for key in ("status_code", "status", "code"):
        if status is None and re.fullmatch(r"[45]\d\d", str(error.get(key))):
            status = int(error[key])
    printable = "".join(mark if mark.isprintable() else " " for mark in message[: 20 * _MAX_MESSAGE])
    return ProviderError(status, " ".join(printable.split())[:_MAX_MESSAGE], error)


def _seconds(value: str) -> float | None:
    """A number of seconds, or the time until a date."""
    try:
        seconds = float(value)
    except ValueError:
        try:
            seconds = parsedate_to_datetime(value).timestamp() - time.time()
        except (ValueError, OverflowError):
            return None
    return max(seconds, 0) if math.isfinite(seconds) else None
