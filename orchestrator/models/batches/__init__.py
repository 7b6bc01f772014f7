"""The Batch APIs of OpenAI and Anthropic. `core/llm/batches.py` describes the interface."""
