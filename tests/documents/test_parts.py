"""A document in parts that fit."""

import random

import pytest

from planact import File
from planact.core.documents.document import SCAN, Document
from planact.core.documents.parts import split
from planact.core.documents.reading import read_document
from planact.core.llm.tokens import estimate_tokens

WORDS = ["kettle", "the", "Warehouse.", "12.50", "仓库搬迁。", "é", "😀", "\n", "\n\n", "\n# Notes\n", "```", "|  "]
TABLE = "| Item | Price |\n| --- | --- |\n"


def prose(words):
    return " ".join(["The kettles went north."] * (words // 4))


@pytest.mark.parametrize("seed", range(40))
def test_the_parts_fit_and_add_up_to_the_whole_text(seed):
    chance = random.Random(seed)

    def page():
        words = " ".join(chance.choices(WORDS, k=chance.choice([0, 5, 300, 1500])))
        return chance.choice([words, words, words + "x" * 2_000, TABLE + "| Tea | 2 |\n" * 200])

    document = Document.of_pages(page() for _ in range(8)) if seed % 2 else Document("Start " + page() + page())
    parts = split(document, tokens := chance.choice([100, 300, 2_000]))
    assert "".join(part.body for part in parts) == document.text
    assert max(estimate_tokens(part.text) for part in parts) <= tokens
    assert [part.number for part in parts] == list(range(1, len(parts) + 1))
    assert {page for part in parts for page in part.pages} == set(range(1, len(document.page_starts) + 1))
    assert parts == split(document, tokens)


def test_what_fits_is_one_part():
    (part,) = split(document := Document.of_pages(["Tea", "Cake"]), 100)
    assert (part.text, part.pages) == (document.text, range(1, 3))


def test_parts_begin_at_pages_and_repeat_nothing():
    document = Document.of_pages(f"{prose(100)}\n\n{prose(100)}" for _ in range(30))
    parts = split(document, 1_500)
    assert [list(part.pages) for part in parts] == [[n, n + 1, n + 2] for n in range(1, 31, 3)]
    assert "".join(part.text for part in parts) == document.text


def test_parts_begin_at_headings_and_no_heading_is_left_alone():
    sections = [f"## Clause {n}\n\n{prose(1_000 if n == 4 else 120)}\n\n{prose(40)}" for n in range(8)]
    parts = split(Document("\n\n".join(sections)), 600)
    starts = [part.text.lstrip().partition("\n")[0] for part in parts]
    assert {"## Clause 0", "## Clause 4"} <= set(starts)
    assert not [part for part in parts if part.text.rstrip().rpartition("\n")[2].startswith("#")]


def test_a_part_that_begins_inside_a_page_or_a_table_says_which():
    rows = "".join(f"| Item {n} | {n}.50 |\n" for n in range(300))
    parts = split(Document.of_pages(["Cover", f"{TABLE}{rows}\n{prose(2_000)}"]), 500)
    leads = {part.lead for part in parts if part.body.lstrip().startswith("| Item ") and "---" not in part.body}
    assert leads == {f"(page 2, continued)\n{TABLE}"}
    assert parts[-1].lead == "(page 2, continued)\n"


def test_each_part_of_a_csv_file_has_its_header_and_whole_rows():
    rows = [f'{n},"Late. Again. Very late.",3' for n in range(500)]
    parts = split(read_document(File("\n".join(["id,review,stars", *rows]).encode(), "a.csv")), 400)
    lines = [part.text.strip().splitlines() for part in parts]
    assert {header for header, *_ in lines} == {"id,review,stars"}
    assert [row for _, *rest in lines for row in rest if row] == rows


@pytest.mark.parametrize(("tokens", "scans"), [(7_000, [(1, 2), (3, 4), (5,)]), (500, [(n,) for n in range(1, 6)])])
def test_a_part_has_room_for_pictures_of_its_scans(tokens, scans):
    document = Document.of_pages([SCAN] * 5, scans=range(1, 6))
    assert [part.scans for part in split(document, tokens, scan_tokens=3_000)] == scans
