"""The rewriting of operators and functions that work with numbers."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any

from sqlglot import exp

from planact.core.tables.sql.cells import Kind
from planact.core.tables.sql.functions import LIMBS, Precision
from planact.core.tables.sql.terms import NUMERIC, Coercions, Term, call, one_of
from planact.core.tables.types import INTEGER_AS_TEXT

_WHOLE = ("integer", "boolean")


@dataclass
class Call:
    """A call of one of SQLite's functions."""

    coercions: Coercions
    node: Any
    """With its FILTER and its OVER."""
    function: Any
    holder: Any
    """What has the arguments: the function, or its DISTINCT."""
    arguments: list[Term]

    def set_arguments(self, nodes: list[Any]) -> None:
        self.holder.set("expressions", nodes)

    def of(self, name: str, argument: Any) -> Any:
        """A copy, which calls another function over the same rows."""
        self.function.set("this", name)
        self.set_arguments([argument])
        return self.node.copy()


def _precision(kind: Kind) -> Precision:
    return "whole" if kind.family in _WHOLE else "decimal" if kind.family == "decimal" else "float"


def calculated(coercions: Coercions, node: Any, operator: str, left: Term, right: Term) -> Term:
    left, right = coercions.as_number(left), coercions.as_number(right)
    kind = _kind_of_result(operator, left, right)
    # SQLite's own integers are exact, but for a product, which turns into a float without a word if it is too large.
    is_exact_already = kind.family == "integer" and operator != "*" and not coercions.is_wide
    if kind.types is None or is_exact_already or (operator == "%" and kind.family == "number"):
        node.set("this", left.node)
        node.set("expression", right.node)
        return Term(node, kind)
    if operator == "/" and not {left.family, right.family} & {"decimal", "duration"}:
        operator = "//"
    return Term(call("planact_calculate", operator, _precision(kind), left.node, right.node), kind)


def _kind_of_result(operator: str, left: Term, right: Term) -> Kind:
    families = {left.family, right.family}
    if "unknown" in families:
        return Kind()
    if families <= set(_WHOLE):
        return Kind("integer")
    if "duration" in families:  # `sum(took) / 3600` is a number of hours, and no duration.
        return Kind("duration" if operator in "+-" else "number")
    has_floats = any(term.family == "number" and not term.is_constant for term in (left, right))
    if operator == "/" or has_floats or "decimal" not in families:
        return Kind("number")
    return Kind("decimal", places=max(term.kind.places for term in (left, right) if term.family == "decimal"))


def negated(coercions: Coercions, node: Any, term: Term) -> Term:
    term = coercions.as_number(term)
    if isinstance(term.constant, Decimal) or (isinstance(term.constant, int) and abs(term.constant) >= 2**63):
        return coercions.number(term.constant.copy_negate() if isinstance(term.constant, Decimal) else -term.constant)
    kind = replace(term.kind, types="integer") if term.family == "boolean" else term.kind
    if coercions.is_wide and term.family in NUMERIC and not term.is_constant:
        return Term(call("planact_calculate", "-", _precision(kind), exp.Literal.number(0), term.node), kind)
    node.set("this", term.node)
    return Term(node, kind, constant=-term.constant) if isinstance(term.constant, int) else Term(node, kind)


def _sum(found: Call) -> Term:
    """It also serves `total` and `avg`."""
    name = found.function.name.lower()
    term = found.coercions.as_number(found.arguments[0])
    found.set_arguments([term.node, *(argument.node for argument in found.arguments[1:])])
    if term.family == "unknown" or len(found.arguments) > 1:
        return Term(found.node)
    kind = Kind("integer" if term.family in _WHOLE else term.family, places=term.kind.places)
    if kind.family == "integer" and not found.coercions.is_wide:
        return Term(found.node, kind if name == "sum" else Kind("number"))
    total = _exact_sum(found, term.node, _precision(kind))
    if name == "avg":
        mean = call("planact_calculate", "/", "float", total, found.of("count", term.node))
        return Term(mean, Kind("duration" if kind.family == "duration" else "number"))
    return Term(call("coalesce", total, exp.Literal.number("0.0")) if name == "total" else total, kind)


def _exact_sum(found: Call, argument: Any, precision: Precision) -> Any:
    if not isinstance(found.node, exp.Window):
        return found.of(f"planact_sum_{precision}", argument)
    limbs = (found.of("sum", call("planact_limb", argument, exp.Literal.number(place))) for place in range(LIMBS))
    return call("planact_from_limbs", precision, *limbs)


def _extreme(found: Call) -> Term:
    """`min` or `max`, of a column or of several values."""
    arguments = found.arguments
    if len(arguments) == 1:
        nodes, kind = [found.coercions.in_order(arguments[0]).node], arguments[0].kind
    else:
        nodes, kind = found.coercions.compared(arguments, in_order=True), one_of(arguments)
    found.set_arguments(nodes)
    node = found.node
    if kind.types == INTEGER_AS_TEXT:
        kind = replace(kind, types="integer")
    if any(isinstance(each, exp.Anonymous) and each.name == "planact_key" for each in nodes):
        node = call("planact_from_key", node, _precision(kind))
    return Term(node, replace(kind, has_words=False), arguments[0].place if len(arguments) == 1 else None)


def _abs(found: Call) -> Term:
    term = found.coercions.as_number(found.arguments[0])
    found.set_arguments([term.node, *(argument.node for argument in found.arguments[1:])])
    if found.coercions.is_wide and term.family in NUMERIC:
        found.function.set("this", "planact_abs")
    return Term(found.node, term.kind)


def _round(found: Call) -> Term:
    term, *places = found.arguments
    term = found.coercions.as_number(term)
    if term.family not in ("decimal", "number") or len(places) > 1:
        found.set_arguments([term.node, *(each.node for each in places)])
        return Term(found.node, Kind(term.kind.types and "number"))
    digits = places[0] if places else Term(exp.Literal.number(0), constant=0)
    kind = Kind(term.family, places=min(max(digits.constant, 0), 99) if isinstance(digits.constant, int) else 0)
    return Term(call("planact_calculate", "round", _precision(kind), term.node, digits.node), kind)


FUNCTIONS: dict[str, Callable[[Call], Term]] = {
    "sum": _sum,
    "total": _sum,
    "avg": _sum,
    "min": _extreme,
    "max": _extreme,
    "abs": _abs,
    "round": _round,
}
