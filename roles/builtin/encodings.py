"""Finding the encoding of text that does not declare one. What cannot be told is refused, never garbled."""

import codecs
import re
from collections.abc import Iterable

from planact.roles.builtin import code_pages

_MARKS = (
    (codecs.BOM_UTF8, "utf-8-sig"),
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_HIGH_RUN = re.compile(rb"[\x80-\xff]+")
_LATIN_RUN = re.compile(rb"[\xa0\xd8-\xff]?[\x80-\xff]")
_UTF8_CHARACTER = re.compile(rb"[\xc2-\xc5][\x80-\xbf]|[\xe2-\xe9][\x80-\xbf]{2}")
_LONGEST_LATIN_RUN = 4
_LAST_KOREAN_LEAD = 0xC8


def detect(chunks: Iterable[bytes], declared: str | None = None) -> str:
    """The codec for a stream. A byte-order mark or valid UTF-8 outranks `declared`. Raises ValueError."""
    utf8 = codecs.getincrementaldecoder("utf-8")()
    seen_utf8 = False
    for position, chunk in enumerate(chunks):
        if position == 0 and (wide := _marked(chunk)):
            return wide
        try:
            seen_utf8 |= not utf8.decode(chunk).isascii()
        except UnicodeDecodeError:
            return declared or _legacy(chunk, seen_utf8)
    if unfinished := utf8.getstate()[0]:
        return declared or _legacy(unfinished, seen_utf8)
    return "utf-8"


def _marked(start: bytes) -> str | None:
    for mark, codec in _MARKS:
        if start.startswith(mark):
            return codec
    even, odd = start[:2000:2].count(0), start[1:2000:2].count(0)
    if max(even, odd) > len(start[:2000]) / 8 and min(even, odd) < max(even, odd) / 8:
        return "utf-16-be" if even > odd else "utf-16-le"
    return None


def _legacy(sample: bytes, after_utf8: bool) -> str:
    runs = _HIGH_RUN.findall(sample)
    if after_utf8 or sum(bool(_UTF8_CHARACTER.match(run)) and _is_utf8(run) for run in runs) > len(runs) / 2:
        raise ValueError("it mixes UTF-8 with another encoding")
    # Latin text has its accents one or two at a time among plain letters; other scripts come in runs.
    latin, well_spelled = code_pages.likeliest(sample)
    if sum(bool(_LATIN_RUN.fullmatch(run)) for run in runs) > len(runs) / 2 and not _is_japanese(sample):
        return latin
    if _is_chinese(sample):
        return "gb18030"
    if well_spelled > 0.9 and max(map(len, runs)) <= _LONGEST_LATIN_RUN and not _is_japanese(sample):
        return latin
    raise ValueError("its encoding is not UTF-8, UTF-16, GBK or a Windows one for Latin letters")


def _is_utf8(data: bytes) -> bool:
    return "\ufffd" not in data.decode(errors="replace")


def _is_japanese(sample: bytes) -> bool:
    return re.search("[\u3041-\u30fa]{3}", sample.decode("cp932", errors="replace")) is not None


def _is_chinese(sample: bytes) -> bool:
    """Whether nearly all of it is GBK's common characters, and not only those that Korean shares codes with."""
    characters = [character for character in sample.decode("gb18030", errors="replace") if not character.isascii()]
    leads = {character: character.encode("gb2312", errors="replace")[0] for character in set(characters)}
    common = sum(0xB0 <= leads[character] <= 0xD7 or 0xA1 <= leads[character] <= 0xA3 for character in characters)
    korean = len(leads) >= 12 and max(leads.values()) <= _LAST_KOREAN_LEAD
    return common >= 0.8 * len(characters) and not korean
