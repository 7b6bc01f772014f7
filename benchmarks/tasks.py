"""Durable tasks that do nothing: their cost against LangGraph's, and whether it grows with the plan or the store."""

from functools import partial

from benchmarks.report import table, targets

_SHAPES = {"chain": 0.5, "fan-out": 0.2}
_KILOBYTES_A_TASK = 2.5
_GROWTH = 1.3


def durable(bench):
    count = bench.size(1000, 50)

    def trial(process, shape, **options):
        return process.ask("tasks", db=bench.new_database(), shape=shape, count=count, **options)

    own, peers = bench.contestant("planact_tasks"), {}
    if langgraph := bench.peer("langchain", "langgraph_tasks"):
        peers = {
            "LangGraph, `SqliteSaver`": partial(trial, langgraph, blocking=True),
            "LangGraph, `AsyncSqliteSaver`": partial(trial, langgraph, blocking=False),
        }
    entries = {"planact": partial(trial, own), "planact, reading tool": partial(trial, own, effect="read")} | peers
    samples = bench.interleaved({(name, s): partial(run, s) for name, run in entries.items() for s in _SHAPES}, 9)
    wall = {key: 1000 * measured.median("wall") / count for key, measured in samples.items()}
    disk = {key: measured.median("disk") / count / 1024 for key, measured in samples.items()}
    rows = [[*key, wall[key], samples[key].span("wall", 1000 / count), disk[key]] for key in samples]
    comparisons = []
    for shape, limit in _SHAPES.items():
        faster = min((wall[name, shape] for name in peers), default=None)
        comparisons += [
            (f"{shape}: wall, against the faster saver", wall["planact", shape], faster, limit),
            (f"{shape}: KB a task on disk", disk["planact", shape], 1, _KILOBYTES_A_TASK),
        ]
    return [
        f"{count:,} tasks that each return 1 KB of seeded random text, into a new SQLite file. planact's time includes "
        "building the plan; its tool has the default, writing effect unless a row says otherwise. LangGraph uses its "
        'functional API with `durability="sync"`. Medians.',
        table(["", "shape", "wall ms a task", "range", "KB a task on disk"], rows),
        targets(comparisons),
    ]


def scale(bench):
    small, large, runs = bench.size((1000, 10_000, 10_000), (20, 200, 50))
    full = bench.new_database()
    with bench.contestant("planact_tasks") as filler:
        filler.ask("fill", db=full, runs=runs)

    def trial(shape, count, db=None):
        with bench.contestant("planact_tasks") as process:  # a new one, for its peak memory
            measured = process.ask("tasks", db=db or bench.new_database(), shape=shape, count=count)
        return {"ms": 1000 * measured["wall"] / count, "KB": measured["memory"] / count / 1024}

    base = {shape: f"{shape} of {small:,}" for shape in _SHAPES}
    trials = {base[shape]: partial(trial, shape, small) for shape in _SHAPES}
    grown = {f"{shape} of {large:,}": (shape, large) for shape in _SHAPES}
    grown[f"{base['chain']}, in a store of {runs:,} runs"] = ("chain", small, full)
    samples = bench.interleaved(trials | {name: partial(trial, *case) for name, case in grown.items()}, 3)
    return [
        "Tasks as in `tasks`, each trial in a new process. Memory is the rise in its peak resident size. Medians.",
        table(
            ["", "wall ms a task", "range", "memory KB a task"],
            [[name, found.median("ms"), found.span("ms"), found.median("KB")] for name, found in samples.items()],
        ),
        targets(
            (f"{name}: {what} a task", samples[name].median(unit), samples[base[case[0]]].median(unit), _GROWTH)
            for name, case in grown.items()
            for what, unit in (("time", "ms"), ("memory", "KB"))
        ),
    ]
