import io
import logging
import sys
import zipfile

import pytest
from pydantic import BaseModel
from pypdf import PdfWriter
from pypdf.generic import ContentStream, DictionaryObject, NameObject

from planact import Plan, PlanactError, Task
from planact.roles import researcher
from planact.roles.builtin.research.citations import check_citations
from planact.roles.tools.context import Call
from support.endpoint import Endpoint, completion
from support.specialists import notes_of, tools_of


def pdf(text):
    document, file = PdfWriter(), io.BytesIO()
    page = document.add_blank_page(300, 300)
    font = {"/Type": "/Font", "/Subtype": "/Type1", "/BaseFont": "/Helvetica"}
    fonts = {NameObject("/F"): DictionaryObject({NameObject(key): NameObject(font[key]) for key in font})}
    page[NameObject("/Resources")] = DictionaryObject({NameObject("/Font"): DictionaryObject(fonts)})
    content = ContentStream(None, document)
    content.set_data(f"BT /F 12 Tf 10 100 Td ({text}) Tj ET".encode())
    page.replace_contents(content)
    document.write(file)
    return file.getvalue()


def docx(**parts):
    space, file = "http://schemas.openxmlformats.org/wordprocessingml/2006/main", io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        for name, body in parts.items():
            archive.writestr(f"word/{name}.xml", f'<{name} xmlns="{space}">{body}</{name}>')
    return file.getvalue()


@pytest.fixture
def notes(tmp_path):
    (folder := tmp_path / "notes").mkdir()
    (folder / "west.md").write_text("The West fell because the warehouse closed.")
    (folder / "north.md").write_text("The North grew. Its warehouse is fine.")
    return folder


async def sources(tools, query):
    return [passage["source"] for passage in await tools.call("search_documents", query=query)]


async def test_a_folder_with_nothing_to_read_is_warned_of(tmp_path, caplog):
    (tmp_path / "slides.key").write_text("Kettles")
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
        ("a.docx", docx(document="<p><r><t>Kettles are late</t></r></p>"), "kettle", "Kettles are late"),
        (
            "a.docx",
            docx(
                document="<tbl><tr><tc><p><t>West</t></p></tc><tc><p><t>3</t><noBreakHyphen/><t>5</t></p></tc></tr></tbl>",
                footnotes="<footnote><p><t>In boxes.</t></p></footnote>",
            ),
            "boxes",
            "West | 3-5\n\nIn boxes.",
        ),
    ],
    ids=range(10),
)
async def test_each_format_and_script_is_searched_and_read(notes, name, content, query, text):
    (notes / name).write_bytes(content)
    async with tools_of(researcher(notes)) as tools:
        assert await sources(tools, query) == [name]
        assert await tools.call("read_document", source=name) == {"source": name, "text": text}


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
    (notes / "scan.pdf").write_bytes(pdf(""))
    (notes / "cut.pdf").write_bytes(pdf("x")[:100])
    async with tools_of(researcher(notes)) as tools:
        assert await sources(tools, "hunter2") == []
        for source in ("link.md", "../secret.md", str(secret)):
            assert "unknown document" in await tools.error("read_document", source=source)
    listing = await notes_of(researcher(notes))
    assert "cut.pdf (it is not a readable PDF), scan.pdf (it has no text layer" in listing


async def test_a_missing_extra_names_its_install_command(notes, monkeypatch):
    (notes / "a.pdf").write_bytes(pdf("x"))
    monkeypatch.setitem(sys.modules, "pypdf", None)
    with pytest.raises(PlanactError, match=r"pip install '\.\[docs\]'"):
        await notes_of(researcher(notes))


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
