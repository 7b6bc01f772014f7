"""Views of a run's journal. `JsonlTrace` and `OpenTelemetry` are listeners, and the only public names here."""

from typing import TYPE_CHECKING

from planact.core.lazy_imports import exports

if TYPE_CHECKING:
    from planact.views.export.otel import OpenTelemetry
    from planact.views.export.trace import JsonlTrace

__all__ = ["JsonlTrace", "OpenTelemetry"]

if not TYPE_CHECKING:
    __getattr__ = exports(
        globals(), {"JsonlTrace": "planact.views.export.trace", "OpenTelemetry": "planact.views.export.otel"}
    )
