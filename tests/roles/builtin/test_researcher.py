import logging
import sys

import pytest
from pydantic import BaseModel

from planact import Plan, PlanactError, Task
from planact.roles import researcher
from planact.roles.builtin.research.citations import check_citations
from planact.roles.tools.context import Call
from planact.testing import call
from support.documents import SCANNED, at, docx, drawn, paragraph, pdf, pptx
from support.endpoint import Endpoint, completion
from support.jobs import run_agent, said, seen
from support.specialists import notes_of, tools_of

PDF_TEXT = "(page 1)\nThe storeroom is well-run, a well-run place"


@pytest.fixture
def notes(tmp_path):
    (folder := tmp_path / "notes").mkdir()
    (folder / "west.md").write_text("The West fell because the warehouse closed.")
    (folder / "north.md").write_text("The North grew. Its warehouse is fine.")
    return folder


async def sources(tools, query):
    return [passage["source"] for passage in await tools.call("search_documents", query=query)]


async def test_a_folder_with_nothing_to_read_is_warned_of(tmp_path, caplog):
    (tmp_path / "slides.key").write_bytes(bytes(range(256)) + bytes(100))
    await notes_of(researcher(tmp_path))
    assert "holds no document that can be read" in caplog.text


async def test_the_best_passage_comes_first_and_no_query_is_syntax(notes):
    async with tools_of(researcher(notes)) as tools:
        assert await sources(tools, "closing warehouses") == ["west.md", "north.md"]
        assert await sources(tools, "what's \"grew NEAR( -x* body:") == ["north.md"]
        assert await sources(tools, "?!") == await sources(tools, "penguins") == []


@pytest.mark.parametrize(
    ("name", "content", "query", "text"),
    [
        ("a.txt", "西部销售下降，因为仓库搬迁。".encode(), "为什么仓库关闭", "西部销售下降，因为仓库搬迁。"),
        ("a.txt", "Q3西部销售下降，因为仓库搬迁。".encode("gbk"), "销售", "Q3西部销售下降，因为仓库搬迁。"),
        ("a.TXT", "Café\r\nfermé".encode("utf-16"), "cafe", "Café\nfermé"),
        ("a.md", "Zürich\r\n".encode("cp1252"), "ZÜRICH", "Zürich"),
        ("a.md", "ＡＢＣ ﬁnance".encode(), "finance", "ＡＢＣ ﬁnance"),
        ("a.html", b"<script>x()</script><p>Fish &amp;\n<b>ch</b>ips<p>Tea", "chips", "Fish & chips\n\nTea"),
        ("a.htm", "<meta charset=windows-1251><p>Склад".encode("cp1251"), "склад", "Склад"),
        ("a.pdf", pdf("Kettles are late"), "kettle", "(page 1)\nKettles are late"),
        ("a.log", b"\x1b[31mKettles\x1b[0m are late", "kettle", "Kettles are late"),
        ("a.html", b"<ol start=4><li>Tea<li>Kettles</ol>", "kettle", "4. Tea\n5. Kettles"),
        ("a.html", b"<p>120<sup>2</sup> <a href=b.html>kettles</a>", "kettle", "120^2^ [kettles](b.html)"),
        (
            "a.html",
            b"<table><tr><th><th>A<th>B<tr><td rowspan=2>Kettles<td>1<td>2<tr><td>3<td>4</table>",
            "kettle",
            "|  | A | B |\n| --- | --- | --- |\n| Kettles | 1 | 2 |\n| Kettles | 3 | 4 |",
        ),
        ("a.pdf", pdf("The store-", "room is well-", "run, a well-run place"), "storeroom", PDF_TEXT),
        ("a.pdf", pdf("Kettles", owner_password="no copying"), "kettle", "(page 1)\nKettles"),
        ("a.pdf", pdf("Order", supplier="Granite"), "granite", "(page 1)\nOrder  Granite"),
        (
            "a.docx",
            docx(paragraph("Tea", numbered=True) + paragraph("Kettles", numbered=True), header=paragraph("Draft")),
            "kettle",
            "Draft\n\n1. Tea\n2. Kettles",
        ),
        (
            "a.docx",
            docx(f"<tbl><tr><tc>{paragraph('East')}</tc><tc><p/></tc><tc>{paragraph('35')}</tc></tr></tbl>"),
            "east",
            "| East |  | 35 |\n| --- | --- | --- |",
        ),
        ("a.pptx", pptx("Kettles", ["West", "35"], "Smile"), "kettle", "(slide 1)\nKettles\nWest | 35\nNotes: Smile"),
        (
            "a.pptx",
            pptx("Kettles 120", ["A"], "", power="2", West=35, East=7),
            "units",
            "(slide 1)\nKettles 120^2^\nA\n(chart) Units: West 35.0; East 7.0",
        ),
        ("a.docx", docx("<p><fldSimple><r><t>42 kettles</t></r></fldSimple></p>"), "kettle", "42 kettles"),
        ("a.html", b"Kettles <select><option>10<option>20</select>", "kettle", "Kettles 10 20"),
        ("a.html", b"<div>" * 600 + b"Kettles", "kettle", "Kettles"),
    ],
    ids=lambda value: value if value in ("a.html", "a.pdf", "a.docx", "a.pptx") else "",
)
async def test_each_format_and_script_is_searched_and_read(notes, name, content, query, text):
    (notes / name).write_bytes(content)
    async with tools_of(researcher(notes)) as tools:
        assert await sources(tools, query) == [name]
        assert (await tools.call("read_document", source=name))["text"] == text


async def test_a_long_document_is_read_in_pages_from_where_a_search_points(notes):
    text = "\n\n".join(f"Point {n} of the long meeting, “as noted”." for n in range(1500))
    (notes / "long.md").write_text(text, encoding="utf-8")
    async with tools_of(researcher(notes)) as tools:
        hit, *_ = await tools.call("search_documents", query="1234")
        assert "Point 1234" in (await tools.call("read_document", source="long.md", offset=hit["offset"]))["text"]
        pages = [await tools.call("read_document", source="long.md")]
        while "next_offset" in pages[-1]:
            pages.append(await tools.call("read_document", source="long.md", offset=pages[-1]["next_offset"]))
    assert len(pages) > 1
    assert "".join(page["text"] for page in pages) == text


async def test_the_index_is_reused_until_files_change(notes, tmp_path, caplog):
    role = researcher(notes, cache_dir=tmp_path / "cache")
    await notes_of(role)
    with caplog.at_level(logging.INFO, "planact.roles"):
        async with tools_of(role) as tools:
            assert await sources(tools, "closed") == ["west.md"]
            assert not [message for message in caplog.messages if "Indexing" in message]
            (notes / "west.md").unlink()
            (notes / "north.md").write_text("The North closed.")
            assert await sources(tools, "closed") == ["north.md"]
            assert await sources(tools, "grew") == []
    assert "Indexing documents: 1 to go" in caplog.messages


async def test_a_damaged_index_is_built_again(notes, tmp_path):
    role = researcher(notes, cache_dir=tmp_path / "cache")
    before = await notes_of(role)
    (index,) = (tmp_path / "cache").iterdir()
    index.write_bytes(b"rubbish" * 1000)
    assert await notes_of(role) == before == "Documents (2): north.md, west.md"


async def test_only_the_folder_is_in_reach_and_what_cannot_be_read_is_named(notes, tmp_path):
    (secret := tmp_path / "secret.md").write_text("hunter2")
    (notes / "link.md").symlink_to(secret)
    (notes / ".hidden.md").write_text("hunter2")
    (notes / "scan.pdf").write_bytes(drawn(SCANNED))
    (notes / "shut.pdf").write_bytes(pdf("x", owner_password="a", password="b"))
    (notes / "cut.pdf").write_bytes(pdf("x")[:100])
    async with tools_of(researcher(notes)) as tools:
        assert await sources(tools, "hunter2") == []
        for source in ("../secret.md", str(secret)):
            assert "unknown document" in await tools.error("read_document", source=source)
        assert "leads out of the folder" in await tools.error("read_document", source="link.md")
    listing = await notes_of(researcher(notes))
    for reason in ("cut.pdf (it is not a readable PDF;", "scan.pdf (it is a picture", "shut.pdf (it needs a password;"):
        assert reason in listing


async def test_a_missing_extra_names_its_install_command(notes, monkeypatch):
    (notes / "a.pdf").write_bytes(pdf("x"))
    monkeypatch.setitem(sys.modules, "planact.core.documents.pdf", None)
    with pytest.raises(PlanactError, match=r"pip install '\.\[docs\]'"):
        await notes_of(researcher(notes))


async def test_slides_that_need_an_extra_are_named_and_read_once_it_is_there(notes, monkeypatch):
    (notes / "a.pptx").write_bytes(pptx("Kettles", ["West"], ""))
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "planact.core.documents.slides", None)
        assert "a.pptx (this format needs the 'docs' extra" in await notes_of(researcher(notes))
    assert await notes_of(researcher(notes)) == "Documents (3): a.pptx, north.md, west.md"


async def test_a_guessed_encoding_is_told_and_an_option_settles_it(notes, caplog):
    (notes / "a.md").write_bytes("Tromsø Ærø".encode("cp1252"))
    assert "a.md (it is not Unicode" in await notes_of(researcher(notes))
    assert "pass encoding=" in caplog.text
    async with tools_of(researcher(notes, encoding="cp1252")) as tools:
        assert await sources(tools, "Ærø") == ["a.md"]


async def test_phrases_required_words_and_a_title_narrow_a_search(notes):
    (notes / "notes v1.2.md").write_text("Closed is the warehouse. 西部仓库搬迁。", encoding="utf-8")
    (notes / "other.md").write_text("库仓搬", encoding="utf-8")
    async with tools_of(researcher(notes)) as tools:
        assert await sources(tools, '"warehouse closed"') == ["west.md"]
        assert await sources(tools, "warehouse closed +grew") == ["north.md"]
        assert await sources(tools, "warehouse +penguins") == []
        assert await sources(tools, '"仓库搬"') == ["notes v1.2.md"]
        for query, title, name in [("warehouse", "north", "north.md"), ("", "notes v1.2.md", "notes v1.2.md")]:
            assert [hit["source"] for hit in await tools.call("search_documents", query=query, title=title)] == [name]


async def test_a_search_says_which_words_matched_nothing(notes):
    async with tools_of(researcher(notes)) as tools:
        (hit,) = await tools.call("search_documents", query="Zanzibar, closing?")
        assert hit["unmatched_words"] == ["Zanzibar"]
        assert "unmatched_words" not in (await tools.call("search_documents", query="closing"))[0]


async def test_names_are_listed_all_or_not_at_all(notes):
    for number in range(100):
        (notes / f"minutes of meeting {number}.md").write_text("Nothing.")
    assert await notes_of(researcher(notes)) == "Documents (102): search or list them"


@pytest.mark.parametrize(("last", "status"), [("[source: west.md]", "succeeded"), ("[source: north.md]", "failed")])
async def test_an_answer_that_cites_what_it_did_not_read_is_sent_back(notes, last, status):
    script = [completion(calls=[("search_documents", {"query": "fell"})]), "Shut [source: north.md]", f"Shut {last}"]
    with Endpoint(script) as endpoint:
        async with tools_of(researcher(notes), model=endpoint.model()) as tools:
            plan = Plan(tasks=[Task(id="why", role="researcher", instruction="Why did the West fall?")])
            result = await tools.orchestrator.run("Explain.", plan=plan, reflect=False)
    assert result.tasks["why"].status == status
    assert "You cite 'north.md', which you did not read" in endpoint.requests[2].text


class Finding(BaseModel):
    claim: str
    sources: list[str]


@pytest.mark.parametrize(
    ("output", "objection"),
    [
        ("A [source: q3/a [old].pdf, page 3] B [Sources: b.md; q3/a [old].pdf]", None),
        ("仓库关闭【source：b.md】", None),
        ("Nothing relevant. [source: none]", None),
        ("A claim with no citation.", "Cite each finding"),
        ("A [source: b.md, c.md]", "You cite"),
        ("A [source: ab.md]", "You cite"),
        ("A [source: b.md.bak]", "You cite"),
        ("A [source: failed.md]", "You cite"),
        (["North", "West"], None),
        (Finding(claim="A", sources=["b.md"]), None),
        (Finding(claim="A", sources=["c.md"]), "You cite"),
    ],
)
def test_citations_are_held_against_the_recorded_calls(output, objection):
    calls = [
        Call("search_documents", {}, True, [{"source": "q3/a [old].pdf", "text": "see c.md"}]),
        Call("read_document", {}, True, {"source": "b.md"}),
        Call("read_document", {"source": "failed.md"}, False, "unknown document"),
    ]
    verdict = check_citations(output, calls)
    assert verdict is None if objection is None else verdict.startswith(objection)


def test_an_answer_given_without_looking_is_refused():
    assert "Search or read" in check_citations("Nothing there. [source: none]", [])


async def test_a_passage_says_whether_it_is_the_whole_document(notes):
    (notes / "long.md").write_text("The warehouse is old. " + "Nothing else happened. " * 100)
    async with tools_of(researcher(notes)) as tools:
        found = await tools.call("search_documents", query="warehouse")
    whole = {passage["source"]: passage["whole_document"] for passage in found}
    assert whole == {"west.md": True, "north.md": True, "long.md": False}


@pytest.fixture
def manual(notes):
    def page(number):
        return [at(50, 750 - 12 * line, f"Rule {number}x{line} says that the tea is served hot.") for line in range(55)]

    (notes / "manual.pdf").write_bytes(drawn(*map(page, range(1, 31)), SCANNED))
    return notes


async def test_a_passage_has_its_page_and_a_document_is_read_from_any_page_to_its_end(manual):
    async with tools_of(researcher(manual)) as tools:
        for word, page in [("1x0", 1), ("17x54", 17), ("18x0", 18)]:
            (hit,) = await tools.call("search_documents", query=word)
            assert (hit["source"], hit["page"]) == ("manual.pdf", page)
        assert "page" not in (await tools.call("search_documents", query="grew"))[0]
        parts = [await tools.call("read_document", source="manual.pdf", page=17)]
        while "next_offset" in parts[-1]:
            parts.append(await tools.call("read_document", source="manual.pdf", offset=parts[-1]["next_offset"]))
        assert "has 31 pages" in await tools.error("read_document", source="manual.pdf", page=32)
        assert "has no pages" in await tools.error("read_document", source="west.md", page=2)
    assert parts[0]["text"].startswith("(page 17)\nRule 17x0")
    assert "".join(part["text"] for part in parts).count("Rule") == 14 * 55
    assert (parts[0]["page"], parts[-1]["last_page"], parts[-1]["page_count"]) == (17, 31, 31)
    assert "1 of its pages are pictures" in parts[0]["warning"]


@pytest.mark.parametrize(
    ("citation", "objection"),
    [
        ("a.pdf", None),
        ("a.pdf, page 3", None),
        ("a.pdf, pp. 3, 7-9; b.md, page 1", None),
        ("a.pdf (slides 3 and 8)", None),
        ("a.pdf, page 4", "You cite page 4 of a.pdf, which you did not read. Pages read so far: 3, 7, 8, 9."),
        ("b.md; a.pdf, pages 7–10", "You cite page 10 of a.pdf"),
    ],
)
def test_a_page_that_is_cited_must_have_been_read(citation, objection):
    calls = [
        Call("search_documents", {}, True, [{"source": "a.pdf", "page": 3}, {"source": "b.md"}]),
        Call("read_document", {}, True, {"source": "a.pdf", "page": 7, "last_page": 9}),
    ]
    verdict = check_citations(f"Tea [source: {citation}]", calls)
    assert verdict is None if objection is None else verdict.startswith(objection)


async def test_the_documents_are_listed_as_rows(notes):
    (notes / "2026").mkdir()
    (notes / "2026" / "Config.JSON").write_text('{"kettles": 3}')
    async with tools_of(researcher(notes, cache_dir=notes / "cache")) as tools:
        assert await sources(tools, "kettles") == ["2026/Config.JSON"]
        rows = await tools.call("list_documents")
        assert [row["name"] for row in rows] == ["2026/Config.JSON", "north.md", "west.md"]
        assert [row["name"] for row in await tools.call("list_documents", pattern="*.json")] == ["2026/Config.JSON"]
        assert "north.md" in await tools.error("list_documents", pattern="*.pdf")


async def test_a_specialist_that_only_listed_a_document_may_not_cite_it(notes):
    replies = [call("list_documents"), "Shut [source: west.md]", call("read_document", source="west.md")]
    result, model = await run_agent([*replies, "Shut [source: west.md]"], role=researcher(notes, name="worker"))
    assert seen(model.requests[1])[0]["data"] == [{"name": "north.md"}, {"name": "west.md"}]
    assert "You cite 'west.md', which you did not read" in said(model.requests[2])
    assert result.status == "succeeded"
