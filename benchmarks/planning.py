"""What the default team costs on small jobs, against one agent. A simulation: no real model takes part."""

from statistics import mean

from benchmarks.report import table, targets
from benchmarks.simulation import METHOD

_STEPS = 25
_TIME = 1.1
_MORE_TOKENS = 500
_SIMULATION = (
    "**A simulation.** Both ways have the same tools and instructions and get the same scripted replies, which follow "
    "the gold evidence or the gold SQL, so nothing here measures quality. The baseline is one loop that makes all of a "
    "reply's calls at once. planact also stores every step in SQLite. Its prefix changes only when a result is too "
    f"long to show whole: it then adds the tools that read the rest. {METHOD} Means for one job:"
)


def simulation(bench):
    multihop, chinook, stride = str(bench.data("multihop")), str(bench.data("chinook")), bench.size(1, 16)
    process = bench.contestant("planact_planning")
    groups = {
        "a greeting": process.ask("greeting"),
        "branching questions": process.ask("branches", folder=multihop, stride=stride),
        "Chinook questions": process.ask("queries", folder=chinook, stride=stride),
        f"{_STEPS} dependent steps": process.ask("chain", steps=_STEPS),
    }
    rows, judged = [], []
    for name, jobs in groups.items():
        loop, ours = (
            {unit: mean(job[way][unit] for job in jobs) for unit in jobs[0][way]} for way in ("loop", "planact")
        )
        more = max((job["planact"]["prompt"] - job["loop"]["prompt"]) / job["loop"]["calls"] for job in jobs)
        slowest = max(job["planact"]["wall"] / job["loop"]["wall"] for job in jobs)
        changed = sum(job["planact"]["new prefixes"] for job in jobs)
        calls = [float(way["calls"]) for way in (loop, ours)]
        rows.append([name, len(jobs), *calls, loop["wall"], ours["wall"], slowest, round(more), changed])
        judged += [
            (f"{name}: model calls, against the loop", ours["calls"], loop["calls"], 1),
            (f"{name}: time, against the loop", ours["wall"], loop["wall"], _TIME),
            (f"{name}: more prompt tokens a request, against {_MORE_TOKENS}", more, _MORE_TOKENS, 1),
        ]
    header = ["job", "count", "loop's calls", "planact's calls", "loop s", "planact s", "× on the worst"]
    return [_SIMULATION, table([*header, "most extra tokens a request", "changed prefixes"], rows), targets(judged)]
