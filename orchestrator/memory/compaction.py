"""Fitting a conversation into a prompt. No model is called, so it costs nothing and always comes out the same."""

from collections.abc import Sequence

from planact.core.data.json import JsonObject, dumps
from planact.core.journal.rows import Recalled
from planact.core.llm.tokens import estimate_tokens, leading, start_of

_OPENING = 2  # the first turns often say what the whole chat is about
_SHORT_TOKENS = 50
_LINE_TOKENS = 5  # for its label in the prompt
EFFECTS = "side effects"


def compacted(turns: Sequence[Recalled], room: int) -> list[Recalled]:
    """Oldest first. The newest turns stay whole, older ones are shortened, and what then does not fit is counted.

    Of the older turns, those with side effects and the opening ones are the last to go, then the user's own words.
    """
    if len(leading(list(turns), room)) == len(turns):
        return list(turns)
    whole = leading(list(reversed(turns)), room // 2)
    kept = {len(turns) - 1 - age: turn for age, turn in enumerate(whole)}
    if not kept:
        kept[len(turns) - 1] = _shortened(turns[-1], room // 2 // len(turns[-1]["content"]))
    room -= sum(map(_size, kept.values()))

    def worth(position: int) -> tuple[bool, bool, bool, int]:
        content = turns[position]["content"]
        return EFFECTS in content, position < _OPENING, "goal" in content or "user" in content, position

    for position in sorted(set(range(len(turns))) - kept.keys(), key=worth, reverse=True):
        short = _shortened(turns[position], _SHORT_TOKENS)
        if (room := room - _size(short)) < 0:
            break
        kept[position] = short
    shown = [kept[position] for position in sorted(kept)]
    if left_out := len(turns) - len(kept):
        note = {"note": f"{left_out:,} older turns or messages are left out, here and there."}
        shown.insert(0, Recalled(id="left out", kind="turn", source=None, content=note))
    return shown


def _shortened(turn: Recalled, tokens: int) -> Recalled:
    parts: JsonObject = turn["content"]
    room = {EFFECTS: tokens * 4}
    content = {name: start_of(part, room.get(name, tokens)) for name, part in parts.items() if name != "results"}
    return {**turn, "content": content}


def _size(turn: Recalled) -> int:
    return estimate_tokens(dumps(turn["content"])) + _LINE_TOKENS
