"""Knowing a redacted value again in another process, without storing it.

A record keeps a keyed fingerprint of each value that it lost. The key is not in the database, or else a short value
such as a PIN could be found by trying them all.
"""

import hashlib
import logging
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property, lru_cache

logger = logging.getLogger("planact")

SHORTEST = 4  # replacing anything shorter would garble unrelated text


class Fingerprints:
    def __init__(self, key: Callable[[], bytes]) -> None:
        self._read_key = key
        # By the fingerprint of a value's first characters, and then by its length, so that one pass finds them all.
        self._sought: defaultdict[str, defaultdict[int, set[str]]] = defaultdict(lambda: defaultdict(set))
        self._of_start = lru_cache(maxsize=65_536)(self._keyed)
        self._warned = False

    def __bool__(self) -> bool:
        return bool(self._sought)

    def of(self, value: str) -> str:
        return f"{self._key_id}.{self._keyed(value[:SHORTEST])}.{len(value)}.{self._keyed(value)}"

    def seek(self, fingerprints: Iterable[str]) -> None:
        for fingerprint in fingerprints:
            key_id, start, length, whole = fingerprint.split(".")
            if key_id == self._key_id:
                self._sought[start][int(length)].add(whole)
            elif not self._warned:
                self._warned = True
                logger.warning(
                    "This run has redacted values that were learnt on another machine, and they will be stored if "
                    "they turn up outside their fields. Give every machine the same PLANACT_SECRET."
                )

    def found_in(self, text: str) -> Iterator[str]:
        for position, lengths in self._starts_in(text):
            for length, wholes in lengths.items():
                if self._keyed(candidate := text[position : position + length]) in wholes:
                    yield candidate

    def unfinished_from(self, text: str) -> int:
        """Where a value may have begun, if the text is still to go on."""
        begun = (position for position, lengths in self._starts_in(text) if position + max(lengths) > len(text))
        return next(begun, max(len(text) - SHORTEST + 1, 0))

    def _starts_in(self, text: str) -> Iterator[tuple[int, dict[int, set[str]]]]:
        for position in range(len(text) - SHORTEST + 1):
            if lengths := self._sought.get(self._of_start(text[position : position + SHORTEST])):
                yield position, lengths

    def _keyed(self, text: str) -> str:
        return hashlib.blake2b(text.encode(errors="replace"), key=self._key, digest_size=6).hexdigest()

    @cached_property
    def _key(self) -> bytes:
        return hashlib.sha256(self._read_key()).digest()

    @cached_property
    def _key_id(self) -> str:
        return self._keyed("")[:6]
