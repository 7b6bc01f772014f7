"""Which values count as text that others may have written, and the marks that say where in a value it is.

A *source* is the name of the tool that returned such text, or `input:NAME`, or `file:NAME`. A *place* is the path of a
field or a column, without any positions in lists, so that one mark goes for a whole column.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache

from planact.core.data.files import NAME_KEY, is_reference
from planact.core.data.json import Json, JsonObject, as_text
from planact.core.data.tables import as_records, is_table

Place = tuple[str, ...]
Sources = frozenset[str]
Marks = Mapping[Place, Sources]
"""The empty place marks the whole value."""

NOTHING: Sources = frozenset()

_WORDS = 6
_WORDS_WITHOUT_SPACES = 10  # Addresses and paths have many parts.
_LONGEST_SHORT_VALUE = 200
_SHORTEST_PROSE = 11
_MOST_PLACES = 200
_SOURCES_NAMED = 3

_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"  # Chinese and Japanese have about two characters to a word.
_WORD = re.compile(rf"[{_UNSPACED}]{{1,2}}|[^\s\d!-/:-@\[-`{{-~\u2000-\u206f\u3000-\u9fff\uff00-\uff20]{{1,12}}")
_CODE = re.compile(r"(?<![A-Za-z\d])[A-Fa-f\d]*\d[A-Fa-f\d]*(?![A-Za-z\d])")
_SPACED = re.compile(rf"[\s{_UNSPACED}]")
_SEPARATORS = re.compile(r"[.\[\]]+")
_POSITION = re.compile(r"\*|-?\d*")


def is_prose(text: str) -> bool:
    """Whether it is more than a short value, such as a name, a date or a code. What it says plays no part."""
    if len(text) < _SHORTEST_PROSE:
        return False
    if len(text) > _LONGEST_SHORT_VALUE:
        return True
    if len(_WORD.findall(text)) < _WORDS:
        return False
    return len(_WORD.findall(_CODE.sub(" ", text))) >= (_WORDS if _SPACED.search(text) else _WORDS_WITHOUT_SPACES)


@lru_cache(maxsize=4096)
def place_of(path: str) -> Place:
    """`mails[0].Body` is in the place `("mails", "body")`."""
    steps = (step.strip() for step in _SEPARATORS.split(path.lower()))
    return tuple(step for step in steps if not _POSITION.fullmatch(step))


def prose_in(value: Json, counts: Callable[[Json], bool] = lambda _: True) -> set[Place]:
    """Where a value has prose, or a file, which may hold any. `counts` can rule one of them out."""

    def is_marked(found: Json) -> bool:
        return (is_prose(found) if isinstance(found, str) else isinstance(found, dict)) and counts(found)

    return places_in(value, is_marked, shortest=_SHORTEST_PROSE)


def places_in(value: Json, is_marked: Callable[[Json], bool], *, shortest: int = 0) -> set[Place]:
    """Where a value has a text, a number, a file or a field's name that passes the test.

    With `shortest`, numbers and shorter texts are passed over, which saves most of the time.
    """
    found: set[Place] = set()

    def visit(values: list[Json], place: Place) -> None:
        """The values are all those of one place, so a column is left at its first marked cell."""
        entries: list[Json] = []
        fields: defaultdict[str, list[Json]] = defaultdict(list)
        for each in values:
            if type(each) is list:
                entries += each
            elif type(each) is not dict or (NAME_KEY in each and is_reference(each)):
                if is_marked(each):
                    found.add(place)
                    return
            elif "columns" in each and is_table(each):
                visit_table(each, place)
            else:
                for name, cell in each.items():
                    cells = fields[name]
                    if not shortest or type(cell) in (list, dict) or (type(cell) is str and cell[shortest - 1 :]):
                        cells.append(cell)
        if entries:
            visit(entries, place)
        for name, cells in fields.items():
            if len(name) >= shortest and is_marked(name):
                found.add(place + place_of(name))
            elif cells:
                visit(cells, place + place_of(name))

    def visit_table(table: JsonObject, place: Place) -> None:
        """A reference may reach its cells by their column's name, or by their position in `rows`."""
        records = places_in(as_records(table), is_marked, shortest=shortest)
        if records or any(map(is_marked, table["columns"])):
            found.update((*place, *inner) for inner in (*records, ("rows",), ("columns",)))
        visit([{name: table[name] for name in table.keys() - {"columns", "rows"}}], place)

    visit([value], ())
    return found if len(found) <= _MOST_PLACES else {()}


def marked(places: Iterable[Place], sources: Iterable[str]) -> Marks:
    return dict.fromkeys(places, found) if (found := frozenset(sources)) else {}


def merged(several: Iterable[Marks]) -> Marks:
    union: dict[Place, Sources] = {}
    for marks in several:
        for place, sources in marks.items():
            union[place] = union.get(place, NOTHING) | sources
    return union


def under(marks: Marks, place: Place) -> Marks:
    """The marks of the part of a value that is in a place."""
    shared = ((own, min(len(own), len(place))) for own in marks)
    return merged({own[len(place) :]: marks[own]} for own, steps in shared if own[:steps] == place[:steps])


def sources_in(*several: Marks) -> Sources:
    return NOTHING.union(*(sources for marks in several for sources in marks.values()))


def in_words(sources: Sequence[str]) -> str:
    """For people: "the tool inbox and the input tickets"."""
    named = [
        f"the {source.replace(':', ' ', 1)}" if not is_tool(source) else f"the tool {source}" for source in sources
    ]
    return " and ".join(named[:_SOURCES_NAMED] + ["more"] * (len(named) > _SOURCES_NAMED))


def is_tool(source: str) -> bool:
    return not source.startswith(("input:", "file:"))


def by_length(value: Json, marks: Marks) -> Json:
    """A copy in which only the length of each marked value is left. A file's reference holds none of its text."""
    if not marks or value is None or is_reference(value):
        return value
    if isinstance(value := as_records(value), list):
        if () in marks or not all(map(_is_record, value)):
            return [by_length(entry, marks) for entry in value]
        columns = {name: under(marks, place_of(name)) for name in {name for row in value for name in row}}
        return [{name: by_length(cell, columns[name]) for name, cell in row.items()} for row in value]
    if isinstance(value, dict) and () not in marks:
        return {name: by_length(cell, under(marks, place_of(name))) for name, cell in value.items()}
    return f"({len(as_text(value)):,} characters)"


def _is_record(value: Json) -> bool:
    return isinstance(value, dict) and not (is_table(value) or is_reference(value))
