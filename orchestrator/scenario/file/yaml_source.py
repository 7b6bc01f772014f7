"""Reading a YAML or JSON file into plain values that remember their lines.

The values are built here from the parser's events, so that limits apply before anything expands, and so that only what
JSON would also call a number, a boolean or null is one: `no`, `007`, `12:30` and dates stay text.
"""

import math
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from ruamel.yaml import YAML, events
from ruamel.yaml.error import MarkedYAMLError
from ruamel.yaml.reader import ReaderError

from planact.core.data.decoding import decode
from planact.core.data.json import Json
from planact.core.errors import ConfigError, unknown
from planact.scenario.discovery import MAX_BYTES

FORMAT = 2
"""Of scenarios and recordings."""
MAX_DEPTH = 50
MAX_VALUES = 200_000
MAX_CHARACTERS = 10_000_000

Address = tuple[str | int, ...]
"""The keys and positions that lead to a value."""

_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,99}|(?=\.[0-9]))(\.[0-9]+)?([eE][-+]?[0-9]{1,3})?")
_WORDS: dict[str, Json] = {"": None, "~": None} | {
    spelling: value
    for word, value in (("null", None), ("true", True), ("false", False))
    for spelling in (word, word.title(), word.upper())
}
_TEXT_TAGS = ("!", "tag:yaml.org,2002:str")
# The parser takes these for line breaks or refuses them, though JSON and YAML 1.2 have them as text.
_HIDDEN = {code: 0x10FE00 + number for number, code in enumerate([*range(0x7F, 0xA0), 0x2028, 0x2029])}
_RESTORED = {hidden: code for code, hidden in _HIDDEN.items()}
_LOOKALIKE = re.compile(r"^[ -]*(?:\w+(：)|(?:\w+:)?([\xa0\u3000]))", re.MULTILINE)
_HINTS = {
    "mapping values are not allowed": "Put text that holds ': ' in quotes, and check the indentation.",
    "cannot start any token": "Put text that starts with this character in quotes.",
    "unknown escape character": "Use single quotes around text with backslashes.",
    "while parsing a flow": "Inside { } or [ ], put text with commas, colons, braces or ${…} in quotes.",
    "while parsing a block": "Check the indentation, and put text that starts with a quote or a bracket in quotes.",
}


@dataclass(frozen=True)
class YamlNode:
    value: "dict[str, YamlNode] | list[YamlNode] | str | float | bool | None"
    line: int
    spelling: str | None = None
    """How a number or a boolean was written, for where text is wanted: 1.10 is not 1.1."""
    count: int = 1
    characters: int = 0
    depth: int = 0
    quoted: bool = False

    def plain(self) -> Json:
        if isinstance(self.value, dict):
            return {name: node.plain() for name, node in self.value.items()}
        return [node.plain() for node in self.value] if isinstance(self.value, list) else self.value

    def child(self, name: str | int) -> "YamlNode | None":
        if isinstance(self.value, list) and isinstance(name, int):
            return self.value[name] if name < len(self.value) else None
        return self.value.get(name) if isinstance(self.value, dict) and isinstance(name, str) else None

    def nearest(self, address: Address) -> "YamlNode":
        """Parts of the address that a shorthand left out are passed over."""
        node = self
        for name in address:
            node = node.child(name) or node
        return node


def scalar(text: str, line: int) -> YamlNode:
    """What unquoted text stands for."""
    if (number := _NUMBER.fullmatch(text)) and math.isfinite(float(text)):
        return YamlNode(float(text) if number[2] or number[3] else int(text), line, text)
    if text in _WORDS:
        return YamlNode(_WORDS[text], line, None if _WORDS[text] is None and text else text)
    return YamlNode(text, line, characters=len(text))


def other_format(found: Json) -> str:
    if type(found) is int and found > FORMAT:
        return f"this file is of format {found}, and this planact reads up to {FORMAT}; upgrade planact."
    return f"`format` is the version of the file's own format; write `format: {FORMAT}`."


def read_text(path: Path, most_bytes: int) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(most_bytes + 1)
        if len(data) > most_bytes:
            raise ConfigError(f"{path} is larger than the limit of {most_bytes // 1_000_000} MB; split it.")
        return decode(data).text.lstrip("\ufeff")
    except OSError as error:
        raise ConfigError(f"Cannot read {path}: {error.strerror}.") from None
    except ValueError:
        raise ConfigError(f"Cannot read {path}: it is not text; save it as UTF-8.") from None


def save(path: Path, text: str) -> None:
    """All of the text or none, so that a failure leaves the old file whole."""
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        draft.write_text(text, encoding="utf-8", newline="\n")
        draft.replace(path)
    except OSError as error:
        raise ConfigError(f"Cannot write {path}: {error.strerror}.") from None


def read_document(path: Path) -> YamlNode:
    text = re.sub(r"\r+\n|\r", "\n", read_text(path, MAX_BYTES)).translate(_HIDDEN)
    if path.suffix.lower() == ".json":
        text = text.replace("\t", " ")  # in JSON a tab is only ever white space
    try:
        return _Builder(path, YAML(typ="safe", pure=True).parse(text)).document()
    except ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        raise ConfigError(f"{path}:{line}: there is a control character here; remove it.") from None
    except MarkedYAMLError as error:
        problem, line = f"{error.context or ''} {error.problem}".strip(), (error.problem_mark.line or 0) + 1
        if "'\\t'" in problem:
            raise ConfigError(f"{path}:{line}: there is a tab here, and YAML takes none; use spaces.") from None
        hint = next((hint for sign, hint in _HINTS.items() if sign in problem), "")
        raise ConfigError(f"{path}:{line}: {problem}. {hint}".strip() + _lookalike(text, line)) from None


def _lookalike(text: str, line: int) -> str:
    """Pasted text and Chinese keyboards give spaces and colons that look right, and that YAML takes for letters."""
    start = max(line - 3, 0)
    near = "\n".join(text.split("\n")[start:line])
    if not (found := _LOOKALIKE.search(near)):
        return ""
    number, what = start + near.count("\n", 0, found.start()) + 1, "colon" if found[1] else "space"
    return f" Line {number} has a {what} that is not the ASCII one."


@dataclass
class _Builder:
    path: Path
    stream: Iterator[events.Event]
    anchors: dict[str, YamlNode] = field(default_factory=dict)

    def document(self) -> YamlNode:
        nodes = [self._node(next(self.stream), 0) for e in self.stream if isinstance(e, events.DocumentStartEvent)]
        nodes = [node for node in nodes if node.value is not None]
        if len(nodes) > 1:
            raise self._error(nodes[1].line, "a file holds one scenario; move this one to a file of its own")
        return nodes[0] if nodes else YamlNode(None, 1)

    def _node(self, event: events.Event, depth: int) -> YamlNode:
        line = event.start_mark.line + 1
        assert isinstance(event, events.NodeEvent)
        if isinstance(event, events.AliasEvent):
            if event.anchor not in self.anchors:
                raise self._error(line, unknown("anchor", event.anchor, self.anchors))
            return self._within_limits(self.anchors[event.anchor], line, depth)
        if (tag := getattr(event, "tag", None)) and tag not in _TEXT_TAGS:
            raise self._error(line, f"tags such as {tag} are not read; put text that starts with ! in quotes")
        if isinstance(event, events.ScalarEvent):
            node = YamlNode(text := _restored(event.value), line, characters=len(text), quoted=True)
            node = node if event.style or tag else scalar(text, line)
        else:
            self._within_limits(YamlNode(None, line), line, depth + 1)
            is_list = isinstance(event, events.SequenceStartEvent)
            value = list(self._members(depth + 1)) if is_list else self._mapping(depth + 1, event)
            node = self._within_limits(_collection(value, line), line, depth)
        if event.anchor:
            self.anchors[event.anchor] = node
        return node

    def _members(self, depth: int) -> Iterator[YamlNode]:
        while not isinstance(event := next(self.stream), events.CollectionEndEvent):
            yield self._node(event, depth)

    def _mapping(self, depth: int, start: events.Event) -> dict[str, YamlNode]:
        own: dict[str, YamlNode] = {}
        merges = False
        members = self._members(depth)
        for key in members:
            if not isinstance(name := key.spelling or key.value, str):
                raise self._error(key.line, "a key must be text; put it, or text that holds braces, in quotes")
            if name[:1].isspace() and not key.quoted:
                raise self._error(
                    key.line, "this line is indented with a space that is not the ASCII one; type it again"
                )
            merges |= name == "<<" and not key.quoted
            if name in own:
                raise self._error(key.line, f"{name!r} is already given on line {own[name].line}; remove or merge one")
            own[name] = replace(next(members), line=key.line)
            if own[name].value is None and own[name].spelling == "" and getattr(start, "flow_style", False):
                cure = "put a space after a colon, and text that holds a comma in quotes"
                raise self._error(key.line, f"{name!r} has no value; inside {{ }}, {cure}")
        if not merges:
            return own
        merge = own.pop("<<")
        for source in merge.value if isinstance(merge.value, list) else [merge]:
            if not isinstance(source.value, dict):
                raise self._error(merge.line, "<< takes a mapping, or a list of them")
            own = source.value | own
            self._within_limits(_collection(own, merge.line), merge.line, depth - 1)
        return own

    def _within_limits(self, node: YamlNode, line: int, depth: int) -> YamlNode:
        if depth + node.depth > MAX_DEPTH:
            raise self._error(line, f"this is nested deeper than the limit of {MAX_DEPTH} levels")
        if node.count > MAX_VALUES or node.characters > MAX_CHARACTERS:
            limits = f"{MAX_VALUES:,} values or {MAX_CHARACTERS:,} characters"
            raise self._error(line, f"with its aliases written out, this passes the limit of {limits}")
        return node

    def _error(self, line: int, problem: str) -> ConfigError:
        return ConfigError(f"{self.path}:{line}: {problem}" + ("" if problem.endswith("?") else "."))


def _collection(value: dict[str, YamlNode] | list[YamlNode], line: int) -> YamlNode:
    nodes = list(value.values()) if isinstance(value, dict) else value
    keys = sum(map(len, value)) if isinstance(value, dict) else 0
    count, characters = sum(node.count for node in nodes), sum(node.characters for node in nodes)
    return YamlNode(value, line, None, count + 1, characters + keys, max((node.depth for node in nodes), default=0) + 1)


def _restored(text: str) -> str:
    """JSON spells an emoji as two escapes, which the parser leaves apart."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace").translate(_RESTORED)
