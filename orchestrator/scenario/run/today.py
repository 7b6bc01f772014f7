"""A scenario as it now stands, for the migration of a recording that lacks something."""

from collections.abc import Mapping, Sequence
from functools import cached_property

from planact.api.orchestrator import runtime_of
from planact.api.run_options import launch_of
from planact.engine.config import Config
from planact.roles.role import Role
from planact.scenario.file.load import Scenario
from planact.scenario.replay.user_words import words_of
from planact.scenario.run.build import options_of, orchestrator_of


class ScenarioToday:
    def __init__(self, scenario: Scenario, *, live: bool) -> None:
        self._scenario, self._live = scenario, live

    @property
    def roles(self) -> Sequence[Role]:
        return self._config.roles

    @property
    def tools(self) -> Sequence[object]:
        return self._config.tools

    @cached_property
    def words(self) -> Mapping[str, str]:
        with self._scenario.at():
            job = launch_of(self._config, self._scenario.spec.goal, options_of(self._scenario)).job
        assert job
        return {label: each.text for label, each in words_of(self._config, job).items()}

    @cached_property
    def _config(self) -> Config:
        return runtime_of(orchestrator_of(self._scenario, live=self._live)).config
