"""How soon the analyst starts on a large file, what large tables cost in tokens and memory, and
how fast the researcher searches a large folder."""

import csv
import random
import sqlite3
import time
from contextlib import closing
from pathlib import Path
from statistics import median

import anyio

from benchmarks.harness import Skipped, TrialError
from benchmarks.report import table, targets
from planact import File, Orchestrator, Plan, Role, Table, Task
from planact.roles import Embedder, analyst, researcher
from planact.testing import FunctionModel

_DIMENSIONS = 384  # as many as LocalEmbedder's
_PASSAGES_IN_A_FILE = 500
_WORDS_IN_A_PASSAGE = 100  # so many that no two passages fit in the room for one


async def _timed(orchestrator, tool, **arguments):
    started = time.perf_counter()
    result = await orchestrator.run(
        "Read.", plan=Plan(tasks=[Task(id="read", tool=tool, arguments=arguments)]), reflect=False
    )
    if result.status != "succeeded":
        raise TrialError(result.reason)
    return time.perf_counter() - started, result.output


def tables(bench):
    rows, chance, path = bench.size(1_000_000, 2_000), random.Random(1), Path(bench.new_database()).with_name("t.csv")
    with path.open("w") as file:
        file.write("id,day,region,units,price\n")
        for number in range(rows):
            day, region = f"2026-{chance.randint(1, 12):02}-{chance.randint(1, 28):02}", chance.choice("NESW")
            file.write(f"{number},{day},{region},{chance.randint(1, 99)},{chance.randint(100, 99999) / 100:.2f}\n")

    async def start():
        started = time.perf_counter()
        async with Orchestrator(roles=[analyst(path, cache_dir=path.parent)], db=bench.new_database()) as orchestrator:
            _, counted = await _timed(orchestrator, "sql_query", sql="SELECT count(*) FROM t")
            if counted["rows"] != [[rows]]:
                raise TrialError(f"the table has {counted['rows']} rows, not {rows:,}.")
            return time.perf_counter() - started

    def plain():
        started = time.perf_counter()
        with closing(sqlite3.connect(bench.new_database())) as connection, connection, path.open(newline="") as file:
            connection.execute("CREATE TABLE t (a, b, c, d, e)")
            connection.executemany("INSERT INTO t VALUES (?, ?, ?, ?, ?)", csv.reader(file))
        return time.perf_counter() - started

    def first_start():
        path.touch()  # The cached table is then out of date.
        return anyio.run(start)

    first_start()  # This one pays for the imports.
    pairs = [(plain(), first_start()) for _ in range(bench.size(3, 1))]
    floor, first = map(median, zip(*pairs, strict=True))
    later = median(anyio.run(start) for _ in range(bench.size(5, 1)))
    tokens = max(_first_request(bench.size(5000, 200), width) for width in (5, 300))
    times = [["csv.reader into executemany", floor], ["the first start", first], ["a later start", later]]
    return [
        f"From a new orchestrator to its first query's result, on a CSV file of {rows:,} rows and five columns "
        f"({path.stat().st_size / 10**6:.0f} MB). Medians.",
        table(["", "s"], times),
        targets(
            [
                ("the first start, against csv.reader into executemany", first, floor, 3.0),
                ("a later start, against one second", later, 1.0, 1.0),
                ("the coordinator's largest first request for a table, against 2,000 tokens", tokens, 2000, 1.0),
            ]
        ),
    ]


def _first_request(rows, width):
    """The tokens for a table as an input or as an attached file, whichever are more."""
    given = Table([{f"column {number}": "My kettle came broken." for number in range(width)}] * rows)
    model = FunctionModel(lambda request: "Seen.")
    orchestrator = Orchestrator(model, [Role("first", "One."), Role("second", "Two.")])
    orchestrator.run_sync("Count the rows.", inputs={"rows": given})
    orchestrator.run_sync("Count the rows.", files=[File(given.encoded(".csv"), "rows.csv")])
    return max(request.tokens for request in model.requests)


def results(bench):
    count, db, peaks = bench.size(5000, 50), bench.new_database(), {}
    for work, function in (("the run", "run"), ("reading it again", "read")):
        with bench.contestant("planact_results") as process:  # Each has a new one, for its peak memory.
            peaks[work] = process.ask(function, db=db, count=count)
    return [
        f"A fan-out with {count:,} results of 1 MB, and a query that reads them all. Memory is the peak resident size.",
        table(["", "MB"], [[work, peak // 10**6] for work, peak in peaks.items()]),
        targets([(f"{work}, against 1 GB", peak, 10**9, 1.0) for work, peak in peaks.items()]),
    ]


class _RandomEmbedder(Embedder):
    """It takes no time, so that only the search is measured."""

    name = "random"

    def __init__(self, numpy):
        self._chance = numpy.random.default_rng(1)

    async def embed(self, texts):
        return self._chance.standard_normal((len(texts), _DIMENSIONS)).tolist()


def search(bench):
    try:
        import numpy
    except ImportError:
        raise Skipped("install NumPy, which comes with the `embeddings` extra.") from None
    files, chance, folder = bench.size(200, 2), random.Random(1), Path(bench.new_database()).with_name("documents")
    words = [f"w{number:05}" for number in range(50_000)]
    folder.mkdir()
    for number in range(files):
        passages = (" ".join(chance.choices(words, k=_WORDS_IN_A_PASSAGE)) for _ in range(_PASSAGES_IN_A_FILE))
        (folder / f"{number}.txt").write_text("\n\n".join(passages))

    async def searches():
        role = researcher(folder, embedder=_RandomEmbedder(numpy), cache_dir=folder.parent)
        async with Orchestrator(roles=[role], db=bench.new_database()) as orchestrator:
            queries = (" ".join(chance.choices(words, k=4)) for _ in range(bench.size(21, 2)))
            return [(await _timed(orchestrator, "search_documents", query=query))[0] * 1000 for query in queries]

    first, *later = anyio.run(searches)
    return [
        f"A whole run of one hybrid search over {files * _PASSAGES_IN_A_FILE:,} passages of random words, with "
        f"vectors of {_DIMENSIONS} numbers. The first search reads the vectors into memory.",
        table(["search", "ms"], [["first", first], ["later (median)", median(later)], ["later (most)", max(later)]]),
        targets([("a later search, against 100 ms", median(later), 100, 1.0)]),
    ]
