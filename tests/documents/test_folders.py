"""A folder's files as the items of a run."""

import json
import os
import shutil
import subprocess
import sys
import tracemalloc
from pathlib import Path

import anyio
import pytest

from planact import ConfigError, ConflictError, File, Orchestrator, Task, tool
from planact.core.documents.folders import files_at, folder_rows
from planact.roles import coder, researcher
from planact.testing import FunctionModel, call
from support.command import planact
from support.documents import SCANNED, at, docx, drawn, paragraph, pdf
from support.endpoint import Endpoint, failure
from support.jobs import direct, plan, said

EACH = Task(id="each", for_each="inputs.rows", instruction="Give the total.", tolerate=10)


@pytest.fixture
def folder(tmp_path):
    root = tmp_path / "in [1]"
    for name, text in {"b.txt": "TOTAL 2", "2026/a.txt": "TOTAL 1", "2025/a.txt": "TOTAL 0"}.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return root


def reading_model():
    return FunctionModel(lambda request: said(request).partition("TOTAL ")[2][:1] or "none")


def names(path):
    return [row["name"] for row in folder_rows(path)]


def errors(result):
    return [task.error for name, task in result.tasks.items() if "[" in name and task.error]


@tool(effect="read")
def size(file: File) -> int:
    """Measure it. Args: file: Which."""
    return len(file.data)


def test_a_listing_is_sorted_keeps_namesakes_and_leaves_out_what_is_no_document(folder):
    for name in (".DS_Store", "~$b.docx", ".~lock.b.odt#", "Thumbs.db", "b.txt~", ".git/HEAD", "__MACOSX/b.txt"):
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text("x")
    os.mkfifo(folder / "pipe")
    (folder / "loop").symlink_to(folder)
    rows = folder_rows(folder)
    assert [row["name"] for row in rows] == ["2025/a.txt", "2026/a.txt", "b.txt"]
    assert [row["file"].name for row in rows] == ["2025_a.txt", "2026_a.txt", "b.txt"]
    assert [row["file"].data for row in rows] == [b"TOTAL 0", b"TOTAL 1", b"TOTAL 2"]
    assert names(folder / "*.*") == ["b.txt"]


def test_a_glob_is_named_from_where_it_starts_and_a_real_name_is_no_glob(folder):
    assert names(folder / "**/a.txt") == names(folder / "202?") == ["2025/a.txt", "2026/a.txt"]
    (folder / "c[1].txt").write_text("x")
    assert [file.name for file in files_at([folder / "c[1].txt", folder / "2026"])] == ["c[1].txt", "a.txt"]
    with pytest.raises(ConfigError, match=r"No file was found at .*\*\.pdf"):
        folder_rows(folder / "*.pdf")
    with pytest.raises(ConfigError, match="There is no folder at"):
        folder_rows("/no/such/folder")


def test_a_file_of_keys_is_listed_but_read_only_if_it_is_named_by_itself(folder):
    for name in ("id_rsa", "prod.env", "Credentials.json"):
        (folder / name).write_text("hunter2")
    for path in (folder, folder / "*"):
        held_back = [row["name"] for row in folder_rows(path) if "may hold keys" in (row["file"].problem or "")]
        assert held_back == ["Credentials.json", "id_rsa", "prod.env"]
    assert [file.data for file in files_at([folder / "id_rsa"])] == [b"hunter2"]


async def test_a_file_that_cannot_be_read_fails_only_its_own_item_and_costs_nothing(folder, tmp_path, db):
    (tmp_path / "secret.txt").write_text("TOTAL 9")
    (folder / "c-link.txt").symlink_to(tmp_path / "secret.txt")
    (folder / "d-broken.txt").symlink_to(folder / "nowhere")
    with (folder / "e-large.txt").open("wb") as large:
        large.truncate(50_000_001)
    (folder / "f-cut.docx").write_bytes(b"PK\x03\x04")
    (folder / "g-locked.pdf").write_bytes(pdf("TOTAL 9", owner_password="a", password="b"))
    for name in ("h-changed.txt", "i-gone.txt"):
        (folder / name).write_text(name)
    rows = folder_rows(folder)
    (folder / "h-changed.txt").write_text("TOTAL 9")
    (folder / "i-gone.txt").unlink()
    model = reading_model()
    result = await Orchestrator(model, db=db).run("Go.", plan=plan(EACH), inputs={"rows": rows}, reflect=False)
    assert [result.tasks[f"each[{n}]"].output for n in range(3)] == ["0", "1", "2"]
    assert (result.status, len(model.requests)) == ("partial", 3)
    reasons = ["a link", "no such file", "over 50 MB", "not a readable Word", "a password", "changed or", "or removed"]
    for row, error, reason in zip(rows[3:], errors(result), reasons, strict=True):
        assert error.startswith(f"{row['name']} cannot be read: ")
        assert reason in error


async def test_two_files_of_one_name_are_both_shown():
    pair = {"old": File(b"30 days", "terms.txt"), "new": File(b"60 days", "terms.txt")}
    await Orchestrator(model := reading_model()).run("Go.", plan=plan(EACH), inputs={"rows": [pair]}, reflect=False)
    assert all(text in said(model.requests[0]) for text in ("30 days", "60 days"))


RESUME = """
import asyncio, sys
from planact import Orchestrator, tool
from planact.testing import FunctionModel
model = FunctionModel(lambda request: request.messages[-1].content.partition("TOTAL ")[2][:1])
go = tool(lambda: "on", name="go", approval=True)
print(asyncio.run(Orchestrator(model, tools=[go], db=sys.argv[1]).resume("job")).tasks["each[2]"].output)
"""


async def test_another_process_resumes_and_a_fork_runs_when_the_folder_is_gone(folder, db):
    go = tool(lambda: "on", name="go", approval=True)
    job = plan(direct("a", "go"), EACH.model_copy(update={"after": ["a"]}))
    async with Orchestrator(reading_model(), tools=[go], db=db) as orchestrator:
        first = await orchestrator.run(
            "Go.", plan=job, inputs={"rows": folder_rows(folder)}, reflect=False, run_id="job"
        )
        shutil.rmtree(folder)
        await orchestrator.approve("job", first.pending[0].id)
        assert subprocess.check_output([sys.executable, "-c", RESUME, str(db)], text=True) == "2\n"
        fork = await orchestrator.fork("job", "each", instruction="Give it again.")
    assert fork.output == ["0", "1", "2"]


async def test_memory_does_not_grow_with_the_folder(tmp_path):
    (folder := tmp_path / "large").mkdir()
    for number in range(60):
        (folder / f"{number}.bin").write_bytes(bytes([number]) * 1_000_000)
    job = plan(direct("a", "size", for_each="inputs.rows", file="${item.file}"))
    async with Orchestrator(tools=[size], db=tmp_path / "runs.db", concurrency=2) as orchestrator:
        tracemalloc.start()
        try:
            result = await orchestrator.run("Go.", plan=job, inputs={"rows": folder_rows(folder)}, reflect=False)
            _, peak = tracemalloc.get_traced_memory()
        finally:
            tracemalloc.stop()
    assert result.output == [1_000_000] * 60
    assert peak < 20_000_000


async def test_a_scan_goes_as_pictures_to_a_model_that_sees_no_pdfs_and_else_fails_its_item(tmp_path):
    (folder := tmp_path / "scans").mkdir()
    (folder / "mixed.pdf").write_bytes(drawn(at(50, 700, "Typed words"), SCANNED))
    (folder / "scan.pdf").write_bytes(drawn(SCANNED))

    async def run(*refused):
        answered = []

        def answer(request):
            for kind, name in refused:
                if f"data:{kind}" in json.dumps(request.body):
                    return failure(400, f"This model does not support {name} input.")
            answered.append(json.dumps(request.body))
            return "12"

        with Endpoint(answer) as endpoint:
            orchestrator = Orchestrator(endpoint.model())
            result = await orchestrator.run("Go.", plan=plan(EACH), inputs={"rows": folder_rows(folder)}, reflect=False)
        return result, answered

    result, requests = await run(("application/pdf", "PDF"))
    assert (result.status, [text.count("data:image/jpeg") for text in requests]) == ("succeeded", [1, 1])
    result, requests = await run(("application/pdf", "PDF"), ("image/", "image"))
    # Half a document must not pass for the whole.
    assert (result.output, requests, [("scan" in error) for error in errors(result)]) == ([None, None], [], [True] * 2)
    assert ["image" in error for error in errors(result)] == [True, True]


async def test_the_coordinator_fans_out_over_the_researchers_documents_and_cites_them(folder):
    (folder / "c.docx").write_bytes(docx(paragraph("TOTAL 3")))
    tasks = [
        {"id": "documents", "tool": "list_documents"},
        {"id": "totals", "for_each": "documents", "instruction": "Give the total."},
    ]
    turns = iter([call("plan", tasks=tasks), "The most is 3 [source: c.docx]."])
    model = FunctionModel(lambda request: said(request).partition("TOTAL ")[2][:1] if request.task else next(turns))
    result = await Orchestrator(model, [researcher(folder)]).run("Which total is the most?")
    assert (result.status, result.tasks["totals"].output) == ("succeeded", ["0", "1", "2", "3"])
    assert result.files == {}


TEAM = """
from planact import Orchestrator
from planact.roles import coder, researcher
from planact.testing import FunctionModel
model = FunctionModel(lambda request: request.messages[-1].content.partition("TOTAL ")[2][:1])
team = Orchestrator(model, [researcher("docs")])
"""


@pytest.fixture
def project(folder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    folder.rename("docs")
    Path("readers.py").write_text(TEAM)


@pytest.mark.parametrize(
    ("source", "options"),
    [("inputs.files", ["--file", "docs"]), ("inputs.files", ["--file", "docs/**/*.txt"]), ("listed", [])],
)
def test_a_folder_from_the_command_line_is_captured_and_replays_without_it(project, source, options):
    Path("docs/z.txt").write_bytes(bytes(100))
    tasks = [{"id": "listed", "tool": "list_documents"}] * (source == "listed")
    tasks += [{"id": "each", "for_each": source, "instruction": "Give the total.", "tolerate": 1}]
    Path("plan.json").write_text(json.dumps({"tasks": tasks}))
    arguments = ["-r", "readers.py:team", "--plan", "plan.json", "--no-reflect", "--json", *options]
    printed = json.loads(planact("run", "Go.", *arguments, code=None).stdout)
    assert (printed["status"], printed["output"][:3]) == ("partial", ["0", "1", "2"])
    assert "It replays, and passes." in planact("capture", "last", "cases/totals.yaml").stderr
    shutil.rmtree("docs")
    Path("docs").mkdir()
    planact("test", "cases/totals.yaml")


def test_the_command_saves_nothing_over_a_file_that_a_glob_attaches(project):
    Path("docs/a.csv").write_text("a\n1\n")
    refused = planact("run", "Go.", "-r", "readers.py:team", "--file", "docs/*.csv", "-o", "docs/a.csv", code=2)
    assert "would overwrite" in refused.stderr


def test_a_scenario_takes_folders_and_globs(project):
    Path("totals.yaml").write_text(
        "goal: Go.\norchestrator: readers.py:team\nreflect: false\nfiles: docs/202*/*.txt\n"
        "inputs: {rows: {$file: docs}}\n"
        "plan:\n  - {id: a, for_each: inputs.files, instruction: Total.}\n"
        "  - {id: b, for_each: inputs.rows, instruction: Total.}\n"
        "replies: {'a[0]': x, 'a[1]': y, 'b[0]': x, 'b[1]': y, 'b[2]': z}\n"
        "expect: {status: succeeded, output: {equals: {a: [x, y], b: [x, y, z]}}}\n"
    )
    planact("test", "totals.yaml")


async def test_the_coder_gets_a_documents_text():
    job = plan(direct("a", "run_python", code="artifacts['a.docx'].split()[-1]", artifacts=["a.docx"]))
    files = [File(docx(paragraph("TOTAL 3")), "a.docx")]
    result = await Orchestrator(roles=[coder()]).run("Go.", plan=job, files=files, reflect=False)
    assert result.output == {"result": "3"}


async def test_a_run_that_is_stopped_while_its_files_are_stored_must_be_started_again(folder, db, monkeypatch):
    job = {"plan": plan(EACH), "inputs": {"rows": folder_rows(folder)}, "reflect": False, "run_id": "job"}
    orchestrator, in_memory = Orchestrator(reading_model(), db=db), File.in_memory

    async def cancelling(file):
        scope.cancel()
        await anyio.sleep(0.05)
        return await in_memory(file)

    async with orchestrator:
        with monkeypatch.context() as patch, anyio.CancelScope() as scope:
            patch.setattr(File, "in_memory", cancelling)
            await orchestrator.run("Go.", **job)
        with pytest.raises(ConflictError, match="before its files were stored"):
            await orchestrator.resume("job")
        assert (await orchestrator.run("Go.", **job)).output == ["0", "1", "2"]


async def test_a_document_that_was_only_listed_cannot_be_cited(folder):
    (folder / "c.docx").write_bytes(docx(paragraph("TOTAL 3")))
    turns = iter([call("list_documents"), "It is in c [source: c.docx].", "I have read none."])
    result = await Orchestrator(FunctionModel(lambda _: next(turns)), [researcher(folder)]).run("Where is the total?")
    assert result.output != "It is in c [source: c.docx]."


@pytest.mark.parametrize("given", [["--each", "docs/p*.txt"], ["--file", "docs/pl.txt"]])
def test_an_encoding_that_is_named_is_not_guessed(project, given):
    Path("docs/pl.txt").write_bytes("TOTAL Ł".encode("cp1250"))
    Path("team.py").write_text(TEAM.replace(', [researcher("docs")]', ""))
    printed = planact("run", "Give the total.", "-r", "team.py:team", *given, "--encoding", "cp1250", "--json")
    result = json.loads(printed.stdout)
    assert ("Ł" in json.dumps(result["output"], ensure_ascii=False), result["doubts"]) == (True, [])
    assert "It replays, and passes." in planact("capture", "last", "cases/totals.yaml").stderr
