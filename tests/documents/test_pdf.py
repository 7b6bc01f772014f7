"""A PDF reads as it looks, in whatever order it was drawn."""

import io
import os
import random
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Event

import pytest
from PIL import Image

from planact import File
from planact.core.documents.document import SCAN
from planact.core.documents.reading import page_count, page_picture, read_document
from planact.core.errors import Unreadable
from planact.core.stoppable_thread import Stopped
from support.documents import SCANNED, at, drawn, pdf

STATEMENT = [
    ["Date", "Item", "Debit", "Credit", "Balance"],
    ["2 Jan", "Opening balance", "", "", "1,000.00"],
    ["3 Jan", "Kettles", "340.50", "", "659.50"],
    ["4 Jan", "Refund", "", "12.00", "671.50"],
]
STATEMENT_TEXT = """\
Date   Item             Debit   Credit  Balance
2 Jan  Opening balance                  1,000.00
3 Jan  Kettles          340.50          659.50
4 Jan  Refund                   12.00   671.50"""


def read(*pages):
    return read_document(File(drawn(*pages), "a.pdf"))


def text_of(page):
    return read(page).text.removeprefix("(page 1)\n")


def cells(rows, width=100):
    return [at(50 + width * x, 700 - 14 * y, cell) for y, row in enumerate(rows) for x, cell in enumerate(row) if cell]


@pytest.mark.parametrize("seed", range(8))
def test_a_table_keeps_its_rows_and_its_empty_cells_in_any_order_of_drawing(seed):
    page = cells(STATEMENT)
    random.Random(seed).shuffle(page)
    assert text_of(page) == STATEMENT_TEXT


def test_cells_drawn_from_right_to_left_are_not_glued():
    page = "BT /F 10 Tf 300 700 Td (340.50) Tj -100 0 Td (12) Tj -100 0 Td (Kettles) Tj ET"
    assert text_of(page) == "Kettles  12  340.50"


@pytest.mark.parametrize("turn", ["0 1 -1 0 792 0", "-1 0 0 -1 612 792", "0 -1 1 0 -200 612"])
def test_a_turned_page_reads_like_an_upright_one(turn):
    assert text_of([f"{turn} cm", *cells(STATEMENT)]) == STATEMENT_TEXT


def test_a_watermark_a_stamp_and_text_drawn_twice_stay_out_of_the_rows():
    watermark = f"q .7 .7 -.7 .7 150 600 cm {at(0, 0, 'DRAFT', 60)} Q"
    stamp = f"q 0 1 -1 0 30 650 cm {at(0, 0, 'Copy 7')} Q"
    page = [watermark, stamp, *cells(STATEMENT), at(50.3, 700, "Date")]
    assert text_of(page) == f"{STATEMENT_TEXT}\n\nCopy 7\n\nDRAFT"


def test_columns_of_prose_are_read_in_turn_but_columns_of_long_names_are_a_table():
    def columns(lines):
        return [at(50 + 260 * (n // 6), 700 - 12 * (n % 6), line) for n, line in enumerate(lines)]

    prose = [f"and the kettles of lot {n:02} were sent on to the" for n in range(12)]
    assert text_of(columns(prose)).splitlines() == prose
    names = [f"Northern Kettle and Teapot Company {n:02}" for n in range(12)]
    assert text_of(columns(names)).splitlines() == [f"{names[n]}  {names[n + 6]}" for n in range(6)]


def test_a_raised_figure_is_marked():
    assert text_of("BT /F 10 Tf 50 700 Td (Fee 120) Tj /F 6 Tf 4 Ts (2) Tj ET") == "Fee 120^2"


def test_a_cut_word_is_not_joined_to_another_cell():
    lines = text_of(cells([["A1", "Blue ket-", ""], ["new", "tles", ""]])).splitlines()
    assert [line.split() for line in lines] == [["A1", "Blue", "ket-"], ["new", "tles"]]


def test_a_forms_values_and_ticks_stand_beside_their_labels():
    form = pdf("Supplier", "Approved", "Rejected", supplier="Granite", yes=True, no=False)
    assert read_document(File(form)).text == "(page 1)\nSupplier  Granite\nApproved  ☒\nRejected  ☐"


def test_each_place_in_the_text_has_its_page():
    document = read(at(50, 700, "First"), "", at(50, 700, "Third, and (page 9)"))
    assert [document.page_at(document.text.index(word)) for word in ("First", "Third", "9")] == [1, 3, 3]
    assert document.pages_between(0, len(document.text)) == range(1, 4)
    assert document.scans == ()


def test_scans_are_named_even_under_a_stamp_and_can_be_looked_at():
    recognised = [SCANNED, *(at(50, 700 - 14 * n, "These words were found in the picture.") for n in range(5))]
    file = File(drawn(at(50, 700, "Typed"), SCANNED, [SCANNED, at(50, 20, "Scanned by Office 3")], recognised), "a.pdf")
    document = read_document(file)
    assert (document.scans, document.is_all_scans, document.text.count(SCAN)) == ((2, 3), False, 2)
    typed, scanned = (page_picture(file, number) for number in (1, 2))
    assert (scanned.name, scanned.is_image, page_count(file)) == ("a-page-2.jpg", True, 4)
    assert [Image.open(io.BytesIO(page.data)).getpixel((9, 9))[0] for page in (typed, scanned)] == [255, 64]
    with pytest.raises(Unreadable, match="no page 5; choose from 1 to 4"):
        page_picture(file, 5)


def test_many_threads_read_at_once():
    files = [File(drawn(*[at(50, 700, f"File {n} page {page}") for page in range(10)])) for n in range(24)]
    with ThreadPoolExecutor(8) as threads:
        texts = [document.text for document in threads.map(read_document, files)]
    assert all(text.count(f"File {n} page") == 10 for n, text in enumerate(texts))


def test_reading_stops_at_the_next_page():
    class AfterThreePages(Event):
        asked = 0

        def is_set(self):
            self.asked += 1
            return self.asked > 3

    with pytest.raises(Stopped):
        read_document(File(drawn(*[at(50, 700, "Tea")] * 20)), stop=(stop := AfterThreePages()))
    assert stop.asked == 4


@pytest.mark.skipif("PLANACT_TEST_DATA" not in os.environ, reason="PLANACT_TEST_DATA is not set")
@pytest.mark.parametrize(
    ("name", "row"),
    [
        ("ca-warn-report.pdf", "06/30/2015|08/29/2015|07/01/2015|McGraw-Hill Education|Monterey|137|Layoff Unknown"),
        ("nics-background-checks-2015-11.pdf", "California|98 452|41 181|35 007|4 559|0|0|0|0|0|480|433|4|"),
        ("nics-background-checks-2015-11.pdf", "|0|180 116\n"),
        ("REPAIR-2022-INV-001_multipage.pdf", "Hours|Rate|Cost\nParts|2,100\nBody Labor|2|150|300\n"),
        ("docx_checkboxes.docx", "☒ Orange juice<br>☐ Tea<br>☒ Coffee"),
        ("docx_list_resumed_numbering.docx", "3. Third ordered item"),
        ("equations.docx", "$A=\\pi r^{2}$"),
        ("word_tables.docx", "| Cell 2.0 | Merged Cell 1.1 2.1 | Cell 2.2 |"),
    ],
)
def test_real_files_read_as_they_look(name, row):
    text = read_document(Path(os.environ["PLANACT_TEST_DATA"], "documents", name)).text
    assert row in re.sub("  +", "|", text)
