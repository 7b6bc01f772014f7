"""The switch that turns memory on, and the tool by which agents add to it."""

from dataclasses import dataclass

from planact.core.errors import ConfigError, ToolError
from planact.roles.retrieval.embedders import Embedder, check_embedder
from planact.roles.tools.tool import Tool, tool

FACT_CHARACTERS = 1_000


# It only leaves the fact in the journal, from which the run's end takes it with the marks of what its caller had read.
@tool(effect="read", trusted=True, harmless=True)
async def remember_fact(fact: str) -> dict[str, str]:
    """Keep a lasting fact about the user or their work, for their later goals.

    Args:
        fact: One or two sentences that make sense on their own, of at most 1,000 characters.
    """
    if not 0 < len(fact.strip()) <= FACT_CHARACTERS:
        raise ToolError(f"A fact has 1 to {FACT_CHARACTERS:,} characters, and this has {len(fact.strip()):,}.")
    return {"remembered": fact.strip()}


@dataclass(frozen=True, kw_only=True)
class Memory:
    """Lets runs build on earlier runs of the same `caller`. It is kept in the orchestrator's database."""

    embedder: Embedder | None = None
    """Searches by meaning as well as by words."""
    learn: bool = True
    """Keep lessons and successful plans, and offer them to the coordinator on similar goals."""
    shared: bool = False
    """Let runs go without a `caller`. They all have one memory, so this is for a program with a single user."""

    def __post_init__(self) -> None:
        check_embedder(self.embedder)

    def expect_caller(self, caller: str | None) -> None:
        if caller is None and not self.shared:
            raise ConfigError(
                "Memory is on, so say whose it is: pass caller=… or --caller. If all who leave that out may see "
                "each other's memories, write Memory(shared=True)."
            )

    @property
    def tool(self) -> Tool:
        """`remember_fact`, for the roles that may save facts. It can never pin a preference."""
        return remember_fact
