"""Finding the user's own objects, named on a command line or in a scenario."""

import importlib
import importlib.util
import sys
import traceback
from pathlib import Path
from types import ModuleType
from typing import Any

from planact.api.orchestrator import Orchestrator
from planact.core.data.json import digest
from planact.core.errors import ConfigError, PlanactError, unknown
from planact.roles.role import Role


def load_object(reference: str, folder: Path | None = None) -> object:
    """`file.py:name` or `package.module:name`, relative to `folder`. Without a name, the module itself."""
    source, colon, name = reference.rpartition(":")
    if not colon or not name.replace(".", "_").isidentifier() or name.endswith(".py"):
        source, name = reference, ""
    found: object = _load_module(source, folder or Path.cwd())
    for part in filter(None, name.split(".")):
        if not hasattr(found, part):
            raise ConfigError(f"{source}: {unknown('name', part, (n for n in dir(found) if not n.startswith('_')))}")
        found = getattr(found, part)
    return found


def declared_team(reference: str, folder: Path) -> list[Role | Orchestrator]:
    """A module gives its Orchestrator, or else its list `roles`, or else every Role in it."""
    found = load_object(reference, folder)
    if isinstance(found, ModuleType):
        values = list(vars(found).values())
        listed = getattr(found, "roles", None)
        found = (
            [value for value in values if isinstance(value, Orchestrator)]
            or (listed if isinstance(listed, list | tuple) else None)
            or [value for value in values if isinstance(value, Role)]
        )
    entries: list[Any] = list(found) if isinstance(found, list | tuple) else [found]
    if not entries or not all(isinstance(entry, Role | Orchestrator) for entry in entries):
        raise ConfigError(f"{reference} must define Role objects, a list of them called `roles`, or an Orchestrator.")
    return list(dict.fromkeys(entries))


def _load_module(source: str, folder: Path) -> ModuleType:
    is_file = source.endswith(".py")
    path = (folder / source).resolve()
    if is_file and not path.is_file():
        raise ConfigError(f"There is no file {source}.")
    # As when Python runs a script: the file's neighbours can be imported.
    if (home := str(path.parent if is_file else folder.resolve())) not in sys.path:
        sys.path.insert(0, home)
    try:
        return _execute(path) if is_file else importlib.import_module(source)
    except Exception as error:
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)]
        line = f", line {frames[-1].lineno}" if frames else ""
        cause = error if isinstance(error, PlanactError) else f"{type(error).__name__}: {error}"
        raise ConfigError(f"Cannot load {source}{line}: {cause}") from error


def _execute(path: Path) -> ModuleType:
    # Named after its whole path, since two folders may each have a `tools.py`.
    name = f"planact_user_{digest(str(path), 8)}"
    if name not in sys.modules:
        spec = importlib.util.spec_from_file_location(name, path)
        assert spec and spec.loader
        sys.modules[name] = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(sys.modules[name])
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]
