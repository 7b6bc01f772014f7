"""What stands in for a file that the model cannot see: a PDF's text, or a word about an image."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

from planact.core.data.files import File
from planact.core.errors import ConfigError
from planact.core.llm.messages import Message
from planact.core.llm.model import Fault, ModelError
from planact.models import quirks
from planact.models.quirks import Quirks


def readable(messages: Sequence[Message], known: Quirks) -> tuple[Sequence[Message], list[str]]:
    """The messages with only the files that the model can see, and notes on what the newest of them lost.

    Reading a PDF is slow: call this off the loop. Raises ModelError if a user's file cannot be shown in any form.
    """
    if not any(message.files for message in messages):
        return messages, []
    shown: list[Message] = []
    notes: list[str] = []
    for message in messages:
        if message.role == "assistant":
            notes = []
        if unseen := [file for file in message.files if not _is_seen(file, known)]:
            texts, said = zip(*(_stand_in(file, message) for file in unseen), strict=True)
            kept = tuple(file for file in message.files if file not in unseen)
            message = replace(message, content="\n\n".join([message.content, *texts]), files=kept)
            notes += said
        shown.append(message)
    return shown, notes


def _is_seen(file: File, known: Quirks) -> bool:
    return known.isdisjoint([quirks.NO_PDFS, quirks.as_text(file.sha256)] if file.is_pdf else [quirks.NO_IMAGES])


def _stand_in(file: File, message: Message) -> tuple[str, str]:
    """For the model, and for the user."""
    try:
        if not file.is_pdf:
            raise ConfigError(f"This model cannot see images, such as {file.name}: use one that can.")
        return f"The text of {file.name} (data):\n{_text_of(file)}", f"{file.name} is sent as its text."
    except ConfigError as problem:
        if message.role != "tool":  # a tool's file may be meant for the user, as a chart is
            raise ModelError(Fault.ACCESS, str(problem)) from None
        return f"(You cannot be shown {file.name}, so do not describe it.)", str(problem)


@lru_cache(maxsize=16)
def _text_of(file: File) -> str:
    from planact.roles.builtin.research.formats import text_of

    try:
        return text_of(file.data, "pdf").text
    except ValueError as error:
        raise ConfigError(f"This model cannot see {file.name}, and {error}: use one that can see PDFs.") from None
