"""The pytest plugin. Until it meets a scenario it imports nothing else of planact, and adds no option or fixture."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from planact.scenario.discovery import is_scenario

if TYPE_CHECKING:
    from planact.scenario.file.load import Scenario


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    return ScenarioFile.from_parent(parent, path=file_path) if is_scenario(file_path) else None


class ScenarioFile(pytest.File):
    def collect(self) -> Iterator[pytest.Item]:
        from planact.core.errors import ConfigError
        from planact.scenario.file.load import load

        try:
            scenarios = load(self.path)
        except ConfigError as error:
            raise self.CollectError(str(error)) from None
        for scenario in scenarios:
            name = self.path.stem + (f"[{scenario.case_id}]" if scenario.case_id else "")
            yield ScenarioItem.from_parent(self, name=name, scenario=scenario)


class ScenarioItem(pytest.Item):
    """Always offline."""

    def __init__(self, *, scenario: "Scenario", **options: Any) -> None:
        super().__init__(**options)
        self._scenario = scenario

    def runtest(self) -> None:
        import asyncio
        from concurrent.futures import ThreadPoolExecutor

        from planact.scenario.run.trial import Trial, judge

        # On a thread, since other plugins may keep an event loop on this one.
        with ThreadPoolExecutor(1) as pool:
            verdict = pool.submit(asyncio.run, judge(Trial(self._scenario))).result()
        if not verdict.passed:
            pytest.fail(verdict.explanation(), pytrace=False)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, self.name
