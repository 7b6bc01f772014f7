"""An expression with what is known of its values, and the ways in which one is made fit to add up or to compare."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import date, datetime, timedelta
from decimal import Decimal
from typing import Any, Literal, TypeAlias

from sqlglot import exp

from planact.core.data.json import dumps
from planact.core.errors import ToolError
from planact.core.tables.cells import read
from planact.core.tables.sql.cells import Kind, Stored, is_too_large, stored_number, to_stored
from planact.core.tables.sql.functions import number_of
from planact.core.tables.sql.scopes import Place
from planact.core.tables.types import INTEGER_AS_TEXT, merged, restored

Use: TypeAlias = Literal[
    "as number", "added by SQLite", "ordered", "as date", "compared with date", "compared with blank"
]
"""What a query does with a stored column that may give a wrong figure, depending on the column's values."""

NUMERIC = ("integer", "number", "decimal", "duration", "boolean")
MOMENTS = ("date", "datetime")
VARIES: Any = object()


@dataclass(frozen=True)
class Term:
    node: Any
    kind: Kind = field(default_factory=Kind)
    place: Place | None = None
    """The stored column whose values these are."""
    constant: Any = VARIES
    """The value of a literal or a parameter."""

    @property
    def family(self) -> str:
        return self.kind.family

    @property
    def is_constant(self) -> bool:
        return self.constant is not VARIES

    def changed(self, node: Any, **kind: Any) -> "Term":
        return Term(node, replace(self.kind, **kind), self.place)


def call(name: str, *arguments: Any) -> Any:
    """An argument that is a `str` is text."""
    nodes = [exp.Literal.string(each) if isinstance(each, str) else each for each in arguments]
    return exp.Anonymous(this=name, expressions=nodes)


def one_of(terms: Sequence[Term]) -> Kind:
    """The kind of a value that may be any of these, as in CASE or UNION. A constant adapts to the others."""
    terms = [term for term in terms if term.constant is not None]
    varying = [term for term in terms if not term.is_constant] or terms
    if not terms or any(term.kind.types is None for term in varying):
        return Kind()
    types = merged(*(term.kind.types for term in varying))
    for term in terms:
        fits = term.family == "integer" and Kind(types).family in ("integer", "number", "decimal", "duration")
        if not fits:
            types = merged(types, term.kind.types)
    kinds = [term.kind for term in terms]
    if types == INTEGER_AS_TEXT and len(varying) < len(terms):  # `coalesce(n, 0)` is a figure.
        types = "integer"
    return Kind(
        types,
        has_words=any(kind.has_words for kind in kinds),
        is_utc=any(kind.is_utc for kind in kinds),
        has_json=any(kind.has_json or kind.family in ("list", "object") for kind in kinds),
        places=max(kind.places for kind in kinds),
    )


class Coercions:
    """It collects the query's parameters, and its uses of stored columns."""

    def __init__(self, *, is_wide: bool) -> None:
        self.is_wide = is_wide
        self.found_wide = False
        """Whether some constant does not fit SQLite's own numbers."""
        self.parameters: dict[str, Stored] = {}
        self.uses: dict[tuple[Use, Place], None] = {}

    def bound(self, value: Stored) -> Any:
        """A parameter. SQLite may read a decimal in the text as a slightly different float than Python does."""
        name = f"p{len(self.parameters)}"
        self.parameters[name] = value
        return exp.Placeholder(this=name)

    def note(self, use: Use, term: Term) -> None:
        if term.place:
            self.uses[use, term.place] = None

    def as_number(self, term: Term) -> Term:
        """Its values as numbers, with NULL for a word."""
        if term.family in MOMENTS and not term.is_constant:
            raise ToolError(
                "SQLite would take a date's year for its number. Write julianday(a) - julianday(b) for the days "
                "between two dates, and date(a, '+7 days') to move one."
            )
        if term.family == "unknown":
            self.note("added by SQLite", term)
            return term
        if isinstance(term.constant, str) and (number := number_of(term.constant)) is not None:
            return self.number(number)
        if term.family in NUMERIC and not term.kind.has_words:
            return term
        self.note("as number", term)
        node = call("planact_number" if term.place else "planact_computed_number", term.node)
        return Term(node, replace(term.kind, has_words=False) if term.family in NUMERIC else Kind("number"))

    def number(self, value: int | Decimal) -> Term:
        """A constant."""
        cell = stored_number(value, is_fractional=isinstance(value, Decimal))
        self.found_wide = self.found_wide or is_too_large(cell)
        if isinstance(value, int):
            return Term(self.bound(cell), Kind("integer"), constant=value)
        places = -exponent if isinstance(exponent := value.as_tuple().exponent, int) else 0
        return Term(self.bound(cell), Kind("number", places=max(places, 0)), constant=value)

    def in_order(self, term: Term) -> Term:
        """Its values in a form that SQLite sorts rightly. It is the same term if they already are."""
        if term.family in NUMERIC and self.is_wide:
            return term.changed(call("planact_key", self.as_number(term).node), has_words=False)
        if term.family in NUMERIC:
            return self.as_number(term)
        if term.family in MOMENTS:
            return self.as_moment(term)
        self.note("ordered", term)
        return term

    def as_moment(self, term: Term) -> Term:
        if not term.kind.has_words:
            return term
        self.note("as date", term)
        return term.changed(call("planact_moment", term.node), has_words=False)

    def compared(self, terms: Sequence[Term], *, in_order: bool) -> list[Any]:
        """The nodes of terms that are compared with each other, in forms that compare rightly."""
        guide = next((term for term in terms if not term.is_constant), None)
        if guide is None:  # Two decimals that came as JSON are both text.
            are_numbers = in_order and all(number_of(str(term.constant)) is not None for term in terms)
            terms = [self.as_number(term) for term in terms] if are_numbers else terms
        else:
            terms = [self.like(guide, term, in_order=in_order) if term.is_constant else term for term in terms]
        families = {term.family for term in terms if term.constant is not None}
        if "unknown" in families:
            self._note_native(terms, in_order)
        elif families & set(MOMENTS):
            terms = self._as_moments(terms, families, in_order)
        elif families & set(NUMERIC) and in_order:
            terms = [self.in_order(self.as_number(term)) for term in terms]
        elif families & set(NUMERIC):
            # SQLite itself compares a stored text with a number as a number, but not a text that was worked out.
            terms = [self.as_number(term) if _is_computed_text(term) else term for term in terms]
        elif in_order:
            self._note_native(terms, in_order=not any(term.is_constant for term in terms))
        return [term.node for term in terms]

    def like(self, guide: Term, constant: Term, *, in_order: bool = False) -> Term:
        """A constant as the type of what it is compared with: '9.50' beside amounts, or a day beside times."""
        value, family = constant.constant, guide.family
        if family in NUMERIC and (number := _number_meant(value, family)) is not None:
            is_whole = isinstance(number, int) or (number.is_finite() and number == number.to_integral_value())
            return self.number(int(number) if is_whole and family in ("integer", "boolean") else Decimal(number))
        if family in MOMENTS and isinstance(value, str) and (moment := _moment_meant(value)):
            own = "datetime" if isinstance(moment, datetime) else family
            return Term(self.bound(to_stored(moment, own)), Kind(own), constant=moment)
        if family in MOMENTS and isinstance(value, str) and re.fullmatch(r"[0-9-]{10}T[0-9:]*", value):
            return Term(self.bound(value.replace("T", " ")), constant.kind, constant=value)
        if family == "time" and isinstance(value, str) and re.fullmatch(r"[0-9]{1,2}:[0-9]{2}(:[0-9]{2})?", value):
            parts = [*value.split(":"), "00"][:3]
            return Term(self.bound(":".join(part.zfill(2) for part in parts)), guide.kind, constant=value)
        if family == "text" and guide.place and not in_order and isinstance(value, Decimal):
            return Term(self.bound(str(value)), Kind("text"), constant=str(value))  # 3.10 is not '3.1'.
        if isinstance(value, str) and re.match(r"[0-9]{4}-", value) and family not in MOMENTS:
            self.note("compared with date", guide)
        return constant

    def one_of_list(self, guide: Term, values: list[Any]) -> Any:
        """A subquery that gives a list's values, for IN."""
        cells: list[Any] = values
        value: Any = exp.column("value")
        if guide.family in NUMERIC:
            numbers = (_number_meant(each, guide.family) for each in values)
            cells = [each if number is None else str(number) for each, number in zip(values, numbers, strict=True)]
            value = call("coalesce", call("planact_number", value), exp.column("value"))
        elif guide.family in MOMENTS:
            moments = (isinstance(each, str) and _moment_meant(each) for each in values)
            cells = [to_stored(moment or each, guide.family) for each, moment in zip(values, moments, strict=True)]
        elif guide.family == "text":
            cells = [str(each) if type(each) in (int, float) else each for each in values]
        return exp.Subquery(this=exp.select(value).from_(exp.Table(this=call("json_each", self.bound(dumps(cells))))))

    def _as_moments(self, terms: Sequence[Term], families: set[str], in_order: bool) -> list[Term]:
        """A day counts as its midnight."""
        terms = [self.as_moment(term) if in_order and term.family in MOMENTS else term for term in terms]
        for term in terms:
            if term.family not in MOMENTS:
                self.note("as date", term)
        if "datetime" not in families:
            return terms
        return [term.changed(call("datetime", term.node)) if term.family == "date" else term for term in terms]

    def _note_native(self, terms: Sequence[Term], in_order: bool) -> None:
        if in_order and not any(isinstance(term.constant, str) for term in terms):
            for term in terms:
                self.note("ordered", term)


def _is_computed_text(term: Term) -> bool:
    return term.family == "text" and not term.place and not term.is_constant


def _number_meant(value: Any, family: str) -> int | Decimal | None:
    if not isinstance(value, str):
        return Decimal(repr(value)) if isinstance(value, float) else value if isinstance(value, int | Decimal) else None
    if (number := number_of(value)) is not None:
        return number
    readings = read(value)
    if family == "duration" and isinstance(length := _duration_meant(value), timedelta):
        return Decimal(repr(length.total_seconds()))
    if readings.kind == "number" or (readings.kind, family) == ("boolean", "boolean"):
        return _number_meant(readings.value(), family)
    return None


def _duration_meant(text: str) -> Any:
    return read(text).first if read(text).kind == "duration" else restored(text, "duration")


def _moment_meant(text: str) -> date | None:
    """None for a word, and for the start of a date, such as '2024-01', which compares rightly as text."""
    readings = read(text)
    if readings.kind != "date":
        return None
    if readings.first and readings.second and readings.first != readings.second:
        raise ToolError(f"{text!r} may have the day or the month first. Write a date as YYYY-MM-DD.")
    moment: date = readings.value()
    return moment
