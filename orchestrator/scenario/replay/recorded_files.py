"""The files that a scenario refers to. Those of a recording lie beside it, in the folder `<scenario>.files`."""

from collections.abc import Iterable
from pathlib import Path

from planact.core.data.files import NAME_KEY, File, is_reference
from planact.core.data.json import Json
from planact.core.documents.folders import folder_rows, is_collection
from planact.core.errors import ConfigError
from planact.scenario.file.load import Scenario


def save_files(home: Path, files: Iterable[File]) -> None:
    for file in files:
        if not file.problem:
            save_file(home, file)


def save_file(home: Path, file: File) -> Path:
    try:
        return file.save(_folder(home, file))
    except OSError as error:
        raise ConfigError(f"Cannot write {error.filename}: {error.strerror}.") from None


def recorded_file(home: Path, reference: Json) -> File:
    file = File.from_reference(reference)
    # Any file there will do, since a run may know the same bytes by several names.
    if file.problem or any(map(file.found_at, sorted(_folder(home, file).glob("*")))):
        return file
    raise ConfigError(f"{_folder(home, file) / file.name} is missing or has changed; restore it, or record again.")


def with_files(scenario: Scenario, value: Json, *, has_paths: bool = True) -> object:
    """A value from the scenario itself, with a File for each captured reference and each `{$file: path}`.

    If that path is a folder or a glob, it stands for a row for each file. Without `has_paths`, the value is data
    that someone else may have written, and names nothing on this machine.
    """
    if is_reference(value):
        return recorded_file(scenario.files_folder, value)
    if isinstance(value, list):
        return [with_files(scenario, entry, has_paths=has_paths) for entry in value]
    if not isinstance(value, dict):
        return value
    if has_paths and list(value) == [NAME_KEY]:
        path = scenario.folder / Path(str(value[NAME_KEY])).expanduser()
        return folder_rows(path) if is_collection(path) else File(path)
    return {name: with_files(scenario, entry, has_paths=has_paths) for name, entry in value.items()}


def _folder(home: Path, file: File) -> Path:
    return home / "".join(filter(str.isalnum, file.sha256[:12]))
