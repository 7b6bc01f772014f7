"""Whether packs cost a real model accuracy: the same texts are labelled by default, and with `pack=1`.

    python -m benchmarks.pack_accuracy --base-url http://127.0.0.1:8080/v1 --model NAME

The texts and their labels are Banking77's (Casanueva et al. 2020, CC BY 4.0), from the folder that PLANACT_TEST_DATA
names. A text that gets no label counts as wrong. The command fails if the default is over 3 points worse.
"""

import argparse
import asyncio
import os
import sys
import time
from pathlib import Path

from benchmarks import row_data
from benchmarks.contestants.planact_rows import labelling
from benchmarks.report import progress, table
from benchmarks.simulation import SLOTS
from planact import OpenAIModel, Orchestrator

_POINTS = 3


async def attempt(options, gold, labels, **fields):
    """The figures of one way, by their headings."""
    model = OpenAIModel(options.model, base_url=options.base_url, timeout=1800)
    plan, began = labelling(labels, reuse=False, tolerate=len(gold), **fields), time.monotonic()
    async with Orchestrator(model, db=options.db, concurrency=options.concurrency) as orchestrator:
        rows = [{"text": text} for text in gold]
        result = await orchestrator.run("Label the texts.", plan=plan, inputs={"rows": rows}, reflect=False)
        steps = [event.data async for event in orchestrator.watch(result.run_id) if event.kind == "result"]
    if result.status not in ("succeeded", "partial"):
        sys.exit(f"Run {result.run_id} is {result.status}: {result.reason}")
    waves = [step for step in steps if step["type"] == "wave"]
    answers = [answer and answer["label"] for answer in result.tasks["labels"].output]
    right = sum(answer == label for answer, label in zip(answers, gold.values(), strict=True))
    return {
        "right": right,
        "%": 100 * right / len(gold),
        "no label": answers.count(None),
        "sizes tried": ", ".join(str(wave["trial"]) for wave in waves if "trial" in wave),
        "size used": max((len(pack) for wave in waves if wave.get("bulk") for pack in wave["packs"]), default=1),
        "requests": result.usage.model_calls,
        "tokens": result.usage.total_tokens,
        "seconds": round(time.monotonic() - began),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--base-url", required=True, help="of an OpenAI-compatible endpoint")
    parser.add_argument("--model", required=True)
    parser.add_argument("--texts", type=int, default=300, help="by default %(default)s")
    parser.add_argument("--labels", type=int, default=10, help="how many of the commonest; by default %(default)s")
    parser.add_argument("--concurrency", type=int, default=SLOTS, help="fewer slots make larger packs of a small job")
    parser.add_argument("--db", help="keep the runs there, for `planact show`")
    options, ways = parser.parse_args(), {}
    if not (data := os.environ.get("PLANACT_TEST_DATA")):
        parser.error("set PLANACT_TEST_DATA to the folder that holds `banking77`")
    everything = row_data.banking(Path(data, "banking77"), options.labels)
    gold, labels = dict(list(everything.items())[: options.texts]), sorted(set(everything.values()))
    for name, fields in (("by default", {}), ("`pack=1`", {"pack": 1})):
        ways[name] = asyncio.run(attempt(options, gold, labels, **fields))
        progress(f"{name}: {ways[name]}")
    default, alone = ways.values()
    print(table([f"{len(gold):,} texts", *default], [[name, *figures.values()] for name, figures in ways.items()]))
    return default["%"] < alone["%"] - _POINTS


if __name__ == "__main__":
    sys.exit(main())
