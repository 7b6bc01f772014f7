"""A query's tree, rewritten by the types of what it uses, so that SQLite gives the right figures.

| the query has                  | it becomes                                                                   |
|--------------------------------|------------------------------------------------------------------------------|
| `price * 2`, `sum(price)`      | calls of exact functions                                                     |
| `max(cost)` with a word in it  | `max(planact_number(cost))`, in which the word is NULL                       |
| `at > '2026-01-31T12:00Z'`     | a comparison with that time as it is stored                                  |
| `ORDER BY wei`, a wide column  | `ORDER BY planact_key(wei)`                                                  |

An expression of which nothing is known, such as a column of a user's own database, is left as it is.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime
from decimal import Decimal
from typing import Any

from sqlglot import exp

from planact.core.data.json import Json, dumps
from planact.core.tables.sql import arithmetic
from planact.core.tables.sql.cells import Kind, Stored, is_too_large
from planact.core.tables.sql.functions import number_of
from planact.core.tables.sql.parsing import text_of
from planact.core.tables.sql.scopes import Field, Place
from planact.core.tables.sql.terms import MOMENTS, NUMERIC, Coercions, Term, Use, call, one_of
from planact.core.tables.types import Types, entry_types, family, name_of, types_at

_OPERATORS = {exp.Add: "+", exp.Sub: "-", exp.Mul: "*", exp.Div: "/", exp.Mod: "%"}
_ORDERINGS = (exp.GT, exp.GTE, exp.LT, exp.LTE)
_EQUALITIES = (exp.EQ, exp.NEQ, exp.NullSafeEQ, exp.NullSafeNEQ)
_RESULTS = {
    "integer": "count length instr unicode sign row_number rank dense_rank ntile json_array_length",
    "text": "lower upper trim ltrim rtrim substr substring replace printf format group_concat string_agg concat char "
    "hex quote typeof strftime time",
    "date": "date",
    "datetime": "datetime",
}
_RESULT_OF = {function: result for result, functions in _RESULTS.items() for function in functions.split()}
_DATE_ARGUMENT = {"date": 0, "datetime": 0, "julianday": 0, "unixepoch": 0, "strftime": 1}
_MATHEMATICS = (
    "sqrt",
    "pow",
    "power",
    "ln",
    "log",
    "log2",
    "log10",
    "exp",
    "floor",
    "ceil",
    "ceiling",
    "trunc",
    "sign",
)
_AS_FIRST_ARGUMENT = ("lag", "lead", "first_value", "last_value", "nth_value")
_CASTS = {"INT": "integer", "BIGINT": "integer", "TEXT": "text", "VARCHAR": "text", "DATE": "date"}
_NUMBER_CASTS = ("INT", "BIGINT", "FLOAT", "DOUBLE", "USERDEFINED")


@dataclass
class Rewritten:
    sql: str
    parameters: dict[str, Stored]
    kinds: list[Kind]
    """Those of the result's columns."""
    are_stored: list[bool]
    """Whether each of those has the very values of a stored column."""
    uses: list[tuple[Use, Place]]
    is_wide: bool
    """Whether it is written for numbers that do not fit SQLite's own."""
    found_wide: bool
    """Whether one of its constants is such a number."""


def rewrite(
    tree: Any, outputs: Sequence[Field], kind_of: Callable[[Place], Kind], values: Sequence[Json], *, is_wide: bool
) -> Rewritten:
    """`values` are those of the query's references. It uses up the tree, and raises ToolError."""
    rewriter = _Rewriter(kind_of, values, Coercions(is_wide=is_wide))
    tree = rewriter.visit(tree).node
    terms = [rewriter.of_field(output, None) for output in outputs]
    return Rewritten(
        text_of(tree),
        rewriter.coercions.parameters,
        [term.kind for term in terms],
        [term.place is not None for term in terms],
        list(rewriter.coercions.uses),
        is_wide,
        rewriter.coercions.found_wide,
    )


class _Rewriter:
    def __init__(self, kind_of: Callable[[Place], Kind], values: Sequence[Json], coercions: Coercions) -> None:
        self.coercions = coercions
        self._kind_of = kind_of
        self._values = values
        self._done: dict[int, tuple[Any, Term | None]] = {}  # The node is kept so that its id stays its own.

    def visit(self, node: Any) -> Term:
        """Rewrite a node, in its place in the tree. A field may lead to a node before the walk does."""
        if id(node) in self._done:
            return self._done[id(node)][1] or Term(node, constant=None)  # A recursive table is met inside itself.
        self._done[id(node)] = node, None
        parent, key, index = node.parent, node.arg_key, node.index
        term = self._rewritten(node)
        if term.node is not node and parent is not None:
            parent.set(key, term.node, index)
        self._done[id(node)] = node, term
        self._done[id(term.node)] = term.node, term
        return term

    def _rewritten(self, node: Any) -> Term:
        if isinstance(node, exp.Column):
            return self.of_field(node.meta["field"], node) if "field" in node.meta else Term(node)
        if isinstance(node, exp.Literal | exp.Null | exp.Boolean | exp.Placeholder):
            return self._constant(node)
        if isinstance(node, exp.Alias | exp.Paren | exp.Collate):
            return replace(self.visit(node.this), node=node)
        if type(node) in _OPERATORS:
            left, right = self.visit(node.this), self.visit(node.expression)
            return arithmetic.calculated(self.coercions, node, _OPERATORS[type(node)], left, right)
        if isinstance(node, exp.Neg):
            return arithmetic.negated(self.coercions, node, self.visit(node.this))
        if isinstance(node, (*_ORDERINGS, *_EQUALITIES, exp.Between, exp.In)):
            return self._comparison(node)
        if isinstance(node, exp.Case):
            return self._case(node)
        if isinstance(node, exp.Cast):
            return self._cast(node)
        if isinstance(node, exp.JSONExtract | exp.JSONExtractScalar):
            return self._extracted(node, node.this, node.expression, is_json=isinstance(node, exp.JSONExtract))
        if isinstance(node, exp.Anonymous | exp.Filter | exp.Window) and isinstance(_function_in(node), exp.Anonymous):
            return self._function(node)
        if isinstance(node, exp.Ordered):
            return self._ordered(node)
        if isinstance(node, exp.SetOperation):
            return self._compound(node)
        return self._other(node)

    def _other(self, node: Any) -> Term:
        for child in list(node.iter_expressions()):
            self.visit(child)
        if isinstance(node, exp.Subquery):
            return replace(self.visit(node.this), node=node)
        if isinstance(node, exp.Select) and len(node.expressions) == 1:
            selected = self.visit(node.expressions[0])
            return Term(node, selected.kind, selected.place)
        kinds = {exp.DPipe: "text", exp.CurrentDate: "date", exp.CurrentTimestamp: "datetime"}
        return Term(node, Kind("integer" if isinstance(node, exp.Predicate | exp.Not) else kinds.get(type(node))))

    def of_field(self, field: Field, node: Any) -> Term:
        if field.place:
            return Term(node, self._kind_of(field.place), field.place)
        if field.entry_of is not None:
            whole, *path = (self.visit(argument) for argument in field.entry_of.expressions)
            types = _types_along(whole.kind.types, path[0].constant) if path else whole.kind.types
            is_one_level = field.entry_of.name.lower() == "json_each"
            return self._from_json(node, whole, entry_types(types) if is_one_level else None)
        terms = [self.visit(source) for source in field.made_of]
        if len(terms) == 1:
            return Term(node, terms[0].kind, terms[0].place)
        return Term(node, one_of(terms))

    def _constant(self, node: Any) -> Term:
        if isinstance(node, exp.Null):
            return Term(node, constant=None)
        if isinstance(node, exp.Boolean):
            return Term(node, Kind("boolean"), constant=node.this)
        if isinstance(node, exp.Placeholder):
            is_reference = re.fullmatch(r"r\d+", node.name) and int(node.name[1:]) < len(self._values)
            return self._parameter(self._values[int(node.name[1:])]) if is_reference else Term(node)
        if node.is_string:
            return Term(node, Kind("text"), constant=node.name)
        if (number := number_of(node.name + "0" if node.name.endswith(".") else node.name)) is None:
            return Term(node)
        if isinstance(number, int) and not is_too_large(
            number
        ):  # It may be the number of a column, so it stays as it is.
            return Term(node, Kind("integer"), constant=number)
        return self.coercions.number(number)

    def _parameter(self, value: Json) -> Term:
        if isinstance(value, list | dict):
            return Term(
                self.coercions.bound(dumps(value)), Kind([None] if isinstance(value, list) else {}), constant=value
            )
        if type(value) in (int, float):
            return self.coercions.number(value if isinstance(value, int) else Decimal(repr(value)))
        return Term(self.coercions.bound(value), Kind(name_of(type(value))), constant=value)

    def _comparison(self, node: Any) -> Term:
        if isinstance(node, exp.In):
            self._membership(node)
            return Term(node, Kind("integer"))
        keys = ("this", "low", "high") if isinstance(node, exp.Between) else ("this", "expression")
        terms = [self.visit(node.args[key]) for key in keys]
        if isinstance(node, exp.EQ) and terms[1].constant == "" and terms[0].place:
            if terms[0].kind.blank_is_null:
                node.set("this", call("coalesce", terms[0].node, ""))
                return Term(node, Kind("integer"))
            self.coercions.note("compared with blank", terms[0])
        nodes = self.coercions.compared(terms, in_order=not isinstance(node, _EQUALITIES))
        for key, operand in zip(keys, nodes, strict=True):
            node.set(key, operand)
        return Term(node, Kind("integer"))

    def _membership(self, node: Any) -> None:
        subject = self.visit(node.this)
        choices = [self.visit(choice) for choice in [*node.expressions, node.args.get("field")] if choice]
        if len(choices) == 1 and isinstance(choices[0].constant, list):
            node.set("expressions", None)
            node.set("field", None)
            node.set("query", self.coercions.one_of_list(subject, choices[0].constant))
        elif choices:
            first, *others = self.coercions.compared([subject, *choices], in_order=False)
            node.set("field", None)
            node.set("this", first)
            node.set("expressions", others)
        elif query := node.args.get("query"):
            self.visit(query)

    def _case(self, node: Any) -> Term:
        branches = node.args["ifs"]
        tests = [self.visit(branch.this) for branch in branches]
        if node.this:
            subject, *choices = self.coercions.compared([self.visit(node.this), *tests], in_order=False)
            node.set("this", subject)
            for branch, choice in zip(branches, choices, strict=True):
                branch.set("this", choice)
        results = [*(branch.args["true"] for branch in branches), node.args.get("default")]
        return Term(node, self._one_of([self.visit(result) for result in results if result]))

    def _one_of(self, terms: list[Term]) -> Kind:
        """A date that is written as text is a date beside others."""
        if any(term.family in MOMENTS for term in terms):
            terms = [_as_written_moment(term) for term in terms]
        return one_of(terms)

    def _cast(self, node: Any) -> Term:
        inner, target = self.visit(node.this), node.to.this.name
        if target not in _NUMBER_CASTS:
            return Term(node, Kind(_CASTS.get(target)))
        if inner.family in NUMERIC:
            node.set("this", self.coercions.as_number(inner).node)
        elif inner.family not in MOMENTS:
            self.coercions.note("added by SQLite", inner)
        return Term(node, Kind() if inner.family == "unknown" else Kind(_CASTS.get(target, "number")))

    def _extracted(self, node: Any, source: Any, path: Any, *, is_json: bool) -> Term:
        """`is_json` says that even a text is given as JSON, as by `->`."""
        whole = self.visit(source)
        types = _types_along(whole.kind.types, self.visit(path).constant)
        if is_json and family(types) not in ("list", "object"):
            return Term(node, Kind(whole.kind.types and "any"))
        return self._from_json(node, whole, types)

    def _from_json(self, node: Any, whole: Term, types: Types) -> Term:
        """A value inside JSON, in the form in which it would be stored."""
        if whole.family == "unknown":
            return Term(node)
        if family(types) in ("decimal", "datetime", "duration") and node is not None:
            return Term(call("planact_from_json", node, family(types)), Kind(types, has_words=True))
        return Term(node, Kind("any" if types is None else types, has_words=family(types) in NUMERIC))

    def _function(self, node: Any) -> Term:
        """`node` is a call, perhaps inside its FILTER and its OVER."""
        function = _function_in(node)
        for wrapper in (node, node.this) if node is not function else ():
            for clause in list(wrapper.iter_expressions()) if wrapper is not function else ():
                if clause is not wrapper.this:
                    self.visit(clause)
        name = function.name.lower()
        holder = function.expressions[0] if function.find(exp.Distinct) in function.expressions[:1] else function
        if name == "json_extract" and len(holder.expressions) == 2:
            return self._extracted(node, *holder.expressions, is_json=False)
        arguments = [self.visit(argument) for argument in list(holder.expressions)]
        found = arithmetic.Call(self.coercions, node, function, holder, arguments)
        if arguments and (rule := arithmetic.FUNCTIONS.get(name)):
            return rule(found)
        if name in _MATHEMATICS:
            found.set_arguments([self.coercions.as_number(argument).node for argument in arguments])
        if name in _DATE_ARGUMENT and len(arguments) > _DATE_ARGUMENT[name]:
            self.coercions.note("as date", arguments[_DATE_ARGUMENT[name]])
        return self._result(name, found)

    def _result(self, name: str, found: arithmetic.Call) -> Term:
        arguments = found.arguments
        if name == "nullif" and len(arguments) == 2:
            found.set_arguments(self.coercions.compared(arguments, in_order=False))
        if name in ("coalesce", "ifnull", "nullif", *_AS_FIRST_ARGUMENT) and arguments:
            choices = arguments if name in ("coalesce", "ifnull") else [arguments[0], *arguments[2:]]
            has_one_source = all(choice.is_constant for choice in choices[1:]) and name in ("coalesce", "ifnull")
            return Term(found.node, self._one_of(choices), arguments[0].place if has_one_source else None)
        if name in ("iif", "if"):
            return Term(found.node, self._one_of(arguments[1:]))
        return Term(found.node, Kind(_RESULT_OF.get(name)))

    def _ordered(self, node: Any) -> Term:
        key = node.this
        output: Field | None = key.meta.get("output")
        if output is None:
            node.set("this", self.coercions.in_order(self.visit(key)).node)
        elif len(output.made_of) == 1:
            # Inside a function, the name would mean a table's column before the alias.
            term = replace(self.of_field(output, None), node=exp.Paren())
            if (ordered := self.coercions.in_order(term)) is not term:
                term.node.set("this", output.made_of[0].this.copy())
                node.set("this", ordered.node)
        return Term(node)

    def _compound(self, node: Any) -> Term:
        """The ORDER BY of a UNION may only name its columns, so an order that needs a function goes round it."""
        self._other(node)
        terms = node.args["order"].expressions if node.args.get("order") else []
        outputs: list[Field | None] = [ordered.this.meta.get("output") for ordered in terms]
        keys = [self.of_field(output, exp.column(output.sql_name, quoted=True)) for output in outputs if output]
        in_order = [self.coercions.in_order(key) for key in keys]
        if len(keys) < len(terms) or all(key is ordered for key, ordered in zip(keys, in_order, strict=True)):
            return Term(node)
        for ordered, key in zip(terms, in_order, strict=True):
            ordered.set("this", key.node)
        outer = exp.Select(expressions=[exp.Star()])
        for clause in ("with_", "order", "limit", "offset"):
            if part := node.args.get(clause):
                outer.set(clause, part.pop())
        outer.set("from_", exp.From(this=exp.Subquery(this=node)))
        return Term(outer)


def _function_in(node: Any) -> Any:
    while isinstance(node, exp.Filter | exp.Window):
        node = node.this
    return node


def _types_along(types: Types, path: Any) -> Types:
    """`path` is such as 'name', 0 or '$.lines[0].price'."""
    if not isinstance(path, str | int):
        return None
    if isinstance(path, int) or not path.startswith("$"):
        return types_at(types, [str(path)])
    steps = re.findall(r'\."([^"]*)"|\.([^.\[]+)|\[#?(-?\d+)\]', path)
    return types_at(types, ("".join(step) for step in steps))


def _as_written_moment(term: Term) -> Term:
    if not isinstance(term.constant, str) or not re.fullmatch(r"\d{4}-\d\d-\d\d( \d\d:\d\d:\d\d)?", term.constant):
        return term
    return replace(term, kind=Kind(name_of(datetime if " " in term.constant else date)))
