import runpy

from planact import File

TEAM = """
    from planact import Orchestrator
    from planact.testing import FunctionModel, call

    def respond(request):
        if not request.messages[1].content.startswith("Open"):
            return "Noted."
        return call("read_artifact", name="invoice.txt") if request.turn == 1 else request.messages[-1].content

    team = Orchestrator(FunctionModel(respond), db="runs.db")
"""


def test_a_follow_up_that_opened_an_earlier_attachment_replays(planact, write):
    team = runpy.run_path(str(write("follow_up_team.py", TEAM)))["team"]
    team.run_sync("Here.", files=[File(b"Total: 4417", name="invoice.txt")], conversation="c")
    assert "4417" in team.run_sync("Open it.", conversation="c").output
    captured = planact("capture", "last", "s.yaml", "--db", "runs.db", "--roles", "follow_up_team.py:team")
    assert "It replays, and passes." in captured.stderr
