"""The small files that a check shows to a model."""

import io

from PIL import Image

from planact.core.data.files import File


def square(colour: str) -> File:
    Image.new("RGB", (96, 96), colour).save(data := io.BytesIO(), "PNG")
    return File(data.getvalue(), name="square.png")


def one_line_pdf(line: str) -> File:
    """Written out here, since the base install has nothing that makes a PDF with text."""
    drawing = f"BT /F 18 Tf 20 50 Td ({line}) Tj ET"
    objects = [
        "<< /Type /Catalog /Pages 2 0 R >>",
        "<< /Type /Pages /Kids [3 0 R] /Count 1 >>",
        "<< /Type /Page /Parent 2 0 R /MediaBox [0 0 400 120] /Contents 4 0 R /Resources << /Font << /F 5 0 R >> >> >>",
        f"<< /Length {len(drawing)} >>\nstream\n{drawing}\nendstream",
        "<< /Type /Font /Subtype /Type1 /BaseFont /Helvetica >>",
    ]
    text, index = "%PDF-1.4\n", f"xref\n0 {len(objects) + 1}\n0000000000 65535 f \n"
    for number, body in enumerate(objects, 1):
        index += f"{len(text):010} 00000 n \n"
        text += f"{number} 0 obj\n{body}\nendobj\n"
    ending = f"trailer\n<< /Size {len(objects) + 1} /Root 1 0 R >>\nstartxref\n{len(text)}\n%%EOF\n"
    return File((text + index + ending).encode(), name="note.pdf")
