"""Telling scenarios from a project's other files. pytest imports this everywhere, so it needs nothing of planact."""

import json
import os
import re
from collections.abc import Iterator
from pathlib import Path

MAX_BYTES = 2_000_000
SUFFIXES = (".yaml", ".yml", ".json")
RECORDING_SUFFIX = ".recording.json"

_TOP_KEY = re.compile(r"""^["']?(\w+)["']?[ \t]*:""", re.MULTILINE)
_MAIN_KEYS = {"goal", "expect"}
_OTHER_KEYS = {"roles", "orchestrator", "plan", "replies", "recording"}
_SKIPPED_FOLDERS = ("node_modules", "venv", "__pycache__")


def is_scenario(path: Path) -> bool:
    """By its name, or by two of its top-level keys, so that a typo in one does not hide it."""
    name = path.name.lower()
    if not name.endswith(SUFFIXES) or name.endswith(RECORDING_SUFFIX) or name.startswith("."):
        return False
    if Path(name).stem.endswith(".scenario"):
        return True
    keys = _top_keys(path)
    return bool(keys & _MAIN_KEYS) and len(keys & (_MAIN_KEYS | _OTHER_KEYS)) > 1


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
        return set(_TOP_KEY.findall(text))
    try:
        return set(json.loads(text))
    except (ValueError, RecursionError):  # a broken scenario should be reported, not passed over
        return set(re.findall(r'"(\w+)"\s*:', text)) if '"goal"' in text and '"expect"' in text else set()
