"""Format 3 stores the roles of a command's run as a scenario lists them, where there was a field for each flag."""

from planact.core.data.json import JsonObject, digest
from planact.migrations.migration import OldRun


def list_roles_of_flags(run: OldRun) -> None:
    if not (origin := run.job.get("origin")):
        return
    was_the_consoles = run.job.get("service") == f"ui {digest(origin)}"
    roles: list[JsonObject] = [{"use": reference} for reference in origin.pop("roles", ())]
    options = origin.pop("data_options", {})
    if data := origin.pop("data", None):
        roles.append({"use": "analyst", "path": data} | ({"options": options} if options else {}))
    if docs := origin.pop("docs", None):
        encoding = {"options": {"encoding": options["encoding"]}} if "encoding" in options else {}
        roles.append({"use": "researcher", "path": [docs]} | encoding)
    if origin.pop("code", False):
        roles.append({"use": "coder"})
    for flag, role in (("write", "writer"), ("mcp", "mcp_servers")):
        if path := origin.pop(flag, None):
            roles.append({"use": role, "path": [path]})
    if roles:
        origin["roles"] = roles
    if was_the_consoles:  # a console is named after its team, and picks up the runs that have its name
        run.job["service"] = f"ui {digest(origin)}"
