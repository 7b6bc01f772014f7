"""FanOutQA's questions as jobs. The data set has each question's graph, titles and answers, but no page's text."""

import json
import re
import zipfile
from collections import defaultdict
from dataclasses import dataclass

from benchmarks.contestants.wide_jobs import padding
from benchmarks.simulation import tool_latency

_FINDINGS = re.compile(r"Findings: (.*?) End\.")


@dataclass(frozen=True)
class Part:
    question: str
    title: str
    fact: str
    needs: frozenset
    """The facts without which nobody would know to look this one up."""


@dataclass(frozen=True)
class Question:
    text: str
    parts: list
    conclusion: str | None
    """None if the facts themselves are the answer."""
    page_tokens: int

    async def look_up(self, title: str) -> str:
        """Read the encyclopedia's article on a subject.

        Args:
            title: The article's title.
        """
        await tool_latency()
        facts = " ".join(dict.fromkeys(part.fact for part in self.parts if part.title == title))
        return f"Findings: {facts} End. {padding(self.page_tokens)}"

    def titles_due(self, seen):
        """What to read next, given all the text in a request. Also whether that is all that is left."""
        left = [part for part in self.parts if part.fact not in seen]
        titles = list(dict.fromkeys(part.title for part in left if all(fact in seen for fact in part.needs)))
        return titles, all(part.title in titles for part in left)

    def answer(self, seen):
        """As much of it as the request holds."""
        return " ".join(filter(None, [self.conclusion, *(fact for fact in self.gold if fact in seen)]))

    @property
    def gold(self):
        """The facts that are asked for, as against those that only lead to them."""
        steps = {fact for part in self.parts for fact in part.needs}
        return list(dict.fromkeys(part.fact for part in self.parts if part.fact not in steps))


def findings_in(page):
    return _FINDINGS.search(page)[1]


def questions(wheel, page_tokens):
    with zipfile.ZipFile(wheel) as archive:
        records = json.loads(archive.read("fanoutqa/data/fanout-final-dev.json"))
    for record in records:
        conclusion = None if isinstance(record["answer"], dict | list) else str(record["answer"])
        yield Question(record["question"], _parts(record, frozenset()), conclusion, page_tokens)


def _parts(record, needs):
    if not record["decomposition"]:
        title = record["evidence"]["title"]
        return [Part(record["question"], title, re.sub(r'["\\|\s]+', " ", f"{title}: {record['answer']};"), needs)]
    found = defaultdict(list)
    for part in record["decomposition"]:
        earlier = {other.fact for name in part["depends_on"] for other in found[name]}
        found[part["id"]] += _parts(part, needs | earlier)
    return [part for parts in found.values() for part in parts]
