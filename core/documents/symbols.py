"""Characters of the fonts Symbol and Wingdings, which files store by their place in the font and not by their meaning.

Without these tables, "5 μg" would read as "5 g", and a ticked box as nothing.
"""

import string

_PRIVATE_USE = 0xF000  # Office adds this to a character's place

_SYMBOL = {
    **{ord(mark): mark for mark in string.digits + " !#%&()+,./:;<=>?[]_{|}"},
    **dict(zip(map(ord, string.ascii_lowercase), "αβχδεφγηιϕκλμνοπθρστυϖωξψζ", strict=True)),
    **dict(zip(map(ord, string.ascii_uppercase), "ΑΒΧΔΕΦΓΗΙϑΚΛΜΝΟΠΘΡΣΤΥςΩΞΨΖ", strict=True)),
    0x2A: "*", 0x2D: "-", 0xA2: "′", 0xA3: "≤", 0xA5: "∞", 0xAC: "←", 0xAE: "→", 0xB0: "°", 0xB1: "±", 0xB3: "≥",
    0xB4: "×", 0xB7: "•", 0xB8: "÷", 0xB9: "≠", 0xBB: "≈", 0xD2: "®", 0xD3: "©", 0xD4: "™", 0xD6: "√", 0xE5: "∑",
}  # fmt: skip
_WINGDINGS = {
    0x20: " ", 0x6C: "●", 0x6E: "■", 0x6F: "☐", 0x70: "☐", 0x71: "☐", 0x72: "☐", 0x78: "☒", 0xA1: "○", 0xA7: "▪",
    0xA8: "☐", 0xD8: "➢", 0xE0: "→", 0xFB: "✗", 0xFC: "✓", 0xFD: "☒", 0xFE: "☑",
}  # fmt: skip
_WINGDINGS_2 = {0x20: " ", 0x2A: "☐", 0x4F: "✗", 0x50: "✓", 0x51: "☒", 0x52: "☑", 0x53: "☒", 0x54: "☒", 0xA3: "☐"}
_FONTS = {"wingdings2": _WINGDINGS_2, "wingdings3": {}, "wingdings": _WINGDINGS, "symbol": _SYMBOL}


def is_private(character: str) -> bool:
    return _PRIVATE_USE <= ord(character) <= _PRIVATE_USE + 0xFF


def symbol(font: str, character: str) -> str | None:
    """What a character looks like in this font, or None if the font is no symbol font that is known here."""
    family = font.rpartition("+")[2].replace(" ", "").lower()  # a PDF names a font's subset "ABCDEF+Wingdings"
    for name, table in _FONTS.items():
        if family.startswith(name):
            return table.get(ord(character) - _PRIVATE_USE if is_private(character) else ord(character))
    return None


def box(ticked: bool) -> str:
    return "☒" if ticked else "☐"
