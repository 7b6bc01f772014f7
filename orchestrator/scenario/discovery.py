"""Telling scenarios from a project's other files. pytest imports this everywhere, so it needs nothing of planact."""

import json
import os
import re
from collections.abc import Iterator
from difflib import get_close_matches
from pathlib import Path

MAX_BYTES = 2_000_000
SUFFIXES = (".yaml", ".yml", ".json")
RECORDING_SUFFIX = ".recording.json"

_KEY = r"""["']?(\w+)["']?[ \t]*:"""
_MAIN_KEYS = {"goal", "expect"}
_OWN_KEYS = {"orchestrator", "replies", "recording"}
_COMMON_KEYS = {"roles", "tools", "plan"}
_LIKENESS = 0.75  # two letters of `goal` swapped
_SKIPPED_FOLDERS = ("node_modules", "venv", "__pycache__")


def is_scenario(path: Path) -> bool:
    """By its name or its top-level keys. A typo must not hide one, nor another program's `goal` pass for one."""
    name = path.name.lower()
    if not name.endswith(SUFFIXES) or name.endswith(RECORDING_SUFFIX) or name.startswith("."):
        return False
    if Path(name).stem.endswith(".scenario"):
        return True
    keys = _top_keys(path)
    if not keys & _MAIN_KEYS:
        return False
    spelled = [key.lower() for key in keys]
    has_both = all(get_close_matches(main, spelled, cutoff=_LIKENESS) for main in _MAIN_KEYS)
    return has_both or bool(keys & _OWN_KEYS) or len(keys & _COMMON_KEYS) > 1


def files_under(folder: Path) -> Iterator[Path]:
    for root, folders, names in os.walk(folder):
        folders[:] = sorted(name for name in folders if not name.startswith(".") and name not in _SKIPPED_FOLDERS)
        yield from (Path(root, name) for name in sorted(names))


def _top_keys(path: Path) -> set[str]:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES)
    except OSError:
        return set()
    if not any(key.encode() in data.replace(b"\0", b"") for key in _MAIN_KEYS):
        return set()
    # The keys are ASCII, whatever the encoding.
    text = data.replace(b"\0", b"").decode("ascii", errors="ignore").replace("\r", "\n")
    if not text.lstrip().startswith("{"):
        first = re.search(rf"^( *){_KEY}", text, re.MULTILINE)  # a pasted file may be indented as a whole
        indent = first[1] if first and not re.search(r"^(?!---)[^\s#%]", text[: first.start()], re.MULTILINE) else ""
        return set(re.findall(rf"^{indent}{_KEY}", text, re.MULTILINE))
    try:
        return set(json.loads(text))
    except (ValueError, RecursionError):  # a broken scenario should be reported, not passed over
        return set(re.findall(r'"(\w+)"\s*:', text)) if '"goal"' in text and '"expect"' in text else set()
