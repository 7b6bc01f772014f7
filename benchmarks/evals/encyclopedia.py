"""The Wikipedia paragraphs of all the multi-hop questions, as one encyclopedia."""

import json
import os
from difflib import get_close_matches
from functools import cache
from pathlib import Path

from planact import ToolError, tool


@cache
def _articles() -> dict[str, str]:
    with Path(os.environ["PLANACT_TEST_DATA"], "multihop", "questions.jsonl").open(encoding="utf-8") as lines:
        paragraphs = [paragraph for line in lines for paragraph in json.loads(line)["context"]]
    return {title.casefold(): " ".join(sentences) for title, sentences in paragraphs}


@tool(effect="read")
def look_up(title: str) -> str:
    """Read the encyclopedia's article on a person, a work or a place.

    Args:
        title: The article's title.
    """
    if article := _articles().get(title.casefold()):
        return article
    raise ToolError(f"There is no such article. The nearest are {get_close_matches(title.casefold(), _articles())}.")
