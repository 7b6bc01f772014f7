"""Bytes as text."""

from typing import NamedTuple

_COMMON = (
    "ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1250", "cp1251", "cp1252", "cp1253",
    "cp1254", "cp1255", "cp1256", "cp1257", "cp874", "gb18030", "big5", "cp932", "euc-jp", "cp949",
)  # fmt: skip


class Decoded(NamedTuple):
    text: str
    notice: str | None  # that the encoding was a guess, which the user and the model should be told


def decode(data: bytes, encoding: str | None = None, errors: str = "strict") -> Decoded:
    """`encoding` is for data that is not Unicode, so that one setting serves a mixed folder. Raises ValueError."""
    import chardet

    found = chardet.detect(
        data, include_encodings=_COMMON, prefer_superset=True, max_bytes=len(data) or 1, compat_names=False
    )["encoding"]
    if found and found.startswith(("utf-16-", "utf-32-")) and data.count(0) < len(data) / 20 + 2 and not encoding:
        found = "utf-8"  # One stray NUL is no sign of a wide encoding, in which every comma and line end has one.
    codec = found if found and found.startswith("utf") else encoding or found or "utf-8"
    try:
        text = data.decode(codec, errors)
    except UnicodeError:
        raise ValueError(f"it is not text in {codec}; save it as UTF-8, or pass encoding=") from None
    if text.count("\0") > len(text) / 20 + 3:
        raise ValueError("it is not text")
    if encoding or codec.startswith("utf") or text.isascii():
        return Decoded(text, None)
    cure = "if letters look wrong, pass encoding= (--encoding on the command line)"
    return Decoded(text, f"it is not Unicode, and its encoding was guessed to be {codec}; {cure}")
