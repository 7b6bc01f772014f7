"""The one check that keeps a command from writing over what a run reads, or over a database."""

import hashlib
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from math import inf
from pathlib import Path
from typing import TYPE_CHECKING

from planact.cli.common import database, expanded
from planact.core.errors import ConfigError
from planact.core.whole_files import belongs_to_a_database

if TYPE_CHECKING:
    from planact.engine.run.stored_run import StoredRun
    from planact.roles.role import Role

_BESIDE_A_DATABASE = ("", "-wal", "-shm", "-journal")


@dataclass(frozen=True)
class Reading:
    """What a run reads."""

    paths: list[Path] = field(default_factory=list)
    """Each is a file, a folder or a glob."""
    began: float = inf
    """In a folder that the run reads, a file that was saved since then is taken for the run's own."""
    digests: frozenset[tuple[int, str]] = frozenset()
    """The size and the digest of each file that it was given, which may have come from Python."""

    @classmethod
    def of_run(cls, stored: "StoredRun") -> "Reading":
        from planact.cli.team_spec import TeamSpec

        digests = frozenset((file.size, file.sha256) for file in stored.job.files.values())
        return cls(TeamSpec(**stored.job.origin or {}).sources, stored.record.created, digests)

    def includes(self, path: Path) -> bool:
        from planact.core.documents.folders import places_read

        if not path.is_file():
            return False
        status = path.stat()
        places = [path, *(path.resolve().parents if status.st_mtime < self.began else ())]
        for source in (place for each in self.paths for place in places_read(each) if place.exists()):
            if any(place.samefile(source) for place in places):
                return True
        if not any(size == status.st_size for size, _ in self.digests):
            return False
        with path.open("rb") as file:
            return (status.st_size, hashlib.file_digest(file, "sha256").hexdigest()) in self.digests


def paths_read_by(roles: Iterable["Role"]) -> Iterator[Path]:
    """The files and folders of the analysts and the researchers among them, also inside a team."""
    for role in roles:
        yield from paths_read_by(getattr(role, "roles", ()))
        for toolset in role.tools:
            yield from getattr(toolset, "paths_read", ())


def check_destination(path: Path, reading: Reading | None = None, db: str | None = None) -> None:
    """Call it before anything is spent or written. Raises ConfigError."""
    target, main = (os.path.realpath(expanded(name)) for name in (path, database(db)))
    try:
        if target in (main + end for end in _BESIDE_A_DATABASE):
            raise ConfigError(f"{path} is the database of runs; name another file to write to.")
        if belongs_to_a_database(Path(target)):
            raise ConfigError(f"{path} is a database; name another file to write to.")
        if reading and reading.includes(Path(target)):
            raise ConfigError(f"That would overwrite {path}, which the run reads: give it another name.")
    except OSError as error:
        raise ConfigError(f"Cannot write {path}: {error.strerror}.") from None
