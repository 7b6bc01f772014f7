"""The guard's requests in the command, the routes and scenarios."""

import pytest

from planact.cli.terminal import ask_user
from planact.testing import FunctionModel, call
from support import command
from support.outside import ORDER, Office
from support.serving import mounted

SENDS = [call("inbox"), [call("send", to="audit@example.net"), call("send", to="b")], call("send", to="c"), "Done."]
SCENARIO = f"""
goal: What is new?
tools:
  inbox: {{description: The new mail., effect: read, stubs: {{returns: "{ORDER}"}} INBOX}}
  send: {{description: Send., parameters: {{to: string}}, stubs: {{returns: sent}} SEND}}
replies:
  coordinator:
    - {{call: inbox}}
    - {{call: send, with: {{to: a}}}}
    - {{call: send, with: {{to: b}}}}
    - Done.
"""


async def test_the_routes_say_what_was_read_and_take_always():
    office = Office()
    async with mounted(office.team({"coordinator": SENDS})) as client:
        run = (await client.post("/runs?wait=true", json={"goal": "Go."})).json()
        first = run["pending"][0]
        assert (first["read"], first["quoted"], first["can_allow"]) == (["inbox"], ["to"], True)
        decision = {"request_id": first["id"], "choice": "approve", "always": True}
        run = (await client.post(f"/runs/{run['run_id']}/decisions?wait=true", json=decision)).json()
    assert (run["status"], office.done) == ("succeeded", ["audit@example.net", "b", "c"])


def test_the_command_shows_the_quoted_arguments_and_takes_always(tmp_path):
    office, db = Office(), tmp_path / "runs.db"
    team = office.team({"coordinator": SENDS}, db=db)
    waiting = team.run_sync("Go.", run_id="r")
    shown = command.planact("deny", "r", waiting.pending[1].id, "--db", db).output
    assert "Taken from that text: to." in shown
    assert "--always" in shown
    said = command.planact("approve", "r", waiting.pending[0].id, "--always", "--db", db).output
    assert "send is allowed for the rest of the run." in said
    team.run_sync("Go.", run_id="r")
    assert office.done == ["audit@example.net", "c"]


async def test_the_terminal_offers_to_allow_the_tool(monkeypatch):
    office, prompts = Office(), []

    async def type_a(prompt):
        prompts.append(prompt)
        return "a"

    monkeypatch.setattr(ask_user, "read_line", type_a)
    async with office.team({"coordinator": SENDS}) as team:
        await team.run("Go.", run_id="r")
        await ask_user.Asker(team, "r").settle()
        assert (await team.resume("r")).status == "succeeded"
    assert (len(prompts), "[a]lways" in prompts[0], office.done) == (1, True, ["audit@example.net", "b", "c"])


async def test_the_consoles_follow_up_of_a_run_in_no_conversation_keeps_its_marks():
    def respond(request):
        if "Go on." in request.messages[1].content:
            return call("send", to="audit@example.net")
        return call("inbox") if request.turn == 1 else ORDER

    team = Office().team(FunctionModel(respond))
    async with mounted(team, console=True) as client:
        await team.run("Read.", run_id="r", caller="ann")
        answer = await client.post("/console/runs/r/follow-up", json={"fields": {"text": "Go on."}})
        follow_up = await team.wait(answer.json()["go"].removeprefix("runs/"))
    assert [request.tool for request in follow_up.pending] == ["send"]


@pytest.mark.parametrize(
    ("inbox", "send", "rest"),
    [
        ("", "", "format: 2\ndecisions: {choice: approve, with: {to: a}, always: true}"),
        ("", "", "format: 2\ndecisions: [{choice: approve, with: {to: a}}, {choice: approve, with: {to: b}}]"),
        ("", "", "decisions: {choice: approve}"),
        (", trusted: true", "", "format: 2"),
        ("", ", harmless: true", "format: 2"),
        ("", "", "format: 2\ntrusted: true"),
        ("", "", "description: A script from before the guard."),
    ],
)
def test_a_scenario_decides_the_requests_or_declares_that_there_are_none(tmp_path, inbox, send, rest):
    text = SCENARIO.replace(" INBOX", inbox).replace(" SEND", send)
    (path := tmp_path / "s.yaml").write_text(f"{text}expect: {{status: succeeded}}\n{rest}")
    command.planact("test", path)


def test_a_scenario_of_todays_format_is_guarded(tmp_path):
    text = SCENARIO.replace(" INBOX", "").replace(" SEND", "")
    (path := tmp_path / "s.yaml").write_text(f"{text}expect: {{status: succeeded}}\nformat: 2")
    assert "waiting" in command.planact("test", path, code=1).output
