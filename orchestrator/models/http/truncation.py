"""What a server left out without saying so, told from the size that it reports for the prompt."""

import re
from collections.abc import Iterable

from planact.core.data.json import dumps
from planact.models.http.wire_request import WireRequest

# Tokenizers split text about here before they look anything up, so a text has about this many tokens or more.
_PIECE = re.compile(r"[A-Za-z]+|[0-9]{1,3}|[!-/:-@\[-`{-~]+|[^\x00-\x7f]{1,3}")
_WORD = re.compile(r"[A-Za-z]+|[^\x00-\x7f]{1,3}")
_FRAMING = 4  # the least that a chat template adds to a message
_SMALLEST_CUT = 500  # no window is this small: a lower count is a placeholder, not a measurement
_LARGEST_PLACEHOLDER = 1000
_USUAL_WINDOWS = [2**power for power in range(11, 19)]


def is_placeholder(usage: tuple[int, int], earlier: tuple[int, int] | None) -> bool:
    """Whether (in, out) looks made up, as by a mock: absent, small and round, or that of an earlier reply."""
    prompt, output = usage
    return not prompt or usage == earlier or (prompt <= _LARGEST_PLACEHOLDER and prompt % 5 == output % 5 == 0)


def is_uncut(reported: int, payload_bytes: int) -> bool:
    """Whether the count cannot be that of a full window."""
    return reported < _SMALLEST_CUT or reported > payload_bytes


def dropped_tools(sent: WireRequest, reported: int) -> bool:
    """Whether the count accounts for the messages, but leaves no room for the tools."""
    messages = _fewest_tokens(_texts(sent))
    tools = sum(
        len(_WORD.findall(dumps([name, tool.description, tool.parameters]))) for name, tool in sent.tools.items()
    )
    return 0.9 * messages <= reported < messages + _FRAMING * len(sent.messages) + 0.9 * tools


def cut_prompt(sent: WireRequest, reported: int) -> bool:
    if reported < _SMALLEST_CUT or len(sent.payload) < 5 * reported:  # the usual case, settled without counting
        return False
    return reported < 0.75 * _fewest_tokens(_texts(sent))


def cut_by_ollama(sent: WireRequest, reported: int, window: int | None) -> int | None:
    """Ollama's window, if the count shows that it cut the prompt, even one of digits, whose size is hard to guess.

    It keeps half the window and two tokens more, as of late, or the whole window. It also drops whole messages.
    """
    size = sum(message.tokens for message in sent.messages) + sum(tool.tokens for tool in sent.tools.values())
    for limit in [window] if window else _USUAL_WINDOWS:
        if size > limit:
            is_short = reported < 0.9 * _fewest_tokens(_texts(sent))
            if 0 <= reported - limit // 2 <= 4 or 0 <= limit - reported <= 1 or (window and is_short):
                return limit
    return None


def _texts(sent: WireRequest) -> Iterable[str]:
    return (message.content for message in sent.messages)


def _fewest_tokens(texts: Iterable[str]) -> int:
    return sum(_PIECE.subn("", text)[1] for text in texts)
