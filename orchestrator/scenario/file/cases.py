"""A scenario's cases: reading them, and filling one into the file."""

import json
import os
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from planact.core.data.json import Json, JsonObject, as_text, jsonable
from planact.core.errors import ConfigError, unknown
from planact.core.tables.reading.reader import bytes_of, plain_rows
from planact.core.tables.writing.grid import text_of
from planact.planner import references
from planact.scenario.file.yaml_source import MAX_DEPTH, Address, YamlNode, read_text, scalar

MAX_BYTES = 100_000_000
MAX_CASES = 100_000

Case = dict[str, YamlNode]

_LINES = (".jsonl", ".ndjson")
_TABLES = (".csv", ".tsv", ".xlsx", ".ods")
_PLACEHOLDER = re.compile(r"(\$?)\$\{(case|env)\.([^{}]+)\}")


def read_cases(path: Path) -> list[Case]:
    if (suffix := path.suffix.lower()) not in (*_LINES, *_TABLES):
        raise ConfigError(f"{path}: cases come from a .jsonl, .csv, .tsv, .xlsx or .ods file.")
    cases: list[Case] = []
    for case in _rows(path) if suffix in _TABLES else _lines(path, read_text(path, MAX_BYTES)):
        cases.append(case)
        if len(cases) > MAX_CASES:
            raise ConfigError(f"{path} has more than the limit of {MAX_CASES:,} cases; split it.")
    if not cases:
        raise ConfigError(f"{path} holds no cases.")
    return cases


def plain(case: Case) -> JsonObject:
    return {name: node.plain() for name, node in case.items()}


def filled(node: YamlNode, case: Case | None, path: Path, address: Address = ()) -> YamlNode:
    """A value that is one placeholder keeps its type. `$${…}` stands for itself."""
    if isinstance(node.value, dict):
        members = {name: filled(inner, case, path, (*address, name)) for name, inner in node.value.items()}
        return replace(node, value=members)
    if isinstance(node.value, list):
        return replace(node, value=[filled(inner, case, path, (*address, n)) for n, inner in enumerate(node.value)])
    if not isinstance(node.value, str):
        return node
    # Elsewhere the environment would end up in prompts, and so in recordings.
    sees_environment = address[:1] == ("cases",) or (address[:1] == ("roles",) and {"path", "options"} & {*address})

    def look_up(match: re.Match[str]) -> YamlNode:
        if match[2] == "env" and not sees_environment:
            return YamlNode(match[0], node.line)
        if match[1]:
            return YamlNode(match[0][1:], node.line)
        try:
            return _variable(match[3]) if match[2] == "env" else _field(case, match[3])
        except ValueError as error:
            raise ConfigError(f"{path}:{node.line}: {error}") from None

    def as_written(match: re.Match[str]) -> str:
        found = look_up(match)
        text = found.spelling or as_text(found.plain())
        return re.escape(text) if address[:1] == ("expect",) and address[-1] == "matches" else text

    if whole := _PLACEHOLDER.fullmatch(node.value):
        return _on_line(look_up(whole), node.line)
    return replace(node, value=_PLACEHOLDER.sub(as_written, node.value))


def _variable(name: str) -> YamlNode:
    if not os.environ.get(name):
        raise ValueError(f"set the environment variable {name}.")
    return YamlNode(os.environ[name], 0)


def _field(case: Case | None, name: str) -> YamlNode:
    if case is None:
        raise ValueError(f"${{case.{name}}} needs `cases`.")
    if name in case:
        return case[name]
    if references.root(name) not in case:
        raise ValueError(unknown("field of the case", name, case))
    return _node(references.follow(name, lambda first: case[first].plain()))


def _on_line(node: YamlNode, line: int) -> YamlNode:
    if isinstance(node.value, dict):
        return YamlNode({name: _on_line(inner, line) for name, inner in node.value.items()}, line)
    if isinstance(node.value, list):
        return YamlNode([_on_line(inner, line) for inner in node.value], line)
    return replace(node, line=line)


def _node(value: Json, depth: int = 0) -> YamlNode:
    if depth > MAX_DEPTH:
        raise ValueError(f"it is nested deeper than the limit of {MAX_DEPTH} levels")
    if isinstance(value, dict):
        return YamlNode({name: _node(inner, depth + 1) for name, inner in value.items()}, 0)
    if isinstance(value, list):
        return YamlNode([_node(inner, depth + 1) for inner in value], 0)
    return YamlNode(value, 0, None if value is None or isinstance(value, str) else as_text(value))


def _lines(path: Path, text: str) -> Iterator[Case]:
    # Not splitlines(), which also splits at characters that JSON allows inside a string.
    for number, line in enumerate(re.split(r"\r*\n|\r", text), 1):
        if line := line.lstrip("\ufeff").strip():
            try:
                found = _node(jsonable(json.loads(line, object_pairs_hook=_without_repeats))).value
                if not isinstance(found, dict):
                    raise ValueError("it is not an object")
            except (ValueError, RecursionError) as error:
                cause = error.msg if isinstance(error, json.JSONDecodeError) else error
                raise ConfigError(f"{path}:{number}: each line must be one JSON object ({cause}).") from None
            yield found


def _without_repeats(pairs: list[tuple[str, Json]]) -> JsonObject:
    if len(found := dict(pairs)) < len(pairs):
        raise ValueError("a key is given twice")
    return found


def _rows(path: Path) -> Iterator[Case]:
    """No layout is guessed, since a row that was taken for a title or a total would be a test that never runs."""
    try:
        for row in plain_rows(bytes_of(path, MAX_BYTES), path.name):
            yield {name: _cell(text_of(cell)) for name, cell in row.items()}
    except (ValueError, OSError) as error:
        cause = re.sub(r"^line (\d+): ", r"\1: ", str(getattr(error, "strerror", None) or error))
        raise ConfigError(f"{path}:{'' if cause[0].isdigit() else ' '}{cause}.") from None


def _cell(text: str) -> YamlNode:
    """A number or a boolean if it is spelled as one, with the spelling kept for where text is wanted."""
    node = scalar(text, 0)
    return YamlNode(text, 0) if node.value is None else node
