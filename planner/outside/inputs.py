"""The outside text in a plan's inputs, and how much of it the coordinator is shown.

A write that is planned before the reading needs nobody. So a coordinator that has writes to plan is shown the prose in
a table by its length only.
"""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property

from planact.core.data.files import File, files_in, is_reference
from planact.core.data.json import Json, JsonObject
from planact.core.data.outside_text import (
    NOTHING,
    Marks,
    Sources,
    by_length,
    is_prose,
    marked,
    merged,
    place_of,
    prose_in,
    sources_in,
    under,
)
from planact.core.data.tables import is_table
from planact.planner import references
from planact.planner.attached import AttachedTable
from planact.planner.brief import Brief
from planact.planner.tasks.attachments import MOST_UNNAMED
from planact.planner.team import Roster
from planact.roles.tools.tool import Tool

_THE_WAY = (
    "After you read text that others wrote, each of your writes waits for a person. To act on many such texts, put the "
    "reading and the writes in one plan: a map step gives each an enum or a boolean, and a tool task uses that."
)


def outside_in(inputs: JsonObject, tables: Mapping[str, AttachedTable]) -> dict[str, list[str]]:
    """For a new job: the places that hold outside text, by input. A table's file is judged by its cells."""
    places = {name: prose_in(table["rows"]) for name, table in tables.items()}
    plain = _plain_files(tables, {name for name in places if places[name]})

    def counts(found: Json) -> bool:
        return isinstance(found, str) or found["sha256"] not in plain

    places |= {name: prose_in(value, counts) for name, value in inputs.items()}
    return {name: sorted(map(".".join, found)) for name, found in places.items() if found}


def marks_of_job(brief: Brief) -> dict[str, Marks]:
    return {name: marked(map(place_of, places), [f"input:{name}"]) for name, places in brief.outside.items()}


class InputMarks:
    def __init__(self, brief: Brief, marks: Mapping[str, Marks], roster: Roster) -> None:
        self._roster = roster
        self._brief, self._marks = brief, {name: each for name, each in marks.items() if each}
        self.sources = sources_in(*self._marks.values())

    def of(self, name: str) -> Marks:
        return self._marks.get(name, {})

    def at(self, path: str) -> Marks:
        """Those of what a reference that starts with `inputs` names."""
        return under(self._together, place_of(path.strip()[len(references.INPUTS) :]))

    def may_hold_prose(self, reference: JsonObject) -> bool:
        return reference["sha256"] not in _plain_files(self._brief.tables, set(self._marks))

    def for_coordinator(self) -> tuple[Brief, set[str]]:
        """The brief as it is shown, and the digests of the files that are not to be attached."""
        brief, hidden = self._brief, self.hidden
        if not hidden:
            return brief, set()
        inputs = {
            name: by_length(value, self.of(name) if name in hidden else {}) for name, value in brief.inputs.items()
        }
        tables = {
            name: table | {"rows": by_length(table["rows"], self.of(name)), "notes": []} if name in hidden else table
            for name, table in brief.tables.items()
        }
        files = {table["sha256"] for name, table in brief.tables.items() if name in hidden}
        return replace(brief, inputs=inputs, tables=tables), files

    @cached_property
    def shown_to_coordinator(self) -> Sources:
        hidden, brief = self.hidden, self._brief
        unattached = {table["sha256"] for name, table in brief.tables.items() if name in hidden}

        def is_read(file: File) -> bool:
            is_attached = len(brief.files) <= MOST_UNNAMED and file.sha256 not in unattached
            return is_prose(file.name) or (is_attached and self.may_hold_prose(file.reference))

        def is_shown(name: str) -> bool:
            value = brief.inputs.get(name)
            if name in self._with_files and any(map(is_read, files_in(value))):
                return True
            return name not in hidden and not is_reference(value)

        return NOTHING.union(*(sources_in(marks) for name, marks in self._marks.items() if is_shown(name)))

    @cached_property
    def advice(self) -> str | None:
        """For a coordinator that has writes to plan, and many texts ahead of it that it has not read."""
        if self.shown_to_coordinator or not any(map(_is_guarded, self._roster.all_tools())):
            return None
        lists = (tool for tool in self._roster.all_tools() if tool.effect == "read" and tool.trusted is not True)
        return _THE_WAY if self._marks or any(_gives_records(tool.parameters.returns) for tool in lists) else None

    @cached_property
    def _together(self) -> Marks:
        return merged({place_of(name) + at: marks[at] for at in marks} for name, marks in self._marks.items())

    @cached_property
    def _with_files(self) -> set[str]:
        inputs = self._brief.inputs if self._brief.files else {}
        return {name for name in self._marks if any(files_in(inputs.get(name)))}

    @cached_property
    def hidden(self) -> set[str]:
        """The tables whose prose it is not shown. A heading that is prose itself cannot be hidden."""
        if not (self._marks and any(map(_is_guarded, self._roster.all_tools()))):
            return set()
        brief = self._brief
        tables = {name for name, value in brief.inputs.items() if isinstance(value, list) or is_table(value)}
        tables |= {name for name, table in brief.tables.items() if self.may_hold_prose({"sha256": table["sha256"]})}
        return {name for name in tables if not any(is_prose(" ".join(place)) for place in self.of(name))}


def _plain_files(tables: Mapping[str, AttachedTable], with_prose: set[str]) -> set[str]:
    """The digests of the files that are nothing but tables of short values."""
    others = {table["sha256"] for name, table in tables.items() if name in with_prose or table["notes"]}
    return {table["sha256"] for table in tables.values()} - others


def _is_guarded(tool: Tool) -> bool:
    """Whether it is a write that runs unasked until outside text is read."""
    return tool.effect != "read" and tool.harmless is False and tool.approval is not True


def _gives_records(schema: JsonObject | None) -> bool:
    entry = schema.get("items") if schema else None
    return isinstance(entry, dict) and (entry.get("type") == "object" or "$ref" in entry)
