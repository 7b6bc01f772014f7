"""Runs over HTTP: `router` gives the routes, for a FastAPI application to include."""

from planact.core.errors import require

require("fastapi", "service", "The HTTP service")

from planact.service.routes import router  # noqa: E402

__all__ = ["router"]
