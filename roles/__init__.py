"""Specialists that work out of the box."""

from typing import TYPE_CHECKING

from planact.core.lazy import exports

if TYPE_CHECKING:
    from planact.roles.builtin.data.analyst import analyst

__all__ = ["analyst"]

__getattr__ = exports(globals(), {"analyst": "planact.roles.builtin.data.analyst"})
