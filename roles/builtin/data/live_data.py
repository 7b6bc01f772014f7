"""The analyst's database, which is loaded again when a file changes, so that a service never answers from old rows."""

import shutil
import weakref
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import mkdtemp
from threading import Event, Lock

from planact.core.data.sql import QueryLimits
from planact.core.tables.reading.reader import Conventions
from planact.roles.builtin.data.database import Database
from planact.roles.builtin.data.sources import find, gather, stamps_of


@dataclass(frozen=True)
class Settings:
    paths: Sequence[Path]
    conventions: Conventions
    cache: Path | None
    limits: QueryLimits


class LiveData:
    def __init__(self, settings: Settings, scratch: Path) -> None:
        self._settings, self._scratch = settings, scratch
        self._loaded: tuple[dict[Path, str], Database] | None = None
        self._one_load = Lock()

    def current(self, stop: Event) -> Database:
        """It blocks. Raises ConfigError."""
        settings = self._settings
        with self._one_load:
            sources = find(settings.paths)
            stamps = stamps_of(sources)
            if self._loaded is None or self._loaded[0] != stamps:
                folder = Path(mkdtemp(dir=self._scratch))
                database = Database(
                    gather(sources, settings.conventions, settings.cache, folder, stop), settings.limits
                )
                # A query that is under way still reads the earlier copy.
                weakref.finalize(database, shutil.rmtree, folder, ignore_errors=True)
                self._loaded = stamps, database
            return self._loaded[1]
