"""The model names that planact's messages suggest. When a provider retires a model, change it here.

A test holds the README and the manual to these names.
"""

CURRENT = {
    "openai": "gpt-6.1-terra",
    "anthropic": "claude-sonnet-5-5",
    "gemini": "gemini-3.8-flash",
    "deepseek": "deepseek-flash",
    "ollama": "qwen3",
}
"""By provider."""

EXAMPLE = CURRENT["openai"]

RETIRED = {
    **dict.fromkeys(("gpt-5", "gpt-5-mini", "gpt-5-nano"), ("openai", "2026-12-11")),
    "deepseek-chat": ("deepseek", "2026-07-24"),
}
"""Each with its provider, and the day on which that provider stopped serving it."""
