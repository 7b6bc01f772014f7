"""DocETL's `map`, which has its cache on by default."""

import asyncio
import os

from benchmarks.contestants.offline import stay_offline
from benchmarks.contestants.row_jobs import LABEL, MODEL, with_labels
from benchmarks.contestants.work import measuring
from benchmarks.simulation import SLOTS

stay_offline()


async def label(**arguments):
    return await asyncio.to_thread(_label, **arguments)


def _label(url, folder, texts, labels, pack=None):
    os.environ.update(DOCETL_HOME_DIR=folder, OPENAI_API_BASE=url, OPENAI_API_KEY="none")  # read on import
    import docetl

    step = {"prompt": LABEL + "\n«{{ input.text }}»", "output": {"schema": {"label": f"enum[{', '.join(labels)}]"}}}
    if pack:  # A packed map cannot parse an enum, so the labels go in its prompts.
        step = {
            "prompt": with_labels(labels) + "\n«{{ input.text }}»",
            "batch_prompt": with_labels(labels)
            + "{% for input in inputs %}\n{{ loop.index }}. «{{ input.text }}»{% endfor %}",
            "max_batch_size": pack,
            "output": {"schema": {"label": "string"}},
        }
    with measuring() as measured:
        rows = docetl.from_list([{"text": text} for text in texts]).map(model=MODEL, **step).collect(max_threads=SLOTS)
    if [row["text"] for row in rows] != texts:
        raise AssertionError("the rows came back in another order")
    return measured | {"answers": [row["label"] for row in rows]}
