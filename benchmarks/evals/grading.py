"""Checks against the data sets' own gold answers."""

import os
import re
import sqlite3
from collections import Counter
from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any


def has_the_gold_rows(rows: list[list[object]] | None, case: dict[str, Any]) -> str | None:
    """The order of columns is free, and so is that of rows unless the gold query sorts them."""
    gold = gold_rows(case)
    arranged = list if "order by" in case["query"].lower() else Counter
    if rows is not None and arranged(map(_cells, rows)) == arranged(map(_cells, gold)):
        return None
    return f"the gold query gives {gold[:3]}" + (f" and {len(gold) - 3} more rows" if len(gold) > 3 else "")


def gives_the_gold_values(answer: object, case: dict[str, Any]) -> str | None:
    """Numbers count to two decimal places, with or without commas between their thousands."""
    text = str(answer).casefold()
    numbers = {_cell(number.replace(",", "")) for number in re.findall(r"\d+(?:,\d{3})*(?:\.\d+)?", text)}
    for value in (value for row in gold_rows(case) for value in row if value is not None):
        if not (value.casefold() in text if isinstance(value, str) else _cell(value) in numbers):
            return f"the gold query gives {value!r}"
    return None


def is_the_gold_answer(answer: str | None, case: dict[str, Any]) -> str | None:
    return None if answer and _words(answer) == _words(case["answer"]) else f"the gold answer is {case['answer']!r}"


def gold_rows(case: dict[str, Any]) -> list[tuple[object, ...]]:
    database = Path(os.environ["PLANACT_TEST_DATA"], "chinook", "chinook.sqlite").absolute()
    with closing(sqlite3.connect(f"{database.as_uri()}?mode=ro", uri=True)) as connection:
        return connection.execute(case["query"]).fetchall()


def _cells(row: Sequence[object]) -> tuple[str, ...]:
    return tuple(sorted(map(_cell, row)))


def _cell(value: object) -> str:
    with suppress(ValueError):
        return f"{float(str(value)):.2f}"
    return str(value)


def _words(text: str) -> list[str]:
    return [word for word in re.findall(r"\w+", text.casefold()) if word not in ("a", "an", "the")]
