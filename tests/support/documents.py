"""Small PDF, Word and PowerPoint files."""

import io
import zipfile

from pptx import Presentation
from pptx.chart.data import CategoryChartData
from pptx.enum.chart import XL_CHART_TYPE
from pypdf import PdfWriter
from pypdf.generic import ArrayObject, ContentStream, DictionaryObject, NameObject, RectangleObject, TextStringObject

NUMBERING = (
    '<abstractNum w:abstractNumId="0"><lvl w:ilvl="0"><numFmt w:val="decimal"/></lvl></abstractNum>'
    '<num w:numId="1"><abstractNumId w:val="0"/></num>'
)


def entries(**values):
    named = {name: NameObject(value) if type(value) is str else value for name, value in values.items()}
    return DictionaryObject({NameObject(f"/{name}"): value for name, value in named.items()})


def pdf(*lines, owner_password=None, password="", **fields):
    document, file = PdfWriter(), io.BytesIO()
    page = document.add_blank_page(300, 300)
    page.update(
        entries(Resources=entries(Font=entries(F=entries(Type="/Font", Subtype="/Type1", BaseFont="/Helvetica"))))
    )
    content = ContentStream(None, document)
    content.set_data(f"BT /F 12 Tf 10 100 Td {' 0 -14 Td '.join(f'({line}) Tj' for line in lines)} ET".encode())
    page.replace_contents(content)
    if fields:
        form = ArrayObject(document._add_object(_field(*field, line)) for line, field in enumerate(fields.items()))
        page.update(entries(Annots=form))
        document.root_object.update(entries(AcroForm=entries(Fields=form)))
    if owner_password:
        document.encrypt(password, owner_password, algorithm="AES-128")
    document.write(file)
    return file.getvalue()


SCANNED = "q 612 0 0 792 0 0 cm BI /W 1 /H 1 /BPC 8 /CS /G /F /AHx ID 40> EI Q"
"""What draws a dark grey picture over a whole page."""


def at(x, y, text, size=10):
    """What draws a text, measured in points from the page's lower left corner."""
    return f"BT /F {size} Tf {x} {y} Td ({text}) Tj ET"


def drawn(*pages):
    """A PDF whose pages are each drawn by one instruction or a list of them."""
    document, file = PdfWriter(), io.BytesIO()
    font = entries(Type="/Font", Subtype="/Type1", BaseFont="/Helvetica", Encoding="/WinAnsiEncoding")
    for instructions in pages:
        page = document.add_blank_page(612, 792)
        page.update(entries(Resources=entries(Font=entries(F=font))))
        content = ContentStream(None, document)
        content.set_data((instructions if isinstance(instructions, str) else "\n".join(instructions)).encode("cp1252"))
        page.replace_contents(content)
    document.write(file)
    return file.getvalue()


def _field(name, value, line):
    """A text field or a tick box, to the right of a line."""
    place = RectangleObject([150, 97 - 14 * line, 250, 110 - 14 * line])
    widget = entries(Type="/Annot", Subtype="/Widget", Rect=place, T=TextStringObject(name))
    if isinstance(value, bool):
        state = "/Yes" if value else "/Off"
        widget.update(entries(FT="/Btn", V=state, AS=state, AP=entries(N=entries(Yes=entries(), Off=entries()))))
    else:
        widget.update(entries(FT="/Tx", V=TextStringObject(value)))
    return widget


def paragraph(text, numbered=False):
    numbering = '<pPr><numPr><ilvl w:val="0"/><numId w:val="1"/></numPr></pPr>' * numbered
    return f"<p>{numbering}<r><t>{text}</t></r></p>"


def docx(body, header=""):
    space, file = "http://schemas.openxmlformats.org/wordprocessingml/2006/main", io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        for name, xml in {"document": f"<body>{body}</body>", "header": header, "numbering": NUMBERING}.items():
            archive.writestr(f"word/{name}.xml", f'<{name} xmlns="{space}" xmlns:w="{space}">{xml}</{name}>')
    return file.getvalue()


def pptx(title, row, notes, power=None, **chart):
    slides, file = Presentation(), io.BytesIO()
    slide = slides.slides.add_slide(slides.slide_layouts[5])
    slide.shapes.title.text = title
    for cell, text in zip(slide.shapes.add_table(1, len(row), 0, 0, 100, 100).table.rows[0].cells, row, strict=True):
        cell.text = text
    if power:
        run = slide.shapes.title.text_frame.paragraphs[0].add_run()
        run.text = power
        run.font._element.set("baseline", "30000")
    if chart:
        (data := CategoryChartData()).categories = chart
        data.add_series("Units", chart.values())
        slide.shapes.add_chart(XL_CHART_TYPE.PIE, 0, 0, 100, 100, data)
    slide.notes_slide.notes_text_frame.text = notes
    slides.save(file)
    return file.getvalue()
