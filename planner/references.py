"""References to earlier results, such as `${sky.hours[0].rain}`. They are looked up, never evaluated."""

import re
from collections.abc import Callable, Container, Iterator, Mapping

from planact.core.data.deferred import Deferred, deferred_size, loaded
from planact.core.data.json import Json, as_text
from planact.core.data.tables import as_records, is_table
from planact.core.errors import unknown
from planact.core.redaction import MARK

INPUTS = "inputs"
ITEM = "item"
ITEM_LINE = "item's line"
"""Looked up for a field that the item lacks: the fields of the items that it was made from, in earlier stages."""
MOST_BYTES = 500_000_000

_REFERENCE = re.compile(r"(\$?)\$\{([^{}]*)\}")
SEPARATORS = re.compile(r"[.\[\]]+")

Lookup = Callable[[str], Json]
"""Gives the value of a path's first name: a task's output, the inputs, or the item. An output may be a Deferred."""


class Unresolved(ValueError):
    pass


def bare(path: str) -> str:
    """`${a.b}` and `a.b` say the same where only a path can stand."""
    path = path.strip()
    return path[2:-1].strip() if path.startswith("${") and path.endswith("}") else path


def root(path: str) -> str:
    return SEPARATORS.split(path.strip(), maxsplit=1)[0]


def steps_of(path: str) -> list[str]:
    return [name for name in SEPARATORS.split(path.strip()) if name] or [""]


def paths_in(value: Json) -> Iterator[str]:
    if isinstance(value, str):
        yield from (match[2] for match in _REFERENCE.finditer(value) if not match[1])
    elif isinstance(value, dict | list):
        for entry in value.values() if isinstance(value, dict) else value:
            yield from paths_in(entry)


def follow(path: str, lookup: Lookup) -> Json:
    """`*` maps the rest of the path over a list. Anything inside null, such as a skipped task's output, is null."""
    first, *rest = steps_of(path)
    try:
        start = lookup(first)
        return _descend(start, _with_whole_heading(start, rest, path), path)
    except Unresolved:
        if first == ITEM and rest[0] in (line := lookup(ITEM_LINE)):
            return _descend(line, rest, path)
        if first == ITEM and (heading := path.strip().partition(".")[2]) in line:
            return line[heading]
        raise


def _with_whole_heading(start: Json, names: list[str], path: str) -> list[str]:
    """A file's heading may hold a dot or a bracket, as in `${item.Q1. Comment}` or `${item.Weight [kg]}`."""
    heading = path.strip().partition(".")[2]
    if not names or not isinstance(start, dict) or heading not in start:
        return names
    return names if isinstance(start.get(names[0]), dict | list) else [heading]


def records(value: Json, path: str) -> Json:
    """A query's result as a list of records, and anything else as it is. Part of one must not pass for the whole."""
    if is_table(value) and value.get("truncated"):
        raise Unresolved(f"{path} holds only the first {len(value['rows']):,} rows of its query; narrow the query")
    return as_records(value)


def _descend(value: Json, names: list[str], path: str) -> Json:
    for position, name in enumerate(names):
        if isinstance(value, Deferred):
            value = value.load() if value.parts is None else value.parts
        if value is None:
            break
        if value == MARK or (isinstance(value, dict) and name not in value and any(MARK in key for key in value)):
            return MARK  # what was inside a redacted value is redacted too
        if isinstance(value, dict) and name not in value and re.fullmatch(r"\*|-?\d+", name):
            value = records(value, root(path))
        if isinstance(value, list) and name == "*":
            return [_descend(entry, names[position + 1 :], path) for entry in value]
        if isinstance(value, list) and re.fullmatch(r"-?\d{1,9}", name) and -len(value) <= int(name) < len(value):
            value = value[int(name)]
        elif isinstance(value, dict):
            if name not in value:
                raise Unresolved(f"${{{path}}}: {unknown('field', name, value)}")
            value = value[name]
        else:
            found = f"a list of {len(value)}" if isinstance(value, list) else repr(as_text(value)[:60])
            raise Unresolved(f"${{{path}}}: there is no {name!r} in {found}")
    if deferred_size(value) > MOST_BYTES:
        raise Unresolved(
            f"${{{path}}} has {deferred_size(value) // 10**6:,} MB, and one value may have {MOST_BYTES // 10**6}; "
            "pick what is needed with sql, or with a longer path"
        )
    return loaded(value)


def resolve(value: Json, lookup: Lookup, text: Callable[[Json], str] = as_text) -> Json:
    """A string that is one reference becomes the value itself; references inside longer text become `text`."""
    if isinstance(value, dict):
        return {name: resolve(entry, lookup, text) for name, entry in value.items()}
    if isinstance(value, list):
        return [resolve(entry, lookup, text) for entry in value]
    if not isinstance(value, str):
        return value
    if (whole := _REFERENCE.fullmatch(value)) and not whole[1]:
        return follow(whole[2], lookup)
    return _REFERENCE.sub(lambda match: match[0][1:] if match[1] else text(follow(match[2], lookup)), value)


def literal(value: Json) -> Json:
    """What resolves to this very value, whatever in it looks like a reference."""
    if isinstance(value, dict):
        return {name: literal(entry) for name, entry in value.items()}
    if isinstance(value, list):
        return [literal(entry) for entry in value]
    return _REFERENCE.sub(r"$\g<0>", value) if isinstance(value, str) else value


def rewrite(text: str, roots: Container[str], replace: Callable[[str], str]) -> str:
    """Replace the references that start at one of `roots`, and leave all else, such as a shell's `${HOME}`, alone."""
    return _REFERENCE.sub(
        lambda match: replace(match[2]) if not match[1] and root(match[2]) in roots else match[0], text
    )


def with_root(path: str, ids: Mapping[str, str]) -> str:
    """The path, starting at its task's new id."""
    first = root(path)
    return ids.get(first, first) + path.strip()[len(first) :]


def renamed(value: Json, ids: Mapping[str, str]) -> Json:
    """The value, with each reference in it pointing at its task's new id."""
    if isinstance(value, dict):
        return {name: renamed(entry, ids) for name, entry in value.items()}
    if isinstance(value, list):
        return [renamed(entry, ids) for entry in value]
    return rewrite(value, ids, lambda path: f"${{{with_root(path, ids)}}}") if isinstance(value, str) else value
