"""The data that `planact run` is given on its command line."""

from dataclasses import dataclass, field
from pathlib import Path

from planact.cli.common import expanded
from planact.cli.terminal.streams import say
from planact.core.data.json import JsonObject
from planact.core.errors import ConfigError
from planact.core.tables.reading.reader import Conventions
from planact.core.tables.table import Table


@dataclass(frozen=True, kw_only=True)
class GivenData:
    inputs: dict[str, str] = field(default_factory=dict)
    """As they were typed."""
    files: list[str] = field(default_factory=list)
    each: Path | None = None
    sheet: str | None = None
    conventions: Conventions = field(default_factory=Conventions)
    out: Path | None = None

    @property
    def how_to_read(self) -> JsonObject:
        """As a scenario says it of a table."""
        options = {"sheet": self.sheet, **self.conventions._asdict()}
        return {name: value for name, value in options.items() if value is not None}

    def rows(self, *, has_plan: bool) -> Table:
        """A plan may work with the figures, so it gets their values. A model gets the cells as they were written."""
        assert self.each
        table = Table.from_source(self.each, self.sheet, self.conventions, strict=has_plan)
        for note in table.remarks:
            if has_plan or not note.column:  # The rest are about how values were converted.
                say(f"{self.each}: {note}.")
        if not table.rows:
            raise ConfigError(f"{self.each} has no rows under its header, so there is nothing to do.")
        return table if has_plan else table.as_written()

    def paths(self) -> JsonObject:
        """What the run remembers, so that a job that is saved from it reads and writes the same places."""
        parts = {
            "files": [str(expanded(path).absolute()) for path in self.files],
            "each": self.each and {"path": str(expanded(self.each).absolute()), **self.how_to_read},
            "out": self.out and str(expanded(self.out).absolute()),
        }
        return {name: part for name, part in parts.items() if part}


def named_inputs(pairs: list[str]) -> dict[str, str]:
    for pair in pairs:
        if "=" not in pair[1:]:
            raise ConfigError(f"--input takes NAME=VALUE, not {pair!r}.")
    return {name: value for name, _, value in (pair.partition("=") for pair in pairs)}
