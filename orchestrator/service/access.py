"""Who sent a request, and what they may see and decide. Every route starts from one of these dependencies."""

from collections.abc import Callable
from typing import Annotated, Any
from uuid import UUID

from fastapi import Depends, HTTPException

from planact.core.errors import ConfigError
from planact.service.request_limits import RateLimit
from planact.service.runs import Runs
from planact.service.viewer import Viewer
from planact.stores.store import RunRecord


async def _nobody() -> None:
    return None


class Access:
    """Each attribute is a FastAPI dependency."""

    def __init__(
        self,
        runs: Runs,
        caller: Callable[..., Any],
        approver: Callable[..., Any] | None,
        *,
        restricted: bool | None,
        requests_per_minute: int,
    ) -> None:
        if not callable(caller):
            raise ConfigError("`caller` takes a FastAPI dependency: a function that returns who sent the request.")
        if not (approver is None or callable(approver)):
            raise ConfigError("`approver` takes a FastAPI dependency: a function that names who may decide, or None.")
        # As their own approvers, callers are not staff: each still reaches only their own runs.
        callers_approve = approver == caller
        if restricted and callers_approve:
            raise ConfigError("With `restricted`, callers cannot see what they would approve: name another `approver`.")
        callers_see_all = callers_approve if restricted is None else not restricted
        staff_member = _nobody if approver is None or callers_approve else approver
        limiter = RateLimit(requests_per_minute)

        async def viewer(
            as_caller: Annotated[Any, Depends(caller)], as_approver: Annotated[Any, Depends(staff_member)]
        ) -> Viewer:
            name, staff = _name("caller", as_caller), _name("approver", as_approver)
            if (known := name or staff) is None:
                raise HTTPException(401, "The request does not say who sent it.")
            return Viewer(
                known, staff, may_approve=bool(staff) or callers_approve, sees_all=bool(staff) or callers_see_all
            )

        async def run(run_id: str, who: Annotated[Viewer, Depends(viewer)]) -> RunRecord:
            return await runs.visible(run_id, who)

        async def whole_run(
            record: Annotated[RunRecord, Depends(run)], who: Annotated[Viewer, Depends(viewer)]
        ) -> RunRecord:
            if not who.sees_all:
                raise HTTPException(403, "Only staff may see how a run was done.")
            return record

        async def metered(who: Annotated[Viewer, Depends(viewer)]) -> None:
            limiter.spend(who.caller)

        self.viewer = viewer
        self.run = run
        """The run in the path. Another caller's gives the same 404 as an unknown id."""
        self.whole_run = whole_run
        """The same, for a route that shows prompts or tools' results."""
        self.metered = metered
        """Counts the request against the caller's limit."""


def _name(option: str, identity: object) -> str | None:
    if identity is None or identity == "":
        return None
    if isinstance(identity, bool) or not isinstance(identity, str | int | UUID):
        raise TypeError(f"`{option}` must return a name or an id, not a {type(identity).__name__}.")
    return str(identity)
