"""A docstring, divided between a tool's description and those of its parameters, with nothing left out."""

import re
from collections.abc import Collection

import docstring_parser

_INLINE_ARGS = re.compile(r"(?:^|(?<=\s))Args:[ \t]+(?=\w+(?: \(.*?\))?:)((?:.|\n(?!\n))*)")
_LATER_SECTION = re.compile(r"\s+(?=(?:Returns|Raises|Note|Examples?):\s)")
_EMPTY_HEADING = re.compile(r"(?m)^(?:(?:Args|Arguments|Parameters|Params):|Parameters\n-+)\n(?=\n|\Z|\w+:?\n)")


def read_docstring(text: str, names: Collection[str]) -> tuple[str, dict[str, str]]:
    """The text without the entries for these parameters, and what those entries say. Any common style is read."""
    text = _INLINE_ARGS.sub(lambda found: _as_section(found[1], names), text) + "\n"
    described = {name: about for name, about in _parameters(docstring_parser.parse(text)).items() if name in names}
    for name, about in described.items():
        # An entry is a line that starts with the name, and the lines indented beneath it.
        entry = rf"(?m)^( *)(?:[:@]\w+ (?:\S+ )?)?{name}(?: *\(.*?\))?(?: *:.*)?\n(?:\n*\1 +.*\n)*"
        for found in re.finditer(entry, text):
            if " ".join(found[0].split()).endswith(" ".join(about.split())):
                text = text.replace(found[0], "", 1)
                break
        text = re.sub(rf"(?m)^[:@]type {name}:.*\n", "", text)
    return re.sub(r"\s*\n\n", "\n\n", _EMPTY_HEADING.sub("", text)).strip(), described


def _parameters(parsed: docstring_parser.Docstring) -> dict[str, str]:
    return {entry.arg_name: entry.description for entry in parsed.params if entry.description}


def _as_section(inline: str, names: Collection[str]) -> str:
    """`a: One. b: Two.` as a section with a line for each."""
    entries, *rest = _LATER_SECTION.split(inline)
    start = rf"\s(?=(?:{'|'.join(names) or '(?!)'})(?: \([^)]*\))?:\s)"
    lines = re.split(start, " ".join(entries.split()))
    return "\n\n".join(["", "\n    ".join(["Args:", *lines]), *rest])
