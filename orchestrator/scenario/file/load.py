"""From a file to its scenarios, one for each case. Every mistake is reported with its line."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from planact.api.imports import load_object
from planact.core.data.json import Json, JsonObject
from planact.core.errors import ConfigError, PlanactError, unknown
from planact.migrations.files import migrate_scenario
from planact.planner.plan import Plan, Task
from planact.scenario.discovery import RECORDING_SUFFIX
from planact.scenario.file import cases
from planact.scenario.file.spec import Spec
from planact.scenario.file.yaml_source import FORMAT, YamlNode, other_format, read_document

_MISTAKES_SHOWN = 10
_WORDING = {
    "bool_type": "write true or false",
    "int_type": "write a whole number, without quotes",
    "float_type": "write a number, without quotes",
    "model_type": "write a mapping of keys to values here",
    "dict_type": "write a mapping of keys to values here",
    "string_too_short": "this text is empty",
}


@dataclass(frozen=True)
class Scenario:
    path: Path
    document: YamlNode
    spec: Spec
    case_id: str | None = None
    case: JsonObject | None = None

    @property
    def name(self) -> str:
        return self.path.as_posix() + (f"[{self.case_id}]" if self.case_id else "")

    @property
    def folder(self) -> Path:
        return self.path.parent

    @property
    def recording(self) -> Path:
        path = self.folder / (self.spec.recording or self.path.stem + RECORDING_SUFFIX)
        if self.case_id is None:
            return path
        return path.with_name(f"{path.name.removesuffix(RECORDING_SUFFIX)}.{self.case_id}{RECORDING_SUFFIX}")

    @property
    def files_folder(self) -> Path:
        """Beside the recording, for all cases."""
        return self.folder / f"{(self.spec.recording or self.path.stem).removesuffix(RECORDING_SUFFIX)}.files"

    @property
    def as_test(self) -> "Scenario":
        """With the decisions that only a test may make."""
        if not (self.spec.test and self.spec.test.decisions):
            return self
        if self.spec.decisions:
            raise self.mistake("give `decisions` either here or under `test`.", "decisions")
        assert isinstance(self.document.value, dict)
        members = self.document.value | {"decisions": self.document.nearest(("test", "decisions"))}
        spec = self.spec.model_copy(update={"decisions": self.spec.test.decisions})
        return replace(self, spec=spec, document=replace(self.document, value=members))

    def where(self, *address: str | int) -> str:
        return f"{self.path}:{self.document.nearest(address).line}"

    def mistake(self, message: str, *address: str | int) -> ConfigError:
        return ConfigError(f"{self.where(*address)}: {message}")

    @contextmanager
    def at(self, *address: str | int) -> Iterator[None]:
        """Blame what goes wrong inside on this part of the file."""
        try:
            yield
        except PlanactError as error:
            if str(error).startswith(f"{self.path}:"):
                raise
            raise self.mistake(str(error), *address) from error

    def function(self, reference: str) -> Any:
        if not callable(found := load_object(reference, self.folder)):
            raise ConfigError(f"{reference} is not a function; name one as file.py:name.")
        return found

    def plan(self) -> Plan | None:
        return None if self.spec.plan is None else plan_in(self.path, self.document.nearest(("plan",)))


def plan_in(path: Path, node: YamlNode) -> Plan:
    """From a list of tasks, or a whole plan."""
    given, tasks = node.plain(), node.child("tasks") or node
    given = given if isinstance(given, dict) else {"tasks": given}
    for number, task in enumerate(given["tasks"] if isinstance(given.get("tasks"), list) else ()):
        for key in sorted(task.keys() - Task.model_fields.keys()) if isinstance(task, dict) else ():
            raise ConfigError(f"{path}:{tasks.nearest((number, key)).line}: {unknown('key', key, Task.model_fields)}")
    try:
        return Plan(**given)
    except PlanactError as error:
        raise ConfigError(f"{path}:{node.line}: {error}") from error


def load_one(path: Path) -> Scenario:
    """For a file that is to run as a job."""
    scenario = load(path, limit=1)[0]
    if scenario.case_id is not None:
        raise ConfigError(f"{scenario.path} has cases, so it is many jobs: run them with `planact test`.")
    return scenario


def load(path: Path, *, limit: int | None = None) -> list[Scenario]:
    """`limit` takes only the first cases."""
    document = read_document(path)
    if not isinstance(document.value, dict):
        raise ConfigError(f"{path}:{document.line}: a scenario is a mapping, with keys such as `goal` and `expect`.")
    if (stamp := document.child("format")) and stamp.spelling not in [*map(str, range(1, FORMAT + 1))]:
        raise ConfigError(f"{path}:{stamp.line}: {other_format(stamp.plain())}")
    migrate_scenario(migrated := document.plain())
    document = _with_lines(migrated, document)
    assert isinstance(document.value, dict)
    if (source := document.child("cases")) is None:
        return [_validated(path, cases.filled(document, None, path))]
    document = replace(document, value={name: node for name, node in document.value.items() if name != "cases"})
    rows, scenarios = _cases(path, source), []
    for case_id, case in list(zip(_ids(rows), rows, strict=True))[:limit]:
        try:
            scenario = _validated(path, cases.filled(document, case, path))
        except ConfigError as error:
            raise ConfigError(f"{error} (in case {case_id})") from None
        scenarios.append(replace(scenario, case_id=case_id, case=cases.plain(case)))
    return scenarios


def _with_lines(value: Json, original: YamlNode) -> YamlNode:
    """The node for a value that a migration may have changed. A new part takes the line of the part around it."""
    if value == original.plain():
        return original
    blank = YamlNode(None, original.line)
    if isinstance(value, dict):
        value = {name: _with_lines(entry, original.child(name) or blank) for name, entry in value.items()}
    elif isinstance(value, list):
        value = [_with_lines(entry, original.child(place) or blank) for place, entry in enumerate(value)]
    return YamlNode(value, original.line, quoted=True)


def _cases(path: Path, source: YamlNode) -> list[cases.Case]:
    given = cases.filled(source, None, path, ("cases",)).value
    if isinstance(given, str):
        return cases.read_cases(path.parent / Path(given).expanduser())
    rows = [node.value for node in given if isinstance(node.value, dict)] if isinstance(given, list) else []
    if not rows or not isinstance(given, list) or len(rows) < len(given):
        raise ConfigError(f"{path}:{source.line}: cases is a JSONL or CSV file, or a list of mappings.")
    return rows


def _ids(rows: list[cases.Case]) -> list[str]:
    """Their own, if these can name files; otherwise their numbers."""
    own = [str(row["id"].spelling or row["id"].value) if "id" in row else "" for row in rows]
    if len({name.casefold() for name in own}) == len(own) and all(re.fullmatch(r"[\w.-]{1,60}", name) for name in own):
        return own
    return [str(number) for number in range(1, len(rows) + 1)]


def _validated(path: Path, document: YamlNode) -> Scenario:
    as_text: set[int] = set()
    while True:
        try:
            return Scenario(path, document, Spec.model_validate(_values(document, as_text)))
        except ValidationError as error:
            problems = error.errors()
        # Where text is wanted, 2024 or 1.10 is the text that was typed.
        wanted = [document.nearest(problem["loc"]) for problem in problems if problem["type"] == "string_type"]
        if not (more := {id(node) for node in wanted if node.spelling} - as_text):
            lines = dict.fromkeys(_worded(path, document, problem) for problem in problems)
            raise ConfigError("\n".join(list(lines)[:_MISTAKES_SHOWN]))
        as_text |= more


def _values(node: YamlNode, as_text: set[int]) -> Any:
    if isinstance(node.value, dict):
        return {name: _values(inner, as_text) for name, inner in node.value.items()}
    if isinstance(node.value, list):
        return [_values(inner, as_text) for inner in node.value]
    return node.spelling if id(node) in as_text else node.value


def _worded(path: Path, document: YamlNode, problem: ErrorDetails) -> str:
    address, kind, context = problem["loc"], problem["type"], problem.get("ctx", {})
    if kind == "mistake":
        return f"{path}:{document.nearest((*address, context['key'])).line}: {context['message']}"
    message = _WORDING.get(kind) or problem["msg"].removeprefix("Value error, ").replace("Input should", "it should")
    if kind == "missing":
        address, message = address[:-1], f"`{address[-1]}` is missing"
    elif kind == "literal_error":
        message = unknown("value", str(problem["input"]), re.findall(r"\b(?!or\b)\w+", context["expected"]))
    names = [name for name in address if isinstance(name, str) and "[" not in name]
    return f"{path}:{document.nearest(address).line}: " + ": ".join(filter(None, [".".join(names), message]))
