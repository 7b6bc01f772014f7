"""Token counts and costs, in the spellings of OpenAI's two protocols and of the servers that copy them."""

import math
from dataclasses import replace

from planact.core.data.json import JsonObject
from planact.core.llm.messages import Reply
from planact.models.lenient_json import as_object, count

_TICKS_PER_DOLLAR = 1e10


def read_usage(completion: JsonObject) -> Reply:
    usage = as_object(completion.get("usage") or as_object(completion.get("x_groq")).get("usage"))
    prompt = count(usage, "prompt_tokens", "input_tokens")
    output = count(usage, "completion_tokens", "output_tokens")
    total = count(usage, "total_tokens")
    if total and prompt and total > prompt + (output or 0):
        output = total - prompt  # Gemini counts reasoning in the total alone
    elif total and output and not prompt and total > output:
        prompt = total - output
    details = usage.get("prompt_tokens_details") or usage.get("input_tokens_details")
    cached = count(details, "cached_tokens")
    cached = cached or count(usage, "prompt_cache_hit_tokens", "cached_tokens", "num_cached_tokens") or 0
    written = count(details, "cache_write_tokens") or count(usage, "cache_creation_input_tokens") or 0
    if not prompt:
        cached = written = 0
    elif cached + written > prompt:  # some gateways count only what the cache missed
        prompt += cached + written
    usd = reported_cost(usage)
    return Reply(input_tokens=prompt, output_tokens=output, cached_tokens=cached, cache_write_tokens=written, usd=usd)


def counted(reply: Reply, counts: Reply) -> Reply:
    return replace(
        reply,
        input_tokens=counts.input_tokens,
        output_tokens=counts.output_tokens,
        cached_tokens=counts.cached_tokens,
        cache_write_tokens=counts.cache_write_tokens,
        usd=counts.usd,
    )


def reported_cost(usage: JsonObject) -> float | None:
    """In dollars. Gateways know better than a price list which provider served a request, and with which extras."""
    cost = usage.get("cost", usage.get("estimated_cost"))
    usd = _amount(cost.get("total_cost") if isinstance(cost, dict) else cost)
    if usage.get("is_byok"):  # OpenRouter's figure is then only its fee
        usd += _amount(as_object(usage.get("cost_details")).get("upstream_inference_cost"))
    return usd or _amount(usage.get("cost_in_usd_ticks")) / _TICKS_PER_DOLLAR or None


def _amount(value: object) -> float:
    return value if isinstance(value, int | float) and 0 < value < math.inf else 0
