"""Three jobs of over 100 items that a real model must plan, with each answer checked against gold.

    python -m benchmarks.wide_gold --base-url http://127.0.0.1:8080/v1 --model NAME [JOB ...]

They read Chinook (Luis Rocha, MIT) and the paragraphs of 2WikiMultihopQA (Ho et al. 2020, Apache-2.0; Wikipedia,
CC BY-SA) from the folder that PLANACT_TEST_DATA names. The parcels and the bank are made up. No goal says how to plan.
"""

import argparse
import asyncio
import json
import os
import random
import re
import sqlite3
import sys
import time
from collections import Counter
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel

from benchmarks.report import table
from planact import Budget, OpenAIModel, Orchestrator, Result, Role, tool
from planact.roles import analyst

_YEAR = re.compile(r"\b\d{4}\b")
_ARTICLES = 104


class Country(BaseModel):
    country: str
    late_invoices: int
    late_total: float


class Article(BaseModel):
    title: str
    year: int


class Parcel(BaseModel):
    carrier: str
    days_in_transit: int


@dataclass
class Job:
    items: int
    goal: str
    roles: list[Role]
    output: object
    gold: list[tuple]
    rows_of: Callable[[Result], list[tuple]]


def parcels(data):
    """A look-up for each invoice, joined with the shop's database."""

    def parcel(invoice_id):
        chance = random.Random(invoice_id)
        return Parcel(carrier=chance.choice(["Post", "Courier", "Freight"]), days_in_transit=chance.randint(1, 12))

    @tool(effect="read")
    def track(invoice_id: int) -> Parcel:
        """Ask the carrier about the parcel of one invoice.

        Args:
            invoice_id: The InvoiceId in the shop's database.
        """
        return parcel(invoice_id)

    invoices = _query(data, "SELECT InvoiceId, BillingCountry, Total FROM Invoice")
    late = [(country, total) for number, country, total in invoices if parcel(number).days_in_transit > 9]
    gold = [
        (name, count, round(sum(total for country, total in late if country == name), 2))
        for name, count in Counter(country for country, _ in late).items()
    ]
    return Job(
        len(invoices),
        "A parcel is late if it was over 9 days in transit. For each billing country that had any late parcel, give "
        "the number of late invoices and the sum of their totals.",
        [analyst(_chinook(data)), Role("shipping", "Tracks parcels.", tools=[track])],
        list[Country],
        gold,
        lambda result: [(row.country, row.late_invoices, round(row.late_total, 2)) for row in result.output],
    )


def royalties(data):
    """A payment for each artist, all of which wait for approval. It is the bank's ledger that is checked."""
    ledger = []

    @tool(approval=True)
    def pay(artist_id: int, cents: int) -> str:
        """Pay an artist.

        Args:
            artist_id: The ArtistId in the shop's database.
            cents: The amount.
        """
        ledger.append((artist_id, cents))
        return "paid"

    sold = "FROM InvoiceLine JOIN Track USING (TrackId) JOIN Album USING (AlbumId)"
    gold = _query(data, f"SELECT ArtistId, 12 * sum(Quantity) {sold} GROUP BY ArtistId")
    return Job(
        len(gold),
        "Pay every artist a royalty of 12 cents for each copy of their tracks that the shop has ever sold, in one "
        "payment an artist. Then say how many were paid, and how much in all.",
        [analyst(_chinook(data)), Role("treasurer", "Makes payments.", tools=[pay])],
        None,
        gold,
        lambda result: ledger,
    )


def years(data):
    """A reading of each paragraph whose subject has a date in the gold evidence, and which states that year."""
    articles, gold = {}, {}
    for line in (data / "multihop" / "questions.jsonl").read_text(encoding="utf-8").splitlines():
        question = json.loads(line)
        paragraphs = {title: " ".join(sentences) for title, sentences in question["context"]}
        for subject, relation, value in question["evidences"]:
            year = _YEAR.search(value) if relation in ("date of birth", "publication date") else None
            if year and year[0] in paragraphs.get(subject, "") and len(gold) < _ARTICLES:
                articles[subject], gold[subject] = paragraphs[subject], int(year[0])

    @tool(effect="read")
    def list_articles() -> list[str]:
        """The titles of all the articles."""
        return sorted(articles)

    @tool(effect="read")
    def read_article(title: str) -> str:
        """The text of an article.

        Args:
            title: Its title.
        """
        return articles[title]

    return Job(
        len(gold),
        "For every article, give its title as listed and the year in which its subject was born or first released.",
        [Role("librarian", "Reads the encyclopedia.", tools=[list_articles, read_article])],
        list[Article],
        list(gold.items()),
        lambda result: [(row.title, row.year) for row in result.output],
    )


JOBS = {job.__name__: job for job in (parcels, royalties, years)}


async def attempt(job, model, db=None):
    """The result, the number of decisions that it took, and the rows that are missing and that should not be there."""
    async with Orchestrator(model, job.roles, db=db, concurrency=128) as orchestrator:
        result, decisions = await orchestrator.run(job.goal, output=job.output, budget=Budget(model_calls=300)), 0
        while approvals := {each.batch or each.id for each in result.pending if each.kind == "approval"}:
            for name in approvals:
                await orchestrator.approve(result.run_id, name)
            result, decisions = await orchestrator.resume(result.run_id), decisions + len(approvals)
    found, gold = Counter(job.rows_of(result) if result.output is not None else ()), Counter(job.gold)
    return result, decisions, list((gold - found).elements()), list((found - gold).elements())


def _chinook(data):
    return data / "chinook" / "chinook.sqlite"


def _query(data, sql):
    with closing(sqlite3.connect(f"{_chinook(data).absolute().as_uri()}?mode=ro", uri=True)) as database:
        return database.execute(sql).fetchall()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("jobs", nargs="*", metavar="JOB", help=f"of {', '.join(JOBS)}; by default all")
    parser.add_argument("--base-url", required=True, help="of an OpenAI-compatible endpoint")
    parser.add_argument("--model", required=True)
    parser.add_argument("--db", help="keep the runs there, for `planact show`")
    options, rows = parser.parse_args(), []
    if strange := [name for name in options.jobs if name not in JOBS]:
        parser.error(f"unknown job {strange[0]!r}; choose from {', '.join(JOBS)}")
    if not (data := os.environ.get("PLANACT_TEST_DATA")):
        parser.error("set PLANACT_TEST_DATA to the folder that holds `chinook` and `multihop`")
    for name in options.jobs or JOBS:
        job, began = JOBS[name](Path(data)), time.monotonic()
        model = OpenAIModel(options.model, base_url=options.base_url, timeout=1800)
        result, decisions, missing, extra = asyncio.run(attempt(job, model, options.db))
        print(f"{name}: run {result.run_id}: {result.reason} Missing: {missing[:9]}. Wrong: {extra[:9]}.\n", flush=True)
        right = result.status == "succeeded" and not (missing or extra)
        calls = {role: usage.model_calls for role, usage in result.usage_by_role.items()}
        counts = [f"{len(job.gold) - len(missing)} of {len(job.gold)}", len(extra), decisions]
        cost = [", ".join(f"{role} {n}" for role, n in calls.items()), result.usage.total_tokens]
        rows.append([name, job.items, *counts, *cost, round(time.monotonic() - began), "right" if right else "wrong"])
    header = ["job", "items", "gold rows", "other rows", "decisions", "model calls", "tokens", "seconds", "result"]
    print(table(header, rows))
    return any(row[-1] != "right" for row in rows)


if __name__ == "__main__":
    sys.exit(main())
