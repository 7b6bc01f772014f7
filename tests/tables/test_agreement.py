"""Generated tables go through a tool, a fan-out, a resume, SQL and a saved file, and agree with plain Python."""

import random
from collections import defaultdict
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal, localcontext

import pytest

from planact import Orchestrator, Plan, Table, Task, tool

TEXTS = ["3.1", "3.10", "0101", "7", "n/a", "=A1", "O'Neil", "2026-01-31", "true", "Köln", 'a,b\n"c"', " x"]
ZONES = [UTC, timezone(timedelta(hours=5, minutes=30)), timezone(timedelta(hours=-8))]


def moment(chance):
    return datetime(2026, 1, 1) + timedelta(hours=chance.randint(0, 72), microseconds=chance.choice([0, 0, 500_000, 7]))


MAKERS = {
    "text": lambda chance: chance.choice(TEXTS),
    "small": lambda chance: chance.randint(-20, 120),
    "huge": lambda chance: chance.choice([1, -1]) * chance.choice([7, 2**53 + 1, 2**63, 10**30]) + chance.randint(0, 2),
    "float": lambda chance: chance.randint(-80, 800) / 8,
    "money": lambda chance: Decimal(chance.randint(-500, 250_000)).scaleb(-2),
    "long": lambda chance: Decimal(chance.choice([5, 10**17, -(10**24)]) + chance.randint(0, 3)).scaleb(-6),
    "flag": lambda chance: chance.random() < 0.5,
    "day": lambda chance: date(2025, 12, 25) + timedelta(days=chance.randint(0, 14)),
    "at": moment,
    "zoned": lambda chance: moment(chance).replace(tzinfo=chance.choice(ZONES)),
    "clock": lambda chance: time(chance.randint(0, 23), chance.choice([0, 30])),
    "took": lambda chance: timedelta(seconds=chance.randint(-50, 200_000), milliseconds=chance.choice([0, 100])),
}
SUMMED = ["small", "huge", "float", "money", "long", "took"]


def generated(chance):
    rows = [
        {"id": number}
        | {name: None if number and chance.random() < 0.15 else make(chance) for name, make in MAKERS.items()}
        for number in range(chance.randint(1, 14))
    ]
    return Table.from_rows(rows, Table(rows).types | {"text": "text"})


def queries_and_answers(rows):
    """For each column: a filter, a sort, a group and a join. The first row gives the value to compare with."""
    for name in MAKERS:
        known, pivot = [row for row in rows if row[name] is not None], rows[0][name]
        yield (
            f"SELECT id FROM each WHERE {name} >= ${{source.0.{name}}}",
            [(row["id"],) for row in known if row[name] >= pivot],
        )
        yield (
            f"SELECT {name}, id FROM each WHERE {name} NOTNULL ORDER BY 1 DESC, 2 DESC",
            sorted(((row[name], row["id"]) for row in known), reverse=True),
        )
        groups = defaultdict(list)
        for row in known:
            groups[row["id"] % 3].append(row[name])
        total = f"sum({name})" if name in SUMMED else "NULL"
        yield (
            f"SELECT min({name}), count(DISTINCT {name}), {total} FROM each WHERE {name} NOTNULL GROUP BY id % 3",
            [
                (min(values), len(set(values)), sum(values[1:], values[0]) if name in SUMMED else None)
                for _, values in sorted(groups.items())
            ],
        )
        yield (
            f"SELECT each.id, source.id FROM each JOIN source ON each.{name} = source.{name} ORDER BY 1, 2",
            [(one["id"], other["id"]) for one in known for other in known if one[name] == other[name]],
        )


@pytest.mark.parametrize("seed", range(6))
async def test_the_work_agrees_with_plain_python(db, tmp_path, seed):
    table = generated(random.Random(seed))
    calls = []

    @tool(effect="read")
    def source() -> Table:
        """The table."""
        return table

    @tool(effect="read")
    def row(id: int):
        """One of its rows, whose text says that it is text."""
        calls.append(id)
        return table.with_rows([id])

    @tool(approval=True)
    def pause() -> None:
        """Wait for a person."""

    with localcontext(prec=100):
        queries = {f"q{number}": each for number, each in enumerate(queries_and_answers(table.rows))}
    tasks = [
        Task(id="source", tool="source"),
        Task(id="ids", sql="SELECT id FROM source"),
        Task(id="each", tool="row", for_each="ids", arguments={"id": "${item.id}"}),
        Task(id="pause", tool="pause", after=["each"]),
        *(Task(id=name, sql=sql, after=["pause"]) for name, (sql, _) in queries.items()),
    ]
    async with Orchestrator(tools=[source, row, pause], db=db) as first:
        waiting = await first.run("Go.", plan=Plan(tasks=tasks), reflect=False)
        await first.approve(waiting.run_id, waiting.pending[0].id)
    async with Orchestrator(tools=[source, row, pause], db=db) as second:
        result = await second.resume(waiting.run_id)
    assert (result.status, sorted(calls)) == ("succeeded", list(range(len(table))))
    for name, (sql, expected) in queries.items():
        assert [tuple(row.values()) for row in result.table(name).rows] == expected, sql
    whole = result.table("each")
    assert whole.rows == [row | {"error": None} for row in table.rows]
    assert Table.read(whole.save(tmp_path / "t.xlsx")).rows == whole.rows
    # A CSV file has no types, so it gives back those that its text shows.
    shown = ["id", "small", "float", "money", "flag", "day", "at", "zoned", "took"]
    from_csv = Table.read(whole.save(tmp_path / "t.csv"))
    assert [[row[name] for name in shown] for row in from_csv] == [[row[name] for name in shown] for row in whole]
