"""Telling apart the Windows code pages for Latin letters. Any bytes decode in each, so only the spelling can tell."""

import re
from itertools import islice
from typing import NamedTuple

# For each language, a letter beyond ASCII where that language can put it.
_WESTERN = [
    r"[äöüßé]",  # German
    r"[éâêîôçëïœ]|û(?=[tlrmcn]|s?$)|è(?=[^aeiouk]|$)|[àù]$|^à",  # French, Dutch
    r"[áéíóúüñ]|^[¿¡]",  # Spanish
    r"[áéíóúâêôçü]|ã(?=[oesz]|$)|õ(?=e)|^à",  # Portuguese
    r"[àèéìòù]$|[ìù](?=n)",  # Italian
    r"[éíóúçïü·]|[àèò](?![ek])",  # Catalan
    r"[åäöé]",  # Swedish, Finnish
    r"[åéø]|(?<![aeio])æ",  # Danish, Norwegian
    r"[áéíóúöæ]|ý(?![aeiou])|þ(?=.)|(?<=[aeiouyáéíóúýöærgf])ð",  # Icelandic
    r"[äöüõšž]",  # Estonian
    r"[£¥²³]$",  # units
]
_OTHERS = {
    "cp1250": [
        r"[ąćęłńóśźż]",  # Polish
        r"[áčďéěíňóřšťúůýž]",  # Czech
        r"[áäčďéíĺľňóôŕšťúýž]",  # Slovak
        r"[áéíóöőúüű]",  # Hungarian
        r"[čćđšž]",  # Croatian, Slovene
        r"[ăâîşţ]",  # Romanian
    ],
    "cp1254": [r"[çğıöşüâî]"],  # Turkish
    "cp1257": [r"[ąčęėįšųūž]", r"[āčēģīķļņšūž]"],  # Lithuanian, Latvian
}
_WORD = re.compile(rb"[A-Za-z\x80\x81\x83\x86-\x90\x98-\x9f\xa1-\xaa\xac\xaf-\xb3\xb5-\xba\xbc-\xff]{3,30}")
_JUDGED_WORDS = 2000
_MOSTLY = 0.8
_CLEAR_LEAD = 0.05


def likeliest(sample: bytes) -> tuple[str, float]:
    """A code page, and the share of the words with accents that it spells well."""
    accented = (found[0] for found in _WORD.finditer(sample) if not found[0].isascii())
    if not (words := {word for word in islice(accented, _JUDGED_WORDS) if re.search(rb"[A-Za-z]", word)}):
        return "cp1252", 0
    western = _fit(words, "cp1252", _WESTERN).any_language
    fits = {codec: _fit(words, codec, languages) for codec, languages in _OTHERS.items()}
    codec = max(fits, key=fits.__getitem__)
    other = fits[codec]
    # Windows-1252 is by far the commonest, so it keeps every doubtful case.
    clear_lead = other.any_language > western + 1 + _CLEAR_LEAD * len(words)
    if clear_lead or other.one_language > max(western, _MOSTLY * len(words)):
        return codec, other.any_language / len(words)
    return "cp1252", western / len(words)


class _Fit(NamedTuple):
    """How many words are well spelled."""

    one_language: int
    any_language: int


def _fit(words: set[bytes], codec: str, languages: list[str]) -> _Fit:
    decoded = (word.decode(codec, errors="replace").replace("İ", "I") for word in words)
    cased = [word.lower() for word in decoded if word.islower() or word.istitle() or word.replace("ß", "").isupper()]
    spellings = [re.compile(f"(?:[a-z]|{letter})+") for letter in languages]
    verdicts = [[bool(spelling.fullmatch(word)) for word in cased] for spelling in spellings]
    return _Fit(max(map(sum, verdicts)), sum(map(any, zip(*verdicts, strict=True))))
