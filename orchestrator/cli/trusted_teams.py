"""Which stored teams the command may set up again.

A run's team names code to import, commands to start, and an endpoint that is sent the user's data. So a database from
elsewhere must not be able to name one unasked.
"""

from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

from planact.core.data.json import JsonObject, digest, dumps
from planact.core.documents.folders import default_cache
from planact.core.errors import ConfigError
from planact.core.private_files import private_file
from planact.core.terminal_text import inert

_THIS_MACHINE = ("localhost", "127.0.0.1", "::1")


def trust(team: JsonObject) -> None:
    with suppress(OSError, RuntimeError):  # with no cache folder, a run can still be resumed where it began
        private_file(_mark_of(team))


def expect_trusted(team: JsonObject) -> None:
    if not is_trusted(team):
        raise ConfigError(
            f"This run was not started by you on this machine, and would load:\n{described(team)}\n"
            "If you trust that, say so with `planact trust RUN`, and try again."
        )


def is_trusted(team: JsonObject) -> bool:
    """A run that began in this very folder counts as the user's own, unless it names an endpoint elsewhere."""
    with suppress(OSError, RuntimeError, ValueError):
        is_local = "base_url" not in team or urlsplit(team["base_url"]).hostname in _THIS_MACHINE
        return (is_local and team.get("folder") == str(Path.cwd())) or _mark_of(team).exists()
    return False


def described(team: JsonObject) -> str:
    return "\n".join(inert(f"  {name}: {dumps(value)}") for name, value in team.items())


def _mark_of(team: JsonObject) -> Path:
    return default_cache() / "trusted" / digest(team, 32)
