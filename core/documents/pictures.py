"""Pages as images that every model with sight accepts."""

import io

from PIL import Image, ImageOps

from planact.core.errors import Unreadable

PIXELS = 1_600
"""Along the longer side. Small print is legible at this size, and providers scale larger images down."""


def frame_count(data: bytes) -> int:
    """A scanner or a fax may keep many pages in one TIFF file."""
    with Image.open(io.BytesIO(data)) as image:
        return int(getattr(image, "n_frames", 1))


def frame_image(data: bytes, number: int) -> Image.Image:
    if not 1 <= number <= (count := frame_count(data)):
        raise Unreadable(f"it has no page {number}; choose from 1 to {count}")
    with Image.open(io.BytesIO(data)) as image:
        image.seek(number - 1)
        page = ImageOps.exif_transpose(image).convert("RGB")
    page.thumbnail((PIXELS, PIXELS))
    return page


def as_jpeg(image: Image.Image) -> bytes:
    image.convert("RGB").save(saved := io.BytesIO(), "JPEG", quality=85)
    return saved.getvalue()
