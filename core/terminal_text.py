"""Text from users, models and tools, made safe to show."""

import re

CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
"""What a terminal acts on, what reorders the text around it, and what has no UTF-8 form. Tab and newline are not."""


def inert(text: str) -> str:
    """With every such character spelled out."""
    return CONTROL.sub(lambda match: match[0].encode("unicode_escape").decode(), text.replace("\r\n", "\n"))
