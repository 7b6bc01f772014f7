"""Run many random histories against the guarantees, on every core."""

import argparse
import logging
import os
import sys
import tempfile
import time
import traceback
import uuid
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from functools import partial
from itertools import chain
from multiprocessing import get_context
from pathlib import Path

from benchmarks.histories.inbox import InboxHistory
from benchmarks.histories.labels import LabelHistory
from benchmarks.histories.machine import explore
from benchmarks.histories.payroll import PayrollHistory

MACHINES = {"payroll": PayrollHistory, "inbox": InboxHistory, "labels": LabelHistory}


@contextmanager
def new_database(server):
    if server is None:  # in memory where that is possible, since waiting for a disk proves nothing here
        with tempfile.TemporaryDirectory(dir="/dev/shm" if Path("/dev/shm").is_dir() else None) as folder:
            yield Path(folder, "runs.db")
        return
    import psycopg

    name = f"histories_{uuid.uuid4().hex}"
    with psycopg.connect(server, autocommit=True) as admin:
        admin.execute(f"CREATE DATABASE {name}")
        try:
            yield f"{server}{'&' if '?' in server else '?'}dbname={name}"
        finally:
            admin.execute(f"DROP DATABASE {name} WITH (FORCE)")


def batch(options, jobs, seed, size):
    """Counts of what the histories held. A failing batch is printed, and the others go on."""
    logging.disable(logging.WARNING)
    with new_database(options.postgres) as db:
        try:
            counts = explore(MACHINES[jobs], db, size, seed, shrink=options.shrink)
        except Exception as error:
            error.add_note(f"To see this again: --jobs {jobs} --seed {seed} --histories {size} --batch {size} --shrink")
            print("".join(traceback.format_exception(error, limit=-3)), flush=True)
            return Counter({"failed batches": 1})
    print(f"Seed {seed}: {counts['histories']} {jobs} histories hold.", flush=True)
    return counts


def main():
    parser = argparse.ArgumentParser("python -m benchmarks.histories", description=__doc__)
    parser.add_argument("--histories", type=int, default=20_000, help="for each kind of job")
    parser.add_argument("--jobs", nargs="+", choices=list(MACHINES), default=list(MACHINES))
    parser.add_argument("--postgres", metavar="URL", help="a server on which to create databases; by default, SQLite")
    parser.add_argument("--seed", type=int, default=1, help="of the first batch; to go on with a run, give its next")
    parser.add_argument("--batch", type=int, default=250, help="histories for each seed and database")
    parser.add_argument("--processes", type=int, default=os.cpu_count())
    parser.add_argument("--shrink", action="store_true", help="reduce a failing history to a short one")
    options, began = parser.parse_args(), time.monotonic()
    sizes = [min(options.batch, options.histories - done) for done in range(0, options.histories, options.batch)]
    with ProcessPoolExecutor(options.processes, get_context("spawn")) as pool:
        seeds = range(options.seed, options.seed + len(sizes))
        batches = [pool.map(partial(batch, options, jobs), seeds, sizes) for jobs in options.jobs]
        counts = sum(chain(*batches), Counter())
    store = "PostgreSQL" if options.postgres else "SQLite"
    print(f"{counts.pop('histories', 0):,} histories on {store} hold, in {time.monotonic() - began:.0f} s.")
    print("\n".join(f"{count:>9,}  {name}" for name, count in sorted(counts.items())))
    sys.exit(counts["failed batches"] > 0)
