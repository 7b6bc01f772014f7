"""fenic's `classify`, and its `sim_join` followed by a `predicate`. It has no packs."""

import asyncio
import os
from contextlib import contextmanager
from pathlib import Path

from benchmarks.contestants.offline import stay_offline
from benchmarks.contestants.row_jobs import MODEL
from benchmarks.contestants.work import measuring

stay_offline()
os.environ["OPENAI_API_KEY"] = "none"

_NEAREST = 5
_SAME = "Are these the same product?\n«{{ ours }}»\n«{{ theirs }}»"


async def label(**arguments):
    return await asyncio.to_thread(_label, **arguments)


async def match(**arguments):
    return await asyncio.to_thread(_match, **arguments)


def _label(url, folder, texts, labels, cache=False):
    with _session(url, folder, cache) as (fc, session), measuring() as measured:
        rows = session.create_dataframe({"text": texts})
        answers = rows.select(fc.semantic.classify("text", labels).alias("label")).to_pydict()["label"]
    return measured | {"answers": answers}


def _match(url, folder, ours, theirs):
    with _session(url, folder, False) as (fc, session), measuring() as measured:
        left, right = (
            session.create_dataframe([{f"{side}_id": row["id"], side: row["name"]} for row in rows])
            for side, rows in (("ours", ours), ("theirs", theirs))
        )
        near = left.semantic.sim_join(right, fc.semantic.embed("ours"), fc.semantic.embed("theirs"), k=_NEAREST)
        same = near.filter(fc.semantic.predicate(_SAME, ours=fc.col("ours"), theirs=fc.col("theirs")))
        pairs = same.select("ours_id", "theirs_id").to_polars().rows()
    return measured | {"pairs": pairs}


@contextmanager
def _session(url, folder, cache):
    import fenic as fc
    from fenic.api.session.config import LLMResponseCacheConfig

    unlimited = {"base_url": url, "rpm": 10**6, "tpm": 10**10}
    models = fc.SemanticConfig(
        language_models={"model": fc.OpenAILanguageModel(model_name=MODEL, **unlimited)},
        embedding_models={"embedder": fc.OpenAIEmbeddingModel(model_name="text-embedding-3-small", **unlimited)},
        llm_response_cache=LLMResponseCacheConfig(ttl="7d") if cache else None,
    )
    session = fc.Session.get_or_create(fc.SessionConfig(db_path=Path(folder), semantic=models))
    try:
        yield fc, session
    finally:
        session.stop()
