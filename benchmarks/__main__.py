"""Measure planact against its targets and its peers, and print the figures as Markdown.

Peers are installed on first use, each into an environment of its own under PLANACT_CACHE or ~/.cache/planact.
Workloads that need public data read it from the folder that PLANACT_TEST_DATA names, and are skipped without it.
A missed target is reported; only a wrong count or a failed trial is an error.
"""

import argparse
import sys
import tempfile
import time
from pathlib import Path

from benchmarks import agents, documents, graphs, map_steps, planning, readers, startup, tasks, wide
from benchmarks.environments import PEERS, cache_folder
from benchmarks.evidence import answers, rows
from benchmarks.harness import Bench, Skipped, TrialError
from benchmarks.report import machine, progress

WORKLOADS = {
    "turns": agents.turns,
    "protocols": agents.protocols,
    "guard": agents.guard,
    "crowd": agents.crowd,
    "tasks": tasks.durable,
    "scale": tasks.scale,
    "graphs": graphs.scheduling,
    "startup": startup.startup,
    "planning": planning.simulation,
    "wide": wide.firms,
    "fanoutqa": wide.fanoutqa,
    "stages": wide.stages,
    "answers": answers.answers,
    "receipts": rows.receipts,
    "intervals": rows.intervals,
    "labelling": map_steps.labelling,
    "latency": map_steps.latency,
    "cpu": map_steps.cpu,
    "faults": map_steps.faults,
    "matching": map_steps.matching,
    "million": map_steps.million,
    "results": readers.results,
    # Last, since they make this process large, and its children would start with that as their peak memory.
    "tables": readers.tables,
    "search": readers.search,
    "documents": documents.folder,
}


def arguments():
    parser = argparse.ArgumentParser(
        "python -m benchmarks", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("workloads", nargs="*", metavar="WORKLOAD", help=f"of {', '.join(WORKLOADS)}; by default all")
    parser.add_argument("--quick", action="store_true", help="small sizes, once: it shows that all works, no more")
    parser.add_argument("--peers", default=",".join(PEERS), metavar="A,B", help="or none; by default %(default)s")
    parser.add_argument("--folder", type=Path, help="for the databases, on a real disk; by default the cache folder")
    parser.add_argument("--profile", type=Path, metavar="FOLDER", help="save cProfile data of planact's trials there")
    parsed = parser.parse_args()
    parsed.peers = [] if parsed.peers == "none" else parsed.peers.split(",")
    for given, known in ((parsed.workloads, WORKLOADS), (parsed.peers, PEERS)):
        if strange := [name for name in given if name not in known]:
            parser.error(f"unknown name {strange[0]!r}; choose from {', '.join(known)}")
    return parsed


def main():
    options, failed = arguments(), False
    folder = options.folder or cache_folder()
    for needed in filter(None, (folder, options.profile)):
        needed.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="bench-", dir=folder.absolute()) as scratch:
        print(machine(Path(scratch)))
        if options.quick or options.profile:
            print("\n**A quick or profiled run: its figures say nothing about the targets.**")
        for name in options.workloads or WORKLOADS:
            started = time.monotonic()
            print(f"\n## {name}\n", flush=True)
            try:
                with Bench(Path(scratch, name), options.peers, options.quick, options.profile) as bench:
                    print("\n\n".join([*WORKLOADS[name](bench), *bench.notes]), flush=True)
            except Skipped as reason:
                print(f"Skipped: {reason}")
            except TrialError as error:
                print(f"Failed: {error}")
                failed = True
            progress(f"{name} took {time.monotonic() - started:.0f} s")
    return failed


if __name__ == "__main__":
    sys.exit(main())
