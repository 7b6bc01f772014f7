"""What every store must do. Each test runs on SQLite and on PostgreSQL."""

import asyncio

import pytest

from planact import ConflictError, NotFoundError, Orchestrator, StoreError, tool
from planact.core.data.json import dumps
from planact.core.journal.steps import Kind, Step
from planact.stores import open_store
from planact.stores.claims import Ref, claim, revoke
from planact.stores.group_commit import PendingStep
from support.jobs import direct, plan


@pytest.fixture
async def store(db):
    async with open_store(db) as store:
        yield store


@pytest.fixture
async def other(db):
    async with open_store(db) as store:
        yield store


async def new_run(store, run_id="run", caller=None):
    return await store.create(run_id, caller, "The goal.", '{"goal": "The goal."}')


async def append(store, lease, *keys, data=None):
    """Whether the steps were stored."""
    steps = [Step(key, Kind.NOTE, data or {}) for key in keys]
    batches = [store.committer.add(PendingStep(lease, step, dumps(step.data))) for step in steps]
    await store.committer.wait_for(batches[-1])
    return all(step.seq for step in steps)


async def keys(store, lease):
    return [step.key for step in await store.steps(lease.run)]


async def handed_over(store):
    lease = await new_run(store)
    await store.pass_on(lease)
    return Ref("run", lease.run, lease.epoch, "task/a@1")


async def test_steps_come_back_in_order_in_pages_and_unchanged(store, other):
    lease, names = await new_run(store), [f"task/{number * 7919 % 1200}/'?%s" for number in range(1200)]
    data = {"text": "nul \0, 天津, 🙂, ?, %s, \\", "big": 2**70, "fraction": 0.1}
    assert await append(store, lease, *names, data=data)
    steps = await other.steps(lease.run)
    assert [(step.key, step.data) for step in steps] == [(name, data) for name in names]
    assert await other.steps(lease.run, after=steps[9].seq, limit=5) == steps[10:15]
    assert await other.job(lease.run) == {"goal": "The goal."}


async def test_an_id_and_a_key_are_each_taken_once(store, other):
    leases = await asyncio.gather(new_run(store), new_run(other))
    [lease] = filter(None, leases)
    posts = [each.post(lease.run, Step("run/cancel", Kind.CANCEL, {}), "{}") for each in (store, other, store)]
    assert sorted(await asyncio.gather(*posts)) == [False, False, True]


async def test_runs_are_listed_newest_first_by_caller_status_and_prefix(store):
    for run_id, caller in (("a_1", "ann"), ("ab1", "bob"), ("a_2", "ann")):
        lease = await new_run(store, run_id, caller)
    await store.release(lease, "waiting")

    async def ids(**conditions):
        return [record.id for record in await store.records(limit=9, **conditions)]

    assert await ids() == ["a_2", "ab1", "a_1"]
    assert await ids(caller="ann") == await ids(prefix="a_") == ["a_2", "a_1"]
    assert await ids(status="running", before=lease.run) == ["ab1", "a_1"]
    assert abs((await store.record("a_2")).updated - await store.time()) < 600
    for missing in ("a", "a\0", "' OR 1=1 --"):
        with pytest.raises(NotFoundError):
            await store.record(missing)


async def test_a_live_owner_keeps_its_run_and_hears_of_posts(store, other):
    lease, heard = await new_run(store), asyncio.Event()
    lease.on_signal = heard.set
    await other.post(lease.run, Step("run/cancel", Kind.CANCEL, {}), "{}")
    await heard.wait()
    with pytest.raises(ConflictError):
        await other.claim("run")
    with pytest.raises(ConflictError):
        await other.delete(await other.record("run"))


async def test_an_owner_that_was_replaced_can_neither_append_nor_end_the_run(store, other):
    old = await new_run(store)
    await store.release(old, "interrupted")
    new = await other.claim("run")
    assert not await append(store, old, "late/1")
    assert "taken this run over" in old.failure
    await store.release(old, "failed")
    assert await append(other, new, "fresh/1")
    assert (await keys(other, new), (await other.record("run")).status) == (["fresh/1"], "running")


async def test_a_finished_run_cannot_be_claimed_and_is_deleted_whole(store):
    lease = await new_run(store)
    await append(store, lease, "a/1")
    await store.release(lease, "succeeded")
    assert await store.claim("run") is None
    await store.delete(await store.record("run"))
    assert await store.steps(lease.run) == []
    assert not await append(store, lease, "a/2")
    assert (await new_run(store)).run != lease.run


async def test_only_the_latest_attempt_at_a_unit_can_append(store, other):
    ref = await handed_over(store)
    first, sibling = await claim(store, ref, 100), await claim(store, ref.to("task/b@1"), 100)
    assert await append(store, first, "task/a@1/start")
    second = await claim(other, ref, 200)
    assert await claim(store, ref, 150) is None
    assert await asyncio.gather(append(store, first, "task/a@1/x"), append(store, sibling, "task/b@1/x")) == [
        False,
        True,
    ]
    assert await append(other, second, "task/a@1/y")
    await revoke(store, ref)
    assert not await append(other, second, "task/a@1/z")


async def test_a_unit_outlives_its_driver_but_not_its_term(store, other):
    ref = await handed_over(store)
    assert (await other.record("run")).status == "running"
    first_driver, unit = await store.seize(ref.number, ref.term), await claim(store, ref, 100)
    second_driver = await other.seize(ref.number, ref.term)
    assert not await append(store, first_driver, "run/x")
    assert await append(store, unit, "task/a@1/x")

    await other.release(second_driver, "waiting")
    await other.pass_on(await other.claim("run"))
    assert not await append(store, unit, "task/a@1/y")
    assert await claim(store, ref, 200) is None
    assert await store.seize(ref.number, ref.term) is None


async def test_a_process_that_takes_a_run_from_the_workers_shuts_them_out(store, other):
    ref = await handed_over(store)
    unit = await claim(store, ref, 100)
    assert await other.claim("run")
    assert not await append(store, unit, "task/a@1/x")


async def test_a_reader_that_tails_by_seq_misses_nothing_that_several_writers_append(db, store, other):
    ref = await handed_over(store)

    async def write(name, size):
        async with open_store(db) as writer:
            lease = await claim(writer, ref.to(name), 1)
            for turn in range(25):
                assert await append(writer, lease, *(f"{name}/{turn}/{row}" for row in range(size)))

    writing, seen = asyncio.gather(*(write(f"task/{size}", size) for size in (1, 2, 60))), []
    while not writing.done():
        seen += await other.steps(ref.number, after=seen[-1].seq if seen else 0)
    await writing
    seen += await other.steps(ref.number, after=seen[-1].seq)
    assert len(seen) == 25 * 63


async def test_cancelled_and_failed_statements_leave_the_store_usable(store):
    lease = await new_run(store)
    for turn in range(30):
        reading = asyncio.create_task(store.steps(lease.run))
        for _ in range(turn % 5):
            await asyncio.sleep(0)
        reading.cancel()
    with pytest.raises(StoreError, match="nowhere"):
        await store.query("SELECT * FROM nowhere")
    assert await append(store, lease, "a/1")


async def test_several_processes_can_set_a_new_database_up_at_once(db):
    async def open_and_create(run_id):
        async with open_store(db) as store:
            return (await new_run(store, run_id)).run

    assert len(set(await asyncio.gather(*map(open_and_create, "abcd")))) == 4


async def test_one_orchestrator_carries_on_what_another_left_waiting(db):
    sent = []

    @tool(approval=True)
    def send() -> int:
        """Send."""
        sent.append(1)
        return 7

    first = await Orchestrator(tools=[send], db=db).run("Send\0it.", plan=plan(direct("a", "send")), reflect=False)
    async with Orchestrator(tools=[send], db=db) as second:
        await second.approve(first.run_id, first.pending[0].id)
        result = await second.resume(first.run_id)
    assert (result.status, result.output, sent) == ("succeeded", 7, [1])


async def test_many_posts_are_stored_together_so_that_two_callers_never_interleave(store, other):
    lease, names = await new_run(store), [f"task/t[{n}]@1/'\"天/decision" for n in range(7_000)]
    assert await append(store, lease, names[5])
    batches = [[Step(name, Kind.DECISION, {"by": by, "text": "\0\\"}) for name in names] for by in ("ann", "bob")]
    await asyncio.gather(
        *(
            each.post_all(lease.run, [(step, dumps(step.data)) for step in steps])
            for each, steps in zip((store, other), batches, strict=True)
        )
    )
    lost, won = sorted(([step for step in steps if step.seq] for steps in batches), key=len)
    assert (lost, len(won)) == ([], 6_999)
    assert await other.steps_of_kind(lease.run, [Kind.DECISION]) == won
