"""One decision for all the calls that a fan-out waits to make."""

import asyncio

import pytest

from planact import ConfigError, ConflictError, NotFoundError, Orchestrator, Plan, Task, tool
from planact.cli.terminal.run_outcome import next_steps
from support.command import planact
from support.wide import each_square, squares


def paying(calls, **setup):
    return Orchestrator(tools=[squares(calls, effect="write", approval=True)], **setup)


async def waiting(orchestrator, count):
    plan = Plan(tasks=[each_square(tolerate=2)])
    return await orchestrator.run("Pay.", plan=plan, inputs={"numbers": list(range(count))}, reflect=False)


async def test_a_person_sees_the_whole_batch_and_can_leave_some_out(db):
    calls = []
    async with paying(calls, db=db) as orchestrator:
        run = await waiting(orchestrator, 50)
        (batch,) = {request.batch for request in run.pending}
        assert [request.arguments["number"] for request in run.pending] == list(range(50))
        await orchestrator.approve(run.run_id, run.pending[1].id, {"number": 100})
        await orchestrator.approve(run.run_id, batch, leave_out=[run.pending[3].id, "squares[40]"], by="dana")
        left = await orchestrator.resume(run.run_id)
        assert [request.task for request in left.pending] == ["squares[3]", "squares[40]"]
        await orchestrator.deny(run.run_id, left.pending[0].batch, "Not these.")
        done = await orchestrator.resume(run.run_id)
        with pytest.raises(ConflictError):
            await orchestrator.approve(run.run_id, batch)
    assert sorted(calls) == sorted({*range(50), 100} - {1, 3, 40})
    assert (done.status, "squares[3] (3), squares[40] (40)" in done.reason) == ("partial", True)


async def test_racing_decisions_on_a_batch_never_interleave_and_each_says_who_decided_what(db):
    calls = []
    async with paying(calls, db=db) as one, paying(calls, db=db) as other:
        run = await waiting(one, 600)
        batch = run.pending[0].batch
        await other.deny(run.run_id, run.pending[5].id, "No.", by="fay")
        receipts = await asyncio.gather(
            one.approve(run.run_id, batch, by="dana"), other.deny(run.run_id, batch, by="eli"), return_exceptions=True
        )
        await one.resume(run.run_id)
    lost, won = sorted(receipts, key=lambda receipt: not isinstance(receipt, ConflictError))
    who, verb = ("dana", "approved") if calls else ("eli", "denied")
    assert len(calls) in (0, 599)
    assert str(won) == f"{who} {verb} 599 calls of square. fay had already denied a call of square: “No.”"
    assert [(each.task, each.by) for each in won.earlier] == [("squares[5]", "fay")]
    assert f"{who} had already {verb} 599 calls of square." in str(lost)


async def test_the_ids_of_one_run_decide_nothing_in_another_run_of_the_same_job():
    async with paying([]) as orchestrator:
        first, second = await waiting(orchestrator, 2), await waiting(orchestrator, 2)
        for name in (first.pending[0].id, first.pending[0].batch):
            with pytest.raises(NotFoundError, match="only in the run that gave it"):
                await orchestrator.approve(second.run_id, name)
        assert (await orchestrator.result(second.run_id)).pending == second.pending


async def test_a_batch_does_not_cover_a_call_that_came_after_it_was_shown():
    calls, shown = [], asyncio.Event()

    @tool(effect="read")
    async def look_up(number: int) -> int:
        """Look up."""
        if number == 2:
            await shown.wait()
        return number

    first = Task(id="first", tool="look_up", for_each="inputs.numbers", arguments={"number": "${item}"})
    options = {"plan": Plan(tasks=[first, each_square("first")]), "inputs": {"numbers": [0, 1, 2]}, "reflect": False}
    async with Orchestrator(tools=[look_up, squares(calls, effect="write", approval=True)]) as orchestrator:
        async with orchestrator.start("Pay.", **options) as run:
            async for event in run:
                if event.kind == "request" and not shown.is_set():
                    pending = (await orchestrator.result(run.run_id)).pending
                    if len(pending) == 2:
                        shown.set()
        await orchestrator.approve(run.run_id, pending[0].batch)
        result = await orchestrator.resume(run.run_id)
    assert (sorted(calls), [(request.task, request.batch) for request in result.pending]) == (
        [0, 1],
        [("squares[2]", None)],
    )


@pytest.mark.parametrize(
    ("mistake", "error"),
    [
        ({"leave_out": ["squares[9]"]}, NotFoundError),
        ({"leave_out": "squares[1]"}, ConfigError),
        ({"arguments": {"number": 1}}, ConfigError),
    ],
)
async def test_a_mistaken_decision_on_a_batch_decides_nothing(mistake, error):
    async with paying([]) as orchestrator:
        run = await waiting(orchestrator, 3)
        with pytest.raises(error):
            await orchestrator.approve(run.run_id, run.pending[0].batch, **mistake)
        assert (await orchestrator.result(run.run_id)).pending == run.pending


def test_the_command_lists_a_batch_once_and_approves_all_but_some(tmp_path):
    calls, db = [], tmp_path / "runs.db"
    run = asyncio.run(waiting(paying(calls, db=db), 12))
    batch, said = run.pending[0].batch, next_steps(run, str(db))
    assert (len(said[1].splitlines()), sum(batch in line for line in said)) == (13, 2)
    recorded = planact("approve", run.run_id, batch, "--leave-out", "squares[10]", "--db", db)
    assert 'Task squares[10]: square({"number":10})' in recorded.stderr
    asyncio.run(paying(calls, db=db).resume(run.run_id))
    assert sorted(calls) == [*range(10), 11]
