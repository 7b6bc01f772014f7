"""Naming a team's files from another folder, for a scenario that is written there."""

import os
from pathlib import Path

from planact.api.built_in_roles import BUILT_IN
from planact.core.data.json import Json, JsonObject
from planact.scenario.file.yaml_source import read_document

_TEAM_KEYS = ("orchestrator", "roles", "one_team", "tools", "validators", "trusted", "model")
_NAMING_CODE = ("orchestrator", "roles", "use", "tools", "validators", "output")


def path_from(folder: Path, path: str, home: Path) -> str:
    """`path` is relative to `home`."""
    if path.startswith(("~", "${")):
        return path
    return Path(os.path.relpath(Path(home, path), folder.absolute())).as_posix()


def reference_from(folder: Path, reference: str, home: Path) -> str:
    """A module that lies in `home` could not be imported from another folder, so its file is named."""
    module, colon, name = reference.partition(":")
    if Path(home, file := module.replace(".", "/") + ".py").is_file():
        reference = file + colon + name
    return path_from(folder, reference, home) if ".py" in reference else reference


def team_of_scenario(path: Path, folder: Path) -> JsonObject:
    """As it is written, so that no variable of the environment is filled in."""

    def moved(key: str, value: Json) -> Json:
        if isinstance(value, list):
            return [moved(key, entry) for entry in value]
        if isinstance(value, dict) and key == "tools":
            return {name: moved("use", entry) for name, entry in value.items()}
        if isinstance(value, dict) and key in ("roles", "use"):
            return {name: moved(name, entry) for name, entry in value.items()}
        if isinstance(value, str) and key == "path":
            return path_from(folder, value, path.parent)
        names_code = isinstance(value, str) and key in _NAMING_CODE and value not in BUILT_IN and {":", "."} & {*value}
        return reference_from(folder, value, path.parent) if names_code else value

    return {key: moved(key, value) for key, value in read_document(path).plain().items() if key in _TEAM_KEYS}
