"""Two jobs of 100 items, for every contestant. The firms are made up from a seed."""

import json
import random
import re

from benchmarks.simulation import tokens, tool_latency

INSTRUCTIONS = "You answer questions about firms. Use the tools."
LOOK_UPS = "List every firm that has more than 500 staff, with its city and staff, the largest first."
PAGES = "Read every firm's annual report, and give a table of its name, city, staff and year of founding."
READ = "Give the firm's name, city, staff and year of founding."
COLUMNS = {"name": "string", "city": "string", "staff": "integer", "founded": "integer"}

_TREES = ["Alder", "Birch", "Cedar", "Hazel", "Larch", "Maple", "Olive", "Rowan", "Spruce", "Willow"]
_TRADES = ["Bakeries", "Chemicals", "Foods", "Freight", "Glass", "Marine", "Motors", "Paper", "Systems", "Textiles"]
_CITIES = ["Bergen", "Cork", "Ghent", "Graz", "Leeds", "Lyon", "Malmo", "Porto", "Turin", "Utrecht"]
_FACTS = re.compile(
    r"(?P<name>\w+ \w+) was founded in (?P<founded>\d+), in (?P<city>\w+), and has (?P<staff>\d+) staff"
)

_random = random.Random(7)
FIRMS = {
    name: {"name": name, "city": _random.choice(_CITIES), "staff": staff, "founded": _random.randrange(1850, 2020)}
    for name, staff in zip(
        (f"{tree} {trade}" for tree in _TREES for trade in _TRADES), _random.sample(range(10, 1000), 100), strict=True
    )
}


def padding(size):
    """Text of about so many tokens that holds no fact."""
    sentence = "The year went much as the one before it had, and little else is worth noting here. "
    return sentence * round(size / tokens(sentence))


async def list_firms() -> list[str]:
    """The names of all firms."""
    await tool_latency()
    return list(FIRMS)


async def firm_record(name: str) -> dict:
    """A firm's name, city, staff, founded and description.

    Args:
        name: The firm's name.
    """
    await tool_latency()
    return FIRMS[name] | {"description": padding(280)}


async def annual_report(name: str) -> str:
    """A firm's annual report, as text.

    Args:
        name: The firm's name.
    """
    await tool_latency()
    facts = "{name} was founded in {founded}, in {city}, and has {staff} staff. ".format(**FIRMS[name])
    return padding(990) + facts + padding(990)


def row_in(text):
    """What a model would read from a report."""
    found = _FACTS.search(text)
    return {name: int(found[name]) if kind == "integer" else found[name] for name, kind in COLUMNS.items()}


def largest(records):
    kept = sorted((record for record in records if record["staff"] > 500), key=lambda record: -record["staff"])
    return [{name: record[name] for name in ("name", "city", "staff")} for record in kept]


def as_table(rows):
    """Markdown, which takes a model fewer tokens to write than JSON would."""
    lines = [rows[0], ["---"] * len(rows[0]), *(row.values() for row in rows)]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def check(goal, answer):
    if answer != as_table(largest(FIRMS.values()) if goal == LOOK_UPS else list(FIRMS.values())):
        raise AssertionError(f"wrong answer: {json.dumps(answer)[:300]}")
