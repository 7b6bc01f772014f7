"""Word, text and the other formats, and what is said of a file that cannot be read."""

import io
import random
import subprocess
import sys
import zipfile
from email.message import EmailMessage
from pathlib import Path

import pytest
from PIL import Image

from planact import File
from planact.core.documents.reading import page_picture, read_document
from planact.core.errors import Unreadable
from support.documents import docx, paragraph, pdf, pptx
from support.files import PDF, png

INVOICES = Path(__file__).parents[2] / "samples" / "invoices"
MATH = 'xmlns="http://schemas.openxmlformats.org/officeDocument/2006/math"'
NEW_PAGE = "<lastRenderedPageBreak/>"


def run(text, style=""):
    return f'<r><rPr>{style}</rPr><t xml:space="preserve">{text}</t></r>'


def old_field(data):
    begin = f'<fldChar w:fldCharType="begin"><ffData>{data}</ffData></fldChar>'
    return f'<r>{begin}</r><r><fldChar w:fldCharType="end"/></r>'


def word(body, **parts):
    data = io.BytesIO(docx(body))
    with zipfile.ZipFile(data, "a") as archive:
        for name, content in parts.items():
            archive.writestr(name, content)
    return read_document(File(data.getvalue(), "a.docx"))


@pytest.mark.parametrize(
    ("runs", "text"),
    [
        (old_field("<checkBox><checked/></checkBox>") + run(" Yes"), "☒ Yes"),
        (old_field('<checkBox><default w:val="1"/><checked w:val="0"/></checkBox>') + run(" No"), "☐ No"),
        (old_field('<ddList><result w:val="1"/><listEntry w:val="Red"/><listEntry w:val="Blue"/></ddList>'), "Blue"),
        ('<r><sym w:font="Wingdings" w:char="F0FE"/><sym w:font="Wingdings" w:char="F0A8"/></r>', "☑☐"),
        (run("5 ") + run("m", '<rFonts w:ascii="Symbol"/>') + run("g"), "5 μg"),
        (run("120") + run("2", '<vertAlign w:val="superscript"/>'), "120^2^"),
        (run("$1,0", "<b/>") + run("00 for a_b * [c] and $5"), "$1,000 for a_b * [c] and $5"),
        (run("30", "<strike/>") + run(" 60 days") + run(" secretly", "<vanish/>"), "~~30~~ 60 days"),
        (f"<del><r><delText>30</delText></r></del><ins>{run('60')}</ins>", "60"),
        ("<r><t>10</t><noBreakHyphen/><t>12</t></r>", "10-12"),
        (f"<oMath {MATH}><f><num><r><t>1</t></r></num><den><r><t>12</t></r></den></f></oMath>", "$\\frac{1}{12}$"),
    ],
)
def test_a_word_paragraph_reads_as_word_shows_it(runs, text):
    assert word(f"<p>{runs}</p>").text == text


def test_numbering_goes_on_after_other_text():
    body = paragraph("Scope", True) + paragraph("Fees", True) + paragraph("Monthly.") + paragraph("Notice", True)
    assert word(body).text == "1. Scope\n2. Fees\n\nMonthly.\n\n3. Notice"


@pytest.mark.parametrize(("saved", "pages"), [(3, [1, 2, 2, 3]), (7, [None] * 4)])
def test_a_word_file_has_pages_only_if_its_breaks_add_up_to_the_count_that_word_saved(saved, pages):
    cell = f"<tc><p><r>{NEW_PAGE}<t>Cell</t></r></p></tc>"
    rows = f"<tr><tc>{paragraph('Head')}</tc><tc><p/></tc></tr><tr>{cell}{cell}</tr>"
    body = f"{paragraph('First')}<p><r>{NEW_PAGE}<t>Second</t></r></p><tbl>{rows}</tbl>"
    document = word(body, **{"docProps/app.xml": f"<Properties><Pages>{saved}</Pages></Properties>"})
    assert [document.page_at(document.text.index(each)) for each in ("First", "Second", "Head", "Cell")] == pages
    assert document.text.endswith("| Cell | Cell |")


@pytest.mark.parametrize("name", ["a.json", "a.py", "a.rs", "a.log.1", "Makefile"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_any_text_file_is_read_with_its_spacing(tmp_path, name, encoding):
    text = '    {"café": 1}  \n\n\n\tend'
    (tmp_path / name).write_bytes(text.replace("\n", "\r\n").encode(encoding))
    document = read_document(tmp_path / name)
    assert (document.text, document.notice, document.page_at(0)) == (text, None, None)


def test_an_email_is_decoded_and_names_the_attachments_that_it_leaves_unread():
    message = EmailMessage()
    message["Subject"] = "Thé"
    message.set_content("<p>Send <b>12</b> cafetières.", "html", cte="base64")
    message.add_attachment(PDF, "application", "pdf", filename="order.pdf")
    document = read_document(File(message.as_bytes(), "a.eml"))
    assert document.text == "Subject: Thé\n\nSend 12 cafetières."
    assert "order.pdf" in document.notice


def test_a_web_form_shows_its_ticks_and_an_older_format_says_what_it_may_miss():
    page = b"<input type=checkbox checked>Yes <input type=radio>No"
    assert read_document(File(page, "a.html")).text == "☒ Yes ☐ No"
    document = read_document(File(rb"{\rtf1\ansi Caf\'e9\par}", "a.rtf"))
    assert (document.text, "save it as .docx" in document.notice) == ("Café", True)


def test_images_are_scans_and_each_page_of_a_fax_can_be_looked_at():
    photo = File(png(), "a.png")
    assert (read_document(photo).is_all_scans, page_picture(photo, 1)) == (True, photo)
    pages = [Image.new("L", (3200, 800), shade) for shade in (0, 255)]
    pages[0].save(saved := io.BytesIO(), "TIFF", save_all=True, append_images=pages[1:], compression="tiff_lzw")
    fax = File(saved.getvalue(), "fax.tif")
    assert read_document(fax).scans == (1, 2)
    second = Image.open(io.BytesIO(page_picture(fax, 2).data))
    assert (second.format, second.size, second.getpixel((0, 0))) == ("JPEG", (1600, 400), (255, 255, 255))


@pytest.mark.parametrize(
    ("name", "data", "reason"),
    [
        ("a.pdf", b"", "it is empty; save"),
        ("a.txt", b" \n", "it has no text; check"),
        ("a.pdf", PDF, "all its pages are blank"),
        ("a.pdf", pdf("x", owner_password="a", password="b"), "it needs a password; save a copy without one"),
        ("a.pdf", b"<html>Please log in.</html>", "it is not a readable PDF; open it"),
        ("a.docx", b"PK\x03\x04junk", "it is not a readable Word file; open it"),
        ("a.docx", docx("<p/>"), "it has no text"),
        ("a.pptx", b"PK", "it is not a readable PowerPoint file"),
        ("a.png", b"junk", "it is not a readable image"),
        ("a.dat", random.Random(1).randbytes(5_000), "it is not text or a known kind of document"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_cannot_be_read_is_named_with_the_reason_and_the_cure(name, data, reason):
    with pytest.raises(Unreadable, match=f"^{name} cannot be read: {reason}"):
        read_document(File(data, name))


def test_a_path_that_is_missing_is_named(tmp_path):
    with pytest.raises(Unreadable, match=r"gone\.txt cannot be read: no such file"):
        read_document(tmp_path / "gone.txt")


@pytest.mark.parametrize("name", ["alder-packaging-1041.pdf", "cedar-office-310.docx", "a.pptx"])
def test_a_damaged_file_is_read_or_refused_and_raises_nothing_else(name):
    whole = pptx("Tea", ["a"], "") if name == "a.pptx" else (INVOICES / name).read_bytes()
    chance, refused = random.Random(1), 0
    for _ in range(30):
        start = chance.randrange(len(whole))
        try:
            assert read_document(File(whole[:start] + whole[start + chance.choice([1, 100, 10**6]) :], name)).text
        except Unreadable:
            refused += 1
    assert refused


def test_without_the_docs_extra_text_is_read_and_split_and_the_rest_name_the_cure():
    program = """
import sys
sys.modules.update(dict.fromkeys(["pypdfium2", "anydoc", "lxml", "bs4", "markdownify", "pptx", "PIL"]))
from planact import File
from planact.core.documents.parts import split
from planact.core.documents.reading import read_document
from planact.core.errors import MissingExtra
print(len(split(read_document(File(b"Tea is served. " * 100, "a.txt")), 200)) > 1)
for name in ("a.pdf", "a.docx", "a.html", "a.pptx", "a.odt", "a.tif"):
    try:
        read_document(File(b"content", name))
    except MissingExtra as error:
        print("pip install '.[docs]'" in str(error))
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True).split() == ["True"] * 7


@pytest.mark.parametrize("path", sorted(INVOICES.iterdir()), ids=lambda path: path.name)
def test_each_sample_invoices_lines_add_up_to_its_subtotal(path):
    rows = [line.replace("|", " ").split() for line in read_document(path).text.splitlines()]
    header, subtotal = (
        next(n for n, row in enumerate(rows) if row[:1] == [name]) for name in ("Description", "Subtotal")
    )
    items = [list(map(float, row[-3:])) for row in rows[header + 1 : subtotal] if row[0] != "---"]
    assert all(quantity * price == pytest.approx(amount) for quantity, price, amount in items)
    assert sum(amount for *_, amount in items) == pytest.approx(float(rows[subtotal][-1]))
