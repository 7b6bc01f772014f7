"""What planning buys on questions with independent branches. A simulation: no real model takes part."""

from collections import defaultdict
from statistics import mean

from benchmarks.report import table

LATENCY = {"call": 0.5, "prompt token": 0.0001, "reply token": 0.02, "tool": 0.3}
"""In seconds."""

_BASELINE = "one sequential loop"
_METHOD = (
    "**A simulation.** The comparison questions of 2WikiMultihopQA, each with two independent branches of one or two "
    "look-ups. Replies are scripted to follow the gold evidence, so every way is always right, and nothing here "
    f"measures quality. A model call takes {LATENCY['call']} s, plus {LATENCY['prompt token'] * 1000:g} ms a prompt "
    f"token and {LATENCY['reply token'] * 1000:g} ms a reply token, with no prompt cache; a look-up takes "
    f"{LATENCY['tool']} s. A token is 4 characters of the JSON of a request's messages, tools and answer schema, or "
    "of its reply. planact does the whole job: it plans, gives a branch of one look-up to a direct call and a longer "
    "one to a specialist, and reviews. Means for one question."
)


def simulation(bench):
    path = bench.data("multihop") / "questions.jsonl"
    stride, speed = bench.size((1, 1), (16, 10))
    process = bench.contestant("planact_planning")
    jobs = process.ask("simulate", path=str(path), stride=stride, latency=LATENCY, speed=speed)
    groups = defaultdict(list)
    for job in sorted(jobs, key=lambda job: job["hops"]):
        groups[job["hops"], job["way"]].append(job)

    def average(group, measure, stage=None):
        return mean(sum(call[measure] for call in job["calls"] if stage in (None, call["stage"])) for job in group)

    totals, stages = [], []
    for (hops, way), group in groups.items():
        questions, baseline = f"2 branches of {hops} ({len(group)})", groups[hops, _BASELINE]
        wall, baseline_wall = (mean(job["wall"] for job in entries) for entries in (group, baseline))
        prompt = average(group, "prompt")
        totals.append(
            [
                *(questions, way, wall, wall / baseline_wall, float(mean(len(job["calls"]) for job in group))),
                *(round(prompt), prompt / average(baseline, "prompt"), round(average(group, "reply"))),
            ]
        )
        for stage in ("plan", "task", "review") if way == "planact" else ():
            measures = [round(average(group, measure, stage)) for measure in ("prompt", "schemas", "reply")]
            stages += [[questions, stage, *measures]] if any(measures) else []
    return [
        _METHOD,
        table(
            ["questions", "way", "wall s", "× loop", "model calls", "prompt tokens", "× loop", "reply tokens"], totals
        ),
        table(["questions", "planact's stage", "prompt tokens", "of them tools and schemas", "reply tokens"], stages),
    ]
