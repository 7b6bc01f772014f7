"""A run that the store stops says why, and does not stay stuck once the store works again."""

import pytest

from planact import Orchestrator, StoreError, tool
from planact.api.background import service
from planact.api.orchestrator import runtime_of
from planact.stores import owners
from support.jobs import direct, plan
from support.waiting import until

JOB = {"plan": plan(direct("a", "fill"), direct("b", "send", "a")), "reflect": False, "run_id": "r"}


class Disk:
    """The first call of `fill` makes every write of one orchestrator fail, until `full` is cleared."""

    def __init__(self):
        self.full, self.fills, self.sent = False, 0, []
        self.tools = [tool(self.fill, effect="read"), tool(lambda: self.sent.append(1), name="send")]

    def fill(self):
        self.fills += 1
        self.full = self.fills == 1

    async def mount(self, orchestrator):
        async with runtime_of(orchestrator).open() as runtime:
            store = runtime.engine.store
        query, insert = store.query, store.committer._insert
        store.query = lambda sql, *rest: (
            query(sql, *rest) if sql.startswith("SELECT") else self._write(query, sql, *rest)
        )
        store.committer._insert = lambda rows: self._write(insert, rows)

    async def _write(self, write, *arguments):
        if self.full:
            raise StoreError("The disk is full.")
        return await write(*arguments)


@pytest.fixture
def disk(monkeypatch):
    monkeypatch.setattr(owners, "POLL_SECONDS", 0.02)
    monkeypatch.setattr(service, "_SWEEP_SECONDS", 0.02)
    return Disk()


async def has_status(orchestrator, status):
    return (await orchestrator.result("r")).status == status


async def test_another_process_sees_the_fault_and_can_cancel_the_run(disk, db):
    async with Orchestrator(tools=disk.tools, db=db) as owner, Orchestrator(db=db) as other:
        await disk.mount(owner)
        assert (await owner.run("Go.", **JOB)).status == "interrupted"
        assert "disk is full" in (await owner.result("r")).reason
        disk.full = False
        await until(lambda: has_status(other, "interrupted"), 5)
        assert "disk is full" in (await other.result("r")).reason
        assert ((await other.cancel("r")).status, disk.sent) == ("cancelled", [])


async def test_a_submitted_run_goes_on_by_itself_after_a_brief_fault(disk, db):
    async with Orchestrator(tools=disk.tools, db=db).serving(drain=0) as orchestrator:
        await disk.mount(orchestrator)
        await orchestrator.submit("Go.", **JOB)
        await until(lambda: disk.full and has_status(orchestrator, "interrupted"))
        disk.full = False
        await until(lambda: has_status(orchestrator, "succeeded"), 10)
    assert disk.sent == [1]
