"""What a coordinator is asked to do: a run's job, or the task of a team."""

from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Annotated, Literal

from planact.core.budget import Limits
from planact.core.data.field_types import Arguments, Name, RecordOf, Structure, TypeNames
from planact.core.data.files import File, by_name, files_in, is_reference
from planact.core.data.json import JsonObject
from planact.planner import references
from planact.planner.attached import AttachedTable
from planact.planner.plan import Plan


@dataclass(frozen=True, kw_only=True)
class Brief:
    goal: str
    inputs: Arguments = field(default_factory=dict)
    input_types: dict[Name, TypeNames] = field(default_factory=dict)
    """Of those inputs whose JSON does not tell them."""
    tables: dict[Name, AttachedTable] = field(default_factory=dict)
    """Those in the files among the inputs. A plan refers to them as to any input."""
    outside: dict[Name, list[str]] = field(default_factory=dict)
    """Of a job: the fields of each input that hold outside text. They are found before redaction can shorten any."""
    plan: Annotated[Plan | None, RecordOf(Plan, has_references=True)] = None
    """The user's own."""
    output: Structure | None = None
    """The answer's JSON Schema."""
    reflect: bool | Literal["always"] = True
    review_plan: bool = False
    batch_api: bool = False
    sample: int | None = None
    """For each map step that has more items than this, and no `sample` of its own."""
    checks_queries: bool = True
    """False where a wrong query is to fail only when it runs, as it did in the recording that is being replayed."""
    limits: Limits = field(default_factory=Limits)
    versions: dict[Name, int] = field(default_factory=dict)
    """In a fork: the version at which each task starts."""

    @cached_property
    def named_inputs(self) -> JsonObject:
        """All that a plan finds under `inputs`."""
        return self.inputs | {name: table["rows"] for name, table in self.tables.items()}

    @cached_property
    def named_input_types(self) -> JsonObject:
        return self.input_types | {name: table["types"] for name, table in self.tables.items()}

    def path_of_table(self, path: str) -> str:
        """Where rows are wanted, a path that leads to a table's file stands for the first table in it."""
        if self.tables and references.root(path) == references.INPUTS:
            with suppress(references.Unresolved):
                value = references.follow(path, lambda _: self.inputs)
                for name, table in self.tables.items():
                    if is_reference(value) and table["sha256"] == value["sha256"]:
                        return f"{references.INPUTS}.{name}"
        return path

    @cached_property
    def files(self) -> dict[str, File]:
        """Those that the inputs refer to, without their bytes."""
        return by_name(files_in(self.inputs))
