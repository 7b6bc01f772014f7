"""LangChain's tools, recognised by their attributes so that LangChain need not be installed."""

from collections.abc import Callable
from typing import Any

from planact.core.data.json import Json, JsonObject
from planact.core.data.schema import without_titles


def adapt(tool: Any) -> tuple[str, str, JsonObject, Callable[..., Any]] | None:
    """Its name, description, schema and a function that calls it. None for anything else."""
    if not (hasattr(tool, "ainvoke") and hasattr(tool, "tool_call_schema")):
        return None
    from langchain_core.utils.function_calling import convert_to_openai_function  # type: ignore[import-not-found, unused-ignore]

    async def call(**arguments: Json) -> Any:
        return await tool.ainvoke(arguments)

    return tool.name, tool.description, without_titles(convert_to_openai_function(tool)["parameters"]), call
