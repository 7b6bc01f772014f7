"""The form on which a person corrects a sample, and the edit that a filled-in one stands for."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from planact.core.data.files import File, files_in
from planact.core.data.json import Json, JsonObject
from planact.core.errors import ConfigError
from planact.planner.nodes import Node
from planact.service.console.argument_form import Field, changed_text, edited_arguments, fields_of

_WHOLE = "result"


@dataclass(frozen=True)
class SampleRow:
    index: int
    item: Json
    files: Sequence[File]
    values: JsonObject
    """The result's fields. One that has none is the field `result`."""
    fields: Sequence[Field]
    is_whole: bool
    error: str | None
    doubted: set[str]
    """The names of the fields with a value that was not found in the item."""

    @property
    def prefix(self) -> str:
        """Of the names of its inputs."""
        return f"row:{self.index}:"


def sample_rows(shown: JsonObject, node: Node) -> list[SampleRow]:
    """`shown` are the arguments of the request."""
    schema: JsonObject = node.task.output or ({} if node.task.choose_from else {"type": "string"})
    is_whole = not schema.get("properties")
    if is_whole:
        schema = {"properties": {_WHOLE: schema}, "required": [_WHOLE], "$defs": schema.get("$defs", {})}
    rows = []
    for row in shown["rows"]:
        result, items = row.get("result"), node.items or []
        values = {_WHOLE: result} if is_whole else result or dict.fromkeys(schema.get("required", ()))
        rows.append(
            SampleRow(
                index=row["index"],
                item=row["item"],
                files=list(files_in(items[row["index"]].value)) if items else [],
                values=values,
                fields=fields_of(schema, values),
                is_whole=is_whole,
                error=row.get("error"),
                doubted={_WHOLE if is_whole else path.partition(".")[0] for path in row.get("doubts", ())},
            )
        )
    return rows


def edited_sample(shown: JsonObject, node: Node, given: Mapping[str, str]) -> JsonObject | None:
    """Only what was changed, or None."""
    corrected = []
    for row in sample_rows(shown, node):
        own = {name.removeprefix(row.prefix): text for name, text in given.items() if name.startswith(row.prefix)}
        try:
            values = edited_arguments(row.fields, row.values, own)
        except ConfigError as error:
            raise ConfigError(f"In row {row.index + 1:,}, {error}") from None
        if values != row.values:
            corrected.append({"index": row.index, "result": values[_WHOLE] if row.is_whole else values})
    instruction = changed_text(given, "instruction", shown["instruction"])
    if instruction is not None and not instruction.strip():
        raise ConfigError("The instruction cannot be empty.")
    edit = {"rows": corrected, "instruction": instruction, "again": given.get("choice") == "again"}
    return {name: part for name, part in edit.items() if part} or None
