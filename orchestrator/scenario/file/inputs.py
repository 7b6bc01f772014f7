"""The data that a scenario gives its run: inputs and files, from the file itself or in place of those."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from planact.core.data.files import NAME_KEY, File, is_reference
from planact.core.data.json import Json, JsonObject, dumps, loads
from planact.core.data.values import WithTypes, to_json
from planact.core.documents.folders import entries_of, files_at, is_collection
from planact.core.errors import ConfigError, unknown
from planact.core.tables.reading.formats import SUFFIXES
from planact.core.tables.reading.reader import checked_conventions
from planact.core.tables.table import Table
from planact.scenario.file.load import Scenario
from planact.scenario.file.yaml_source import read_text
from planact.scenario.replay.recorded_files import with_files
from planact.scenario.replay.recording import MAX_BYTES
from planact.scenario.replay.secrets import STAND_IN

TABLE_KEY = "$table"
JSON_KEY = "$json"

_TABLE_KEYS = (TABLE_KEY, "sheet", "encoding", "decimal", "day_first", "strict", "as_written")
_FILES = "files"

logger = logging.getLogger("planact")


@dataclass(frozen=True)
class Data:
    """As it is written. Paths are relative to the scenario, unless they are absolute."""

    scenario: Scenario
    inputs: JsonObject
    files: Sequence[str]
    objects: Mapping[str, Any] = field(default_factory=dict)
    """Inputs that were given in place of the file's, and need no reading."""

    @classmethod
    def of_job(cls, scenario: Scenario) -> "Data":
        return cls(scenario, scenario.spec.inputs, scenario.spec.files)

    @classmethod
    def of_test(cls, scenario: Scenario) -> "Data":
        spec = scenario.spec
        own = spec.test.inputs if spec.test else {}
        return cls(scenario, spec.inputs | own, () if _FILES in own else spec.files)

    def with_inputs(self, given: Mapping[str, Any], how: JsonObject | None = None) -> "Data":
        """Where the scenario has a table or a file, text is the path of another. `how` says how to read a table."""
        inputs, objects = dict(self.inputs), dict(self.objects)
        for name, value in given.items():
            entry, is_path = inputs.pop(name, None), isinstance(value, str | Path)
            if is_path and _has(entry, NAME_KEY):
                inputs[name] = {NAME_KEY: _absolute(value)}
            elif is_path and (name in self.tables or isinstance(entry, list)):
                own = {key: entry[key] for key in _TABLE_KEYS if key in entry} if isinstance(entry, dict) else {}
                inputs[name] = own | (how or {}) | {TABLE_KEY: _absolute(value)}
            else:
                objects[name] = value
        return replace(self, inputs=inputs, objects=objects)

    def with_files(self, paths: Sequence[str | Path]) -> "Data":
        """A table file takes the place of the table that it stands for, and the others that of the attached files."""
        sources: dict[str, list[str]] = {}
        for name in self.tables:
            entry = self.inputs.get(name)
            sources.setdefault(str(entry.get(TABLE_KEY, name)) if isinstance(entry, dict) else name, []).append(name)
        new = _matched(list(sources), [_absolute(path) for path in paths if Path(path).suffix.lower() in SUFFIXES])
        others = [path for path in map(_absolute, paths) if path not in new.values()]
        files = [new.get(path, path) for path in self.files if path in sources or not others]
        tables = {name: path for source, path in new.items() for name in sources[source]}
        return replace(self.with_inputs(tables), files=[*files, *others])

    @property
    def tables(self) -> list[str]:
        """The names of the inputs that are tables."""
        named = self.scenario.spec.columns
        return [name for name, entry in self.inputs.items() if _has(entry, TABLE_KEY) or name in named]

    @property
    def paths(self) -> list[Path]:
        """Each file, folder or glob that it reads."""
        entries = [entry for entry in self.inputs.values() if isinstance(entry, dict) and "sha256" not in entry]
        named = [entry[key] for entry in entries for key in (TABLE_KEY, JSON_KEY, NAME_KEY) if key in entry]
        return [self._path(path) for path in (*named, *self.files)]

    def lacking_secrets(self) -> Iterator[str]:
        """The names of the inputs from which a secret was taken out when they were saved."""
        for name, entry in self.inputs.items():
            with self.scenario.at("inputs", name):
                text = read_text(self._path(entry[JSON_KEY]), MAX_BYTES) if _has(entry, JSON_KEY) else dumps(entry)
            if STAND_IN in text:
                yield name

    def missing_columns(self) -> Iterator[tuple[str, str]]:
        """In those of its tables that are there to be read."""
        tables = {}
        for name, entry in self.inputs.items():
            is_away = _has(entry, TABLE_KEY) and not self._path(entry[TABLE_KEY]).exists()
            if name in self.scenario.spec.columns and not is_away:
                with self.scenario.at("inputs", name):
                    tables[name] = self._value(name, entry)
        return missing_columns(self.scenario, tables)

    def read(self) -> tuple[dict[str, Any], list[File]]:
        """The `inputs` and the `files` of `Orchestrator.run`."""
        scenario, inputs = self.scenario, {}
        for name, entry in self.inputs.items():
            with scenario.at("inputs", name):
                inputs[name] = self._value(name, entry)
        paths = [self._path(path) for path in self.files]
        if scenario.spec.plan is not None and paths and all(map(_has_no_files, paths)):
            return {**inputs, **self.objects, _FILES: []}, []
        with scenario.at("files"):
            return inputs | dict(self.objects), files_at(paths)

    def _value(self, name: str, entry: Json) -> object:
        if _has(entry, TABLE_KEY):
            return self._table(name, entry)
        types = self.scenario.spec.input_types.get(name)
        if is_stored := _has(entry, JSON_KEY):
            entry, types = _stored_value(self._path(entry[JSON_KEY]))
        value = with_files(self.scenario, entry, has_paths=not is_stored)
        return value if types is None else WithTypes(value, types)

    def _table(self, name: str, entry: JsonObject) -> Table:
        for key in sorted(entry.keys() - _TABLE_KEYS):
            raise ConfigError(unknown("key", key, _TABLE_KEYS))
        path, as_written = self._path(entry[TABLE_KEY]), entry.get("as_written", False)
        columns = self.scenario.spec.columns.get(name)
        if columns is not None and (_has_no_files(path) or _is_blank(path)):
            table = Table.from_rows([], dict.fromkeys(columns))
        else:
            given = checked_conventions(TABLE_KEY, *map(entry.get, ("encoding", "decimal", "day_first")))
            sheet = None if entry.get("sheet") is None else str(entry["sheet"])
            table = Table.from_source(path, sheet, given, strict=entry.get("strict", not as_written))
        for note in table.remarks:
            if (note.warn or note.tell_user) and not (as_written and note.column):
                logger.warning("%s: %s.", path, note)
        if not table.rows:
            logger.warning("%s has no rows.", path)
        return table.as_written() if as_written else table

    def _path(self, path: Json) -> Path:
        if not isinstance(path, str) or not path:
            raise ConfigError(f"{path!r} is no path.")
        return self.scenario.folder / Path(path).expanduser()


def missing_columns(scenario: Scenario, inputs: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    """Each of the `inputs` that lacks one of the scenario's `columns`, with a sentence that says so."""
    for name, wanted in scenario.spec.columns.items():
        if name not in scenario.spec.inputs:
            raise scenario.mistake(unknown("input", name, scenario.spec.inputs), "columns", name)
        if (table := inputs.get(name)) is None:
            continue
        if isinstance(table, Table):
            columns = table.columns
        elif isinstance((converted := to_json(table)).value, list):
            columns = columns_of(converted.value, converted.types) if converted.value else wanted
        else:
            raise ConfigError(f"The input {name!r} must be a table, or the path of one.")
        present = set(map(str.casefold, columns))  # SQL finds a column in any case.
        for column in (column for column in wanted if column.casefold() not in present):
            yield name, f"the plan uses a column that is gone from {name!r}: {unknown('column', column, columns)}"


def looks_like_a_path(value: Json) -> bool:
    """Whether a run's input, written into a scenario as it is, would be taken for the name of a file to read."""
    if isinstance(value, dict) and not is_reference(value):
        return not value.keys().isdisjoint((TABLE_KEY, JSON_KEY, NAME_KEY)) or looks_like_a_path([*value.values()])
    return isinstance(value, list) and any(map(looks_like_a_path, value))


def columns_of(rows: list[Json], types: Json) -> list[str]:
    typed = types[0] if isinstance(types, list) and isinstance(types[0], dict) else {}
    return list(dict.fromkeys([*(name for row in rows if isinstance(row, dict) for name in row), *typed]))


def _matched(old: list[str], new: list[str]) -> dict[str, str]:
    """Which new table file stands for which old one: that of the same name, or else the one in the same place."""
    by_name = {Path(path).stem: path for path in new}
    matched = {path: by_name[Path(path).stem] for path in old if Path(path).stem in by_name}
    old_left, new_left = [path for path in old if path not in matched], [p for p in new if p not in matched.values()]
    if old_left and new_left and len(old_left) != len(new_left):
        raise ConfigError(
            f"It is not clear which of the job's tables {Path(new_left[0]).name} stands for: give each table by its "
            "name, as in --input NAME=FILE."
        )
    return matched | dict(zip(old_left, new_left, strict=False))


def _stored_value(path: Path) -> tuple[Json, Json]:
    try:
        stored = loads(read_text(path, MAX_BYTES))
        return stored["value"], stored.get("types")
    except (ValueError, LookupError, TypeError) as error:
        if isinstance(error, ConfigError):
            raise
        raise ConfigError(f'{path} must be a JSON object with a "value". For a table, write {TABLE_KEY}.') from None


def _has(entry: Json, key: str) -> bool:
    return isinstance(entry, dict) and key in entry


def _absolute(path: str | Path) -> str:
    return str(Path(path).expanduser().absolute())


def _has_no_files(path: Path) -> bool:
    """A folder that is not there is a mistake, and no day without work."""
    return is_collection(path) and (path.is_dir() or path.parent.is_dir()) and not entries_of(path)


def _is_blank(path: Path) -> bool:
    return path.is_file() and path.stat().st_size < 16 and not path.read_bytes().strip(b"\xef\xbb\xbf \r\n[]")
