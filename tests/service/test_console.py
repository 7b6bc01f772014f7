"""Who may see and do what in the console, and `planact ui` in a process of its own."""

import io
import re
import subprocess
import sys
import zipfile
from contextlib import contextmanager

import httpx2
import pytest
from typer.testing import CliRunner

from planact import Plan
from planact.cli.app import app
from planact.testing import call, plan
from support.console_command import planact_ui
from support.console_shop import Shop
from support.jobs import direct, work
from support.serving import mounted, staff
from support.waiting import until

BOB, DANA = {"X-User": "bob"}, {"X-Staff": "dana"}


def post(client, path, headers=None, **fields):
    return client.post(f"console/{path}", json={"fields": fields}, headers=headers)


async def waiting_run(shop, client, **fields):
    run_id = (await post(client, "runs", text="Pay me.", **fields)).json()["go"].removeprefix("runs/")
    return run_id, {f"request:{(await shop.orchestrator.wait(run_id)).pending[0].id}": "on"}


async def test_it_is_served_only_when_asked_for():
    async with mounted(Shop().orchestrator) as client:
        assert (await client.get("console/")).status_code == 404


async def test_a_caller_sees_only_their_own_runs_and_of_those_only_what_the_router_allows():
    shop = Shop()
    shop.expect({"coordinator": [call("echo", value="SECRET"), call("pay", cents=5, memo="SECRET"), "Paid."]})
    async with mounted(shop.orchestrator, console=True, approver=staff, restricted=True) as client:
        run_id, request = await waiting_run(shop, client)
        run = f"runs/{run_id}"
        assert (await client.get("console/", headers={"X-User": ""})).status_code == 401

        for path in ("", "runs", "inbox", run, f"{run}?open=task/echo@1", f"{run}?open=plan/1"):
            own, other = [(await client.get(f"console/{path}", headers=who)).text for who in ({}, BOB)]
            assert ("Pay me." in own, "SECRET" in own, "Pay me." in other) == (True, False, False), path
        for path in ("report", "scenario", "table.csv"):
            assert [(await client.get(f"console/{run}/{path}", headers=w)).status_code for w in ({}, BOB)] == [403, 404]
        for action in ("decision", "cancel", "resume", "fork", "follow-up", "message"):
            assert (await post(client, f"{run}/{action}", BOB, choice="approve", **request)).status_code == 404
        for action in ("decision", "fork"):
            assert (await post(client, f"{run}/{action}", choice="approve", **request)).status_code == 403
        foreign = DANA | {"Sec-Fetch-Site": "cross-site"}
        assert (await post(client, f"{run}/decision", foreign, choice="approve", **request)).status_code == 403
        assert shop.paid == []

        assert "SECRET" in (await client.get("console/inbox", headers=DANA)).text
        assert (await post(client, f"{run}/decision", DANA, choice="approve", **request)).status_code == 200
        await shop.orchestrator.wait(run_id)
        page = (await client.get(f"console/{run}")).text
        assert ("Paid." in page, "SECRET" in page, len(shop.paid)) == (True, False, 1)


async def test_a_caller_who_edits_a_plan_changes_its_words_but_not_its_calls():
    shop = Shop()
    tasks = direct("look", "echo", value=1), work("note", role="writer")
    shop.expect({"coordinator": [plan(*tasks), "Done."], "note": ["Noted."]})
    async with mounted(shop.orchestrator, console=True) as client:
        run_id, request = await waiting_run(shop, client, review_plan="on")
        edits = {"keep:look": "on", "keep:note": "on", "arguments:look": '{"value": 2}', "instruction:note": "Mine."}
        await post(client, f"runs/{run_id}/decision", choice="approve", **request, **edits)
        result = await shop.orchestrator.wait(run_id)
        assert (result.tasks["look"].output, result.plan.tasks[1].instruction) == (1, "Mine.")
        assert (await post(client, f"runs/{run_id}/fork", scope="task/look@1", result="2")).status_code == 403


async def test_runs_are_found_by_words_of_their_goal_in_any_store(db):
    shop = Shop(db=db)
    async with mounted(shop.orchestrator, console=True) as client:
        for goal in ("Count a_b!", "Count axb!"):
            await shop.orchestrator.run(
                goal, plan=Plan(tasks=[direct("x", "echo", value=1)]), reflect=False, caller="ann"
            )
        for words, found in (("COUNT", 2), ("a_b!", 1), ("%", 0), ("axb\0", 1)):
            assert (await client.get("console/runs", params={"search": words})).text.count('id="run-') == found


@contextmanager
def console(folder, *flags, token=""):
    with planact_ui(folder, *flags, token=token) as address:
        cookies = httpx2.Cookies(httpx2.get(address, trust_env=False).cookies)
        yield httpx2.AsyncClient(base_url=address.split("/console")[0], cookies=cookies, timeout=60, trust_env=False)


async def test_the_demo_waits_through_a_restart_and_its_run_becomes_a_scenario_that_passes(tmp_path):
    async def shows(client, path, words):
        async def look():
            return page if words in (page := (await client.get(f"console/{path}")).text) else None

        return await until(look)

    with console(tmp_path, "--demo", token="a-long-secret") as client:
        async with client:
            assert (await client.get("console/")).headers["WWW-Authenticate"].startswith("Basic")
            assert (await client.get("console/", auth=("me", "wrong"))).status_code == 401
            client.auth = ("me", "a-long-secret")
            assert "replies are scripted" in (await client.get("", follow_redirects=True)).text
            run = (await post(client, "runs", text="Refund the lost parcels, and tell the carrier.")).json()["go"]
            await shows(client, run, "badge waiting")

    with console(tmp_path, "--db", ".planact/demo.db") as client:  # the run brings its own team
        async with client:
            assert "No run can start yet" in (await client.get("console/")).text
            assert (await client.get("console/", headers={"Cookie": ""})).status_code == 401
            for card in (await client.get("console/inbox")).text.split("<section")[1:]:
                requests = dict.fromkeys(re.findall(r'name="(request:\w+)"', card), "on")
                assert (
                    "approved" in (await post(client, f"{run}/decision", choice="approve", **requests)).json()["done"]
                )
            assert "Tomás" in await shows(client, run, "badge succeeded")
            follow_up = (await post(client, f"{run}/follow-up", text="Thank you.")).json()["go"]
            assert "script ends here" in await shows(client, follow_up, "badge succeeded")
            archive = zipfile.ZipFile(io.BytesIO((await client.get(f"console/{run}/scenario")).content))

    archive.extractall(tmp_path)
    tested = subprocess.run(
        [sys.executable, "-m", "planact", "test", "."], cwd=tmp_path, capture_output=True, text=True
    )
    assert (tested.returncode, "1 passed" in tested.stdout + tested.stderr) == (0, True), tested.stdout + tested.stderr


@pytest.mark.parametrize(
    ("flags", "message"),
    [(["--demo", "--model", "x"], "leave the other options out"), (["--host", "0.0.0.0"], "TOKEN")],
)
def test_the_command_refuses_what_cannot_be_meant(flags, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    refused = CliRunner().invoke(app, ["ui", "--no-open", *flags])
    assert (refused.exit_code, message in refused.output) == (2, True)
