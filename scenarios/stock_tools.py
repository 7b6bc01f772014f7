"""The Python behind stocks.yaml: a real tool, the answer's type, and a check of one's own."""

import statistics
from itertools import pairwise

from pydantic import BaseModel

from planact import Result, tool


class Comparison(BaseModel):
    steadier: str
    why: str


@tool(effect="read")
def summarise(prices: list[float]) -> dict[str, float]:
    """The mean of some closing prices, and the standard deviation of their daily returns in percent.

    Args:
        prices: Oldest first; at least three.
    """
    returns = [100 * (later / earlier - 1) for earlier, later in pairwise(prices)]
    return {"mean": statistics.fmean(prices), "volatility": statistics.stdev(returns)}


def names_the_steadier(answer: Comparison, result: Result) -> None:
    volatility = {symbol: result.tasks[f"{symbol.lower()}_figures"].output["volatility"] for symbol in ("ACME", "BOLT")}
    assert volatility[answer.steadier] == min(volatility.values()), f"the volatilities are {volatility}"
