"""The check that an answer cites its sources, and only those that the recorded calls returned."""

import re
import unicodedata
from collections.abc import Iterator, Sequence, Set

from planact.core.data.json import Json, jsonable
from planact.roles.tools.context import Call

_TAG = re.compile(r"[\[【]\s*sources?\s*[:：]((?:[^\[\]【】\n]|\[[^\[\]\n]*\])*)[\]】]", re.IGNORECASE)
_LOCATOR = re.compile(
    r"\b(?:pages?|pp?|slides?|lines?|offset|section)\b\.? ?\d(?:[\d.–, -]|and)*|\band\b|\bsources?:|#[\w-]+", re.I
)
_PAGES = re.compile(r"[\s,(]*(?:pages?|pp?|slides?)\b\.? ?(\d{1,6}(?: ?(?:[,–-]|and) ?\d{1,6})*)", re.IGNORECASE)
_FIELDS = ("source", "sources", "citations")
_READING_TOOLS = ("search_documents", "read_document", "search_web", "fetch_page")
_LISTED = 12


def check_citations(output: object, calls: Sequence[Call]) -> str | None:
    """Text must cite. A typed output need not, but what it cites, in tags or in a field `source`, is checked."""
    reading, cited = _reading(calls), list(_citations(jsonable(output), _FIELDS))
    whole = _given_whole(calls)
    if problem := _unread(cited, reading, whole):
        return problem
    if isinstance(output, str) and not reading and not whole:
        return "Search or read the sources before you answer."
    if isinstance(output, str) and _read(reading) and not cited:
        cure = "Cite each finding as [source: NAME], or write [source: none] if nothing was relevant."
        return f"{cure} {_available(reading)}"
    return None


def _check_answer(output: object, calls: Sequence[Call]) -> str | None:
    """The run's answer may rest on other tools too. Then a field called `source` is their data, and no citation."""
    reading = _reading(calls)
    fields = _FIELDS if reading and all(call.tool in _READING_TOOLS for call in calls) else ()
    return _unread(list(_citations(jsonable(output), fields)), reading, _given_whole(calls))


check_citations.of_answer = _check_answer  # type: ignore[attr-defined]


def _reading(calls: Sequence[Call]) -> list[Call]:
    return [call for call in calls if call.ok and call.tool in _READING_TOOLS]


def _read(reading: Sequence[Call]) -> set[str]:
    return {source for call in reading for source in _sources(call.result)}


def _given_whole(calls: Sequence[Call]) -> set[str]:
    """The documents that a plan listed, and that one of its tasks then read."""
    return {name for call in calls if call.tool == "list_documents" for name in call.files_read}


def _available(reading: Sequence[Call]) -> str:
    return "Read so far: " + (", ".join(sorted(_read(reading))[:_LISTED]) or "nothing") + "."


def _unread(cited: list[str], reading: Sequence[Call], whole: Set[str]) -> str | None:
    read = _read(reading) | whole
    if unread := [citation for citation in cited if not _is_covered(citation, read)]:
        return f"You cite {unread[0]!r}, which you did not read. Read it, or drop the citation. {_available(reading)}"
    for source, pages in _pages_read(reading).items():
        for citation in cited if source not in whole else ():
            if missed := _pages_cited(citation, source) - pages:
                seen = ", ".join(map(str, sorted(pages)[:_LISTED]))
                return f"You cite page {min(missed)} of {source}, which you did not read. Pages read so far: {seen}."
    return None


def _pages_read(reading: Sequence[Call]) -> dict[str, set[int]]:
    """Of the sources that have pages."""
    pages: dict[str, set[int]] = {}
    for call in reading:
        for entry in call.result if isinstance(call.result, list) else [call.result]:
            if _has(entry, "source", str) and _has(entry, "page", int):
                last = entry["last_page"] if _has(entry, "last_page", int) else entry["page"]
                pages.setdefault(entry["source"], set()).update(range(entry["page"], last + 1))
    return pages


def _pages_cited(citation: str, source: str) -> set[int]:
    """The numbers that follow the source's name, as in "a.pdf, pages 3-5". Of a range, its two ends."""
    citation = unicodedata.normalize("NFC", citation)
    places = (_PAGES.match(citation, name.end()) for name in re.finditer(_whole_name(source), citation))
    return {int(number) for place in places if place for number in re.findall(r"\d+", place[1])}


def _has(entry: Json, field: str, kind: type) -> bool:
    return isinstance(entry, dict) and isinstance(entry.get(field), kind)


def _whole_name(source: str) -> str:
    return rf"(?<![\w/.-]){re.escape(source)}(?![\w/-])"


def _sources(result: Json) -> Iterator[str]:
    for entry in result if isinstance(result, list) else [result]:
        if isinstance(entry, dict):
            yield from (entry[key] for key in ("source", "redirected_from") if isinstance(entry.get(key), str))


def _citations(value: Json, fields: Sequence[str], *, in_field: bool = False) -> Iterator[str]:
    if isinstance(value, str):
        tagged = _TAG.findall(value)
        yield from (citation.strip() for citation in tagged or ([value] if in_field and value else []))
    elif isinstance(value, list):
        for entry in value:
            yield from _citations(entry, fields, in_field=in_field)
    elif isinstance(value, dict):
        for name, entry in value.items():
            yield from _citations(entry, fields, in_field=name in fields)


def _is_covered(citation: str, read: set[str]) -> bool:
    """Whether nothing is left of "a.pdf, page 3; b.md" once the sources read and the places in them are taken out."""
    if citation.lower() == "none":
        return True
    rest = unicodedata.normalize("NFC", citation)
    found = 0
    for source in sorted((source for source in read if source in rest), key=len, reverse=True):
        rest, count = re.subn(_whole_name(source), " ", rest)
        found += count
    return found > 0 and not re.search(r"\w", _LOCATOR.sub("", rest))
