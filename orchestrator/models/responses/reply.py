"""One response, read into a `Reply`."""

from planact.core.data.json import JsonObject, as_text, dumps
from planact.core.llm.messages import Reply
from planact.models.emulation.tool_call_parsing import make_call
from planact.models.http.body_reader import MalformedReply
from planact.models.http.errors import read_error
from planact.models.http.protocol import Declined
from planact.models.http.wire_request import WireRequest
from planact.models.lenient_json import as_object, count, objects, text_of

_UNFINISHED = "it only said what you were about to do. Do it, or give your answer"


def read(response: JsonObject, sent: WireRequest) -> Reply:
    status, items = response.get("status"), objects(response.get("output"))
    if response.get("error") or status == "failed":
        raise read_error({"error": response.get("error") or "the response failed"}, began=bool(items))
    if status not in (None, "completed", "incomplete") or not isinstance(response.get("output"), list):
        raise MalformedReply(f"a response that is {status}" if status else f"no response: {dumps(response)[:200]}")
    messages = [item for item in items if item.get("type") == "message"]
    parts = (part for item in messages for part in objects(item.get("content")))
    if refusal := next((part for part in parts if part.get("type") == "refusal"), None):
        raise Declined(as_text(refusal.get("refusal")))
    if as_object(response.get("incomplete_details")).get("reason") == "content_filter":
        raise Declined("content filter")

    cut = status == "incomplete"
    calls = tuple(
        make_call(item.get("name"), None, sent, cut=True)
        if item.get("status") in ("incomplete", "in_progress") or (cut and item is items[-1] and not item.get("status"))
        else make_call(item.get("name"), item.get("arguments"), sent)
        for item in items
        if item.get("type") == "function_call"
    )
    answers = [item for item in messages if item.get("phase") != "commentary"]
    text = "\n\n".join(filter(None, map(text_in, answers or messages)))
    thoughts = (item for item in items if item.get("type") == "reasoning")
    reasoning = "\n\n".join(filter(None, (text_in(item, "summary") or text_in(item) for item in thoughts)))
    error = _UNFINISHED if messages and not (answers or calls or cut) else None
    vendor = None
    if not cut and (kept := _echoed(items)):
        vendor = {sent.origin: {"items": kept}, "tokens": count(response.get("usage"), "output_tokens")}
    return Reply(text, calls, reasoning, cut, vendor=vendor, error=error)


def text_in(item: JsonObject, key: str = "content") -> str:
    return text_of(item.get(key)) or "".join(text_of(part.get("text")) for part in objects(item.get(key)))


def _echoed(items: list[JsonObject]) -> list[JsonObject]:
    """What goes back. A call's name and arguments are left out, since the message has them."""
    # Reasoning that is known only by its id is gone, as nothing is stored, and an id that points to it is refused.
    lost = any(_is_reasoning(item) and not (item.get("encrypted_content") or item.get("content")) for item in items)
    kept = []
    for item in items:
        if item.get("type") == "function_call":
            kept.append({key: item[key] for key in ("type", "call_id", "id") if item.get(key)})
        elif isinstance(item.get("type"), str):
            kept.append({key: value for key, value in item.items() if value is not None})
    while kept and _is_reasoning(kept[-1]):  # refused without the item that followed it
        kept.pop()
    return [] if lost else kept


def _is_reasoning(item: JsonObject) -> bool:
    return item.get("type") == "reasoning"
