"""The templates that the report and the console share, and what those can call. Jinja escapes every value."""

import re
import unicodedata
from collections.abc import Callable, Iterable
from importlib.resources import files
from typing import Any

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from planact.core.data.files import files_in
from planact.core.data.json import Json
from planact.core.data.tables import as_records
from planact.engine.events.event import call_text, clip
from planact.planner.plan import record_of
from planact.reflection.rows.extractions import Cell
from planact.views import formatting
from planact.views.beside_answer import NOTHING_CHANGED, change_lines
from planact.views.html import graph_layout, wording
from planact.views.html.answer import Figures
from planact.views.html.graph import graph_of
from planact.views.state.item_table import answering_task, has_table, item_table
from planact.views.state.transcript import entries, reply_of

_LONGEST_VALUE = 30_000
_MOST_ROWS = 200
_LONGEST_CELL = 80
LONGEST_ANSWER = 100_000


def environment(link: Callable[[str], str], *packages: str) -> Environment:
    """`link` gives the address of a unit of work or a step, and `packages` have more templates."""
    made = Environment(
        loader=ChoiceLoader([PackageLoader(package) for package in (*packages, __package__)]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    words = ("duration", "tokens", "dollars", "spent", "plural", "moment", "ago", "tally", "size", "cell", "fields")
    made.filters |= {name: getattr(formatting, name) for name in words}
    made.filters |= {"clip": clip, "value": shortened, "link": link, "fit": _fit, "owner": formatting.title}
    made.filters |= {"with_rows": wording.with_rows, "doer": wording.doer}
    helpers: list[Callable[..., Any]] = [entries, reply_of, call_text, item_table, files_in, record_of]
    helpers += [records_in, flat_records_in, graph_of, Figures({}, link).prose]
    helpers += [wording.assignment, wording.decisions, wording.progress, wording.warnings, wording.why_it_succeeded]
    helpers += [change_lines, wording.heading_of, wording.work_of_doubt, answering_task, has_table, highlighted]
    made.globals |= {function.__name__: function for function in helpers}
    made.globals |= {"marks": formatting.MARKS, "layout": graph_layout, "longest_answer": LONGEST_ANSWER}
    made.globals |= {"nothing_changed": NOTHING_CHANGED}
    return made


def shared_asset(name: str) -> str:
    return files(__package__).joinpath("assets", name).read_text(encoding="utf-8")


def shortened(value: Json, limit: int = _LONGEST_VALUE) -> str:
    text = formatting.pretty(value)
    return (
        text if len(text) <= limit else f"{text[:limit]}\n… {len(text) - limit:,} more characters: see `planact show`."
    )


def records_in(value: Json) -> list[Json]:
    """The rows of a value that is best shown as a table. For any other there are none."""
    records = as_records(value)
    found = [record for record in records if record is not None] if isinstance(records, list) else []
    if not found or not all(isinstance(record, dict) and record.keys() == found[0].keys() for record in found):
        return []
    return [record or dict.fromkeys(found[0]) for record in records]  # an item that failed leaves an empty row


def flat_records_in(value: Json) -> list[Json]:
    """The same, but only if a table would show all of the value."""
    is_whole = isinstance(value, list) or (isinstance(value, dict) and value.keys() == {"columns", "rows"})
    rows = records_in(value) if is_whole else []
    if len(rows) > _MOST_ROWS:
        return []
    cells = (cell for row in rows for cell in row.values())
    return [] if any(isinstance(cell, dict | list) or len(str(cell)) > _LONGEST_CELL for cell in cells) else rows


def highlighted(text: str, values: Iterable[Cell]) -> Markup:
    """A row's source, with the values that were found in it marked."""
    spellings = sorted({cell.place.text for cell in values if cell.place and cell.place.text}, key=len, reverse=True)
    pattern = "|".join(r"\s+".join(map(re.escape, spelling.split())) for spelling in spellings)
    pieces = re.split(rf"(?<!\w)({pattern})(?!\w)", text) if pattern else [text]
    return Markup().join(Markup("<mark>{}</mark>").format(each) if n % 2 else each for n, each in enumerate(pieces))


def _fit(text: str, columns: int) -> str:
    """SVG cannot cut text by itself."""
    for index, character in enumerate(text):
        columns -= 2 if unicodedata.east_asian_width(character) in "WF" else 1
        if columns < 0:
            return text[: max(index - 1, 0)] + "…"
    return text
