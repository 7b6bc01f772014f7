"""From the command line's flags to an Orchestrator. A run keeps those flags, so that a resume need not repeat them."""

import os
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from planact import roles as builtin
from planact.api.imports import declared_team
from planact.api.orchestrator import Orchestrator, runtime_of, variant
from planact.cli.common import database
from planact.core.data.json import JsonObject
from planact.core.errors import ConfigError
from planact.roles.role import Role
from planact.roles.team import Team


@dataclass(frozen=True, kw_only=True)
class TeamFlags:
    model: str | None = None
    base_url: str | None = None
    roles: list[str] = field(default_factory=list)
    data: list[str] = field(default_factory=list)
    data_options: JsonObject = field(default_factory=dict)
    """The analyst's keyword arguments."""
    docs: str | None = None
    code: bool = False
    write: str | None = None
    mcp: str | None = None
    memory: bool = False
    concurrency: int | None = None
    as_one_team: bool = False
    """Several roles become one Team, which `--each` can give a row to."""
    scenario: str | None = None
    folder: str = field(default_factory=os.getcwd)
    """What the paths above are relative to."""

    def to_record(self) -> JsonObject:
        return {name: value for name, value in asdict(self).items() if value}

    @classmethod
    def of_run(
        cls, origin: JsonObject | None, *, model: str | None, base_url: str | None, roles: list[str]
    ) -> "TeamFlags":
        """As the run was started, but for the flags given now."""
        team = cls(**origin or {})
        team = replace(team, model=model or team.model, base_url=base_url or team.base_url)
        return replace(team, roles=[_anchored(reference) for reference in roles]) if roles else team

    def orchestrator(self, db: str | None) -> Orchestrator:
        found = [entry for reference in self.roles for entry in declared_team(reference, Path(self.folder))]
        configured = [entry for entry in found if isinstance(entry, Orchestrator)]
        if len(configured) > 1:
            raise ConfigError("--roles gives several orchestrators; name one, as in FILE.py:NAME.")
        base = configured[0] if configured else Orchestrator()
        config = runtime_of(base).config
        model = self.model or config.model
        if self.base_url and model:
            from planact.models.resolve import resolve_model

            if not isinstance(model, str):
                raise ConfigError("The orchestrator's model has an endpoint of its own: give --model with --base-url.")
            model = resolve_model(model, base_url=self.base_url)
        roles = (*config.roles, *(entry for entry in found if isinstance(entry, Role)), *self._built_in())
        if self.as_one_team and len(roles) > 1:
            roles = (Team("team", "Does the job for one row.", roles=roles, tools=config.tools),)
        db = db or (database(None) if config.db == ":memory:" else os.fspath(config.db))
        changes: dict[str, Any] = {} if self.concurrency is None else {"concurrency": self.concurrency}
        if self.memory and config.memory is None:
            from planact.memory.settings import Memory

            changes["memory"] = Memory(shared=True)
        altered = (model, roles, db) != (config.model, tuple(config.roles), os.fspath(config.db)) or "memory" in changes
        if config.temporal and altered:
            raise ConfigError(
                "Workers run this orchestrator as its module has it: set its model, roles, db and memory there."
            )
        return variant(base, model=model, roles=roles, db=db, temporal=config.temporal, **changes)

    def reopened(self, db: str | None) -> Orchestrator:
        """The orchestrator of a stored run, which may have been a scenario's."""
        orchestrator = self.orchestrator(database(db))
        if self.scenario:
            from planact.cli.scenario_team import scenario_team

            config = runtime_of(orchestrator).config
            _, orchestrator = scenario_team(self.path(self.scenario), config, has_model=bool(self.model))
        return orchestrator

    def in_scenario(self, folder: Path) -> JsonObject:
        """The roles as a scenario in `folder` names them, in the same order."""

        def relative(path: str) -> str:
            return Path(os.path.relpath(Path(self.folder, path), folder.absolute())).as_posix()

        if self.scenario:
            raise ConfigError(f"That run is of the scenario {self.scenario}: record it with `planact test --record`.")
        found: JsonObject = {}
        roles: list[object] = []
        for reference in self.roles:
            module, colon, name = reference.partition(":")
            if Path(self.folder, beside := module.replace(".", "/") + ".py").is_file():
                reference = beside + colon + name
            written = relative(reference) if ".py" in reference else reference
            if isinstance(declared_team(reference, Path(self.folder))[0], Orchestrator):
                found["orchestrator"] = written
            else:
                roles.append(written)
        if self.data:
            options = {"options": self.data_options} if self.data_options else {}
            roles.append({"use": "analyst", "path": [relative(path) for path in self.data], **options})
        roles += [{"use": "researcher", "path": relative(self.docs)}] if self.docs else []
        roles += ["coder"] if self.code else []
        roles += [{"use": "writer", "path": relative(self.write)}] if self.write else []
        roles += [{"use": "mcp_servers", "path": relative(self.mcp)}] if self.mcp else []
        if not (found or roles):
            raise ConfigError(
                "That run was started from Python: name its Orchestrator or roles with --roles FILE.py:NAME."
            )
        if self.as_one_team and len(roles) + len(found) > 1:
            raise ConfigError("That run gave its rows to a team of several roles: put a Team in a file, for --roles.")
        return found | {"roles": roles}

    def path(self, relative: str) -> Path:
        return Path(relative) if Path(self.folder) == Path.cwd() else Path(self.folder) / relative

    def _built_in(self) -> list[Role]:
        roles = [builtin.analyst(*map(self.path, self.data), **self.data_options)] if self.data else []
        encoding = self.data_options.get("encoding")
        roles += [builtin.researcher(self.path(self.docs), encoding=encoding)] if self.docs else []
        roles += [builtin.coder()] if self.code else []
        roles += [builtin.writer(self.path(self.write))] if self.write else []
        return roles + (builtin.mcp_servers(self.path(self.mcp)) if self.mcp else [])


def _anchored(reference: str) -> str:
    return str(Path(reference).absolute()) if ".py" in reference else reference
