"""The journal's marks of outside text.

A tool's step says where its result holds such text, and a unit's first step says what the unit was given. Together they
tell what any agent had read at any turn, in whichever process asks. `planner/outside` works out what a unit is given.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property

from planact.core.data.json import Json, JsonObject
from planact.core.data.outside_text import (
    NOTHING,
    Marks,
    Place,
    Sources,
    is_prose,
    marked,
    merged,
    place_of,
    prose_in,
)
from planact.core.journal import keys
from planact.core.journal.rows import ToolRow
from planact.core.journal.steps import Kind, Steps
from planact.roles.tools.tool import Tool

_ADDED_TO_ERRORS = re.compile(
    r"timed out\. Ask it for less, or try another way\.|The call may have taken effect\."
    r"|The call may or may not have taken effect: check before repeating it\."
    r"|^The MCP server '[^']{1,64}' "
    r"(answered:|refused the call:|stopped before it answered|is down, so the call was not made)"
)
"""planact's own words in a tool's error. A replay has only the error's text, so they are known by that."""


def outside_places(tool: Tool, row: ToolRow, arguments: JsonObject, saved: Json) -> set[Place]:
    """Where the result or the error of a call that has run holds outside text. `saved` went to the workspace."""
    if tool.trusted is True or row.get("withheld"):
        return set()
    if tool.trusted is False or (saved and prose_in(saved)):
        return {()}

    def is_more_than_an_echo(found: Json) -> bool:
        if not isinstance(found, str):
            return True
        for given in filter(is_prose, texts_in(arguments)):
            found = found.replace(given, " ")
        return is_prose(found.strip())

    result = row["data"] if row["ok"] else {"error": _ADDED_TO_ERRORS.sub("", row["error"])}
    places = prose_in(result, is_more_than_an_echo)
    for field in map(place_of, tool.trusted or ()):
        places = {place for place in places if place[: len(field)] != field}
    return places


def texts_in(value: Json) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for entry in value.values() if isinstance(value, dict) else value:
            yield from texts_in(entry)


def marks_of(row: ToolRow) -> Marks:
    own = marked(map(place_of, row.get("outside", ())), [row["tool"]])
    return merged([own, marked([()], row.get("read", ()))])


class JournalMarks:
    """An index, which takes in the journal's new steps whenever it is asked."""

    def __init__(self, journal: Steps) -> None:
        self._journal = journal
        self._starts_seen = self._results_seen = self._artifacts_seen = self._files_seen = 0
        self._first_read: defaultdict[str, dict[str, int]] = defaultdict(dict)
        """By scope and source: the turn whose calls brought it in, or 0 if the unit began with it."""
        self._within: defaultdict[str, set[str]] = defaultdict(set)
        self._in_repairs: defaultdict[str, set[str]] = defaultdict(set)
        self._writers: set[str] = set()
        self._anywhere = NOTHING
        self._recalled: Sources | None = None

    def read_before(self, call: str) -> Sources:
        """What the agent had read when it asked for a call. The other results of the same reply come later."""
        self._catch_up()
        if not (self._anywhere and (read := self._first_read.get(keys.scope_of(call)))):
            return NOTHING
        turn = keys.turn_number(call) or 1
        return frozenset(source for source, since in read.items() if since < turn)

    def read_in(self, scope: str) -> Sources:
        """All that a unit has read so far. For a team's task, all that any work inside it has."""
        self._catch_up()
        return frozenset(self._within.get(scope, ()))

    def read_in_repairs(self, task: str) -> Sources:
        """By those of a task, of its items and of the parts that it was split into."""
        self._catch_up()
        return frozenset(self._in_repairs.get(_whole_task(task), ()))

    def left_artifacts(self, scope: str) -> bool:
        """Whether a unit, or a team, wrote to the workspace or made a file."""
        artifacts, with_files = self._journal.of_kind(Kind.ARTIFACT), self._journal.with_files
        for step in (*artifacts[self._artifacts_seen :], *with_files[self._files_seen :]):
            writer = step.data.get("scope", step.scope)
            self._writers.update([writer, *keys.teams_around(writer)])
        self._artifacts_seen, self._files_seen = len(artifacts), len(with_files)
        return scope in self._writers

    @property
    def has_any(self) -> bool:
        self._catch_up()
        return bool(self._anywhere or self.recalled or self.inherited)

    @property
    def in_whole_run(self) -> Sources:
        """All that any work of the run has read, or was handed from other runs."""
        self._catch_up()
        return self._anywhere | self.recalled | self.inherited

    @property
    def recalled(self) -> Sources:
        """Behind the memories and the earlier turns that the run was reminded of."""
        if self._recalled is None and (recall := self._journal.get(keys.RECALL)):
            self._recalled = frozenset(name for each in recall.data["memories"] for name in each.get("read", ()))
        return self._recalled or NOTHING

    @cached_property
    def inherited(self) -> Sources:
        """Behind the plan and the writes that a fork took over."""
        fork = self._journal.get(keys.FORK)
        return frozenset(fork.data.get("read", ())) if fork else NOTHING

    def _catch_up(self) -> None:
        starts, results = self._journal.of_kind(Kind.START), self._journal.of_kind(Kind.TOOL)
        for start in starts[self._starts_seen :]:
            if "read" in start.data:
                self._add(start.scope, 0, start.data["read"])
        for result in results[self._results_seen :]:
            if "read" in (row := result.data) or "outside" in row:
                sources = [*row.get("read", ()), *([row["tool"]] if "outside" in row else [])]
                self._add(result.scope, keys.turn_number(result.key) or 1, sources)
        self._starts_seen, self._results_seen = len(starts), len(results)

    def _add(self, scope: str, turn: int, sources: list[str]) -> None:
        """A unit's steps come in the order of its turns."""
        if not (new := [source for source in sources if source not in self._first_read[scope]]):
            return
        self._first_read[scope] |= dict.fromkeys(new, turn)
        for around in (scope, *keys.teams_around(scope)):
            self._within[around].update(new)
        self._anywhere = self._anywhere.union(new)
        if (work := keys.parse(scope)).kind is keys.WorkKind.REPAIR:
            self._in_repairs[_whole_task(work.name)].update(new)


def _whole_task(name: str) -> str:
    """`team[1].pay[3]` and `team[1].pay:first` are both part of `team[1].pay`."""
    teams, dot, own = name.rpartition(".")
    return teams + dot + keys.without_item(own).partition(":")[0]
