"""Messages, replies and usage as the journal stores them: JSON, with defaults left out."""

from planact.core.data.files import File
from planact.core.data.json import JsonObject
from planact.core.llm.messages import Message, Reply, ToolCall, ToolSpec, Usage


def to_record(value: Message | Reply | ToolCall | ToolSpec | Usage) -> JsonObject:
    record = {name: field for name in value.__dataclass_fields__ if (field := getattr(value, name))}
    if "calls" in record:
        record["calls"] = [to_record(call) for call in record["calls"]]
    if "files" in record:
        record["files"] = [file.reference for file in record["files"]]
    if isinstance(value, ToolSpec):  # it has no defaults, and a tool may have no description
        record = {name: getattr(value, name) for name in value.__dataclass_fields__}
    if isinstance(value, Usage) and value.usd == 0:  # free is not the same as unknown
        record["usd"] = 0.0
    return record


def usage_record(usage: Usage) -> JsonObject:
    """For programs that read planact's output: every field, and the total."""
    return vars(usage) | {"total_tokens": usage.total_tokens}


def message_from(record: JsonObject) -> Message:
    """Its files come without their bytes."""
    files: JsonObject = {"files": tuple(map(File.from_reference, record.get("files", ())))}
    return Message(**_with_calls(record) | files)


def reply_from(record: JsonObject) -> Reply:
    return Reply(**_with_calls(record))


def spec_from(record: JsonObject) -> ToolSpec:
    return ToolSpec(record["name"], record.get("description", ""), record.get("parameters", {}))


def _with_calls(record: JsonObject) -> JsonObject:
    return record | {"calls": tuple(ToolCall(**{"name": ""} | call) for call in record.get("calls", ()))}
