"""Finding an extracted value in its item, telling extractions from judgements, and the interval of an audit."""

import random

import pytest

from planact.core.documents.document import Document
from planact.reflection.rows.agreement import Agreement, agree
from planact.reflection.rows.extractions import Extractions, cells_of, copied_values
from planact.reflection.rows.places import ItemText

BILL = Document.of_pages(
    [
        "CAFÉ MÜLLER & Söhne\nHarbour Stret 12, 81100 Bergen\nInvoice AB-1041 of 19/10/2018 20:49, as planned",
        "Deposit 1.234,50\nVAT 19%\nTotal RM1,234.50\nTel. 07-350 7405\nGoods sold are not returnable.\n感谢光临本店",
    ]
)


@pytest.mark.parametrize(
    ("value", "spelled"),
    [
        ("Cafe Muller Sohne", "CAFÉ MÜLLER & Söhne"),
        ("Harbour Street 12, 81100 Bergen", "Harbour Stret 12, 81100 Bergen"),
        ("AB 1041", "AB-1041"),
        ("2018-10-19", "19/10/2018"),
        ("October 19, 2018", "19/10/2018"),
        (2018, "19/10/2018"[6:]),
        (0.19, "19"),
        ("$1234.50", "1.234,50"),
        ("073507405", "07-350 7405"),
        ("Goods … not returnable", "Goods"),
        ("光临", "光临"),
    ],
)
def test_a_value_is_found_however_it_is_spelled(value, spelled):
    assert ItemText(BILL).place_of(value).text == spelled


@pytest.mark.parametrize(
    "value",
    [
        "Ann",
        "Harbour Street 21, 81100 Bergen",
        "2018-10-18",
        123450,
        "123.45",
        49,
        10,
        "Goods sold are returnable",
        "!",
    ],
)
def test_a_value_that_only_looks_alike_is_not_found(value):
    assert ItemText(BILL).place_of(value) is None


def test_a_place_has_its_file_its_page_and_the_words_that_follow_the_fields_name():
    place = ItemText(BILL, "bill.pdf").place_of(1234.5, "total")
    assert (place.file, place.page, place.text) == ("bill.pdf", 2, "1,234.50")
    assert "VAT 19% Total RM1,234.50 Tel." in place.words


def test_only_the_fields_that_are_mostly_found_are_held_to_their_items():
    schema = {"properties": {"kind": {"enum": ["order", "refund"]}}}
    rows, extractions = [], Extractions()
    for n in range(20):
        text = ItemText(Document(f"order {1000 + n} for 3 kettles"))
        result = {"ids": [1000 + n if n else 7777], "kind": "order" if n else "refund", "stars": 3 if n else 4}
        rows.append(cells_of(copied_values(result | {"summary": f"Somebody bought things, no. {n}."}, schema), [text]))
        extractions.add(rows[-1])
    assert [(cell.path, cell.value) for cells in rows for cell in extractions.doubted(cells)] == [("ids.0", 7777)]


@pytest.mark.parametrize(
    ("one", "other", "verdict"),
    [
        ({"who": "ACME Ltd.", "total": "12.50"}, {"who": "Acme ltd", "total": 12.5}, True),
        ({"tags": ["a", "b"]}, {"tags": ["b", "a"]}, True),
        (
            {"kind": "a", "why": "It asks for the money back."},
            {"kind": "a", "why": "The writer wants a refund now."},
            True,
        ),
        ({"kind": "a"}, {"kind": None}, False),
        (-5, 5, False),
        ("It asks for all the money back.", "The writer wants a refund now.", None),
    ],
)
def test_two_results_agree_if_all_that_can_be_compared_is_the_same(one, other, verdict):
    assert agree(one, other) is verdict


@pytest.mark.parametrize("rate", [0.5, 0.9, 0.99])
def test_the_interval_holds_the_true_rate_nineteen_times_in_twenty(rate):
    rng, items = random.Random(3), [n < 2000 * rate for n in range(2000)]
    audits = [Agreement.of(sum(rng.sample(items, 60)), 60) for _ in range(200)]
    assert sum(audit.low <= rate <= audit.high for audit in audits) >= 186
    assert max(audit.high - audit.low for audit in audits) < 0.3


@pytest.mark.parametrize(("agreed", "low", "high"), [(0, 0, 0.3085), (9, 0.555, 0.9975), (10, 0.6915, 1)])
def test_the_interval_is_clopper_and_pearsons(agreed, low, high):
    audit = Agreement.of(agreed, 10)
    assert (audit.low, audit.high) == pytest.approx((low, high), abs=2e-4)


def test_a_fraction_with_no_leading_zero_is_found():
    assert ItemText(Document("Tip: .75")).place_of(0.75).text == ".75"
    assert ItemText(Document("See No.75")).place_of(0.75) is None
