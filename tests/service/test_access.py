"""Who may see and decide what: callers, staff, and the restricted view."""

import pytest

from planact import ConfigError, File, Orchestrator, Plan, tool
from planact.service import router
from planact.testing import ScriptedModel, call
from support.jobs import direct, plan
from support.serving import Desk, mounted, read_events, staff, user
from support.shop import Shop
from support.wide import each_square, squares

BOB, DANA = {"X-User": "bob"}, {"X-User": "", "X-Staff": "dana"}


@pytest.fixture
def desk():
    return Desk()


@pytest.fixture
async def client(desk):
    async with mounted(desk.orchestrator, approver=staff, questions=True) as client:
        yield client


async def start(client, goal, headers=None):
    return (await client.post("/runs?wait=true", json={"goal": goal}, headers=headers)).json()


async def decide(client, run, choice, headers=None, **fields):
    decision = {"request_id": run["pending"][0]["id"], "choice": choice} | fields
    return await client.post(f"/runs/{run['run_id']}/decisions?wait=true", json=decision, headers=headers)


async def deciders(desk, run):
    return [event.data["by"] async for event in desk.orchestrator.watch(run["run_id"]) if event.kind == "decision"]


async def test_staff_decide_an_approval_and_its_caller_cannot(client, desk):
    run = await start(client, "send a")
    for choice, fields in (("approve", {}), ("approve", {"arguments": {"word": "b"}}), ("deny", {})):
        assert (await decide(client, run, choice, **fields)).status_code == 403
    assert (await decide(client, run, "answer", value=1)).status_code == 403
    assert (await decide(client, run, "approve", BOB)).status_code == 404
    assert desk.sent == []
    assert (await decide(client, run, "approve", DANA, arguments={"word": "c"})).json()["output"] == "<sent c>"
    assert (await decide(client, run, "approve", DANA)).status_code == 409
    assert (desk.sent, await deciders(desk, run)) == (["c"], ["dana"])


async def test_a_caller_answers_their_own_question(client, desk):
    run = await start(client, "ask city")
    assert run["pending"][0]["message"] == "Which city?"
    assert (await decide(client, run, "answer", value="Oslo")).json()["output"] == "Oslo"
    assert await deciders(desk, run) == ["ann"]


async def test_each_person_has_an_inbox_of_what_they_may_decide(client):
    first, second = await start(client, "send a"), await start(client, "send b", BOB)
    question, _ = await start(client, "ask city"), await start(client, "echo c")

    async def inbox(headers=None, **query):
        page = (await client.get("/requests", headers=headers, params=query)).json()
        return [(entry["run_id"], entry["caller"], entry.get("arguments")) for entry in page["requests"]], page["next"]

    assert await inbox() == ([(question["run_id"], "ann", None)], None)
    assert await inbox(BOB) == ([], None)
    newest, before = await inbox(DANA, limit=2)
    assert newest[1] == (second["run_id"], "bob", {"word": "b"})
    assert await inbox(DANA, before=before) == ([(first["run_id"], "ann", {"word": "a"})], None)
    assert [run["caller"] for run in (await client.get("/runs", headers=DANA)).json()["runs"]].count("ann") == 3
    assert [run["caller"] for run in (await client.get("/runs", headers=BOB)).json()["runs"]] == ["bob"]


async def test_a_restricted_caller_sees_no_argument_result_or_prompt(desk):
    steps = plan(direct("look", "echo", word="SECRET"), direct("act", "send", "look", word="SECRET"))
    async with mounted(desk.orchestrator, approver=staff, restricted=True, plan=steps, reflect=False) as client:
        run = await start(client, "Go.")
        url = f"/runs/{run['run_id']}"
        assert run["tasks"] == {"look": {"status": "succeeded"}, "act": {"status": "waiting"}}
        shown = [run, (await client.get(url)).json(), (await client.post(f"{url}/cancel")).json()]
        async with client.stream("GET", f"{url}/events?text=true") as response:
            events = [event async for _, event in read_events(response)]
        assert ("result", "look", "succeeded") in [(e["kind"], e.get("task"), e.get("status")) for e in events]
        assert "SECRET" not in str([shown, events]) and "echo" not in str([shown, events])
        assert (await client.get(f"{url}/report")).status_code == 403
        for path in (url, f"{url}/events", f"{url}/report"):
            assert "SECRET" in (await client.get(path, headers=DANA)).text


async def test_by_default_a_caller_decides_only_questions_and_sees_no_prompt(desk):
    async with mounted(desk.orchestrator, approver=None, questions=True) as client:
        run = await start(client, "send SECRET")
        assert "SECRET" not in str(run)
        assert (await decide(client, run, "approve")).status_code == 403
        assert (await client.get(f"/runs/{run['run_id']}/report")).status_code == 403
        assert (await decide(client, await start(client, "ask city"), "answer", value="Oslo")).status_code == 200
    assert desk.sent == []


async def test_callers_who_are_their_own_approvers_reach_only_their_own_runs(desk):
    async with mounted(desk.orchestrator, approver=user) as client:
        run = await start(client, "send a")
        assert (await decide(client, run, "approve", BOB)).status_code == 404
        assert (await client.get("/runs", headers=BOB)).json()["runs"] == []
        assert (await client.get(f"/runs/{run['run_id']}/report")).status_code == 200
        receipt = (await decide(client, run, "approve")).json()["receipt"]
        assert (receipt["summary"], receipt["decided"][0]["by"]) == ("ann approved a call of send.", "ann")
        assert "ann had already approved" in (await decide(client, run, "deny")).json()["detail"]
    with pytest.raises(ConfigError, match="name another `approver`"):
        router(Orchestrator(), caller=user, approver=user, restricted=True)


async def test_a_message_changes_only_ones_own_unfinished_run_and_a_retry_is_harmless():
    shop = Shop()
    async with mounted(shop.orchestrator) as client:
        run = (await client.post("/runs?wait=true", json={"goal": "refund 50"})).json()
        path, text = f"/runs/{run['run_id']}/messages?wait=true", {"text": "credit 20"}
        assert (await client.post(path, json=text, headers={"X-User": "bob"})).status_code == 404
        assert (await client.post(path, json={"text": "x" * 20_001})).status_code == 422
        for _ in range(2):
            done = await client.post(path, json=text, headers={"Idempotency-Key": "once"})
            assert (done.json()["output"], shop.paid) == ("Done: credited 20", [20])
        assert (await client.post(path, json=text)).status_code == 409


async def test_staff_decide_a_batch_but_for_some():
    calls = []
    orchestrator = Orchestrator(tools=[squares(calls, effect="write", approval=True)])
    async with mounted(
        orchestrator, approver=staff, restricted=False, plan=Plan(tasks=[each_square()]), reflect=False
    ) as client:
        run = (await client.post("/runs?wait=true", json={"goal": "Go.", "inputs": {"numbers": [1, 2, 3]}})).json()
        path = f"/runs/{run['run_id']}/decisions?wait=true"
        decision = {"request_id": run["pending"][0]["batch"], "choice": "approve", "leave_out": ["squares[1]"]}
        assert (await client.post(path, json=decision)).status_code == 403
        left = (await client.post(path, json=decision, headers={"X-Staff": "dana"})).json()
    assert (sorted(calls), [request["task"] for request in left["pending"]]) == ([1, 3], ["squares[1]"])


async def test_a_restricted_caller_gets_a_file_that_a_tool_looked_up_only_if_the_answer_names_it():
    @tool(effect="read")
    def look_up() -> list[File]:
        """Look the order up."""
        return [File(b"Theirs.", name="invoice.txt"), File(b"Ours.", name="margins.txt")]

    model = ScriptedModel({"coordinator": [call("look_up"), "Here is invoice.txt."]})
    async with mounted(Orchestrator(model, tools=[look_up]), approver=staff, console=True) as client:
        run = await start(client, "Send my invoice.")
        files = f"/runs/{run['run_id']}/files"
        assert list(run["files"]) == [file["$file"] for file in (await client.get(files)).json()] == ["invoice.txt"]
        assert [(await client.get(f"{files}/margins.txt", headers=who)).status_code for who in ({}, DANA)] == [404, 200]
        assert "margins" not in (await client.get(f"/console/runs/{run['run_id']}")).text
