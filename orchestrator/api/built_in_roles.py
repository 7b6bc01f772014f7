"""Making a built-in role from its description, which a scenario and the command's flags both give."""

import inspect
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from planact import roles as builtin
from planact.core.data.json import JsonObject
from planact.core.errors import ConfigError
from planact.roles.role import Role

BUILT_IN = ("analyst", "researcher", "coder", "writer", "mcp_server", "mcp_servers")


def built_in_roles(use: str, paths: Sequence[str], options: JsonObject, folder: Path) -> list[Role]:
    """`use` is one of BUILT_IN. The paths, and those among the options, are relative to `folder`."""
    make: Callable[..., Any] = getattr(builtin, use)
    arguments = [folder / os.path.expanduser(path) for path in paths]  # noqa: PTH111 (`~draft` may be nobody's home)
    options = dict(options)
    if use == "mcp_server" and "://" not in str(options.get("server"))[:8]:
        options["cwd"] = folder / str(options.get("cwd", ""))
    if isinstance(options.get("cache_dir"), str):
        options["cache_dir"] = folder / options["cache_dir"]
    try:
        inspect.signature(make).bind(*arguments, **options)
    except TypeError as error:
        raise ConfigError(f"{use}: {error}.") from None
    made = make(*arguments, **options)
    return made if isinstance(made, list) else [made]
