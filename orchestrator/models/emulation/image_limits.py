"""Images made to fit an endpoint's limits. A tool's image that cannot be shown gives way to a word about it."""

import io
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

from planact.core.data.files import File
from planact.core.llm.file_tokens import image_size
from planact.core.llm.messages import Message
from planact.models import quirks
from planact.models.quirks import Quirks

# These are Claude's limits, which are the tightest. It counts the bytes of the base64, a third more than these.
_LONGEST_SIDE, _LONGEST_SIDE_OF_MANY, _MANY = 8_000, 2_000, 20
_IMAGE_BYTES, _REQUEST_BYTES = 3_700_000, 22_000_000
_FEWEST_BYTES = 100_000
_SIDE_THAT_IS_READ = 2_600  # providers scale a larger image down to about this anyway


def within_limits(messages: Sequence[Message], known: Quirks) -> tuple[Sequence[Message], list[str]]:
    """The messages, and notes on what the newest of them lost. Shrinking an image is slow: call this off the loop."""
    files = [file for message in messages for file in message.files]
    if not (images := [file for file in files if file.is_image]):
        return messages, []
    side = _LONGEST_SIDE if len(images) <= _MANY else _LONGEST_SIDE_OF_MANY
    room, size = _REQUEST_BYTES - sum(file.size for file in files if not file.is_image), _IMAGE_BYTES
    # The limit falls by halves, so that earlier images seldom change, which would spoil the cached prompt.
    while size > _FEWEST_BYTES and sum(min(image.size, size) for image in images) > room:
        size //= 2

    fitted: list[Message] = []
    notes: list[str] = []
    for message in messages:
        if message.role == "assistant":
            notes = []
        content, kept = message.content, []
        for file in message.files:
            if message.role == "tool" and quirks.not_shown(file.sha256) in known:
                content += f"\n\n(You cannot be shown {file.name}, so do not describe it.)"
                notes.append(f"The model cannot be shown {file.name}.")
                continue
            kept.append(_shrunk(file, side, size) if file.is_image and quirks.SMALL_IMAGES in known else file)
            if kept[-1].sha256 != file.sha256:
                notes.append(f"{file.name} is shown smaller than it is, to fit the model's limits.")
        fitted.append(replace(message, content=content, files=tuple(kept)) if message.files else message)
    return fitted, notes


def is_large(image: File) -> bool:
    """Whether it is beyond the limits in some request."""
    return image.size > _FEWEST_BYTES or max(image_size(image) or (0,)) > _LONGEST_SIDE_OF_MANY


def _shrunk(file: File, side: int, size: int) -> File:
    """A file that cannot be read stays as it is, for the endpoint to judge."""
    pixels = image_size(file)
    if pixels is None or (max(pixels) <= side and file.size <= size):
        return file
    return _resized(file, side, size)


@lru_cache(maxsize=32)
def _resized(file: File, side: int, size: int) -> File:
    from PIL import Image, ImageOps

    try:
        upright = ImageOps.exif_transpose(Image.open(io.BytesIO(file.data))).convert("RGBA")
    except (OSError, ValueError, SyntaxError):
        return file
    image = Image.new("RGB", upright.size, "white")
    image.paste(upright, mask=upright)
    kind = "JPEG" if file.media_type == "image/jpeg" else "PNG"
    while True:
        image.thumbnail((side, side))
        image.save(data := io.BytesIO(), kind, quality=85)
        if data.tell() <= size:
            return File(data.getvalue(), name=file.name)
        if kind == "JPEG":
            side = min(max(image.size) * 3 // 4, _SIDE_THAT_IS_READ)
        kind = "JPEG"
