"""Where a saved job finds its data: the paths that the run was given, and a copy of what it read for the test."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path

import networkx

from planact.core.data.files import NAME_KEY, File, files_in, is_reference
from planact.core.data.json import Json, JsonObject, dumps
from planact.core.errors import ConfigError
from planact.core.redaction import MARK, Redact
from planact.core.tables.reading.reader import Conventions, all_tables
from planact.core.tables.table import Table
from planact.engine.job import Job
from planact.engine.run.each_row_table import ROWS, is_for_each_row
from planact.planner.plan import Plan, TaskKind, kind_of, lists_read, record_of
from planact.scenario.file.inputs import JSON_KEY, TABLE_KEY, looks_like_a_path
from planact.scenario.file.yaml_source import save
from planact.scenario.replay.recorded_files import save_file
from planact.scenario.replay.secrets import STAND_IN, without_secrets
from planact.scenario.saving.used_columns import input_in, inputs_read

_INLINE_CHARACTERS = 2_000
_FILES = "files"
_WITHHELD = "it holds a secret, so it was not copied"


@dataclass(frozen=True)
class Sources:
    """Where the run's data came from, as far as that is known. Paths are relative to the job's file."""

    inputs: JsonObject = field(default_factory=dict)
    """As a scenario writes them."""
    files: Sequence[str] = ()
    out: str | None = None


class JobData:
    """It writes the copies into the folder `<job>.files`, and says what the job's file should have."""

    def __init__(self, job: Job, path: Path, files: Sequence[File], redact: Redact | None) -> None:
        """`files` are those that the run was given, with their bytes."""
        self._job, self._path, self._redact = job, path, redact
        self._home, self._files = path.with_suffix(".files"), {file.sha256: file for file in files}
        self.inputs: JsonObject = {}
        self.input_types: JsonObject = {}
        self.files: list[str] = []
        self.test_inputs: JsonObject = {}
        self.copied: list[str] = []
        """The inputs of which the job itself reads a copy, since their own paths are not known."""
        self.withheld: list[str] = []
        """The inputs that lost a secret."""

    def gather(self, plan: Plan, sources: Sources, *, for_test: bool) -> None:
        job = self._job
        attached = list(files_in(job.inputs[_FILES])) if _are_files(job.inputs.get(_FILES)) else []
        for name, value in job.inputs.items():
            if name == _FILES and attached:
                continue
            if name not in sources.inputs:
                self.inputs[name] = self._own_entry(name, value)
                continue
            self.inputs[name] = sources.inputs[name]
            if for_test:
                self.test_inputs[name] = self._as_json(name, value, job.input_types.get(name))

        if is_for_each_row(job) and isinstance(self.inputs[ROWS], dict):
            self.inputs[ROWS] |= {"as_written": True}

        read = inputs_read(plan)
        tables = {name: table for name, table in job.tables.items() if name in read}
        for name, table in tables.items():
            entry = self._table_entry(name, sources)
            copy = self._as_json(name, table["rows"], table["types"]) if for_test or not entry else {}
            self.inputs[name] = entry or copy
            self.test_inputs |= {name: copy} if entry and copy else {}

        spare = [file for file in attached if _FILES not in read and self._is_only_a_table(file, plan, read)]
        if attached := [file for file in attached if file not in spare]:
            spare_paths = [self._source_of(file, sources) for file in spare]
            self.files = [path for path in sources.files if path not in spare_paths]
            self.files = self.files or [self._path_of_copy(file) for file in attached]
            if for_test:
                self.test_inputs[_FILES] = self._as_json(_FILES, [file.reference for file in attached], ["file"])
            self.copied += [] if sources.files else [_FILES]

    def _is_only_a_table(self, file: File, plan: Plan, read: set[str]) -> bool:
        """If so it need not be attached too. A model is shown a file that is attached, unless it has its items."""
        names = read & {name for name, table in self._job.tables.items() if table["sha256"] == file.sha256}
        graph = plan.graph()
        readers = {task.id for task in plan.tasks if names & set(map(input_in, lists_read(task)))}
        split_up = readers.union(*(networkx.descendants(graph, reader) for reader in readers))
        asked = [task for task in plan.tasks if kind_of(task) in (TaskKind.MAP, TaskKind.SPECIALIST)]
        is_shown = any(not (task.for_each and task.id in split_up) for task in asked)
        return bool(names) and not is_shown and file.name not in dumps(record_of(plan))

    def _own_entry(self, name: str, value: Json) -> Json:
        types = self._job.input_types.get(name)
        if is_reference(value):
            self.copied.append(name)
            return {NAME_KEY: self._path_of_copy(File.from_reference(value))}
        is_table = isinstance(value, list) and any(isinstance(row, dict) for row in value)
        if STAND_IN in dumps(without_secrets({name: value}, self._redact)):
            self.withheld.append(name)
        if is_table or any(files_in(value)) or looks_like_a_path(value) or len(dumps(value)) > _INLINE_CHARACTERS:
            self.copied.append(name)
            return self._as_json(name, value, types)
        if types is not None:
            self.input_types[name] = types
        return without_secrets({name: value}, self._redact)[name]

    def _table_entry(self, name: str, sources: Sources) -> JsonObject | None:
        """How to read an attached file so that it gives this table. None if only its rows can be kept."""
        digest = self._job.tables[name]["sha256"]
        if (file := self._files.get(digest)) is None:
            return None
        if (path := self._source_of(file, sources)) is None:
            self.copied.append(name)
            if self._holds_a_secret(file):
                self.withheld.append(name)
                return None
            path = self._path_of_copy(file)
        position = [other for other, table in self._job.tables.items() if table["sha256"] == digest].index(name)
        found = list(all_tables(file.data, file.name, Conventions(), strict=False))[position]
        wanted = Table.from_selection(found.selection())
        for sheet, strict in product([found.title, None] if found.title else [None], (True, False)):
            with suppress(ConfigError):
                if Table.from_source(file, sheet, Conventions(), strict=strict) == wanted:
                    return (
                        {TABLE_KEY: path} | ({"sheet": sheet} if sheet else {}) | ({} if strict else {"strict": False})
                    )
        return None

    def _source_of(self, file: File, sources: Sources) -> str | None:
        return next((path for path in sources.files if Path(path).name == file.name), None)

    def _path_of_copy(self, file: File) -> str:
        """A file that is not copied is named as if it lay beside the job."""
        at_hand = self._files.get(file.sha256)
        if at_hand is None or self._holds_a_secret(at_hand):
            self.withheld.append(file.label)
            return file.name
        return self._relative(save_file(self._home, at_hand.renamed(file.name)))

    def _as_json(self, name: str, value: Json, types: Json) -> JsonObject:
        target = self._home / (re.sub(r"[^\w-]", "_", name) + ".json")
        while target.exists():
            target = target.with_stem(f"{target.stem}_")
        value = without_secrets({name: self._with_files_copied(value)}, self._redact)[name]
        save(target, dumps({"value": value, "types": types}) + "\n")
        return {JSON_KEY: self._relative(target)}

    def _with_files_copied(self, value: Json) -> Json:
        if is_reference(value):
            file = self._files.get(value["sha256"])
            if file and not self._holds_a_secret(file):
                save_file(self._home, file)
                return value
            return {"problem": _WITHHELD if file else "the run never read it"} | value
        if isinstance(value, dict):
            return {name: self._with_files_copied(entry) for name, entry in value.items()}
        return [self._with_files_copied(entry) for entry in value] if isinstance(value, list) else value

    def _holds_a_secret(self, file: File) -> bool:
        tables = [table["rows"] for table in self._job.tables.values() if table["sha256"] == file.sha256]
        contents = [*tables, file.data.decode(errors="replace") if file.is_text else ""]
        return MARK in dumps(tables) or without_secrets(contents, self._redact) != contents

    def _relative(self, path: Path) -> str:
        return Path(os.path.relpath(path, self._path.parent)).as_posix()


def _are_files(value: Json) -> bool:
    return isinstance(value, list) and all(map(is_reference, value))
