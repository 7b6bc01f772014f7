"""The sources, addresses and quotations in an answer, looked for in the text of what the run was given or found."""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property

from planact.reflection.tracing.contents import Source
from planact.reflection.tracing.spellings import letters_and_digits

_TAG = re.compile(r"[\[【]\s*sources?\s*[:：]([^\]】\n]{1,300})[\]】]", re.IGNORECASE)
_PLACE = re.compile(r"(?i)\b(?:pages?|pp?|slides?|lines?|rows?|offset|section|table|tool|the|and|sources?)\b|#[\w-]+")
_ADDRESS = re.compile(r"\bhttps?://(?:www\.)?([!#-'*-;=?-Z^_a-z~]+)")
_QUOTATION = re.compile(r'"([^"\n]{1,600})"|“([^”\n]{1,600})”')
_SAYS = re.compile(r"(?i)\b(?:says?|said|states?|stated|writes|wrote|reads|notes|noted|quote)\b[^.\"“]{0,30}\Z")
_CITES = re.compile(r"[\s.,]*[\[【]\s*source", re.IGNORECASE)
_OMISSION = re.compile(r"…|\.\.\.|\[[^\]]*\]")
_CODE = re.compile(r"```.*?(?:```|\Z)|`[^`\n]+`", re.DOTALL)
_LEAST_WORDS = 5


class Citations:
    def __init__(self, sources: Sequence[Source]) -> None:
        self._sources = sources

    def not_found(self, text: str) -> Iterator[tuple[str, str]]:
        """Each as it is written, with its kind: "source", "address" or "quotation"."""
        text = _CODE.sub(" ", text)
        for tag in _TAG.finditer(text):
            names = (_PLACE.sub(" ", name) for name in re.split(r"[;,()]| and ", tag[1]))
            if tag[1].strip().lower() != "none" and not all(
                self._has(name) for name in names if re.search(r"[^\W\d]", name)
            ):
                yield tag[1].strip(), "source"
        for address in _ADDRESS.finditer(_TAG.sub(" ", text)):
            if not self._has(address[1].partition("#")[0]):
                yield address[0].rstrip(".,;:!?*"), "address"
        for quoted in _QUOTATION.finditer(text):
            words = quoted[1] or quoted[2]
            is_attributed = _SAYS.search(text[max(quoted.start() - 50, 0) : quoted.start()])
            if not (is_attributed or _CITES.match(text, quoted.end())) or len(words.split()) < _LEAST_WORDS:
                continue
            if not all(map(self._has, _OMISSION.split(words))):
                yield words, "quotation"

    def _has(self, words: str) -> bool:
        return letters_and_digits(words) in self._text

    @cached_property
    def _text(self) -> str:
        """A tool may be cited by its name, and the text that a write sent may be quoted."""
        sent = [Source(source.arguments).text for source in self._sources if source.arguments]
        return letters_and_digits("\n".join([*(f"{each.tool} {each.text}" for each in self._sources), *sent]))
