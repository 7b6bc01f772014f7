"""The addresses in a call, and those that stood somewhere before. One that a model made up can carry data out."""

import re
from collections.abc import Callable, Iterator

from planact.core.data.json import Json, JsonObject, dumps
from planact.core.journal import keys
from planact.core.journal.steps import Kind, Step, Steps
from planact.roles.tools.marks import JournalMarks, texts_in

_NAMES_AN_ADDRESS = re.compile(r"ur[il]|host|domain|link|href|endpoint|site|server|address|page", re.IGNORECASE)
_HOST = re.compile(r"[^\s/?#.]+(\.[^\s/?#.]+)+\.?($|[/?#])")
_STARTS_AS_URL = re.compile(r"([a-z][a-z\d+.-]{0,30}:)?[/\\]{2}|https?:|www\.", re.IGNORECASE)
_SCHEME = re.compile(r"^https?://", re.IGNORECASE)
_TOKEN = re.compile(r"[^\s\"<>`\u3000-\u303f\uff00-\uff20]+")
_BRACKETS = re.compile(r"[()\[\]{}'|]")
_PUNCTUATION = ".,;:!?)]}'*"


def addresses_in(arguments: JsonObject) -> Iterator[str]:
    """A value that starts as one is an address to its end, spaces and all, since a client would send them too."""
    for name, value in arguments.items():
        for entry in value if isinstance(value, list) else [value]:
            if isinstance(entry, dict):
                yield from addresses_in(entry)
                continue
            for text in map(str.strip, texts_in(entry)):
                is_host = _NAMES_AN_ADDRESS.search(name) and _HOST.match(text) and "@" not in text
                if is_host or _STARTS_AS_URL.match(text):
                    yield _plain(text)
                else:
                    yield from (
                        _plain(token.strip(f"({_PUNCTUATION}")) for token in _TOKEN.findall(text) if "://" in token
                    )


class KnownAddresses:
    """Those in the job, in the user's messages, in the roles' instructions and in what the tools brought in."""

    def __init__(self, journal: Steps, marks: JournalMarks, job: Callable[[], Json]) -> None:
        """`job` gives all that the user gave the run. It is searched only when an address is first looked for."""
        self._journal, self._marks, self._job = journal, marks, job
        self._known: set[str] | None = None
        self._seen: dict[Kind, int] = {Kind.TOOL: 0, Kind.MODEL: 0, Kind.MESSAGE: 0, Kind.DECISION: 0, Kind.RECALL: 0}

    def __contains__(self, address: str) -> bool:
        if self._known is None:
            self._known = set(_written_in(self._job()))
        for kind, seen in self._seen.items():
            steps = self._journal.of_kind(kind)
            for step in steps[seen:]:
                self._known.update(self._in_step(step))
            self._seen[kind] = len(steps)
        return address in self._known

    def _in_step(self, step: Step) -> Iterator[str]:
        """Nothing counts that a model wrote after it had read outside text, or that a tool only passed back to it."""
        data = step.data
        if step.kind is Kind.RECALL:
            yield from _written_in([each["content"] for each in data["memories"] if "read" not in each])
        elif step.kind is Kind.MODEL:
            if data["role"] != "map":  # A map step's system message is its instruction, which a model may have written.
                yield from _written_in([sent.get("content") for sent in data["sent"][:1] if sent["role"] == "system"])
            if data["role"] == "coordinator" and not self._marks.read_before(step.key):
                yield from _written_in(data["reply"].get("calls"))
        elif step.kind is not Kind.TOOL:
            yield from _written_in([data.get("text"), data.get("value"), data.get("reason")])
        elif data["ok"] and "read" not in data:
            intent = self._journal.find(Kind.CALL, keys.intent(step.key, 1))
            given = dumps(intent.data["arguments"]) if intent and self._marks.read_before(step.key) else ""
            yield from (address for address in _written_in(data["data"]) if address not in given)


def _written_in(value: Json) -> Iterator[str]:
    """Text may put brackets or punctuation round an address, and an address may have them too, so both ways count."""
    for text in texts_in(value):
        if _STARTS_AS_URL.match(text):
            yield _plain(text.strip())
        for token in _TOKEN.findall(text) if "." in text or "://" in text else ():
            if "." in token.rstrip(".") or "://" in token:
                token = token[max(token.find("http"), 0) :] if "://" in token else token
                bare = token.rstrip(".,;:")
                for form in (token, bare, bare.removesuffix(")"), *_BRACKETS.split(token)):
                    yield from (_plain(form), _plain(form.rstrip(_PUNCTUATION)))


def _plain(address: str) -> str:
    return _SCHEME.sub("", address).removesuffix("/")
