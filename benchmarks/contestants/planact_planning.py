"""Small jobs two ways, on the same scripted replies: planact's default team, and one loop with parallel calls."""

import asyncio
import json
import tempfile
from dataclasses import dataclass, field
from functools import partial
from itertools import pairwise
from pathlib import Path

from benchmarks.contestants.work import expect
from benchmarks.simulated_model import SimulatedModel, for_one_loop
from benchmarks.simulation import Meter, one_loop, simulate, tool_latency
from planact import Orchestrator, Role, Tool, tool
from planact.roles import analyst
from planact.testing import call

_ROWS_IN_AN_ANSWER = 5


@dataclass(frozen=True)
class Job:
    goal: str
    answer: str
    turns: list = field(default_factory=list)
    """The calls of each reply, each a tool's name and its arguments."""
    evidence: list = field(default_factory=list)
    """What the last request must show. A script could answer without it, and a real model could not."""


async def greeting():
    return await _measured(_librarian({}), [Job("Hello!", "Hello! What would you like to know?")])


async def branches(folder, stride):
    records = [record for record in _records(folder) if "comparison" in record["type"]][::stride]
    articles = {title: " ".join(sentences) for record in records for title, sentences in record["context"]}
    jobs = []
    for record in records:
        titles = list(dict.fromkeys(title for title, _ in record["supporting_facts"]))
        turns = [[("look_up", {"title": title}) for title in titles[at : at + 2]] for at in range(0, len(titles), 2)]
        facts = [f"The {relation} of {subject} is {value}." for subject, relation, value in record["evidences"]]
        answer = " ".join([f"{record['answer']}.", *facts])
        jobs.append(Job(record["question"], answer, turns, [articles[title] for title in titles]))
    return await _measured(_librarian(articles), jobs)


async def chain(steps):
    articles = {f"Page {number}": f"See Page {number + 1}." for number in range(1, steps)} | {f"Page {steps}": "Tea."}
    turns = [[("look_up", {"title": title})] for title in articles]
    return await _measured(_librarian(articles), [Job("Where does Page 1 lead?", "To tea.", turns, ["Tea."])])


async def queries(folder, stride):
    """With the analyst's own instructions and tools. Its queries run beforehand, and then take a tool's stated time."""
    real, records = analyst(Path(folder, "chinook.sqlite")), _records(folder)[::stride]
    async with real.tools[0].open() as opened:
        query = next(each.function for each in opened.tools if each.name == "sql_query")
        results = {record["query"]: await query(record["query"]) for record in records}

    async def look_up_result(sql):
        await tool_latency()
        return results[sql]

    specs = [each.spec for each in opened.tools]
    tools = [
        Tool.from_schema(each.name, each.description, each.parameters, look_up_result, effect="read") for each in specs
    ]
    jobs = []
    for record in records:
        rows = results[record["query"]]["rows"][:_ROWS_IN_AN_ANSWER]
        turns = [[("sql_query", {"sql": record["query"]})]]
        jobs.append(Job(record["question"], f"The result begins with {_text(rows)}.", turns, rows))
    role = Role(real.name, real.description, instructions=f"{real.instructions}\n\n{opened.notes}", tools=tools)
    return await _measured(role, jobs)


def _records(folder):
    with Path(folder, "questions.jsonl").open(encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]


def _librarian(articles):
    @tool(effect="read")
    async def look_up(title: str) -> str:
        """Read the encyclopedia's article on a person, a work or a place.

        Args:
            title: The article's title.
        """
        await tool_latency()
        return articles[title]

    return Role("librarian", "Answers questions from an encyclopedia.", tools=[look_up])


async def _measured(role, jobs):
    async def each():
        with tempfile.TemporaryDirectory() as folder:
            db = Path(folder, "runs.db")
            await _by_the_team(role, jobs[0], db)  # to warm up
            return [{"loop": await _by_a_loop(role, job), "planact": await _by_the_team(role, job, db)} for job in jobs]

    return await asyncio.to_thread(simulate, each())


async def _by_a_loop(role, job):
    meter, replies = Meter(), iter([*job.turns, job.answer])
    instructions = f"{role.description}\n\n{role.instructions}".strip()
    tools = {name: (spec, partial(_as_text, function)) for name, (spec, function) in for_one_loop(*role.tools).items()}
    _, took = await meter.measure(one_loop(meter, instructions, job.goal, tools, lambda *_: next(replies)))
    return took


async def _as_text(function, **arguments):
    """A result goes to a model as text."""
    result = await function(**arguments)
    return result if isinstance(result, str) else _text(result)


async def _by_the_team(role, job, db):
    meter, requests = Meter(), []
    replies = iter([*([call(name, **arguments) for name, arguments in turn] for turn in job.turns), job.answer])

    def respond(request):
        requests.append(request)
        return next(replies)

    async with Orchestrator(SimulatedModel(meter, respond), [role], db=db) as orchestrator:
        result, took = await meter.measure(orchestrator.run(job.goal))
    expect(result.reason, (result.status, result.output), ("succeeded", job.answer))
    shown = "\n".join(message.content for message in requests[-1].messages)
    expect("missing from the last request", [each for each in job.evidence if _text(each) not in shown], [])
    return took | {"new prefixes": sum(not _extends(*pair) for pair in pairwise(requests))}


def _extends(before, request):
    return request.tools == before.tools and request.messages[: len(before.messages)] == before.messages


def _text(value):
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))
