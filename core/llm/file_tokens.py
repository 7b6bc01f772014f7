"""What an image or a PDF costs in tokens. Providers charge by pixels and pages, not by bytes."""

import io
import math

from planact.core.data.files import File
from planact.core.errors import Unreadable

# OpenAI charges up to 2.46 tokens for a patch of 32 by 32 pixels, and Anthropic 1.4. Both scale large images down,
# to under 5,000 tokens. Gemini charges 1,120 for an image of any size.
_PATCH, _PATCH_TOKENS = 32, 2.5
_SMALLEST_IMAGE, _LARGEST_IMAGE = 1_200, 5_000
_PAGE_TOKENS = 3_000  # a picture of the page, and its text
_PAGE_BYTES = 20_000
_known: dict[str, int] = {}


def file_tokens(file: File) -> int:
    """A high estimate. It is the most that hosted models charge for an image; a dense page may cost twice as much."""
    if (tokens := _known.get(file.sha256)) is None:
        tokens = _pages(file) * _PAGE_TOKENS if file.is_pdf else _image_tokens(file)
        if len(_known) > 1_000:
            _known.clear()
        _known[file.sha256] = tokens
    return tokens


def image_size(file: File) -> tuple[int, int] | None:
    """Its width and height in pixels, from the header alone. None if that cannot be read."""
    from PIL import Image

    try:
        return Image.open(io.BytesIO(file.data)).size
    except (OSError, ValueError, Image.DecompressionBombError):
        return None


def _image_tokens(file: File) -> int:
    if not (size := image_size(file)):
        return _LARGEST_IMAGE
    tokens = math.ceil(size[0] / _PATCH) * math.ceil(size[1] / _PATCH) * _PATCH_TOKENS
    return min(max(math.ceil(tokens), _SMALLEST_IMAGE), _LARGEST_IMAGE)


def _pages(file: File) -> int:
    from planact.core.documents.reading import page_count

    try:
        return max(page_count(file), 1)
    except Unreadable:  # the file is damaged or locked, or the docs extra is missing: a provider may read it yet
        return math.ceil(file.size / _PAGE_BYTES)
