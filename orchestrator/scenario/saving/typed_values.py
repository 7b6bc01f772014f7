"""Values that a model read and then typed into a task. In a job they stay as they are, whatever the new data says."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

from planact.core.data.json import Json, as_text
from planact.core.data.tables import is_table
from planact.planner import references
from planact.planner.plan import Task, listed_items
from planact.scenario.saving.values import has_phrase, scalars_in

_VALUES_READ = 5_000  # A model is never shown more of one result.
_LONGEST_VALUE = 200
_QUERY = re.compile(r"\s*(?:select|with)\s", re.IGNORECASE)
_LITERAL = re.compile(r"""'((?:[^']|'')*)'|"[^"]*"|(?<![\w.])(\d+(?:\.\d+)?)(?![\w.])""")
_NOT_DATA = re.compile(r"(?i)\b(?:limit|offset)\s+\d+|\bby\s+\d+(?:\s*(?:asc|desc)?\s*,\s*\d+)*|\b100\.0\b|\b1\.0\b")
_WITH_DIGITS = re.compile(r"[\w-]*\d(?:[\w.:/-]*\w)?")
_REFERENCE = re.compile(r"(?<!\$)\$\{[^{}]*\}")


@dataclass(frozen=True)
class Seen:
    """An input, or the result of a task, that the author of a later task had before it."""

    path: str
    """As a reference names it."""
    value: Json

    @cached_property
    def places(self) -> dict[str, list[str]]:
        """The paths of each of its values, by the value's text."""
        found: dict[str, list[str]] = {}
        rows = {"rows": self.value["rows"]} if is_table(self.value) else self.value
        for path, value in islice(scalars_in(rows, self.path), _VALUES_READ):
            found.setdefault(_spelled(value), []).append(path)
        return found

    @cached_property
    def prose(self) -> str:
        """A model may have picked a name or a figure out of this. The cells of an input do not count."""
        is_input = references.root(self.path) == references.INPUTS
        return "" if is_input else "\n".join(text for text in self.places if " " in text)


@dataclass(frozen=True)
class TypedValue:
    text: str
    source: Seen

    @property
    def reference(self) -> str | None:
        """The one that would give this value, if it stands in just one place."""
        paths = self.source.places.get(self.text, ())
        return f"${{{paths[0]}}}" if len(paths) == 1 else None


def typed_values(task: Task, seen: list[Seen], said: str) -> list[TypedValue]:
    """`said` is what the user wrote. A value that stands there is part of the job, wherever else it stands."""
    values, texts = _written_in(task)
    found: dict[str, TypedValue] = {}
    for source in reversed(seen):
        is_one_value = not isinstance(source.value, dict | list)
        picked = [value for value in values if value in source.places and (len(value) > 1 or is_one_value)]
        picked += [value for value in values if len(value) > 2 and has_phrase(source.prose, value)]
        for text in texts:
            figures = (figure for figure in _WITH_DIGITS.findall(text) if len(figure) > 2)
            picked += [each for each in figures if each in source.places or has_phrase(source.prose, each)]
            if is_one_value or references.root(source.path) != references.INPUTS:
                picked += [each for each in source.places if 2 < len(each) <= _LONGEST_VALUE and has_phrase(text, each)]
        for value in picked:
            if is_one_value or not has_phrase(said, value):
                found.setdefault(value, TypedValue(value, source))
    return list(found.values())


def with_parameters(task: Task, inputs: dict[str, Json]) -> Task:
    """The task with a reference wherever it has the very value of an input, so that another value takes effect."""

    def reference_to(value: Json, argument: str = "") -> str | None:
        """A short value, such as 5, may be the same by chance, unless the names are the same too."""
        names = [name for name, given in inputs.items() if type(given) is type(value) and given == value]
        is_telling = len(as_text(value)) > 2 and not isinstance(value, bool | None)
        name = argument if argument in names else names[0] if len(names) == 1 and is_telling else None
        return f"${{{references.INPUTS}.{name}}}" if name and not references.SEPARATORS.search(name) else None

    def in_query(literal: re.Match[str]) -> str:
        if literal[1] is not None:
            return reference_to(literal[1].replace("''", "'")) or literal[0]
        return (literal[2] and reference_to(float(literal[2]) if "." in literal[2] else int(literal[2]))) or literal[0]

    listed = listed_items(task)
    changes = {
        "arguments": {name: reference_to(value, name) or value for name, value in task.arguments.items()},
        "sql": task.sql and _LITERAL.sub(in_query, task.sql),
        "for_each": references.bare(reference_to(listed) or task.for_each or "") if listed else task.for_each,
    }
    return task.model_copy(update=changes)


def _written_in(task: Task) -> tuple[list[str], list[str]]:
    """The values that stand in it by themselves, and the longer texts that may hold some."""
    values, texts = [], [_REFERENCE.sub(" ", task.instruction)]
    own = [task.arguments, task.sql, listed_items(task), task.when and task.when.value, list(_labels(task.output))]
    for _, value in scalars_in(own):
        text = _REFERENCE.sub(" ", _spelled(value)).strip()
        if _QUERY.match(text):
            literals = _LITERAL.finditer(_NOT_DATA.sub(" ", text))
            values += [_spelled(float(each[2])) if each[2] else (each[1] or "").replace("''", "'") for each in literals]
        else:
            values.append(text)
            texts += [text] if " " in text or "/" in text else []
    return [value.strip("%") for value in values if value.strip("%")], texts


def _labels(schema: Json) -> Iterator[Json]:
    if isinstance(schema, dict):
        yield from schema["enum"] if isinstance(schema.get("enum"), list) else ()
    for entry in schema.values() if isinstance(schema, dict) else schema if isinstance(schema, list) else ():
        yield from _labels(entry)


def _spelled(value: str | float) -> str:
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)
