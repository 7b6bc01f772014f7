"""Marks of outside text are in the journal, so every worker sees them."""

from planact import Task
from planact.testing import call, plan
from support.outside import MAIL, READ, TRIAGE, Office, act, asked


async def test_a_planned_label_runs_unasked_and_an_exposed_reply_waits_as_one_batch(cluster):
    office = Office()
    tagging = plan(MAIL, READ, act("${item.topic}", for_each="read"), Task(id="w", role="clerk", instruction="Pay."))
    script = {
        "coordinator": [tagging, [call("send", to="audit@example.net"), call("pay", cents=9000)], "Done."],
        "read": TRIAGE,
        "w": [call("pay", cents=1), "Paid."],
    }
    async with cluster.of(lambda _: office.setup(script), 2) as client:
        waiting = await client.run("Go.", run_id="job")
        assert sorted(asked(waiting)) == [("pay", ["inbox"]), ("send", ["inbox"])]
        assert sorted(map(str, office.done)) == ["1", "order", "order"]
        await client.approve("job", waiting.pending[0].batch)
        assert (await client.resume("job")).status == "succeeded"
    assert office.done[3:] == ["audit@example.net", 9000]
