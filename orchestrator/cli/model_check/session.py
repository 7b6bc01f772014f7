"""The runs of one check of a model: they share a budget, and every exchange with the endpoint is kept."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Unpack

from planact.api.orchestrator import Orchestrator
from planact.api.run_options import RunOptions
from planact.core.budget import Budget
from planact.core.data.json import JsonObject
from planact.core.llm.messages import Usage
from planact.core.llm.model import Model
from planact.engine.events.event import Event
from planact.engine.run.result import Result
from planact.models.http.model import HttpModel
from planact.roles.role import Role

_MOST_TOKENS = 100_000
_MOST_CALLS = 12  # for one run
_REPLY_TOKENS, _REASONED_REPLY_TOKENS = 2_048, 4_096


@dataclass(frozen=True)
class Finding:
    outcome: Literal["works", "fails", "not tried"]
    detail: str
    cure: str = ""


class OutOfBudget(Exception):
    pass


class Session:
    def __init__(self, model: Model, usd: float) -> None:
        """The model is given a short limit on its replies and a single retry, so that a check is cheap and quick."""
        self.model, self._usd = model, usd
        self.spent = Usage()
        self.events: list[Event] = []
        """Of the latest run."""
        self.exchanges: list[JsonObject] = []
        reasons = model.usual_output_tokens > 16_384
        model.max_output_tokens = model.max_output_tokens or (_REASONED_REPLY_TOKENS if reasons else _REPLY_TOKENS)
        model.retries, model.fallbacks = min(model.retries, 1), ()
        if isinstance(model, HttpModel):
            model.on_exchange = self.exchanges.append

    @property
    def is_priced(self) -> bool:
        return self.model.cost(Usage(1, 1)) is not None

    @property
    def replies(self) -> list[JsonObject]:
        """Of the latest run, as they are recorded."""
        return [event.data["reply"] for event in self.events if event.kind == "model"]

    async def run(self, goal: str, roles: Sequence[Role] = (), **options: Unpack[RunOptions]) -> Result:
        """A run that leaves nothing on disk. Raises OutOfBudget."""
        usd = max(self._usd - (self.spent.usd or 0), 0) if self.is_priced else None
        options["budget"] = Budget(
            tokens=max(_MOST_TOKENS - self.spent.total_tokens, 0), usd=usd, model_calls=_MOST_CALLS
        )
        options["reflect"] = False
        orchestrator = Orchestrator(self.model, roles, db=":memory:", concurrency=1)
        async with orchestrator, orchestrator.start(goal, **options) as run:
            self.events = [event async for event in run]
            result = await run.result()
        self.spent += result.usage
        if result.status == "over_budget" and result.usage.model_calls < _MOST_CALLS:
            raise OutOfBudget
        return result
