"""Memories in prompts. They come from the run's recorded recall alone, so a resume or a replay sees the same."""

from planact.core.journal import keys
from planact.core.journal.steps import Kind, Steps
from planact.core.llm.prompt_layout import Prompt

_TITLES = {
    "preference": "The user's standing preferences, to honour unless the goal says otherwise",
    "turn": "Earlier in this conversation, oldest first",
    "fact": "Remembered facts, which may be out of date or beside the point",
    "lesson": "Lessons from similar goals",
    "plan": "Plans that succeeded on similar goals",
}
_FOR_PLANNING = ("lesson", "plan")


def remind(page: Prompt, steps: Steps, *, planning: bool = False) -> Prompt:
    """Add what the run recalled, if anything."""
    if step := steps.find(Kind.RECALL, keys.RECALL):
        for kind, title in _TITLES.items():
            if planning or kind not in _FOR_PLANNING:
                contents = [entry["content"] for entry in step.data["memories"] if entry["kind"] == kind]
                page.data(title, {f"{kind} {number}": content for number, content in enumerate(contents, 1)})
    return page
