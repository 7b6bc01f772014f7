"""The jobs that a real model is given can be done, and a wrong answer is caught. The replies here are scripted."""

import importlib
import os
from pathlib import Path

import pytest

from planact.testing import FunctionModel, call

DATA = os.environ.get("PLANACT_TEST_DATA")
pytestmark = pytest.mark.skipif(not DATA, reason="PLANACT_TEST_DATA is not set")


@pytest.fixture
def wide_gold(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2])
    return importlib.import_module("benchmarks.wide_gold")


def query(sql):
    return {"id": "rows", "tool": "sql_query", "arguments": {"sql": sql}}


async def test_look_ups_are_joined_with_the_database(wide_gold):
    late = (
        "SELECT BillingCountry AS country, count(*) AS late_invoices, sum(Total) AS late_total FROM parcels "
        "WHERE days_in_transit > 9 GROUP BY 1"
    )
    tasks = [
        query("SELECT InvoiceId, BillingCountry, Total FROM Invoice"),
        {"id": "parcels", "tool": "track", "for_each": "rows", "arguments": {"invoice_id": "${item.InvoiceId}"}},
        {"id": "late", "sql": late},
    ]
    job, model = wide_gold.parcels(Path(DATA)), FunctionModel(lambda _: call("plan", tasks=tasks, answer="${late}"))
    result, *faults = await wide_gold.attempt(job, model)
    assert (job.items, result.status, faults) == (412, "succeeded", [0, [], []])


async def test_every_artist_is_paid_once_after_one_decision(wide_gold):
    sold = "FROM InvoiceLine JOIN Track USING (TrackId) JOIN Album USING (AlbumId) GROUP BY 1"
    arguments = {"artist_id": "${item.id}", "cents": "${item.cents}"}
    tasks = [
        query(f"SELECT ArtistId AS id, 12 * count(*) AS cents {sold}"),
        {"id": "paid", "tool": "pay", "for_each": "rows", "arguments": arguments},
    ]
    job, model = wide_gold.royalties(Path(DATA)), FunctionModel(lambda _: call("plan", tasks=tasks, answer="${paid}"))
    result, *faults = await wide_gold.attempt(job, model)
    assert (job.items, result.status, faults) == (165, "succeeded", [1, [], []])


async def test_wrong_readings_are_counted(wide_gold):
    tasks = [
        {"id": "titles", "tool": "list_articles"},
        {"id": "texts", "tool": "read_article", "for_each": "titles", "arguments": {"title": "${item}"}},
        {"id": "years", "for_each": "texts", "instruction": "Give the year."},
        {"id": "rows", "sql": "SELECT first_item AS title, CAST(value AS INTEGER) AS year FROM years"},
    ]
    job = wide_gold.years(Path(DATA))
    model = FunctionModel(lambda asked: "1968" if asked.role == "map" else call("plan", tasks=tasks, answer="${rows}"))
    result, _, missing, extra = await wide_gold.attempt(job, model)
    assert (result.status, job.items >= 100) == ("succeeded", True)
    assert sorted(missing) == sorted(row for row in job.gold if row[1] != 1968) != sorted(job.gold)
    assert len(extra) == len(missing)
