"""The files in a user's folder, or that a glob matches, and the place for what is kept of them between starts."""

import glob
import os
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path
from threading import Event
from typing import NamedTuple, TypedDict

from planact.core.data.files import File, plain_name, problem_of
from planact.core.errors import ConfigError
from planact.core.stoppable_thread import Stopped

MAX_FILES = 1_000_000

_SKIPPED_NAMES = {"node_modules", "__pycache__", "__macosx", "$recycle.bin", "thumbs.db", "desktop.ini", "icon\r"}
_SKIPPED_STARTS = (".", "~$")  # hidden files, and Office's lock files
_SKIPPED_ENDS = ("~", ".crdownload", ".swp", ":zone.identifier")  # editors' backups, and what downloads leave
_CREDENTIALS = re.compile(
    r".*\.(?:env|pem|p12|pfx|ppk|tfstate)|id_(?:[dr]sa|ecdsa|ed25519)|(?:credentials|secrets?)\.(?:json|ya?ml|toml)",
    re.IGNORECASE,
)
_MAY_HOLD_KEYS = "a file of this name may hold keys or passwords; if a model should read it, name it by itself"
_LINK_OUT = "it is a link that leads out of the folder; copy what it leads to into the folder, or name that itself"


class FileRow(TypedDict):
    name: str
    """Relative to the folder, with `/` between its parts."""
    file: File


class Entry(NamedTuple):
    location: Path
    problem: str | None = None
    """Why it must not or cannot be opened."""


def is_collection(path: str | os.PathLike[str]) -> bool:
    """Whether a path is a folder or a glob. A file that is really called `report [1].pdf` is neither."""
    expanded = os.path.expanduser(path)  # noqa: PTH111, since Path's raises for an unknown user
    return os.path.isdir(expanded) or (_is_pattern(expanded) and not os.path.lexists(expanded))  # noqa: PTH112


def folder_rows(path: str | os.PathLike[str], stop: Event | None = None) -> list[FileRow]:
    """A row for each file of a folder or a glob, sorted by name. It blocks while it takes each file's digest.

    The files hold no bytes. One that is too large or cannot be opened is listed too, and has a `problem`.
    Raises ConfigError if there is no file at all.
    """
    expanded = Path(os.path.expanduser(path))  # noqa: PTH111
    if not expanded.exists() and not _is_pattern(str(expanded)):
        raise ConfigError(f"There is no folder at {os.fspath(path)}.")
    if not (entries := entries_of(expanded)):
        hint = "it is empty, or holds only hidden files" if expanded.is_dir() else "`**/` reaches into subfolders"
        raise ConfigError(f"No file was found at {os.fspath(path)}: {hint}.")
    return rows_of(entries, stop)


def files_at(paths: Iterable[str | os.PathLike[str]]) -> list[File]:
    """The files that a user names, each path being a file, a folder or a glob. Raises ConfigError."""
    files: list[File] = []
    for path in paths:
        files += [row["file"] for row in folder_rows(path)] if is_collection(path) else [File(path)]
    return files


def places_read(path: Path) -> list[Path]:
    """What a run reads for a path, so that nothing is saved over it: the file or folder itself, or a glob's matches."""
    if path.is_dir() or not is_collection(path):
        return [path]
    return [entry.location for entry in entries_of(path).values()]


def rows_of(entries: Mapping[str, Entry], stop: Event | None = None) -> list[FileRow]:
    names, rows = _unique_names(entries), []
    for name, (location, problem) in entries.items():
        if stop and stop.is_set():
            raise Stopped
        rows.append(FileRow(name=name, file=File.listed(location, name, names[name], problem)))
    return rows


def uploaded_rows(files: Mapping[str, File]) -> list[FileRow]:
    """The same for a folder that a browser has sent, given its files by their paths in it."""
    kept = {usable_name(path): file for path, file in files.items() if not any(map(_is_skipped, path.split("/")))}
    names, rows = _unique_names(kept), []
    for path, file in sorted(kept.items()):
        reference = file.renamed(names[path]).reference | {"path": path}
        if _CREDENTIALS.fullmatch(file.name):
            listed = File.from_reference(reference | {"size": 0, "sha256": "", "problem": _MAY_HOLD_KEYS})
        else:
            listed = File.from_reference(reference, file.data)
        rows.append(FileRow(name=path, file=listed))
    return rows


def _unique_names(paths: Collection[str]) -> dict[str, str]:
    """Models and tools know a file by its plain name, so namesakes get their folders into it: `2026_march.pdf`."""
    uses = Counter(map(plain_name, paths))
    return {path: path if uses[plain_name(path)] == 1 else path.replace("/", "_") for path in paths}


def entries_of(path: Path) -> dict[str, Entry]:
    """By name, in order: what is in a folder and its subfolders, what a glob matches, or one file. Nothing is read."""
    if path.is_dir():
        root, found = path, _walk(path)
    elif path.exists():
        return {usable_name(path.name): Entry(path)}
    else:
        root, pattern = _split_pattern(path)
        found = _matches(root, pattern)
    entries: dict[str, Entry] = {}
    for entry in found:
        name = usable_name(entry.location.relative_to(root).as_posix())
        while (
            name in entries and entries[name].location != entry.location
        ):  # two names that differ only in how their accents are encoded
            name = f"_{name}"
        entries[name] = Entry(entry.location, _MAY_HOLD_KEYS) if _CREDENTIALS.fullmatch(entry.location.name) else entry
        if len(entries) > MAX_FILES:
            raise ConfigError(f"There are over {MAX_FILES:,} files at {path}: name a smaller folder.")
    return dict(sorted(entries.items()))


def files_under(root: Path) -> list[Path]:
    """In all subfolders, links included, but for hidden files, lock files and the like."""
    return sorted(entry.location for entry in _walk(root) if os.path.isfile(entry.location))  # noqa: PTH113


def usable_name(name: str) -> str:
    """As a model would write it, and as JSON can hold it."""
    return unicodedata.normalize("NFC", name.encode(errors="replace").decode())


def stamp_of(path: Path) -> str:
    """It changes whenever the file does."""
    status = path.stat()
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def default_cache() -> Path:
    if chosen := os.environ.get("PLANACT_CACHE"):
        return Path(chosen).expanduser().absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "planact")


def _walk(root: Path) -> Iterator[Entry]:
    """A subfolder that cannot be entered is an entry with a problem, so that its files are not missed in silence."""
    inside, waiting = root.resolve(), [root]
    while waiting:
        folder = waiting.pop()
        try:
            with os.scandir(folder) as listing:
                children = sorted((child for child in listing if not _is_skipped(child.name)), key=lambda c: c.name)
        except OSError as error:
            yield Entry(folder, problem_of(error))
            continue
        for child in children:
            location = folder / child.name
            if child.is_symlink():
                if not Path(os.path.realpath(location)).is_relative_to(inside):
                    yield Entry(location, _LINK_OUT)
                elif _is_file_or_broken_link(location):
                    yield Entry(location)
            elif child.is_dir():
                waiting.append(location)
            elif child.is_file():  # and not a pipe or a device, which would never end
                yield Entry(location)


def _matches(root: Path, pattern: str) -> Iterator[Entry]:
    """As in a shell, a glob follows links, and matches a hidden file only if it spells out the dot."""
    spelt_out = Path(pattern).parts
    for match in sorted(glob.iglob(pattern, root_dir=root, recursive=True)):  # noqa: PTH207, since Path's differs in both
        if any(_is_skipped(part) and part[0] != "." and part not in spelt_out for part in Path(match).parts):
            continue
        if _is_file_or_broken_link(location := root / match):
            yield Entry(location)
        elif location.is_dir() and "**" not in spelt_out:
            yield from _walk(location)


def _split_pattern(path: Path) -> tuple[Path, str]:
    """The folder in which a glob starts, and the rest. The folder's own name may have brackets in it."""
    root = next((parent for parent in path.parents if parent.is_dir()), Path(path.anchor))
    return root, str(path.relative_to(root))


def _is_pattern(text: str) -> bool:
    return any(mark in text for mark in "*?[")


def _is_file_or_broken_link(location: Path) -> bool:
    return os.path.isfile(location) or not os.path.exists(location)  # noqa: PTH110, PTH113, since Path's can raise


def _is_skipped(name: str) -> bool:
    lower = name.lower()
    return lower in _SKIPPED_NAMES or lower.startswith(_SKIPPED_STARTS) or lower.endswith(_SKIPPED_ENDS)
