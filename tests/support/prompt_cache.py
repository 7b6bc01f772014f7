"""A provider's prompt cache, by the rules that OpenAI and Anthropic publish: a prefix is written only at a mark."""

import asyncio
import json

_MARKS = ("cache_control", "prompt_cache_breakpoint")


class PromptCache:
    def __init__(self, shortest=1024):
        self._prefixes, self._shortest = set(), shortest

    async def usage(self, body, *, explicit):
        """A `Turn`'s usage. `explicit` picks OpenAI's rules, by which the end is marked unless the body says no."""
        form = [body.get(name) for name in ("tools", "text", "response_format", "output_config")]
        prefix, ends, marks = json.dumps(form), [], []
        for part in _parts(body):
            ends.append(prefix := prefix + json.dumps({key: part[key] for key in part if key not in _MARKS}))
            marks += [prefix] * any(mark in part for mark in _MARKS)
        if body.get("prompt_cache_options", {}).get("mode") != "explicit" if explicit else "cache_control" in body:
            marks.append(prefix)
        assert len(marks) <= 4
        marks = [mark for mark in marks if len(mark) // 4 >= self._shortest]
        reach = len(marks[-1]) if marks else 0
        read = max((len(end) // 4 for end in ends if end in self._prefixes and len(end) <= reach), default=0)
        await asyncio.sleep(0.02)  # requests that arrive meanwhile miss the cache too
        self._prefixes.update(marks)
        return len(prefix) // 4, 5, read, reach // 4 - read


def _parts(body):
    for message in [{"content": body.get("system")}, *(body.get("messages") or body["input"])]:
        content = message.get("content")
        if isinstance(content, list):
            yield from content
        elif content is not None or "content" not in message:
            yield message
