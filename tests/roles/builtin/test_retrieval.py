import os
import sqlite3
import sys
from contextlib import closing

import pytest
from aiohttp import web
from hypothesis import given, settings
from hypothesis import strategies as st

from planact import PlanactError
from planact.roles import Embedder, LocalEmbedder, OpenAIEmbedder, researcher
from planact.roles.retrieval.ranking import fuse, nearest, pack
from planact.roles.retrieval.search_terms import TOKENIZER, any_of, indexable, parse_query
from support.site import site
from support.specialists import notes_of, tools_of


@pytest.fixture
def notes(tmp_path):
    (tmp_path / "a.md").write_text("Prices stay as they are.")
    (tmp_path / "b.md").write_text("The warehouse closed.")
    return tmp_path


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.text(), st.sampled_from(["kettles", "仓库", "猫", "창고", "गोदाम", "Straße"]))
def test_a_word_is_found_whatever_stands_beside_it_in_the_query(noise, word):
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.execute(f"CREATE VIRTUAL TABLE t USING fts5(body, tokenize='{TOKENIZER}')")
        connection.execute("INSERT INTO t VALUES (?)", (indexable("kettle 西部仓库的猫 창고가 गोदाम STRASSE"),))
        assert connection.execute("SELECT rowid FROM t WHERE t MATCH ?", (any_of(f"{word} {noise}"),)).fetchall()


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.text('ab仓库 "+*:()-^'), st.text('ab仓 ":.'))
def test_no_query_or_title_is_a_syntax_error(text, title):
    query = parse_query(text, title)
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.execute(f"CREATE VIRTUAL TABLE t USING fts5(title, body, tokenize='{TOKENIZER}')")
        for expression in filter(None, [query.ranked, query.required, *query.words.values()]):
            assert connection.execute("SELECT * FROM t WHERE t MATCH ?", (expression,)).fetchall() == []


async def test_a_search_by_meaning_keeps_to_what_is_required_and_sees_new_files(notes):
    class ByTopic(Embedder):
        name = "topic"

        async def embed(self, texts):
            return [
                [1, 1 if "depot" in text or "house" in text else -1, "depot" in text or "store" in text]
                for text in texts
            ]

    async with tools_of(researcher(notes, embedder=ByTopic())) as tools:
        assert [hit["source"] for hit in await tools.call("search_documents", query="depot +prices")] == ["a.md"]
        (notes / "c.md").write_text("The storehouse opened.")
        assert (await tools.call("search_documents", query="depot"))[0]["source"] == "c.md"


def test_fusion_prefers_what_both_rankings_hold():
    assert fuse(["a", "b"], ["c", "b"]) == ["b", "a", "c"]


@pytest.mark.parametrize("with_numpy", [True, False])
def test_vectors_are_ranked_by_cosine(monkeypatch, with_numpy):
    if not with_numpy:
        monkeypatch.setitem(sys.modules, "numpy", None)
    stored = [("long", pack([30, 40])), ("opposite", pack([-1, 0])), ("same", pack([0.1, 0]))]
    assert nearest(pack([2, 0]), stored, 2) == [("same", pytest.approx(1)), ("long", pytest.approx(0.6))]


async def test_an_endpoint_embeds_each_passage_once_and_never_sees_the_openai_key(notes, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-private")
    embedded = []

    async def embeddings(request):
        texts = (await request.json())["input"]
        embedded.extend(texts)
        vectors = [[1, 0] if "warehouse" in text or "depot" in text else [0, 1] for text in texts]
        return web.json_response({"data": [{"index": n, "embedding": v} for n, v in enumerate(vectors)][::-1]})

    async with site(embeddings) as server:
        for _ in range(2):
            async with tools_of(researcher(notes, embedder=OpenAIEmbedder("small", base_url=server.url))) as tools:
                assert (await tools.call("search_documents", query="depot"))[0]["source"] == "b.md"
    assert embedded == ["a\nPrices stay as they are.", "b\nThe warehouse closed.", "depot", "depot"]
    assert not any("sk-private" in str(request.headers) for request in server.requests)


@pytest.mark.parametrize("at_home", [True, False])
async def test_the_environments_key_goes_to_the_environments_endpoint_alone(monkeypatch, at_home):
    async def embeddings(request):
        return web.json_response({"data": [{"embedding": [1]}]})

    async with site(embeddings) as home, site(embeddings) as other:
        for name, value in {"BASE_URL": home.url, "API_KEY": "sk-private", "ORG_ID": "org-private"}.items():
            monkeypatch.setenv(f"OPENAI_{name}", value)
        await OpenAIEmbedder("small", base_url=None if at_home else other.url).embed(["a"])
    (request,) = (home if at_home else other).requests
    secrets = [value for value in request.headers.values() if "private" in value]
    assert secrets == (["Bearer sk-private"] if at_home else [])


async def test_passages_are_embedded_again_when_another_model_takes_the_name(notes):
    class Growing(Embedder):
        name, size = "growing", 2

        async def embed(self, texts):
            return [[1, 1 if "depot" in text or "warehouse" in text else -1, 0][: self.size] for text in texts]

    async with tools_of(researcher(notes, embedder=(embedder := Growing()))) as tools:
        embedder.size = 3
        assert (await tools.call("search_documents", query="depot"))[0]["source"] == "b.md"


@pytest.mark.parametrize(("status", "message"), [(404, "no such model"), (200, "one vector for each text")])
async def test_an_embedding_endpoint_that_fails_is_reported_at_start_up(notes, status, message):
    async def broken(request):
        return web.json_response({"error": {"message": "no such model"}, "data": []}, status=status)

    async with site(broken) as server:
        with pytest.raises(PlanactError, match=message):
            await notes_of(researcher(notes, embedder=OpenAIEmbedder("small", base_url=server.url)))


@pytest.mark.skipif(
    not os.environ.get("PLANACT_TEST_EMBEDDINGS"), reason="set PLANACT_TEST_EMBEDDINGS (90 MB download)"
)
async def test_the_local_model_finds_a_passage_that_shares_no_word_with_the_query(notes):
    async with tools_of(researcher(notes, embedder=LocalEmbedder())) as tools:
        assert (await tools.call("search_documents", query="storage depot shut"))[0]["source"] == "b.md"
        assert (await tools.call("search_documents", query="cost unchanged"))[0]["source"] == "a.md"
