"""A large folder of mixed documents: what a map step over it costs, and that nothing in it is lost."""

import json
import random
import re
import time
import tracemalloc
import zipfile
from pathlib import Path

import anyio

from benchmarks.harness import Skipped, TrialError
from benchmarks.report import table, targets
from planact import Orchestrator, Plan, Table, Task
from planact.core.llm.tokens import estimate_tokens
from planact.testing import FunctionModel, as_reply

_WORDS = ["the", "warehouse", "kettle", "delivery", "supplier", "contract", "northern", "payment", "agreed", "340.50"]
_LINES_ON_A_PAGE = 45
_LONG_PAGES = 300
_ONE_LONG_IN = 97  # a prime, so that each format has long ones
_WINDOW_TOKENS = 16_000
_FACT = re.compile(r"FACT-\d+-\d+")


def _pdf(path, pages):
    from pypdf import PdfWriter
    from pypdf.generic import ContentStream, DictionaryObject, NameObject

    def entries(**values):
        return DictionaryObject({NameObject(f"/{name}"): value for name, value in values.items()})

    document = PdfWriter()
    font = entries(Type=NameObject("/Font"), Subtype=NameObject("/Type1"), BaseFont=NameObject("/Helvetica"))
    for lines in pages:
        page = document.add_blank_page(612, 792)
        page.update(entries(Resources=entries(Font=entries(F=font))))
        content = ContentStream(None, document)
        content.set_data(f"BT /F 9 Tf 40 750 Td {' 0 -15 Td '.join(f'({line}) Tj' for line in lines)} ET".encode())
        page.replace_contents(content)
    document.write(path)


def _word(path, pages):
    body = "".join(f"<p><r><t>{line}</t></r></p>" for lines in pages for line in lines)
    space = "http://schemas.openxmlformats.org/wordprocessingml/2006/main"
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("word/document.xml", f'<document xmlns="{space}"><body>{body}</body></document>')


def _html(path, pages):
    path.write_text("".join(f"<p>{' '.join(lines)}</p>" for lines in pages))


def _text(path, pages):
    path.write_text("\n\n".join("\n".join(lines) for lines in pages))


_WRITERS = [(".pdf", _pdf), (".docx", _word), (".html", _html), (".log", _text)]


def make_folder(folder, count, long_pages):
    """Returns the facts, one on each page, and the tokens of the documents' own text."""
    chance, facts, tokens = random.Random(1), set(), 0
    folder.mkdir()
    for number in range(count):
        pages = []
        for page in range(long_pages if number % _ONE_LONG_IN == 0 else chance.randint(1, 4)):
            lines = [" ".join(chance.choices(_WORDS, k=12)) for _ in range(_LINES_ON_A_PAGE)]
            facts.add(fact := f"FACT-{number}-{page}")
            lines[chance.randrange(len(lines))] += f" {fact}"
            tokens += estimate_tokens(" ".join(lines))
            pages.append(lines)
        suffix, write = _WRITERS[number % len(_WRITERS)]
        write(folder / f"{number:04}{suffix}", pages)
    return facts, tokens


class _Reader(FunctionModel):
    """It finds the facts that its request shows. Unlike its parent class, it keeps no request."""

    def __init__(self):
        super().__init__(None, context_window=_WINDOW_TOKENS)
        self.calls = self.tokens = 0

    async def complete(self, request):
        self.calls, self.tokens = self.calls + 1, self.tokens + request.tokens
        return as_reply(json.dumps(_FACT.findall(" ".join(message.content for message in request.messages))))


async def _run(bench, folder):
    """The facts that were found, and the model."""
    task = Task(id="read", for_each="inputs.files", instruction="List the facts.", output=list[str])
    async with Orchestrator(model := _Reader(), db=bench.new_database()) as orchestrator:
        inputs = {"files": Table.read(folder)}
        result = await orchestrator.run("Read.", plan=Plan(tasks=[task]), inputs=inputs, reflect=False)
    if result.status != "succeeded":
        raise TrialError(result.reason)
    return [fact for facts in result.output for fact in facts], model


def _peak_megabytes(bench, folder):
    tracemalloc.start()
    try:
        anyio.run(_run, bench, folder)
        return tracemalloc.get_traced_memory()[1] / 10**6
    finally:
        tracemalloc.stop()


def folder(bench):
    try:
        import pypdf  # noqa: F401
    except ImportError:
        raise Skipped("install the `dev` extra, whose pypdf writes the PDFs.") from None
    count, long_pages = bench.size(1_000, 8), bench.size(_LONG_PAGES, 12)
    whole, quarter = (Path(bench.new_database()).with_name(name) for name in ("whole", "quarter"))
    facts, own_tokens = make_folder(whole, count, long_pages)
    make_folder(quarter, count // 4, long_pages)
    started = time.perf_counter()
    found, model = anyio.run(_run, bench, whole)
    seconds = time.perf_counter() - started
    if sorted(found) != sorted(facts):
        raise TrialError(f"{len(facts - set(found)):,} facts were lost, and {len(found) - len(set(found)):,} repeated.")
    small, large = _peak_megabytes(bench, quarter), _peak_megabytes(bench, whole)
    return [
        f"One map step over a folder of {count:,} PDF, Word, HTML and text files of {len(facts):,} pages in all, some "
        f"of {long_pages} pages. The model has a window of {_WINDOW_TOKENS:,} tokens, and answers at once with the "
        "facts that its request shows. Each page has one, and each was found once. Memory is the peak of Python's own "
        "allocations.",
        table(
            ["files", "model calls", "s", "pages a second", "MB", "MB for a quarter"],
            [[count, model.calls, seconds, len(facts) / seconds, large, small]],
        ),
        targets(
            [
                ("the requests' tokens, against the documents' own", model.tokens, own_tokens, 1.15),
                ("memory, against a folder of a quarter the size", large, small, 1.5),
            ]
        ),
    ]
