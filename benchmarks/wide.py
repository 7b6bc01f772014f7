"""What planning buys on wide jobs, and whether an item costs the same in a job ten times as large."""

import json
import subprocess
import sys
from pathlib import Path
from statistics import mean, median

from benchmarks.contestants import wide_jobs
from benchmarks.contestants.planact_stages import fails
from benchmarks.environments import cache_folder
from benchmarks.harness import Skipped, TrialError
from benchmarks.report import progress, table, targets
from benchmarks.simulation import LATENCY, METHOD

_ROOT = Path(__file__).parent.parent
_SIMULATION = (
    "**A simulation.** Replies are scripted, and hold nothing but a plan and what their request shows, so nothing "
    "here measures whether a model would write that plan. The baseline is one loop that makes all of a reply's calls "
    f"at once, with no limit on its context. {METHOD}"
)
_FIRMS = {
    "100 look-ups of 300 tokens, filtered and sorted": (wide_jobs.LOOK_UPS, 1 / 10, 1 / 10),
    "100 pages of 2,000 tokens, each read into a row": (wide_jobs.PAGES, 1 / 5, 1.2),
}
_FANOUTQA = "1.1.1"
_PAGE_TOKENS = 2_000
_MANY_PARTS = 10


def firms(bench):
    planact, peer = bench.contestant("planact_wide"), bench.peer("pydantic_ai_code_mode", "pydantic_ai_code_mode")
    rows, judged = [], []
    for job, (goal, time_limit, token_limit) in _FIRMS.items():
        ways = planact.ask("firms", goal=goal)
        ways |= {"Pydantic AI's code mode": peer.ask("firms", goal=goal)} if peer else {}
        loop, ours = ways["loop"], ways["planact"]
        for way, took in ways.items():
            rows.append([job, way, took["wall"], loop["wall"] / took["wall"], took["calls"], took["tokens"]])
        judged += [
            (f"{job}: time, against the loop", ours["wall"], loop["wall"], time_limit),
            (f"{job}: tokens, against the loop", ours["tokens"], loop["tokens"], token_limit),
        ]
    header = ["job", "way", "seconds", "times sooner", "model calls", "tokens"]
    return [_SIMULATION, table(header, rows), targets(judged)]


def fanoutqa(bench):
    arguments = {"wheel": str(_fanoutqa_wheel()), "page_tokens": _PAGE_TOKENS, "stride": bench.size(1, 30)}
    questions = bench.contestant("planact_wide").ask("encyclopedia", **arguments)
    wide = [question for question in questions if question["parts"] >= _MANY_PARTS]
    rows, judged = [], []
    for name, group, limit in (("all", questions, 1), (f"{_MANY_PARTS} or more parts", wide, 1 / 2)):
        if group:
            times, sizes = ([q["planact"][unit] / q["loop"][unit] for q in group] for unit in ("wall", "tokens"))
            seconds = [median(question[way]["wall"] for question in group) for way in ("loop", "planact")]
            rows.append([name, len(group), *seconds, 1 / median(times), sum(time > 1 for time in times), median(sizes)])
            judged.append((f"{name}: median time, against the loop", median(times), 1, limit))
    return [
        f"{_SIMULATION} The questions, their graphs and their answers are FanOutQA's dev set (Zhu et al. 2024). It has "
        f"no pages, so each is its gold facts in {_PAGE_TOKENS:,} tokens of padding. The coordinator reads up to three "
        "pages itself, as the loop does, and plans for more. All "
        f"{sum(question['facts'] for question in questions):,} gold facts reached the answer, both ways.",
        table(["questions", "count", "loop s", "planact s", "times sooner", "slower on", "× the tokens"], rows),
        *([_profile(wide)] if wide else []),
        targets(judged),
    ]


def _profile(questions):
    """Where the time goes, as means, so that the parts add up."""
    rows = []
    for way in ("loop", "planact"):
        turns, writing, wall = (mean(each[way][part] for each in questions) for part in ("turns", "writing", "wall"))
        waiting = turns * LATENCY["call"]
        rows.append([way, turns, waiting, writing, wall - waiting - writing, wall])
    parts = ["turns", "s: their fixed latency", "their replies", "prompts, tools and map steps", "in all"]
    return table([f"{_MANY_PARTS} or more parts", *parts], rows)


def stages(bench):
    sizes = bench.size((1_000, 10_000), (50, 200))
    small, large = costs = [_an_item(bench, items) for items in sizes]
    return [
        "A map step and then a write for each item, on SQLite, with a model that answers at once. 2% of the items "
        "fail, and the process is killed half way and started again. No item was lost or filed twice. For one item:",
        table(["items", *small], [[items, *cost.values()] for items, cost in zip(sizes, costs, strict=True)]),
        targets([(f"{name}, in the larger job", large[name], small[name], 1.3) for name in small]),
    ]


def _an_item(bench, items):
    progress(f"stages: {items:,} items")
    db = Path(bench.new_database())
    command = [sys.executable, "-m", "benchmarks.contestants.planact_stages", str(items), db]
    ends = [subprocess.run(command, stdout=subprocess.PIPE, env=bench.environment, cwd=_ROOT) for _ in range(2)]
    if [end.returncode for end in ends] != [-9, 0]:
        raise TrialError(f"the two processes ended with {[end.returncode for end in ends]}.")
    killed, resumed = (json.loads(end.stdout) for end in ends)
    due = [number for number in range(items) if not fails(number)]
    filed = sorted(map(int, Path(f"{db}.filed").read_text().split()))
    if filed != due or resumed["output"] != [{"filed": len(due), "failed": items - len(due)}]:
        raise TrialError(f"{len(filed):,} filings for {len(due):,} tickets, and the answer {resumed['output']}.")
    return {
        "milliseconds": 1000 * (killed["seconds"] + resumed["seconds"]) / items,
        "tokens": resumed["tokens"] / items,
        "kB of memory": max(killed["memory"], resumed["memory"]) / items,
        "kB on disk": db.stat().st_size / 1000 / items,
    }


def _fanoutqa_wheel():
    """Its data is read from the package on PyPI, which is not installed."""
    folder = cache_folder()
    if not (wheel := folder / f"fanoutqa-{_FANOUTQA}-py3-none-any.whl").exists():
        download = ["download", "-q", "--no-deps", "--only-binary=:all:", "-d", folder, f"fanoutqa=={_FANOUTQA}"]
        if subprocess.run([sys.executable, "-m", "pip", *download], capture_output=True).returncode:
            raise Skipped(f"pip could not download fanoutqa {_FANOUTQA}.")
    return wheel
