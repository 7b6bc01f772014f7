"""Views of a run's journal. `JsonlTrace` and `OpenTelemetry` are listeners, and the only public names here."""

from typing import TYPE_CHECKING

from planact.core.lazy import exports

if TYPE_CHECKING:
    from planact.views.telemetry import OpenTelemetry
    from planact.views.trace import JsonlTrace

__all__ = ["JsonlTrace", "OpenTelemetry"]

if not TYPE_CHECKING:
    __getattr__ = exports(globals(), {"JsonlTrace": "planact.views.trace", "OpenTelemetry": "planact.views.telemetry"})
