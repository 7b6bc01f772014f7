"""A run whose results are kept out of memory behaves as any other."""

import pickle

import pytest

from planact import Orchestrator, Plan, Redact, Task, ToolError, tool
from planact.testing import FunctionModel
from support.jobs import said


@pytest.fixture(autouse=True)
def written(monkeypatch):
    """What goes to the temporary file, which is all that is large."""
    from planact.core.journal import spill

    seen, write = [], spill.Spill._write
    monkeypatch.setattr(spill, "_IN_MEMORY_BYTES", 0)
    monkeypatch.setattr(spill, "_REQUESTS_IN_MEMORY_BYTES", 0)
    monkeypatch.setattr(spill.Spill, "_write", lambda self, data: seen.append(data) or write(self, data))
    return seen


@tool(effect="read")
def page(number: int) -> dict:
    """A long page. Args: number: Which."""
    if number < 0:
        raise ToolError("no such page")
    return {"number": number, "text": f"word{number} " * 5000}


@tool(effect="read")
def length(text: str) -> int:
    """Count. Args: text: What."""
    return len(text)


PAGES = Task(id="pages", tool="page", for_each="inputs.numbers", arguments={"number": "${item}"}, tolerate=1)


async def run(db, *tasks, answer=None, numbers=(1, 2), reflect=False, model=None, **setup):
    """The result as it is returned, and as it is read again."""
    async with Orchestrator(model, tools=[page, length], db=db, **setup) as orchestrator:
        plan = Plan(tasks=[PAGES, *tasks], answer=answer)
        result = await orchestrator.run("Go.", plan=plan, inputs={"numbers": list(numbers)}, reflect=reflect)
        return result, await orchestrator.result(result.run_id)


async def test_stages_queries_and_references_read_them(db, written):
    lengths = Task(id="lengths", tool="length", for_each="pages", arguments={"text": "${item.text}"})
    total = Task(id="total", sql="SELECT sum(value) AS counted, sum(length(text)) AS read FROM lengths")
    for result in await run(db, lengths, total, answer={"total": "${total.0}", "numbers": "${pages.*.number}"}):
        assert result.output == {"total": {"counted": 60_000, "read": 60_000}, "numbers": [1, 2]}
        assert result.tasks["pages[1]"].output == page.function(2)
    assert written


@pytest.mark.parametrize("numbers", [(1, 2), (1, -1)])
async def test_the_answer_may_be_all_of_them(db, numbers):
    expected = [page.function(number) if number > 0 else None for number in numbers]
    for result in await run(db, numbers=numbers):
        assert result.output == pickle.loads(pickle.dumps(result)).output == result.tasks["pages"].output == expected
        assert [row["item"] for row in result.table()] == list(numbers)


async def test_too_much_as_one_value_is_refused(monkeypatch):
    monkeypatch.setattr("planact.planner.references.MOST_BYTES", 50_000)
    result, _ = await run(":memory:", answer="${pages}")
    assert (result.status, "pick what is needed with sql" in result.reason) == ("partial", True)


async def test_the_critic_sees_their_shape():
    model = FunctionModel(lambda request: {"verdict": "accept", "answer": "Two pages."})
    await run(":memory:", reflect=True, model=model)
    assert '"rows":2,"columns":{"item":"integer","number":"integer"' in said(model.requests[0])


async def test_what_is_redacted_never_reaches_the_file(db, written):
    await run(db, redact=Redact(values=["word1 word1"]))
    assert any(b"word2" in data for data in written)
    assert not any(b"word1 word1" in data for data in written)
