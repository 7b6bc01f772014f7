"""planact: plan a job as a graph, run its tasks at once on specialists, check the work, and revise.

The names in `__all__`, and those of `planact.roles`, `planact.testing`, `planact.types`, `planact.views`,
`planact.service` and `planact.service.mcp`, are the public interface. All else is internal.
"""

import logging
from typing import TYPE_CHECKING

from planact.core.lazy_imports import exports

if TYPE_CHECKING:
    from planact.api.orchestrator import Orchestrator
    from planact.api.run_handle import Run
    from planact.core.budget import Budget, Limits
    from planact.core.data.files import File
    from planact.core.errors import (
        ConfigError,
        ConflictError,
        NotFoundError,
        OverloadedError,
        PlanactError,
        PlanError,
        StoreError,
        ToolError,
    )
    from planact.core.journal.status import Status
    from planact.core.llm.messages import Usage
    from planact.core.llm.model import Model
    from planact.core.redaction import Redact
    from planact.core.tables.table import Table
    from planact.engine.events.event import Event
    from planact.engine.run.result import Result
    from planact.engine.temporal_config import Temporal
    from planact.memory.settings import Memory
    from planact.models.anthropic.model import AnthropicModel
    from planact.models.openai_model import OpenAIModel
    from planact.planner.plan import Condition, Plan, Task
    from planact.roles.role import Role
    from planact.roles.team import Team
    from planact.roles.tools.context import ToolContext
    from planact.roles.tools.tool import Tool, tool
    from planact.scenario.saving.in_python import load_job, save_job

_HOMES = {
    "api.orchestrator": ["Orchestrator"],
    "api.run_handle": ["Run"],
    "core.budget": ["Budget", "Limits"],
    "core.data.files": ["File"],
    "core.errors": [
        "ConfigError", "ConflictError", "NotFoundError", "OverloadedError", "PlanactError", "PlanError", "StoreError",
        "ToolError",
    ],
    "core.llm.messages": ["Usage"],
    "core.redaction": ["Redact"],
    "core.tables.table": ["Table"],
    "engine.events.event": ["Event"],
    "engine.run.result": ["Result", "Status"],
    "memory.settings": ["Memory"],
    "engine.temporal_config": ["Temporal"],
    "core.llm.model": ["Model"],
    "models.anthropic.model": ["AnthropicModel"],
    "models.openai_model": ["OpenAIModel"],
    "planner.plan": ["Condition", "Plan", "Task"],
    "roles.role": ["Role"],
    "roles.team": ["Team"],
    "roles.tools.context": ["ToolContext"],
    "roles.tools.tool": ["Tool", "tool"],
    "scenario.saving.in_python": ["load_job", "save_job"],
}  # fmt: skip

__all__ = [
    "AnthropicModel", "Budget", "Condition", "ConfigError", "ConflictError", "Event", "File", "Limits", "Memory",
    "Model", "NotFoundError", "OpenAIModel", "Orchestrator", "OverloadedError", "Plan", "PlanError", "PlanactError",
    "Redact", "Result", "Role", "Run", "Status", "StoreError", "Table", "Task", "Team", "Temporal", "Tool",
    "ToolContext", "ToolError", "Usage", "load_job", "save_job", "tool",
]  # fmt: skip

if not TYPE_CHECKING:
    __getattr__ = exports(globals(), {name: f"planact.{home}" for home, names in _HOMES.items() for name in names})

logging.getLogger("planact").addHandler(logging.NullHandler())
