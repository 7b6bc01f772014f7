"""The files that a scenario refers to. Those of a recording lie beside it, in the folder `<scenario>.files`."""

from collections.abc import Iterable
from pathlib import Path

from planact.core.data.files import NAME_KEY, File, is_reference
from planact.core.data.json import Json
from planact.core.errors import ConfigError
from planact.scenario.file.load import Scenario


def save_files(home: Path, files: Iterable[File]) -> None:
    for file in files:
        try:
            file.save(_folder(home, file))
        except OSError as error:
            raise ConfigError(f"Cannot write {error.filename}: {error.strerror}.") from None


def recorded_file(home: Path, reference: Json) -> File:
    file = File.from_reference(reference)
    # Any file there will do, since a run may know the same bytes by several names.
    for path in sorted(_folder(home, file).glob("*")):
        if (found := File(path)).sha256 == file.sha256:
            return File.from_reference(reference, found.data)
    raise ConfigError(f"{_folder(home, file) / file.name} is missing or has changed; restore it, or record again.")


def with_files(scenario: Scenario, value: Json) -> object:
    """A value from the scenario itself, with a File for each captured reference and each `{$file: path}`."""
    if is_reference(value):
        return recorded_file(scenario.files_folder, value)
    if isinstance(value, list):
        return [with_files(scenario, entry) for entry in value]
    if not isinstance(value, dict):
        return value
    if list(value) == [NAME_KEY]:
        return File(scenario.folder / Path(str(value[NAME_KEY])).expanduser())
    return {name: with_files(scenario, entry) for name, entry in value.items()}


def _folder(home: Path, file: File) -> Path:
    return home / "".join(filter(str.isalnum, file.sha256[:12]))
