"""LangChain's tools, recognised by their attributes so that LangChain need not be installed."""

from collections.abc import Callable
from typing import Any

from planact.core.data.json import Json, JsonObject
from planact.core.data.schema import without_titles
from planact.core.errors import ConfigError, ToolError


def adapt(tool: Any) -> tuple[str, str, JsonObject, Callable[..., Any]] | None:
    """Its name, description, schema and a function that calls it. None for anything else."""
    if not (hasattr(tool, "ainvoke") and hasattr(tool, "tool_call_schema")):
        return None
    from langchain_core.tools import ToolException  # type: ignore[import-not-found, unused-ignore]
    from langchain_core.utils.function_calling import convert_to_openai_function  # type: ignore[import-not-found, unused-ignore]

    schema = without_titles(convert_to_openai_function(tool)["parameters"])
    shown = getattr(tool.tool_call_schema, "model_fields", {})
    for name, field in getattr(tool.args_schema, "model_fields", {}).items():
        if field.is_required() and name not in shown:
            raise ConfigError(
                f"Tool {tool.name!r}: only LangChain's own agents inject `{name}`. "
                "Write a function that calls the tool with it, and pass that."
            )

    async def call(**arguments: Json) -> Any:
        try:
            return await tool.ainvoke(arguments)
        except ToolException as error:
            raise ToolError(str(error)) from error

    return tool.name, tool.description, schema, call
