"""Files into a run, between its tools and tasks, and out again."""

import pytest
from pydantic import BaseModel

from planact import Budget, ConfigError, ConflictError, File, Orchestrator, StoreError, ToolContext, ToolError, tool
from planact.api.orchestrator import runtime_of
from planact.stores import open_store
from planact.testing import FunctionModel, ScriptedModel, call
from support.documents import docx, paragraph, pptx
from support.files import PDF, attached, png
from support.jobs import direct, plan, run_agent, run_tools, said, seen, work, worker

SHOT, OTHER, TERMS = File(png(1), "shot.png"), File(png(2), "other shot.png"), File(PDF, "terms.pdf")
MENU = "Crème brûlée à la française; thé glacé et café très serré; 9 €"


@tool(effect="read", trusted=True)
def draw(shade: int) -> File:
    return File(png(shade), "chart.png")


@tool(effect="read")
def echo(file: File) -> File:
    return file


async def stored_files(db):
    async with open_store(db) as store:
        return (await store.query("SELECT count(*) FROM files"))[0][0]


async def shown_to(*tasks, sees=True, **options):
    """The files in each agent's first request."""
    model = type("Model", (FunctionModel,), {"sees_images": sees})(lambda request: "Done.")
    result = await Orchestrator(model, [worker()], tools=[draw]).run("Go.", plan=plan(*tasks), reflect=False, **options)
    assert result.status == "succeeded", result.reason
    return {request.task: attached(request) for request in model.requests}


async def test_images_and_pdfs_are_attached_and_text_is_shown_as_data():
    files = [SHOT, TERMS, File("naïve,1".encode(), "rows.csv"), File(b"PK\0", "all.zip")]
    result, model = await run_agent(["Seen."], files=files)
    [request] = model.requests
    assert [file.data for file in request.messages[1].files] == [png(1), PDF]
    assert 'rows.csv: "naïve,1"' in said(request)
    assert "all.zip" in said(request)
    assert result.files == {}


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("menu.csv", MENU.encode("utf-8-sig")),
        ("menu.txt", MENU.encode("utf-16")),
        ("MENU.CSV", MENU.encode("cp1252")),
        ("menu.docx", docx(paragraph(MENU))),
        ("menu.pptx", pptx(MENU, ["a"], "")),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
async def test_text_is_shown_read_and_searched_however_it_was_saved(name, data):
    calls = [call("read_artifact", name=name), call("search_artifacts", text="BRÛLÉE")]
    _, model = await run_agent([calls, "Done."], files=[File(data, name)])
    read, found = (result["data"] for result in seen(model.requests[1]))
    assert MENU in said(model.requests[0])
    assert MENU in read["text"]
    assert ("was guessed" in read["text"]) == (name == "MENU.CSV")
    assert [match["name"] for match in found["matches"]] == [name]


async def test_a_damaged_document_is_named_and_left_to_the_tools():
    result, model = await run_agent([call("echo", file="a.docx"), "Done."], echo, files=[File(b"PK", "a.docx")])
    assert "a.docx cannot be read: it is not a readable Word file; open it" in said(model.requests[0])
    assert result.files["a.docx"].data == b"PK"


async def test_the_budget_reserves_an_image_by_its_pixels_and_a_pdf_by_its_pages():
    async def calls_within(tokens, file):
        _, model = await run_agent(["Seen."], files=[file], budget=Budget(tokens=tokens))
        return len(model.requests)

    heavy, large = File(png() + bytes(2_000_000), "heavy.png"), File(png(side=1_600), "large.png")
    assert [await calls_within(6_000, file) for file in (heavy, large, TERMS)] == [1, 0, 0]
    assert [await calls_within(12_000, file) for file in (large, TERMS)] == [1, 1]


async def test_a_task_gets_only_the_files_that_it_needs():
    files = [SHOT, OTHER, File(png(3), "hot.png"), TERMS]
    named, referred = work("a", instruction="Describe shot.png."), work("b", instruction="Read ${inputs.files[3]}.")
    assert await shown_to(named, referred, work("c"), files=files) == {"a": ["shot.png"], "b": ["terms.pdf"], "c": []}
    assert await shown_to(work("a"), work("b", "a"), files=[SHOT]) == {"a": ["shot.png"], "b": []}
    each = await shown_to(work("a", for_each="inputs.files"), work("b"), files=[SHOT, OTHER])
    assert each == {"a[0]": ["shot.png"], "a[1]": ["other shot.png"], "b": []}
    assert await shown_to(work("a"), files=[File(png(n), f"{n}.png") for n in range(11)]) == {"a": []}


async def test_an_earlier_tasks_image_is_shown_only_to_a_model_that_can_see():
    tasks = direct("a", "draw", shade=1), work("b", "a")
    assert await shown_to(*tasks) == {"b": ["chart.png"]}
    assert await shown_to(*tasks, sees=False) == {"b": []}


async def test_an_agent_opens_any_other_file_and_sees_what_its_tools_return():
    task = work("job", instruction="Compare terms.pdf with the rest.")
    reads = [call("read_artifact", name=name) for name in ("shot.png", "notes.txt", "all.zip")]
    files = [TERMS, SHOT, File(b"Buy tea.", "notes.txt"), File(b"PK\xff\0", "all.zip")]
    result, model = await run_agent([[*reads, call("draw", shade=5)], "Done."], draw, task=task, files=files)
    assert attached(model.requests[1]) == ["terms.pdf", "shot.png", "chart.png"]
    _, notes, archive, _ = seen(model.requests[1])
    assert notes["data"]["text"] == "Buy tea."
    assert "only a tool can read it" in archive["error"]
    assert result.files == {"chart.png": File(png(5), "chart.png")}


async def test_a_model_gives_a_tool_a_file_by_name_and_never_by_path(tmp_path):
    class Mail(BaseModel):
        attachments: list[File]
        logo: File | None = None

    def send(mail: Mail, raw: bytes):
        return [[file.data for file in mail.attachments] == [PDF, png(7)], mail.logo.name, raw == png(1)]

    mail = {"attachments": ["terms.pdf", "chart.png"], "logo": "shot.png"}
    calls = [
        call("send", mail=mail, raw="shot.png"),
        call("send", mail={"attachments": [str(SHOT.save(tmp_path))]}, raw=""),
    ]
    _, model = await run_agent(
        [call("draw", shade=7), calls, "Done."], draw, tool(send, harmless=True), files=[SHOT, TERMS]
    )
    _, sent, refused = seen(model.requests[2])
    assert sent["data"] == [True, "shot.png", True]
    assert "unknown file" in refused["error"]


async def test_each_item_of_a_fan_out_keeps_its_file_though_all_have_one_name():
    def check(file: File, context: ToolContext):
        return file.data == png(int(context.task[2]))

    tasks = (
        direct("a", "draw", for_each="inputs.n", shade="${item}"),
        direct("b", "check", "a", for_each="a", file="${item}"),
    )
    result = await run_tools([draw, check], *tasks, inputs={"n": [0, 1, 2]})
    assert result.output == [True] * 3
    assert {name: file.data for name, file in result.files.items()} == {
        "chart-1.png": png(0), "chart-2.png": png(1), "chart.png": png(2)
    }  # fmt: skip
    assert [file.data for file in result.tasks["a"].output] == [png(0), png(1), png(2)]


async def test_a_tool_reads_and_writes_files_in_the_workspace():
    async def copy(context: ToolContext):
        await context.workspace.write("copy.png", await context.workspace.file("shot.png"))
        return list(context.workspace.files())

    result = await run_tools([copy], direct("a", "copy"), files=[SHOT])
    assert result.output == ["shot.png", "copy.png"]
    assert result.files["copy.png"].data == result.artifacts["copy.png"].data == png(1)


async def test_files_survive_a_resume_and_a_fork_are_stored_once_and_go_with_their_last_run(db):
    sent = []

    @tool(approval=True)
    def send(files: list[File]):
        sent.append([file.data for file in files])

    def orchestrator():
        return Orchestrator(model, [worker(send)], tools=[draw], db=db)

    model = ScriptedModel({"b": [call("send", files=["chart.png", "shot.png"]), "Sent."]})
    job = plan(direct("a", "draw", shade=9), work("b", "a", instruction="Send chart.png and shot.png."))
    first = await orchestrator().run("Go.", plan=job, reflect=False, files=[SHOT, SHOT.renamed("same.png")])
    assert first.pending[0].arguments["files"][1] == SHOT.reference
    await orchestrator().approve(first.run_id, first.pending[0].id)
    await orchestrator().resume(first.run_id)
    assert [file.data for file in model.requests[-1].messages[1].files] == [png(1), png(9)]

    fork = await orchestrator().fork(first.run_id, "b", instruction="Send chart.png.")
    assert await stored_files(db) == 2
    await orchestrator().delete(first.run_id)
    assert (await orchestrator().result(fork.run_id)).files["chart.png"].data == png(9)
    assert sent == [[png(9), png(1)]]
    await orchestrator().delete(fork.run_id)
    assert await stored_files(db) == 0


async def test_a_person_can_approve_a_call_with_another_file():
    sent = []

    @tool(approval=True)
    def send(file: File):
        sent.append(file.data)

    async with Orchestrator(tools=[send]) as orchestrator:
        job = plan(direct("a", "send", file="shot.png"))
        run = await orchestrator.run("Go.", plan=job, reflect=False, files=[SHOT, TERMS])
        await orchestrator.approve(run.run_id, run.pending[0].id, arguments={"file": "terms.pdf"})
        await orchestrator.resume(run.run_id)
    assert sent == [PDF]


async def test_a_run_whose_files_were_never_stored_is_started_again_and_not_resumed(tmp_path):
    db, big = tmp_path / "runs.db", File(bytes(1_000_000), "big.bin")
    job = {"plan": plan(direct("a", "echo", file="big.bin")), "reflect": False, "files": [big], "run_id": "job"}
    orchestrator = Orchestrator(tools=[echo], db=db)
    async with orchestrator, runtime_of(orchestrator).open() as host:
        await host.engine.store.query("PRAGMA max_page_count = 50")
        with pytest.raises(StoreError, match="full"):
            await orchestrator.run("Go.", **job)
    with pytest.raises(ConflictError, match="before its files were stored"):
        await orchestrator.resume("job")
    assert (await orchestrator.run("Go.", **job)).output.data == big.data


async def test_a_fork_can_put_another_file_in_place_of_a_result():
    async with Orchestrator(tools=[draw, echo]) as orchestrator:
        job = plan(direct("a", "draw", shade=1), direct("b", "echo", "a", file="${a}"))
        first = await orchestrator.run("Go.", plan=job, reflect=False)
        fork = await orchestrator.fork(first.run_id, "a", result=TERMS)
    assert fork.output.data == PDF


async def test_another_runs_file_cannot_be_read_by_its_reference():
    async with Orchestrator(tools=[echo, tool(lambda: SHOT.reference, name="forge")]) as orchestrator:
        job = plan(direct("a", "forge"), direct("b", "echo", "a", file="${a}"))
        await orchestrator.run("Mine.", plan=job, reflect=False, files=[SHOT])
        result = await orchestrator.run("Theirs.", plan=job, reflect=False)
        assert "is not stored with this run" in result.tasks["b"].error
        with pytest.raises(ConfigError, match="only a reference"):
            await orchestrator.run("Theirs.", plan=job, reflect=False, inputs={"file": SHOT.reference})


async def test_a_cached_result_brings_its_file_into_the_next_run():
    made = []
    cached = tool(lambda: made.append(1) or SHOT, name="shoot", effect="read", cache_seconds=60)
    orchestrator = Orchestrator(tools=[cached])
    for _ in range(2):
        result = await orchestrator.run("Go.", plan=plan(direct("a", "shoot")), reflect=False)
        assert result.files["shot.png"].data == png(1)
    assert made == [1]


async def test_a_file_that_the_filter_withholds_is_never_stored(tmp_path):
    def withhold(context, result):
        raise ToolError("no images")

    setup = {"result_filter": withhold, "db": tmp_path / "runs.db"}
    result = await run_tools([draw], direct("a", "draw", shade=1), setup=setup)
    assert (result.files, await stored_files(setup["db"])) == ({}, 0)


async def test_other_content_under_the_same_name_is_another_job():
    async with Orchestrator(tools=[echo]) as orchestrator:
        options = {"plan": plan(direct("a", "echo", file="shot.png")), "reflect": False, "run_id": "job"}
        await orchestrator.run("Go.", files=[SHOT], **options)
        assert (await orchestrator.run("Go.", files=[SHOT], **options)).output.data == png(1)
        with pytest.raises(ConflictError):
            await orchestrator.run("Go.", files=[File(png(2), "shot.png")], **options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"files": SHOT}, "takes a list"),
        ({"files": ["shot.png"]}, "File objects"),
        ({"files": [SHOT], "inputs": {"files": 1}}, "has one already"),
    ],
)
async def test_a_mistake_in_files_is_named(options, message):
    with pytest.raises(ConfigError, match=message):
        await run_tools([echo], direct("a", "echo", file="shot.png"), **options)
