"""A user's message in a thread: its words, its files, and the names by which it is known again."""

import mimetypes
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from ag_ui import core as ag
from fastapi import HTTPException

from planact.core.data.files import File
from planact.core.data.json import digest
from planact.core.errors import ConfigError
from planact.service import bodies


@dataclass(frozen=True)
class UserMessage:
    given: ag.UserMessage
    thread: str
    caller: str

    @cached_property
    def stem(self) -> str:
        """The same for every version of a message that the user edits."""
        return digest([self.caller, self.thread, self.given.id], 32)

    @cached_property
    def key(self) -> str:
        """Names this version. The run that it starts, or the message that it becomes in one, has this as its id."""
        return f"{self.stem}-{digest([text_of(self.given), [part.source.value for part in self._attached]], 8)}"

    @property
    def names(self) -> tuple[str, ...]:
        """All that a stored run may call it. Runs from 0.1.0 have one of the last two, which ignore its content."""
        return self.key, self.stem, digest(self.given.id, 32)

    def files(self, max_body: int) -> list[File]:
        if len(text_of(self.given)) + sum(len(part.source.value) for part in self._attached) > max_body:
            raise HTTPException(413, f"The message is larger than this server's limit of {max_body:,} bytes.")
        files = []
        for number, part in enumerate(self._attached, 1):
            if not isinstance(part.source, ag.DataSource):
                raise ConfigError("Send a file's bytes, as a source of the type `data`. The server fetches no address.")
            name = part.metadata.get("filename") if isinstance(part.metadata, dict) else None
            name = str(name or f"attachment-{number}{mimetypes.guess_extension(part.source.mime_type) or ''}")
            files.append(bodies.Upload(name=name[-1_000:], data=part.source.value).to_file())
        return files

    @property
    def _attached(self) -> list[Any]:
        parts = [] if isinstance(self.given.content, str) else self.given.content
        return [part for part in parts if not isinstance(part, ag.TextPart)]


def joined(messages: Sequence[UserMessage], max_body: int) -> tuple[str, list[File]]:
    """The words and the files of several new messages.

    A front end keeps a message that was refused, and sends it again before the next one. So only the last can be
    refused, or the thread would never recover. Of an earlier one, the model is told what did not arrive.
    """
    texts, files = [], []
    for message in messages[:-1]:
        texts.append(text_of(message.given)[:max_body])
        try:
            files += message.files(max_body)
        except (ConfigError, HTTPException):
            texts.append("(The server refused that message's files, as too large or unreadable.)")
    texts.append(text_of(messages[-1].given))
    return "\n\n".join(filter(None, texts)), files + messages[-1].files(max_body)


def text_of(message: Any) -> str:
    if isinstance(message.content, list):
        return "\n".join(part.text for part in message.content if isinstance(part, ag.TextPart))
    return message.content or ""
