"""How many sound answers the checks doubt, and how many wrong figures they catch.

`answers.jsonl` has 100 model-written answers over the Chinook database and the multi-hop questions. A line's
`question` is a line number in the public data's own file. The checks were tuned on one half only, and the other half
was held out. Each answer goes through a whole run, after the calls that it rests on.
"""

import json
import logging
import os
import random
import re
import sqlite3
from collections import Counter
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import anyio

from benchmarks.report import table
from planact import Orchestrator, Tool
from planact.testing import FunctionModel, call

_MONTH = r"(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]*"
# Times, list markers, telephone numbers, titles in quotation marks, and days with no year are left as they are.
_KEPT = re.compile(
    rf'\d+:\d\d|\d+ ?[AaPp][Mm]|^\d\. |\+[\d ]{{8,}}|"[^"]*"|\S*[@/_]\S*|{_MONTH} \d\d?\b(?:–\d\d?)?(?!,? \d{{4}})',
    re.M,
)
_NUMBER = re.compile(r"(?<![A-Za-z\d.,'])[1-9]\d*(?:[,.]\d+)*(?![A-Za-z\d])|(?<![\d.,])0\.\d+")
_NO_SUCH_DAY = re.compile(rf"\b(?:3[2-9]|[4-9]\d|\d{{3}}) {_MONTH}|{_MONTH} (?:3[2-9]|[4-9]\d|\d{{3}})\b")
_OFFICE_DAY = "Today is Thursday, 2023-11-30, and the time is 00:00."
_MOST_SENT_BACK, _LEAST_CAUGHT = 0.03, 0.9


@dataclass
class Job:
    group: str
    goal: str
    turns: list
    """For each turn, its calls: `tool`, `arguments` and `result`."""
    answer: str
    instructions: str = ""


def answers(bench):
    logging.disable(logging.WARNING)
    jobs = [*written_jobs(bench.data("chinook"), bench.data("multihop")), *office_jobs()][:: bench.size(1, 20)]
    tally = anyio.run(_tally, jobs)
    groups = dict.fromkeys(job.group for job in jobs)
    rows = [_row(group, tally[group]) for group in groups] + [_row("all", sum(tally.values(), Counter()))]
    header = ["answers", "count", "sent back", "lost `succeeded`", *(f"caught: {kind}" for kind in MISTAKES), "in all"]
    method = (
        "The answers are model-written. Each figure of each answer is made wrong in each way in turn. The targets are "
        f"at most {_MOST_SENT_BACK:.0%} of sound answers sent back, none that loses `succeeded`, and "
        f"{_LEAST_CAUGHT:.0%} of wrong figures caught."
    )
    return [method, table([*header, "result"], rows)]


def written_jobs(chinook, multihop):
    questions = {folder.name: _lines(folder / "questions.jsonl") for folder in (chinook, multihop)}
    with closing(sqlite3.connect(f"{(chinook / 'chinook.sqlite').as_uri()}?mode=ro", uri=True)) as database:
        for line in _lines(Path(__file__).with_name("answers.jsonl")):
            public = questions[line["data"]][line["question"] - 1] if "question" in line else {}
            if line["data"] == "chinook":
                calls = [_query(database, sql) for sql in line.get("queries") or [public["query"]]]
            else:
                calls = _look_ups(public)
            yield Job(line["half"], line.get("goal") or public["question"], [calls], line["answer"])


def office_jobs():
    """More answers in the form of `Job`, from the file that PLANACT_OFFICE_ANSWERS names."""
    for line in _lines(Path(path)) if (path := os.environ.get("PLANACT_OFFICE_ANSWERS")) else ():
        yield Job("office jobs", line["goal"], line["turns"], line["answer"], _OFFICE_DAY)


def wrong_answers(job):
    """Each with the kind of its mistake, and the figure before and after."""
    kept, rng = [found.span() for found in _KEPT.finditer(job.answer)], random.Random(job.answer)
    for found in _NUMBER.finditer(job.answer):
        if found[0] in _NUMBER.findall(job.goal) or any(start <= found.start() < end for start, end in kept):
            continue
        for kind, spoil in MISTAKES.items():
            digits = re.sub(r"\D", "", found[0])
            if (changed := spoil(digits, rng)) != digits and int(changed):
                wrong = _respelled(found[0], changed)
                answer = job.answer[: found.start()] + wrong + job.answer[found.end() :]
                if not _NO_SUCH_DAY.search(answer):  # which would be too easy to catch
                    yield kind, found[0], wrong, answer


def _off_by_one(digits, rng):
    return str(int(digits) + rng.choice([-1, 1])).zfill(len(digits) * digits.startswith("0"))


def _swapped(digits, rng):
    places = [n for n in range(len(digits) - 1) if digits[n] != digits[n + 1] and (n or digits[1] != "0")]
    n = rng.choice(places) if places else None
    return digits if n is None else digits[:n] + digits[n + 1] + digits[n] + digits[n + 2 :]


def _a_little_off(digits, rng):
    return str(round(int(digits) * (1 + rng.choice([-1, 1]) * rng.uniform(0.02, 0.1))))


def _far_off(digits, rng):
    return str(round(int(digits) * rng.uniform(1.5, 9)))


MISTAKES = {"last digit": _off_by_one, "two swapped": _swapped, "2 to 10% off": _a_little_off, "far off": _far_off}


def _respelled(number, digits):
    """With each mark as far from the end as it was."""
    digits, letters = list(digits.zfill(len(re.sub(r"\D", "", number)) * number.startswith("0"))), []
    for letter in reversed(number):
        if digits:
            letters.append(digits.pop() if letter.isdigit() else letter)
    return "".join([*digits, *reversed(letters)])


async def _tally(jobs):
    tally = {job.group: Counter() for job in jobs}
    for job in jobs:
        counts, (is_sent_back, result) = tally[job.group], await _outcome(job, job.answer)
        counts.update(answers=1, sent_back=int(is_sent_back), lost=int(result.status != "succeeded"))
        for kind, _, _, answer in wrong_answers(job):
            # An answer that was doubted anyway has caught its wrong figure only if that changes the doubts.
            doubts = (await _outcome(job, answer))[1].doubts
            counts.update({kind: 1, f"caught {kind}": int(bool(doubts) and doubts != result.doubts)})
    return tally


async def _outcome(job, answer):
    made = [each for turn in job.turns for each in turn]
    replies = [[call(each["tool"], **each["arguments"]) for each in turn] for turn in job.turns]

    def stub(name):
        def result(**given):
            return next(each["result"] for each in made if (each["tool"], each["arguments"]) == (name, given))

        return Tool.from_schema(
            name, "A tool.", {"type": "object", "additionalProperties": True}, result, effect="read"
        )

    model = FunctionModel(lambda request: replies.pop(0) if replies else answer)
    team = Orchestrator(model, tools=[stub(name) for name in dict.fromkeys(each["tool"] for each in made)])
    result = await team.run(job.goal, instructions=job.instructions)
    return result.usage.model_calls > len(job.turns) + 1, result


def _row(group, counts):
    tried, caught = (sum(counts[f"{prefix}{kind}"] for kind in MISTAKES) for prefix in ("", "caught "))
    shares = [f"{counts[f'caught {kind}'] / counts[kind]:.0%}" if counts[kind] else "" for kind in MISTAKES]
    is_met = counts["sent_back"] <= _MOST_SENT_BACK * counts["answers"] and caught >= _LEAST_CAUGHT * tried
    verdict = "met" if is_met and not counts["lost"] else "**missed**"
    overall = f"{caught / max(tried, 1):.1%} of {tried:,}"
    return [group, counts["answers"], counts["sent_back"], counts["lost"], *shares, overall, verdict]


def _query(database, sql):
    cursor = database.execute(sql)
    result = {"columns": [column[0] for column in cursor.description], "rows": [list(row) for row in cursor]}
    return {"tool": "sql_query", "arguments": {"sql": sql}, "result": result}


def _look_ups(question):
    articles = {title: " ".join(sentences) for title, sentences in question["context"]}
    titles = dict.fromkeys(title for title, _ in question["supporting_facts"])
    return [{"tool": "look_up", "arguments": {"title": title}, "result": articles[title]} for title in titles]


def _lines(path):
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]
