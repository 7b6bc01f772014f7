"""LOTUS's `sem_map`. It has no packs."""

import asyncio

from benchmarks.contestants.offline import stay_offline
from benchmarks.contestants.row_jobs import MODEL, with_labels
from benchmarks.contestants.work import measuring
from benchmarks.simulation import SLOTS

stay_offline()


async def label(**arguments):
    return await asyncio.to_thread(_label, **arguments)


def _label(url, folder, texts, labels, cache=False):
    import lotus
    import pandas
    from lotus.cache import SQLiteCache

    kept = SQLiteCache(1_000_000, folder) if cache else None
    model = lotus.models.LM(MODEL, api_base=url, api_key="none", max_batch_size=SLOTS, cache=kept)
    lotus.settings.configure(lm=model, enable_cache=cache)
    with measuring() as measured:
        answers = list(pandas.DataFrame({"text": texts}).sem_map(f"{{text}}: {with_labels(labels)}")["_map"])
    return measured | {"answers": answers}
