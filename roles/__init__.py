"""Specialists that work out of the box, and what they can be given."""

from typing import TYPE_CHECKING

from planact.core.lazy_imports import exports

if TYPE_CHECKING:
    from planact.models.embedders import OpenAIEmbedder
    from planact.roles.builtin.code.coder import coder
    from planact.roles.builtin.data.analyst import analyst
    from planact.roles.builtin.mcp.servers import mcp_server, mcp_servers
    from planact.roles.builtin.research.providers import SearXNG, Tavily
    from planact.roles.builtin.research.researcher import researcher
    from planact.roles.builtin.writing.writer import writer
    from planact.roles.retrieval.embedders import Embedder, LocalEmbedder

__all__ = [
    "Embedder",
    "LocalEmbedder",
    "OpenAIEmbedder",
    "SearXNG",
    "Tavily",
    "analyst",
    "coder",
    "mcp_server",
    "mcp_servers",
    "researcher",
    "writer",
]

__getattr__ = exports(
    globals(),
    {
        "analyst": "planact.roles.builtin.data.analyst",
        "coder": "planact.roles.builtin.code.coder",
        "researcher": "planact.roles.builtin.research.researcher",
        "writer": "planact.roles.builtin.writing.writer",
        **dict.fromkeys(("mcp_server", "mcp_servers"), "planact.roles.builtin.mcp.servers"),
        **dict.fromkeys(("SearXNG", "Tavily"), "planact.roles.builtin.research.providers"),
        **dict.fromkeys(("Embedder", "LocalEmbedder"), "planact.roles.retrieval.embedders"),
        "OpenAIEmbedder": "planact.models.embedders",
    },
)
