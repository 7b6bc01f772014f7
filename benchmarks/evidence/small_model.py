"""The default team against one agent on a weak model: right answers, and wrong ones that succeed with no doubt.

    python -m benchmarks.evidence.small_model --base-url http://127.0.0.1:8080/v1 --model NAME --db runs.db

The jobs are the first 12 Chinook questions whose queries differ and give at most 5 values, the first 8 multi-hop
questions with a tool that looks each paragraph up, and the README's question. They need PLANACT_TEST_DATA. One agent
has all the team's tools and instructions, and no checks, so each of its answers counts as given with no doubt.
"""

import argparse
import json
import os
import re
import sys
from collections import Counter
from functools import partial
from pathlib import Path
from typing import NamedTuple

import anyio
from pydantic import BaseModel, Field

from benchmarks.evals import grading
from benchmarks.evals.encyclopedia import look_up
from benchmarks.report import table
from planact import Budget, OpenAIModel, Orchestrator, Role
from planact.roles import analyst, researcher
from planact.scenario.run.compare import Variant, adapted

_SAMPLES = Path(__file__).parents[2] / "samples"
_README = "Which region fell most last quarter, and what do the meeting notes say about why?"
_WAYS = {"one agent": Variant.SINGLE, "the default team": Variant.REFLECT}
_GROUPS = ("Chinook", "multi-hop", "README")


class Job(NamedTuple):
    group: str
    goal: str
    roles: list
    fault_in: object
    """Takes the output, and gives None if it is right."""
    output: object = None


class Short(BaseModel):
    answer: str = Field(max_length=200)


def jobs_in(data):
    def cases(name):
        return [json.loads(line) for line in (data / name / "questions.jsonl").read_text(encoding="utf-8").splitlines()]

    different = {case["query"]: case for case in reversed(cases("chinook"))}
    short = [case for case in cases("chinook") if different[case["query"]] == case and _values(case) <= 5][:12]
    shop = [analyst(data / "chinook" / "chinook.sqlite")]
    for case in short:
        yield Job("Chinook", case["question"], shop, partial(grading.gives_the_gold_values, case=case))

    instructions = "Look up every person and work that matters, and rely only on the articles."
    library = [Role("librarian", "Answers questions from an encyclopedia.", instructions=instructions, tools=[look_up])]
    for case in cases("multihop")[:8]:
        goal = f"{case['question']} Answer with only a name, a date, or yes or no."
        yield Job("multi-hop", goal, library, partial(_fault_in_short, case=case), Short)

    team = [analyst(_SAMPLES / "sales.csv"), researcher(_SAMPLES / "notes")]
    yield Job("README", _README, team, lambda text: None if re.match(r"(?is)(?=.*West)(?=.*warehouse)", text) else "no")


def _values(case):
    return sum(map(len, grading.gold_rows(case)))


def _fault_in_short(output, case):
    return grading.is_the_gold_answer(output.answer, case)


async def attempt(job, way, model, db, run_id):
    """With the same `db`, a run that has ended is read and not made again."""
    options = {"output": job.output, "budget": Budget(model_calls=12), "run_id": run_id}
    team, options = adapted(way, Orchestrator(model, job.roles, db=db), options)
    result = await team.run(job.goal, **options)
    has_answer = result.output is not None and not result.status.resumable
    if way is Variant.SINGLE:
        has_answer = is_trusted = result.tasks["goal"].status == "succeeded"
    else:
        is_trusted = result.status == "succeeded" and not result.doubts
    is_right = has_answer and job.fault_in(result.output) is None
    print(
        f"{run_id}: {result.status}, {'right' if is_right else 'wrong'}, {len(result.doubts)} doubts", file=sys.stderr
    )
    outcome = "right" if is_right else "unseen" if is_trusted else "flagged"
    return Counter({outcome: 1, job.group: int(is_right), "calls": result.usage.model_calls})


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--base-url", required=True, help="of an OpenAI-compatible endpoint")
    parser.add_argument("--model", required=True)
    parser.add_argument("--db", help="keep the runs there, for `planact show`, and to go on after a stop")
    parser.add_argument("--repeat", type=int, default=1)
    options = parser.parse_args()
    if not (data := os.environ.get("PLANACT_TEST_DATA")):
        parser.error("set PLANACT_TEST_DATA to the folder that holds `chinook` and `multihop`")
    tallies = {name: Counter() for name in _WAYS}
    for repeat in range(1, options.repeat + 1):
        for number, job in enumerate(jobs_in(Path(data)), 1):
            for name, way in _WAYS.items():
                model = OpenAIModel(options.model, base_url=options.base_url, timeout=1800, max_output_tokens=800)
                tallies[name] += anyio.run(
                    attempt, job, way, model, options.db, f"{way.name.lower()}-{number}-{repeat}"
                )
    columns = [*_GROUPS, "right", "unseen", "flagged", "calls"]
    header = ["", *(f"right: {group}" for group in _GROUPS), "right in all"]
    header += ["wrong, with no doubt", "wrong, and doubted or no success", "model calls"]
    print(table(header, [[name, *(tally[column] for column in columns)] for name, tally in tallies.items()]))
    print("\nThe targets are 1.5 times one agent's right answers, and at most half its wrong ones with no doubt.")


if __name__ == "__main__":
    main()
