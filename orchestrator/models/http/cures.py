"""What the user can do about a refusal that planact cannot adapt to."""

import re
from collections.abc import Iterator

from planact.core.data.json import Json, JsonObject
from planact.core.llm.faults import Fault
from planact.core.llm.model_names import CURRENT, RETIRED
from planact.models.http.endpoint import Address
from planact.models.http.errors import ProviderError


def cure(error: ProviderError, name: str, address: Address, extra_body: JsonObject) -> str | None:
    """One sentence, if the fault lies in how the model was set up. The run then stops, and can be resumed."""
    if error.status == 401 and not address.key_source:
        return "No key was sent: pass api_key=, or set PLANACT_API_KEY together with PLANACT_BASE_URL"
    if error.status == 401:
        return f"Check the key in {address.key_source}"
    if error.is_about_the_model or (error.status == 404 and error.names(re.escape(name.lower()))):
        return _other_model(name, address)
    if error.fault not in (Fault.REJECTED, Fault.ACCESS):
        return None
    if error.wants_responses:
        return f"Use the Responses API, with api='responses' or the name responses:{name}"
    if error.fault is Fault.ACCESS:
        return "Check the base URL, and that the server speaks this API" if error.status in (404, 405) else None
    for setting, value in extra_body.items():
        if error.names(*map(re.escape, [setting, *_inner_names(value), *re.findall("_(effort)", setting)])):
            return f"Change or remove {setting!r} in the model's extra_body"
    return None


def _other_model(name: str, address: Address) -> str:
    if retired := RETIRED.get(re.sub(r"-\d{4}-\d\d-\d\d$", "", name.rpartition("/")[2])):
        return f"The model {name!r} was retired on {retired[1]}: use a current one, such as {CURRENT[retired[0]]}"
    example = CURRENT.get(address.provider.prefix if address.provider else "")
    return f"The model {name!r} is unknown there, or retired: " + (
        f"use a current one, such as {example}" if example else "check its name against the server's list"
    )


def _inner_names(value: Json) -> Iterator[str]:
    """A server may name `effort` alone for output_config.effort."""
    if isinstance(value, dict):
        yield from (name for name in value if name not in ("type", "name", "id"))
