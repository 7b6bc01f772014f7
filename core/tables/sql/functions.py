"""The exact functions that a rewritten query calls. They take a REAL for the decimal that is its shortest spelling.

A word is NULL to all of them.
"""

import re
import sqlite3
from collections.abc import Callable
from decimal import ROUND_HALF_UP, Context, Decimal
from typing import Literal, TypeAlias

from planact.core.tables.sql.cells import Stored, is_too_large, stored_number, to_stored
from planact.core.tables.types import restored

Number: TypeAlias = int | Decimal
Precision: TypeAlias = Literal["whole", "decimal", "float"]
"""How a result is given: as SQLite's integers are, with all of its digits, or as the nearest float."""

LIMBS = 4
"""A window's sum is added up in so many parts, each of which is a small integer."""

_EXACT = Context(prec=5000, traps=[], rounding=ROUND_HALF_UP)
_QUOTIENT = Context(prec=40, traps=[])
_NUMBER = re.compile(r"\s*[-+]?(?:[0-9]{1,4000}|(?P<real>[0-9]*\.?[0-9]+(?:[eE][-+]?[0-9]{1,3})?|Infinity))\s*")
_MOMENT = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}(?: [0-9]{2}:[0-9:.]+)?")
_LIMB_DIGITS = 12
_LIMB_PLACES = 24
_REVERSED_DIGITS = str.maketrans("0123456789", "9876543210")


def number_of(cell: Stored) -> Number | None:
    if type(cell) is float:
        return Decimal(repr(cell))
    if isinstance(cell, bytes):
        cell = cell.decode("latin-1")
    if not isinstance(cell, str):
        return cell  # type: ignore[return-value]
    if not (found := _NUMBER.fullmatch(cell)):
        return None
    return Decimal(cell) if found["real"] else int(cell)


def _divide(left: Number, right: Number) -> Number | None:
    return _QUOTIENT.divide(left, right) if right else None


def _whole_divide(left: Number, right: Number) -> Number | None:
    """Two integers divide as they do in SQLite, with no fraction."""
    if right and isinstance(left, int) and isinstance(right, int):
        return int(_EXACT.divide_int(left, right))
    return _divide(left, right)


_OPERATIONS: dict[str, Callable[[Number, Number], Number | None]] = {
    "+": _EXACT.add,
    "-": _EXACT.subtract,
    "*": _EXACT.multiply,
    "/": _divide,
    "//": _whole_divide,
    "%": lambda left, right: _EXACT.remainder(left, right) if right else None,
    "round": lambda number, places: _EXACT.quantize(number, Decimal(1).scaleb(-min(max(int(places), 0), 100))),
}


class Functions:
    """Those of one query's connection, with what they noticed."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self.went_wide = False
        """Whether some number did not fit SQLite's own, which then cannot put it in order."""
        self.word: str | None = None
        """The first text that was NULL to arithmetic, outside a stored column."""
        scalars: dict[str, Callable[..., Stored]] = {
            "number": self._number,
            "computed_number": self._computed_number,
            "calculate": self._calculate,
            "abs": self._abs,
            "from_json": self._from_json,
            "from_limbs": self._from_limbs,
            "limb": _limb,
            "moment": _moment,
            "key": _key,
            "from_key": self._from_key,
        }
        for name, function in scalars.items():
            connection.create_function(f"planact_{name}", -1, function, deterministic=True)
        for precision in ("whole", "decimal", "float"):
            connection.create_aggregate(f"planact_sum_{precision}", 1, self._sum(precision))

    def _given(self, number: Number | None, precision: Precision, *, is_whole: bool) -> Stored:
        """`is_whole` says that it was made of integers only, and so is one to SQLite."""
        if number is None or (isinstance(number, Decimal) and number.is_nan()):
            return None
        if precision != "decimal" and not is_whole:
            return float(number)
        cell = stored_number(number, is_fractional=precision == "decimal")
        self.went_wide = self.went_wide or is_too_large(cell)
        return cell

    def _number(self, cell: Stored) -> Stored:
        if not isinstance(cell, str):
            return cell
        number = number_of(cell)
        return self._given(number, "decimal" if isinstance(number, Decimal) else "whole", is_whole=True)

    def _computed_number(self, cell: Stored) -> Stored:
        number = self._number(cell)
        if number is None and isinstance(cell, str) and cell.strip() and self.word is None:
            self.word = cell
        return number

    def _calculate(self, operator: str, precision: Precision, first: Stored, second: Stored) -> Stored:
        left, right = number_of(first), number_of(second)
        if left is None or right is None:
            return None
        is_whole = isinstance(left, int) and isinstance(right, int) and operator not in ("/", "round")
        return self._given(_OPERATIONS[operator](left, right), precision, is_whole=is_whole)

    def _abs(self, cell: Stored) -> Stored:
        return cell.lstrip(b"-") if isinstance(cell, bytes) else abs(cell) if isinstance(cell, int | float) else None

    def _from_json(self, cell: Stored, family: str) -> Stored:
        stored = to_stored(restored(cell, family), family)
        self.went_wide = self.went_wide or isinstance(stored, bytes)
        return stored

    def _from_limbs(self, precision: Precision, *limbs: int | None) -> Stored:
        if limbs[0] is None:
            return None
        scaled = sum((limb or 0) * 10 ** (_LIMB_DIGITS * place) for place, limb in enumerate(limbs))
        return self._given(_EXACT.scaleb(scaled, -_LIMB_PLACES), precision, is_whole=precision == "whole")

    def _from_key(self, key: str | None, precision: Precision) -> Stored:
        number = None if key is None else number_of(key.partition("|")[2])
        return self._given(number, precision, is_whole=isinstance(number, int))

    def _sum(self, precision: Precision) -> type:
        given = self._given

        class Sum:
            def __init__(self) -> None:
                self._total: Number | None = None

            def step(self, cell: Stored) -> None:
                if (number := number_of(cell)) is None:
                    return
                total = self._total or 0
                are_whole = isinstance(number, int) and isinstance(total, int)
                self._total = total + number if are_whole else _EXACT.add(total, number)

            def finalize(self) -> Stored:
                return given(self._total, precision, is_whole=isinstance(self._total, int))

        return Sum


def _limb(cell: Stored, place: int) -> int | None:
    """Python's own window functions crash the process on an empty frame, so SQLite adds up these parts instead."""
    if (number := number_of(cell)) is None:
        return None
    above: int = int(_EXACT.scaleb(number, _LIMB_PLACES)) // 10 ** (_LIMB_DIGITS * place)
    return above if place == LIMBS - 1 else int(above % 10**_LIMB_DIGITS)


def _moment(cell: Stored) -> Stored:
    return cell if isinstance(cell, str) and _MOMENT.fullmatch(cell) else None


def _key(cell: Stored) -> str | None:
    """Text that sorts as the number does: its sign, its magnitude and its digits, and then the number itself."""
    if (found := number_of(cell)) is None:
        return None
    number = _EXACT.normalize(found)
    if not number:
        return "1|0"
    magnitude = 99_999 if number.is_infinite() else number.adjusted() + 50_000
    digits = f"{magnitude:05}" + "".join(map(str, number.as_tuple().digits))
    # The closing marks put 1.2 before 1.25, and -1.25 before -1.2.
    order = f"2{digits} " if number > 0 else f"0{digits.translate(_REVERSED_DIGITS)}~"
    return f"{order}|{number:f}"
