"""Reading a model's reply as an answer. Each function raises ValueError with what the model is to be told."""

from collections.abc import Callable, Mapping

from planact.core.data.files import File
from planact.core.data.json import Json, JsonObject, find_json
from planact.core.data.schema import names_files
from planact.core.llm.messages import GAVE_UP, Message, Reply
from planact.roles.tools.file_arguments import with_references
from planact.roles.work_context import Failure


class GaveUp(Failure):
    """The model says that the task cannot be done."""


def text_of(reply: Reply, advice: str = "") -> str:
    """`advice` is added if the reply was cut off. Raises GaveUp too."""
    text = reply.text.strip()
    if reply.error:
        raise ValueError(reply.error)
    if reply.truncated:
        raise ValueError(f"it was cut off at the token limit, so be briefer{advice}")
    if not text:
        raise ValueError("it was empty")
    if text.startswith(GAVE_UP):
        raise GaveUp(text.removeprefix(GAVE_UP).strip() or "The agent gave up.")
    return text


def parsed(text: str, schema: JsonObject | None, files: Callable[[], Mapping[str, File]]) -> Json:
    """As JSON if there is a schema, with a reference in place of each name that stands for one of the `files`."""
    if schema is None:
        return text
    is_bare_text = schema.get("type") == "string" and not text.startswith(('"', "```"))
    answer = text if is_bare_text else find_json(text)
    return with_references(answer, schema, schema, files()) if names_files(schema) else answer


def correction(problem: str) -> Message:
    return Message("user", f"Your reply was not accepted: {problem}\nPut that right and reply again.")
