"""What the routes share in their OpenAPI descriptions: the errors, and waiting for a result."""

from typing import Annotated, Any

from fastapi import Depends, Query

from planact.service import bodies

_PROBLEMS = {
    401: "The caller is not known.",
    403: "The caller may not do this; staff may.",
    404: "The caller has no such run or request.",
    409: "The run's state forbids it, or the Idempotency-Key came with another body before.",
    413: "The body is too large.",
    422: "The request is not valid.",
    429: "Too many requests, or too many runs. See Retry-After.",
    503: "The server is shutting down, or cannot use its database.",
}


def problems(*statuses: int) -> dict[int | str, dict[str, Any]]:
    # Spelled out, since FastAPI would give a problem the media type of the route's own response.
    content = {"application/json": {"schema": bodies.Problem.model_json_schema()}}
    return {status: {"description": _PROBLEMS[status], "content": content} for status in statuses}


async def _patience(
    wait: Annotated[bool, Query(description="Answer only when the run has stopped, or at the timeout.")] = False,
    timeout: Annotated[float, Query(ge=0, le=3_600, description="In seconds.")] = 300,
) -> float | None:
    return timeout if wait else None


Patience = Annotated[float | None, Depends(_patience)]


READ = problems(401, 404, 422, 503)
METERED = READ | problems(403, 429)
ACTION: dict[str, Any] = {
    "status_code": 202,
    "response_model": bodies.RunAccepted,
    "responses": {200: {"model": bodies.RunState, "description": "With `wait`."}} | problems(*_PROBLEMS),
}
