"""What a server's complaint means. Status codes alone mislead: a 429 may be an empty account, a 500 an overflow."""

import re
from collections.abc import Mapping
from functools import cached_property

from planact.core.data.json import Json, JsonObject, as_text
from planact.core.llm.faults import Fault
from planact.models.http import rate_headers
from planact.models.lenient_json import as_object, objects

_MAX_MESSAGE = 1000
# An error inside a 200 has a type in place of a status.
_STATUS_OF_TYPE = {
    "invalid_request_error": 400,
    "authentication_error": 401,
    "billing_error": 402,
    "permission_error": 403,
    "not_found_error": 404,
    "request_too_large": 413,
    "rate_limit_error": 429,
}
_NO_QUOTA = re.compile(
    r"insufficient.(quota|balance|credits|funds)|credit balance|billing.(hard.limit|not.active)|payment required"
    r"|exceeded your current quota(?!.*(retry in|perminute))|spend(ing)?.limit|api usage limits?"
    r"|usage_limit_(exceeded|reached)|credit_balance"
    r"|\blimit:? 0\b(?![.,]\d)",
    re.DOTALL,
)
_NO_ACCESS = re.compile(
    r"(invalid|incorrect|missing|wrong).(x.)?api.key|api.key (not valid|expired|is invalid)|valid api key|unauthorized"
    r"|authentication.error"
)
_NO_MODEL = re.compile(
    r"model.not.found|model\b.{0,120}(not exist|not found|decommissioned|been (retired|deprecated|shut down))"
    r"|invalid.model|not a valid model|unknown model|deploymentnotfound|^model: "
)
_OVERFLOW = re.compile(
    r"context.(length|size|window|limit)|(prompt|input) (is )?too long|maximum (prompt|model) length|too many tokens"
    r"|input token count.{0,40}exceeds|reduce the length of the messages|request too large|max_model_len"
    r"|input tokens exceed|`inputs` tokens \+"
)
_BAD_IMAGE = re.compile(
    r"\bimages?\b[\w ]{0,30}(dimensions?|exceeds?|too (large|big)|not valid|is invalid)|image_(parse_error|too_large)"
    r"|(process|decode|load|invalid|unsupported)[ _](the |input )?image\b(?! (input|content))"
)
_RATE_LIMIT = re.compile(r"rate.?limit|too many requests|resource.exhausted")
_WINDOW = re.compile(
    r"(?:context (?:length|size|window)|maximum (?:prompt|model) length|tokens allowed|\blimit|must be <=)"
    r"(?: is| of| is only)?[ :(]*(\d[\d,]{2,})|(\d[\d,]{2,}) maximum"
)
_OUTPUT_LIMIT = re.compile(
    r"max_(?:completion_|output_)?tokens.{0,80}?(?:at most|less than or equal to|<=|range.{0,30}\[1,|\d > )[ `]*(\d+)"
)
_WAIT = re.compile(r"(?:try again|retry) (?:in|after) ((?:\d+h)?(?:\d+m(?!s))?(?:[\d.]+ ?m?s)?)")
_RESPONSES = r"(v1/responses|responses api)"


class ConnectionFailed(Exception):
    """The connection failed, or time ran out. `sent` is False when the request certainly never left."""

    def __init__(self, message: str, *, sent: bool = True) -> None:
        super().__init__(message)
        self.sent = sent


class ProviderError(Exception):
    def __init__(
        self, status: int | None, message: str, details: JsonObject, headers: Mapping[str, str], *, began: bool
    ) -> None:
        """`status` is None for an error inside a 200 that names none. `began` says that a reply was under way."""
        super().__init__(f"{message} (HTTP {status})" if status else message)
        self.status, self.message, self.details, self.headers, self.began = status, message, details, headers, began

    @cached_property
    def text(self) -> str:
        """The message, and the codes that came with it, in lower case."""
        codes = [self.details.get(key) for key in ("code", "type", "param", "status")]
        codes.append(as_object(self.details.get("details")).get("error_code"))
        return " ".join([self.message, *(f"[{code}]" for code in codes if isinstance(code, str))]).lower()

    def names(self, *patterns: str) -> bool:
        """Whether one of these is a whole word of the text."""
        return any(re.search(rf"(?<![a-z_]){pattern}(?![a-z_])", self.text, re.IGNORECASE) for pattern in patterns)

    @cached_property
    def fault(self) -> Fault:
        status, text = self.status, self.text
        if self.is_about_the_reply:  # the rest of the message is the model's text, which may say anything
            return Fault.UNAVAILABLE
        if self.details.get("code") == "misalignment_policy_violation":
            return Fault.STOPPED
        if status == 402 or _NO_QUOTA.search(text) or (status == 429 and rate_headers.has_no_quota(self.headers)):
            return Fault.ACCESS
        if status == 429 and "request too large" not in text:
            return Fault.RATE_LIMITED
        if self.is_about_an_image:
            return Fault.REJECTED
        if status == 413 or _OVERFLOW.search(text):
            return Fault.OVERFLOW
        if status == 403 and re.search("moderation|flagged", text):
            return Fault.REJECTED
        if status in (401, 403, 404, 405, 407, 410) or (status and 300 <= status < 400):
            return Fault.ACCESS
        if _NO_ACCESS.search(text) or self.is_about_the_model:
            return Fault.ACCESS
        if _RATE_LIMIT.search(text):
            return Fault.RATE_LIMITED
        if status is None or status >= 500 or status in (408, 409, 424, 425, 498, 499):
            return Fault.UNAVAILABLE
        return Fault.REJECTED

    @property
    def may_be_about_the_request(self) -> bool:
        """llama.cpp reports what a template refuses as a 500, and others a missing feature or item as a 404."""
        words = r"support|jinja|template|alternate|schema|\brs_|unknown part"
        return self.fault is Fault.REJECTED or bool(self.status in (404, 500, 501) and re.search(words, self.text))

    @property
    def is_about_an_image(self) -> bool:
        """Whether one was too large or could not be read, which says nothing of the model or its window."""
        return self.status in (400, 413, 415, 422) and bool(_BAD_IMAGE.search(self.text))

    @property
    def is_about_the_reply(self) -> bool:
        """llama.cpp could not read what the model wrote."""
        return "failed to parse input" in self.text

    @property
    def is_about_the_model(self) -> bool:
        return bool(_NO_MODEL.search(self.text))

    @property
    def wants_responses(self) -> bool:
        return bool(re.search(rf"(use|only \w+ (in|on|via|through))\W+(the\W+)?{_RESPONSES}", self.text))

    @property
    def lacks_responses(self) -> bool:
        """For a request to the Responses API: whether this server or model does not have it."""
        if re.search(
            rf"not \w+ (\w+ )?(the )?/?{_RESPONSES}|responses api is enabled only|operationnotsupported", self.text
        ):
            return True
        return self.status in (404, 405, 501) and not (self.is_about_the_model or self.may_be_about_the_request)

    @property
    def window(self) -> int | None:
        if isinstance(size := self.details.get("n_ctx"), int):
            return size
        found = _WINDOW.search(self.text)
        return int((found[1] or found[2]).replace(",", "")) if found else None

    @property
    def output_limit(self) -> int | None:
        found = _OUTPUT_LIMIT.search(self.text)
        return int(found[1]) if found else None

    @property
    def retry_after(self) -> float | None:
        """The most exact figure that the server gave. An allowance is whole again only later than it admits more."""
        said = _WAIT.search(self.text)
        waits = (
            rate_headers.retry_after(self.headers),
            rate_headers.seconds(said[1]) if said else None,
            rate_headers.until_reset(self.headers) if self.fault is Fault.RATE_LIMITED else None,
        )
        return next((wait for wait in waits if wait is not None), None)


def read_error(
    body: Json, status: int | None = None, headers: Mapping[str, str] | None = None, *, began: bool = False
) -> ProviderError:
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
    status = status or _STATUS_OF_TYPE.get(str(error.get("type")))
    if status is None and re.match("invalid_|unsupported_|image_|.*_policy", str(error.get("code"))):
        status = 400
    printable = "".join(mark if mark.isprintable() else " " for mark in message[: 20 * _MAX_MESSAGE])
    return ProviderError(status, " ".join(printable.split())[:_MAX_MESSAGE], error, headers or {}, began=began)
