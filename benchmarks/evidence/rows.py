"""How many extracted values the check of rows doubts, and how often an audit's interval holds the true rate."""

import json
import random
import re
from collections import Counter
from datetime import timedelta
from statistics import fmean

import anyio

from benchmarks.report import table
from planact import Orchestrator, Plan, Task
from planact.core.documents.document import Document
from planact.reflection.rows.extractions import Extractions, cells_of, copied_values
from planact.reflection.rows.places import ItemText
from planact.reflection.tracing.spellings import dates_in
from planact.testing import FunctionModel

_FIELDS = ("company", "date", "address", "total")
_MOST_DOUBTED, _LEAST_CAUGHT = 0.02, 0.95
_SEEDS = 10
_RATES, _LEAST_HELD = (0.7, 0.9, 0.97), 0.93


def receipts(bench):
    lines = (bench.data("receipts") / "receipts.jsonl").read_text(encoding="utf-8").splitlines()
    everything, rows = [json.loads(line) for line in lines], []
    for half, part in (("tuning", everything[::2]), ("held out", everything[1::2]), ("all", everything)):
        for form, respell in (("as labelled", dict), ("as numbers and ISO dates", _typed)):
            texts = [[ItemText(Document(receipt["text"]))] for receipt in part]
            gold = [respell({name: receipt[name] for name in _FIELDS if receipt.get(name)}) for receipt in part]
            doubted = sum(map(len, _doubted(gold, texts))) / sum(map(len, gold))
            counts = sum((_with_inventions(gold, texts, seed) for seed in range(bench.size(_SEEDS, 1))), Counter())
            caught = [counts[kind, True] / (counts[kind, True] + counts[kind, False]) for kind in _INVENTIONS]
            is_met = doubted <= _MOST_DOUBTED and min(caught) >= _LEAST_CAUGHT
            shares = [f"{share:.1%}" for share in (doubted, *caught)]
            rows.append([half, form, sum(map(len, gold)), *shares, "met" if is_met else "**missed**"])
    method = (
        "The receipts and their gold values are SROIE's (Huang et al. 2019). One value in ten is then invented. The "
        f"targets are at most {_MOST_DOUBTED:.0%} of gold values doubted, and {_LEAST_CAUGHT:.0%} of inventions caught."
    )
    header = ["receipts", "values", "count", "gold doubted", *(f"caught: {kind}" for kind in _INVENTIONS), "result"]
    return [method, table(header, rows)]


def intervals(bench):
    """Whole runs, with a simulated cheap model that is right on each item with a known chance."""
    seeds, rows = bench.size(100, 5), []
    for rate in _RATES:
        audits = [anyio.run(_audit, rate, seed) for seed in range(seeds)]
        held = sum(audit.low <= rate <= audit.high for audit in audits)
        width = fmean(audit.high - audit.low for audit in audits)
        verdict = "met" if held >= _LEAST_HELD * seeds else "**missed**"
        rows.append([f"{rate:.0%}", audits[0].rows, f"{held} of {seeds}", f"{100 * width:.0f}", verdict])
    method = (
        f"**A simulation** of the audit that a large job gets unasked. The target is {_LEAST_HELD:.0%} of the seeds."
    )
    return [method, table(["true rate", "rows audited", "intervals that hold it", "width in points", "result"], rows)]


async def _audit(rate, seed):
    def cheap(request):
        return json.dumps(random.Random(f"{seed} {request.task}").random() < rate)

    step = Task(id="label", for_each="inputs.items", instruction="Is it so?", output={"type": "boolean"})
    team = Orchestrator(FunctionModel(lambda _: "true"), map_model=FunctionModel(cheap))
    result = await team.run("Go.", plan=Plan(tasks=[step]), inputs={"items": list(range(500))}, reflect=False)
    return result.tasks["label"].agreement


def _typed(row):
    """As a model gives them under a schema with a date and a number."""
    written, amount = next(dates_in(row.get("date", "")), None), re.search(r"\d[\d,]*\.?\d*", row.get("total", ""))
    day = {"date": written.readings[-1].isoformat()} if written else {}
    return row | day | ({"total": float(amount[0].replace(",", ""))} if amount else {})


def _doubted(results, texts):
    found, extractions = (
        [cells_of(copied_values(result, None), text) for result, text in zip(results, texts, strict=True)],
        Extractions(),
    )
    for cells in found:
        extractions.add(cells)
    return [{cell.path for cell in extractions.doubted(cells)} for cells in found]


def _with_inventions(gold, texts, seed):
    rng, results, invented = random.Random(seed), [dict(row) for row in gold], []
    for number, row in enumerate(results):
        for name in [name for name in row if rng.random() < 0.1]:
            kind = rng.choice(list(_INVENTIONS))
            row[name] = _INVENTIONS[kind](row[name], [other[name] for other in gold if name in other], rng)
            invented.append((number, name, kind))
    doubted = _doubted(results, texts)
    return Counter((kind, name in doubted[number]) for number, name, kind in invented)


def _of_another(value, column, rng):
    """Branches of one shop may differ only in their punctuation, and those are not different values."""
    bare = re.sub(r"\W", "", str(value))
    return rng.choice([other for other in column if re.sub(r"\W", "", str(other)) != bare])


def _near_miss(value, column, rng):
    """A day or a digit is changed, or else a word is taken from another receipt."""
    if isinstance(value, float):
        return round(value + rng.choice([0.1, 1, 10]) * rng.randint(1, 9), 2)
    if re.fullmatch(r"\d{4}-\d\d-\d\d", value):
        return (next(dates_in(value)).readings[0] + timedelta(rng.choice([-30, -2, -1, 1, 2, 30]))).isoformat()
    if digits := [found.start() for found in re.finditer(r"\d", value)]:
        place = rng.choice(digits)
        return value[:place] + rng.choice("123456789".replace(value[place], "")) + value[place + 1 :]
    words = value.split()
    others = [word for other in column for word in other.split() if len(word) > 3 and word not in value]
    words[rng.randrange(len(words))] = rng.choice(others)
    return " ".join(words)


_INVENTIONS = {"another receipt's": _of_another, "a near miss": _near_miss}
