import asyncio
import json

from planact import Orchestrator, ToolContext, tool
from planact.testing import FunctionModel, ScriptedModel, call
from support.jobs import direct, plan, requests_of, run_tools, seen, work, worker


def write(content):
    return call("write_artifact", name="notes.md", content=content)


async def test_artifacts_are_versioned_listed_searched_and_read_with_who_did_what():
    model = ScriptedModel(
        {
            "first": [write("draft"), "Saved."],
            "second": [write("The total is 42."), "Saved."],
            "reader": [
                [
                    call("list_artifacts"),
                    call("search_artifacts", text="TOTAL"),
                    call("read_artifact", name="notes.md"),
                ],
                "Read.",
            ],
        }
    )
    tasks = work("first", writes=["notes.md"]), work("second", "first", writes=["notes.md"]), work("reader", "second")
    async with Orchestrator(model, [worker()]).start("Go.", plan=plan(*tasks), reflect=False) as run:
        readers = {event.task: event.data["reads"] async for event in run if event.data.get("reads")}
        result = await run.result()
    listed, found, read = (entry["data"] for entry in seen(model.requests[-1]))
    assert {"name": "notes.md", "version": 2, "by": "second"} in listed["artifacts"]
    assert found["matches"] == [{"name": "notes.md", "offset": 0, "text": "The total is 42."}]
    assert read == {"text": "The total is 42."}
    assert readers == {"reader": [["notes.md", 2]]}
    assert result.artifacts == {"notes.md": "The total is 42."}


async def test_a_stale_write_is_a_conflict_that_names_the_other_writer():
    written = asyncio.Event()
    late = [
        call("read_artifact", name="notes.md"),
        write("mine"),
        call("read_artifact", name="notes.md", from_any_task=True),
        write("theirs and mine"),
        "Merged.",
    ]

    async def respond(request):
        if request.task == "late":
            await written.wait()
            return late[request.turn - 1]
        if request.turn == 1:
            return write("theirs")
        written.set()
        return "Saved."

    model = FunctionModel(respond)
    result = await Orchestrator(model, [worker(workspace=True)]).run(
        "Go.", plan=plan(work("early"), work("late")), reflect=False
    )
    hidden, conflict, read, merged = seen(requests_of(model, "task/late")[-1])
    assert "unknown artifact" in hidden["error"]
    assert "task 'early' wrote version 1" in conflict["error"]
    assert (read["data"], merged["data"]["version"]) == ({"text": "theirs"}, 2)
    assert result.artifacts == {"notes.md": "theirs and mine"}


async def test_of_many_blind_writers_exactly_one_wins():
    @tool(effect="idempotent")
    async def claim(context: ToolContext):
        return await context.workspace.write("prize", context.task)

    result = await run_tools([claim], *(direct(f"t{n}", "claim") for n in range(10)))
    (winner,) = (name for name, task in result.tasks.items() if task.status == "succeeded")
    assert result.artifacts == {"prize": winner}
    assert sum(repr(winner) in (task.error or "") for task in result.tasks.values()) == 9


async def test_a_large_result_is_a_preview_and_can_be_read_whole_in_pages():
    rows = [[number, f'name "{number}" 名'] for number in range(1200)]
    query = tool(lambda: {"columns": ["id", "name"], "rows": rows}, name="query", effect="read")
    pages = []

    def respond(request):
        if request.turn == 1:
            return call("query")
        last = seen(request)[-1]
        if request.turn == 2:
            assert f"first {len(last['data']['rows'])} of 1,200 rows" in last["note"]
            assert "result:job:1.1" in last["note"]
            return call("read_artifact", name="result:job:1.1")
        pages.append(last["data"]["text"])
        more = last["data"].get("next_offset")
        return call("read_artifact", name="result:job:1.1", offset=more) if more else "Read."

    role = worker(query, max_steps=30)
    result = await Orchestrator(FunctionModel(respond), [role]).run("Go.", plan=plan(work("job")), reflect=False)
    assert result.status == "succeeded"
    assert len(pages) > 1
    assert json.loads("".join(pages))["rows"] == rows
