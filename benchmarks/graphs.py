"""Real workflow graphs, whose tasks sleep for their measured times: how near the scheduler comes to the best."""

import json
from graphlib import TopologicalSorter

from benchmarks.harness import TrialError
from benchmarks.report import progress, table, targets

_SLOTS = 16
_OVER_THE_CRITICAL_PATH = 1.03


def scheduling(bench):
    files = sorted(bench.data("task_graphs").glob("*.jsonl"))
    graphs = {path.stem: [json.loads(line) for line in path.read_text().splitlines()] for path in files}
    seconds = bench.size(10, 0.5)
    pair = [bench.contestant("planact_tasks") for _ in range(2)]

    def start(process, tasks, slots, *, informed=True):
        factor = seconds / lower_bound(tasks, slots)
        scaled = [task | {"seconds": task["seconds"] * factor} for task in tasks]
        process.send("graph", db=bench.new_database(), tasks=scaled, slots=slots, informed=informed)

    def wall(process):
        if (measured := process.receive()["wall"]) < seconds:
            raise TrialError(f"a graph took {measured:.2f} s, which is less than is possible.")
        return measured

    ample, scarce = {}, []
    for name, tasks in graphs.items():
        progress(f"graphs: {name}")
        start(pair[0], tasks, len(tasks))
        ample[name] = wall(pair[0])
        # These two mostly sleep, so they run side by side.
        start(pair[0], tasks, _SLOTS)
        start(pair[1], tasks, _SLOTS, informed=False)
        longest_first, first_come = map(wall, pair)
        scarce.append([name, longest_first / seconds, first_come / seconds, longest_first / first_come])
    return [
        f"WfCommons graphs. With a slot for every task, each is scaled so that its critical path takes {seconds:g} s. "
        "One trial each, from building the plan to the result.",
        targets(
            (f"{name} ({len(graphs[name]):,} tasks), against the critical path", took, seconds, _OVER_THE_CRITICAL_PATH)
            for name, took in ample.items()
        ),
        f"With {_SLOTS} slots, each is scaled so that its lower bound is {seconds:g} s: the critical path, or all the "
        "work shared evenly, whichever is longer. Longest path first has `Task.estimate` set to the true seconds; "
        "first come has `estimate=0`.",
        table(["", "longest path first / bound", "first come / bound", "longest path first / first come"], scarce),
    ]


def lower_bound(tasks, slots):
    by_id, ends = {task["id"]: task for task in tasks}, {}
    for name in TopologicalSorter({task["id"]: task["after"] for task in tasks}).static_order():
        ends[name] = by_id[name]["seconds"] + max((ends[before] for before in by_id[name]["after"]), default=0)
    return max(*ends.values(), sum(task["seconds"] for task in tasks) / slots)
