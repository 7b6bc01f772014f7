"""One question three ways, with scripted replies: planact's whole job, and two plain tool loops."""

import asyncio
import json
import tempfile
import time
from collections import defaultdict
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from benchmarks.contestants.work import expect
from planact import Limits, Orchestrator, Role, ToolContext, tool
from planact.testing import FunctionModel, call

_DESCRIPTION = "Answers questions from an encyclopedia."
_CHARACTERS_A_TOKEN = 4
_SECONDS_APART = 0.1  # questions overlap to save time, but must not queue for the CPU


@dataclass(frozen=True)
class Question:
    text: str
    answer: str
    paragraphs: dict
    branches: list
    """The titles to look up, in order, in each of the two branches."""
    facts: dict
    """The gold evidence that each title gives, in words."""

    @classmethod
    def parse(cls, record):
        titles = list(dict.fromkeys(title for title, _ in record["supporting_facts"]))
        by_subject = defaultdict(list)
        for subject, relation, value in record["evidences"]:
            by_subject[subject].append(f"The {relation} of {subject} is {value}.")
        facts = dict(zip(titles, map(" ".join, by_subject.values()), strict=True))
        paragraphs = {title: " ".join(sentences) for title, sentences in record["context"]}
        return cls(record["question"], record["answer"], paragraphs, [titles[::2], titles[1::2]], facts)

    def finding(self, branch):
        return " ".join(self.facts[title] for title in branch)

    @property
    def full_answer(self):
        return " ".join([f"{self.answer}.", *map(self.finding, self.branches)])


class Job:
    """One way of answering one question. Its requests are counted, and take their time, alike for every way."""

    def __init__(self, question, latency, speed):
        self.question, self.calls, self.read = question, [], []
        self._latency, self._speed = latency, speed

    async def complete(self, stage, messages, schemas, reply):
        """A message is a role and its text, in which calls are spelled as JSON."""
        sizes = {"prompt": _tokens(messages) + _tokens(schemas), "schemas": _tokens(schemas), "reply": _tokens(reply)}
        self.calls.append({"stage": stage} | sizes)
        each = self._latency
        seconds = each["call"] + each["prompt token"] * sizes["prompt"] + each["reply token"] * sizes["reply"]
        await asyncio.sleep(seconds / self._speed)

    async def look_up(self, title):
        self.read.append(title)
        await asyncio.sleep(self._latency["tool"] / self._speed)
        return self.question.paragraphs[title]


@tool(effect="read")
async def look_up(title: str, context: ToolContext) -> str:
    """Read the encyclopedia's article on a person, a work or a place.

    Args:
        title: The article's title.
    """
    return await context.deps.look_up(title)


async def simulate(path, stride, latency, speed):
    records = map(json.loads, Path(path).read_text(encoding="utf-8").splitlines())
    questions = [Question.parse(record) for record in records if "comparison" in record["type"]][::stride]
    ways = {
        "one sequential loop": partial(_loop, parallel=False),
        "one loop with parallel calls": partial(_loop, parallel=True),
        "planact": _planned,
    }

    async def measure(position, question, way):
        await asyncio.sleep(position * _SECONDS_APART)
        job = Job(question, latency, speed)
        wall = await ways[way](job)
        expect("look-ups", sorted(job.read), sorted(question.facts))
        return {"way": way, "hops": len(question.branches[0]), "wall": wall * speed, "calls": job.calls}

    await _planned(Job(questions[0], latency, 1000))  # to warm up
    return await asyncio.gather(*(measure(n, question, way) for n, question in enumerate(questions) for way in ways))


async def _loop(job, *, parallel):
    question, started = job.question, time.perf_counter()
    messages, schemas = [("system", _DESCRIPTION), ("user", question.text)], [_spec(look_up.spec)]
    for titles in zip(*question.branches, strict=True) if parallel else ([title] for title in question.facts):
        calls = _spelled(call("look_up", title=title) for title in titles)
        await job.complete("loop", messages, schemas, calls)
        results = await asyncio.gather(*map(job.look_up, titles))
        messages += [("assistant", calls), *(("tool", result) for result in results)]
    await job.complete("loop", messages, schemas, question.full_answer)
    return time.perf_counter() - started


async def _planned(job):
    question = job.question

    async def respond(request):
        stage = request.key.partition("/")[0]
        messages = [(message.role, message.content or _spelled(message.calls)) for message in request.messages]
        schemas = [*map(_spec, request.tools), *filter(None, [request.schema])]
        if stage == "task":
            branch = question.branches[int(request.task[-1])]
            if request.turn <= len(branch):
                reply = call("look_up", title=branch[request.turn - 1])
                await job.complete(stage, messages, schemas, _spelled([reply]))
                return reply
            reply = question.finding(branch)
        elif stage == "plan":
            reply = _plan(question)
        else:
            reply = _review(question, request.messages[-1].content)
        await job.complete(stage, messages, schemas, reply)
        return reply

    researcher = Role("researcher", _DESCRIPTION, tools=[look_up])
    with tempfile.TemporaryDirectory() as folder:
        db = Path(folder, "runs.db")
        async with Orchestrator(FunctionModel(respond), [researcher], db=db, deps=job) as orchestrator:
            started = time.perf_counter()
            result = await orchestrator.run(question.text)
            wall = time.perf_counter() - started
    expect(result.reason, (result.status, result.output), ("succeeded", question.full_answer))
    specialists_turns = sum(len(branch) + 1 for branch in question.branches if len(branch) > 1)
    expect("model calls", len(job.calls), 2 + specialists_turns)
    return wall


def _plan(question):
    """With every field that the coordinator's schema requires, as a model held to it would write."""
    plan = {"intent": question.text, "assumptions": []} | {f"t{n + 1}": None for n in range(Limits().planned_tasks)}
    for number, branch in enumerate(question.branches):
        work = {"tool": "look_up", "arguments": {"title": branch[0]}}
        if len(branch) > 1:
            instruction = f"Find what the goal asks about {branch[0]}."
            work = {"role": "researcher", "instruction": instruction, "done_when": "The fact is found."}
            work |= {"must_call": ["look_up"], "writes": None, "returns": None}
        plan[f"t{number + 1}"] = {"id": f"branch{number}", "work": work, "flow": None} | (
            {"after": []} if number else {}
        )
    return plan


def _review(question, prompt):
    for branch in question.branches:  # a script could answer without them, and a real model could not
        result = question.finding(branch) if len(branch) > 1 else question.paragraphs[branch[0]]
        expect("the review is shown each result", json.dumps(result, ensure_ascii=False) in prompt, True)
    return {"assessment": "Both branches found their facts.", "verdict": "accept", "answer": question.full_answer}


def _spec(spec):
    return {"name": spec.name, "description": spec.description, "parameters": spec.parameters}


def _spelled(calls):
    return [{"name": entry.name, "arguments": entry.arguments} for entry in calls]


def _tokens(value):
    return len(json.dumps(value, ensure_ascii=False, separators=(",", ":"))) / _CHARACTERS_A_TOKEN
