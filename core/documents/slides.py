"""A PowerPoint file's text, slide by slide, with its tables, the figures of its charts and the speaker's notes."""

import io
import zipfile
from collections.abc import Iterator
from threading import Event
from typing import Any

from pptx import Presentation

from planact.core.documents.document import MAX_BYTES, Document
from planact.core.errors import Unreadable
from planact.core.stoppable_thread import Stopped


def read_slides(data: bytes, stop: Event) -> Document:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        if sum(part.file_size for part in archive.infolist()) > len(data) + MAX_BYTES:
            raise Unreadable(f"its text is over {MAX_BYTES // 10**6} MB; split it")
    pages = []
    for slide in Presentation(io.BytesIO(data)).slides:
        if stop.is_set():
            raise Stopped
        for run in slide.element.xpath(".//a:r[a:rPr/@baseline > 0]"):  # or 120² would read as 1202
            run.text = f"^{run.text}^"
        notes = slide.notes_slide.notes_text_frame if slide.has_notes_slide else None
        spoken = [f"Notes: {notes.text}"] if notes and notes.text else []
        pages.append("\n".join([*_shape_texts(slide.shapes), *spoken]))
    if not any(page.strip() for page in pages):
        raise Unreadable("its slides have no text; save it as a PDF, whose pages a model can look at")
    return Document.of_pages(pages, word="slide")


def _shape_texts(shapes: Any) -> Iterator[str]:
    for shape in shapes:
        yield from _shape_texts(getattr(shape, "shapes", ()))
        if shape.has_text_frame:
            yield shape.text_frame.text
        elif getattr(shape, "has_table", False):
            for row in shape.table.rows:
                yield " | ".join(" ".join(cell.text.split()) for cell in row.cells)
        elif getattr(shape, "has_chart", False):
            yield from _chart_texts(shape.chart)


def _chart_texts(chart: Any) -> Iterator[str]:
    for plot in chart.plots:
        for series in plot.series:
            points = zip(plot.categories, series.values, strict=False)
            yield f"(chart) {series.name}: {'; '.join(f'{label} {value}' for label, value in points)}"
