"""How soon the analyst starts on a large file, and how fast the researcher searches a large folder."""

import random
import time
from pathlib import Path
from statistics import median

import anyio

from benchmarks.harness import Skipped, TrialError
from benchmarks.report import table, targets
from planact import Orchestrator, Plan, Task
from planact.roles import Embedder, analyst, researcher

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

    first, later = anyio.run(start), median(anyio.run(start) for _ in range(bench.size(5, 1)))
    return [
        f"From a new orchestrator to its first query's result, on a CSV file of {rows:,} rows and five columns "
        f"({path.stat().st_size / 10**6:.0f} MB).",
        table(["start", "s", "against the first"], [["first", first, 1.0], ["later (median)", later, later / first]]),
        targets([("a later start, against one second", later, 1.0, 1.0)]),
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
