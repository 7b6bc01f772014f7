"""Figures as Markdown, on standard output; progress on standard error."""

import os
import platform
import re
import sqlite3
import sys
import time
from contextlib import suppress
from pathlib import Path
from statistics import median


def progress(text):
    print(f"[{text}]", file=sys.stderr, flush=True)


def table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(map(_cell, line))} |" for line in lines)


def targets(rows):
    """Each row is what was compared, planact's figure, the other's (None if it was not measured), and the limit."""
    return table(["target", "ratio", "at most", "result"], [_judged(*row) for row in rows])


def machine(folder):
    processor = platform.processor() or platform.machine()
    with suppress(OSError, TypeError):
        processor = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())[1]
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30
    return (
        f"{cores} cores of {processor}, {memory:.0f} GB, {platform.system()}, Python {platform.python_version()}, "
        f"SQLite {sqlite3.sqlite_version}. A synced write to the databases' disk takes "
        f"{_sync_milliseconds(folder):.2f} ms. The load average was {os.getloadavg()[0]:.1f} at the start."
    )


def _judged(what, ours, theirs, limit):
    if not theirs:
        return [what, None, limit, "not measured"]
    return [what, f"{ours / theirs:.3f}", limit, "met" if ours <= limit * theirs else "**missed**"]


def _cell(value):
    if isinstance(value, int | float):
        return f"{value:,.2f}" if isinstance(value, float) else f"{value:,}"
    return "" if value is None else value


def _sync_milliseconds(folder):
    seconds = []
    with (folder / "probe").open("wb", buffering=0) as probe:
        for _ in range(21):
            started = time.perf_counter()
            probe.write(bytes(4096))
            os.fsync(probe.fileno())
            seconds.append(time.perf_counter() - started)
    return 1000 * median(seconds)
