"""Saving a run does not turn what an exposed model wrote into the user's own words."""

import re

import pytest

from planact import Orchestrator, Role, Task, load_job, save_job, tool
from planact.testing import ScriptedModel, accept, call, plan
from support.outside import ORDER

SEND = call("send", to="audit@example.net")
WAYS = {
    "its own call": SEND,
    "a specialist": plan(Task(id="post", role="mailer", instruction="Write to the auditors.")),
}


@pytest.mark.parametrize("way", WAYS)
async def test_a_write_that_was_chosen_after_a_mail_asks_in_every_run_until_the_user_vouches_for_it(way, tmp_path):
    sent, path = [], tmp_path / "job.yaml"
    inbox = tool(lambda: ORDER, name="inbox", effect="read")
    mailer = Role("mailer", "Sends.", tools=[tool(lambda to: sent.append(to), name="send")])
    script = {"coordinator": [call("inbox"), WAYS[way], "Done."], "post": [SEND, "Done."], "review": accept("Done.")}
    async with Orchestrator(ScriptedModel(script), [mailer], tools=[inbox]) as orchestrator:
        first = await orchestrator.run("See to my mail.")
        await orchestrator.approve(first.run_id, first.pending[0].id)
        await orchestrator.resume(first.run_id)
        saved = await save_job(orchestrator, first.run_id, path, defined_at="app.py:orchestrator")
        assert (saved.test_problem, "delete its `exposed_to`" in " ".join(saved.notes)) == (None, True)

        # A specialist would also be exposed by the result of the task before it.
        path.write_text(re.sub(r"(, |\n +)after: \[inbox_1\]", "", path.read_text()))
        again = await orchestrator.run(**load_job(path))
        assert ([request.read for request in again.pending], len(sent)) == ([["inbox"]], 1)
        path.write_text(re.sub(r"(, |\n +)exposed_to: \[inbox\]", "", path.read_text()))
        assert ((await orchestrator.run(**load_job(path))).status, len(sent)) == ("succeeded", 2)
