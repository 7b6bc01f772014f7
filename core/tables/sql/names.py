"""What each name in a query means. A name that means nothing, or could mean two things, is an error.

Resolving changes the tree: `*` becomes a list of columns, every selected value gets an alias, and each column that is
resolved has its `Field` under `meta["field"]`.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum
from typing import Any, NamedTuple, Self

from sqlglot import exp

from planact.core.data.tables import distinct_names
from planact.core.errors import ToolError, unknown
from planact.core.tables.records import VALUE, Heading

ITEM = "item"
WHOLE_ITEM = "task_item"

_JSON_TABLES = ("json_each", "json_tree")
_JSON_COLUMNS = ("key", "value", "type", "atom", "id", "parent", "fullkey", "path")
_ROW_IDS = ("rowid", "oid", "_rowid_")


class Place(NamedTuple):
    """A column of one of the tables that were given."""

    table: str
    column: str


class Rank(IntEnum):
    """Of two fields with one name, the earlier is meant."""

    SHOWN = 0
    HIDDEN = 1
    GUESSED = 2
    """A name in the query that an open table may have."""


@dataclass(eq=False)
class Field:
    """A column that a table, a subquery or a table function offers."""

    name: str
    sql_name: str
    place: Place | None = None
    """In a table that was given."""
    made_of: list[Any] = field(default_factory=list)
    """In a subquery: the alias that selects it, in each arm of a UNION."""
    entry_of: Any = None
    """In `json_each`: the call whose `value` it is."""
    rank: Rank = Rank.SHOWN
    copied_from: str | None = None
    """For a column of a fan-out's items: the table of those, or "" if it has no name."""
    is_housekeeping: bool = False
    """Whether it is such as the `id` of `json_each`, which nobody means where a table has that name too."""
    problem: str = ""
    """Why its name may not be used."""

    def __deepcopy__(self, _: object) -> Self:
        return self


@dataclass
class _Relation:
    """An entry of a FROM clause."""

    alias: str
    fields: list[Field]
    table: str = ""
    schema: str = ""
    is_known: bool = True
    item_fields: Mapping[str, str] = field(default_factory=dict)
    merged: set[str] = field(default_factory=set)
    """The columns that USING has made one with an earlier relation's."""


@dataclass
class _Scope:
    outer: "_Scope | None"
    tables: dict[str, list[Field] | None]
    """Those that WITH defines. One whose columns are not known is None."""
    relations: list[_Relation] = field(default_factory=list)
    outputs: list[Field] = field(default_factory=list)


@dataclass
class Resolved:
    outputs: list[Field] | None
    """The result's columns. None if a `*` stands for a table whose columns are not known."""
    reads: dict[str, dict[str, str]]
    """By table: the columns that the query reads, each with its name in SQLite."""


def tables_named(tree: Any) -> list[str]:
    """Such as "facts" or "inputs.rows", without those that WITH defines."""
    own = {definition.alias.lower() for definition in tree.find_all(exp.CTE)}
    tables = [table for table in tree.find_all(exp.Table, bfs=False) if isinstance(table.this, exp.Identifier)]
    paths = [_path(table) for table in tables if table.arg_key != "indexed"]
    paths += (
        _path(test.args["field"]) for test in tree.find_all(exp.In) if isinstance(test.args.get("field"), exp.Column)
    )
    return list({path.lower(): path for path in reversed(paths) if path.lower() not in own}.values())[::-1]


def _path(table: Any) -> str:
    return ".".join(part.name for part in table.parts)


def resolve(tree: Any, headings: Mapping[str, Heading], *, in_place: bool = False) -> Resolved:
    """Raises ToolError.

    `in_place` is for tables that SQLite already has, under these very names. It may know more names than are given
    here, so unknown ones are left for it to judge. Otherwise each table is to be made under its path as one name.
    """
    resolver = _Resolver(tree, headings, in_place)
    outputs = resolver.query(tree, _Scope(None, {}))
    return Resolved(outputs, resolver.reads)


class _Resolver:
    def __init__(self, tree: Any, headings: Mapping[str, Heading], in_place: bool) -> None:
        self.reads: dict[str, dict[str, str]] = {}
        self._headings = {path.lower(): (path, heading) for path, heading in headings.items()}
        self._in_place = in_place
        self._subqueries = 0
        names = [column.name for column in tree.find_all(exp.Column) if not column.is_star]
        names += (name.name for join in tree.find_all(exp.Join) for name in join.args.get("using") or ())
        self._mentioned = {name.lower(): name for name in names}

    def query(self, node: Any, outer: _Scope, *, keeps_hidden: bool = False, itself: Any = None) -> list[Field] | None:
        """Its columns. `itself` is the WITH definition that it is the body of, and so may read."""
        scope = _Scope(outer, dict(outer.tables))
        for definition in node.ctes if isinstance(node, exp.Query) else ():
            has_names = bool(definition.alias_column_names)
            fields = self.query(definition.this, scope, keeps_hidden=not has_names, itself=definition)
            scope.tables[definition.alias.lower()] = _as_defined(fields, definition)
        if isinstance(node, exp.Subquery):
            return self.query(node.this, scope, keeps_hidden=keeps_hidden)
        if isinstance(node, exp.SetOperation):
            return self._compound(node, scope, itself)
        if isinstance(node, exp.Values):
            self._expressions(node.expressions, scope)
            columns = zip(*(row.expressions for row in node.expressions), strict=False)
            return [Field(f"column{n}", f"column{n}", made_of=list(cells)) for n, cells in enumerate(columns, 1)]
        return self._select(node, scope, keeps_hidden)

    def _compound(self, node: Any, scope: _Scope, itself: Any) -> list[Field] | None:
        first = self.query(node.this, scope, itself=itself)
        if itself is not None:
            scope.tables[itself.alias.lower()] = _as_defined(first, itself)
        second = self.query(node.expression, scope)
        if first is None or second is None:
            return None
        for own, other in zip(first, second, strict=False):
            own.made_of += other.made_of
        scope.outputs = first
        for ordered in node.args["order"].expressions if node.args.get("order") else ():
            self._output_in_order(ordered, scope)
        return first

    def _select(self, node: Any, scope: _Scope, keeps_hidden: bool) -> list[Field] | None:
        joins: list[Any] = []
        if source := node.args.get("from_"):
            self._add_source(source.this, scope, joins)
        for join in node.args.get("joins") or ():
            self._add_join(join, scope, joins)
        is_known = self._projections(node, scope, keeps_hidden and not node.args.get("distinct"))
        self._expressions([join.args.get("on") for join in joins], scope)
        clauses = [node.args.get(name) for name in ("where", "group", "having", "limit", "offset")]
        self._expressions([*clauses, *(node.args.get("windows") or ())], scope)
        for ordered in node.args["order"].expressions if node.args.get("order") else ():
            if not (is_known and self._output_in_order(ordered, scope)):
                self._expressions([ordered], scope)
        return scope.outputs if is_known else None

    def _add_join(self, join: Any, scope: _Scope, joins: list[Any]) -> None:
        earlier = [each for relation in scope.relations for each in relation.fields]
        first_new = len(scope.relations)
        self._add_source(join.this, scope, joins)
        joins.append(join)
        for relation in scope.relations[first_new:]:
            relation.merged = {name.name.lower() for name in join.args.get("using") or ()}
            if join.method == "NATURAL":
                relation.merged = _shown_names(earlier) & _shown_names(relation.fields)
            for each in (*earlier, *relation.fields):
                if each.name.lower() in relation.merged:
                    self._note_read(each)

    def _add_source(self, node: Any, scope: _Scope, joins: list[Any]) -> None:
        if isinstance(node, exp.Subquery) and isinstance(node.this, exp.Table | exp.Subquery):
            self._add_source(node.this, scope, joins)  # These are brackets round a join.
        elif not isinstance(node, exp.Table):
            fields = self.query(node, _Scope(scope.outer, scope.tables), keeps_hidden=True)
            if not node.alias:
                self._subqueries += 1
                _set_alias(node, f"subquery_{self._subqueries}")
            scope.relations.append(_Relation(node.alias, fields or [], is_known=fields is not None))
        elif isinstance(node.this, exp.Func):
            scope.relations.append(self._table_function(node, scope))
        else:
            scope.relations.append(self._table(node, scope))
        for join in node.args.get("joins") or ():
            self._add_join(join, scope, joins)

    def _table_function(self, node: Any, scope: _Scope) -> _Relation:
        self._expressions([node.this], scope)
        name = node.this.name.lower()
        if name not in _JSON_TABLES:
            return _Relation(node.alias or name, [], is_known=False)
        fields = [
            Field(each, each, entry_of=node.this if each == VALUE else None, is_housekeeping=each in ("id", "parent"))
            for each in _JSON_COLUMNS
        ]
        return _Relation(node.alias or name, fields)

    def _table(self, node: Any, scope: _Scope) -> _Relation:
        written = _path(node)
        alias = node.alias or (node.name if self._in_place else written.rpartition(".")[2])
        if written.lower() in scope.tables:
            fields = scope.tables[written.lower()]
            return _Relation(alias, fields or [], is_known=fields is not None)
        schema = "" if node.alias or not self._in_place else node.db
        if written.lower() not in self._headings:
            if self._in_place:
                return _Relation(alias, [], schema=schema, is_known=False)
            raise ToolError(unknown("table", written, [path for path, _ in self._headings.values()]))
        path, heading = self._headings[written.lower()]
        self.reads.setdefault(path, {})
        if not self._in_place:
            node.set("this", exp.to_identifier(path, quoted=True))
            node.set("db", None)
            node.set("catalog", None)
            _set_alias(node, alias)
        return _Relation(alias, self._fields_of(path, heading), path, schema, item_fields=heading.item_fields)

    def _fields_of(self, path: str, heading: Heading) -> list[Field]:
        ranks = dict.fromkeys(heading.columns or ([VALUE] if heading.is_open else []), Rank.SHOWN)
        ranks |= {name: Rank.HIDDEN for name in heading.hidden if name not in ranks}
        if heading.is_open:
            taken = {*map(str.lower, ranks), *_ROW_IDS}
            ranks |= {name: Rank.GUESSED for lowered, name in self._mentioned.items() if lowered not in taken}
            ranks |= {} if heading.columns else {VALUE: Rank.GUESSED}
        sql_names = list(ranks) if self._in_place else distinct_names(name.replace("\0", "") for name in ranks)
        return [
            Field(
                name,
                sql_name,
                Place(path, name),
                rank=rank,
                copied_from=heading.copied_from.lower() if name in heading.copied else None,
                problem=heading.ambiguous.get(name, ""),
            )
            for (name, rank), sql_name in zip(ranks.items(), sql_names, strict=True)
        ]

    def _projections(self, node: Any, scope: _Scope, keeps_hidden: bool) -> bool:
        """Give each an alias, and put them in `scope.outputs`. Returns whether all of them are known."""
        selected: list[tuple[Any, Field]] = []
        is_known = True
        for projection in list(node.expressions):
            if not (projection.is_star and isinstance(projection, exp.Star | exp.Column)):
                selected.append(self._projection(projection, scope))
                continue
            wanted = projection.table.lower() if isinstance(projection, exp.Column) else None
            relations = [relation for relation in scope.relations if wanted in (None, relation.alias.lower())]
            if relations and all(relation.is_known for relation in relations):
                selected += self._star(relations, scope, keeps_hidden, is_bare=wanted is None)
            else:
                is_known = False
                selected.append((projection, Field("", "")))
                for each in (each for relation in relations for each in relation.fields if each.rank == Rank.SHOWN):
                    self._note_read(each)
        selected = selected or [(exp.null(), Field(VALUE, VALUE))]
        projections: list[Any] = []
        for (value, output), sql_name in zip(selected, distinct_names(each.name for _, each in selected), strict=True):
            if isinstance(value, exp.Star | exp.Column) and value.is_star:
                projections.append(value)
                continue
            projections.append(exp.Alias(this=value, alias=exp.to_identifier(sql_name, quoted=True)))
            scope.outputs.append(
                replace(output, sql_name=sql_name, place=None, entry_of=None, made_of=projections[-1:])
            )
        node.set("expressions", projections)
        return is_known

    def _projection(self, projection: Any, scope: _Scope) -> tuple[Any, Field]:
        holder = exp.Paren(this=projection.this if isinstance(projection, exp.Alias) else projection)
        is_column = isinstance(holder.unnest(), exp.Column)
        self._expressions([holder], scope)
        value = holder.this
        if isinstance(projection, exp.Alias):
            return value, Field(projection.alias, "")
        if is_column:
            found = holder.unnest().meta.get("field")
            return value, Field(found.name if found else holder.unnest().name, "")
        return value, Field(projection.meta.get("spelling") or projection.sql("sqlite"), "")

    def _star(self, relations: list[_Relation], scope: _Scope, keeps_hidden: bool, is_bare: bool) -> Iterator[Any]:
        """A subquery also passes on the hidden columns that the query names elsewhere."""
        merged = {name for relation in scope.relations for name in relation.merged} if is_bare else set()
        for relation in relations:
            for each in relation.fields:
                name = each.name.lower()
                if each.rank != Rank.SHOWN and not (keeps_hidden and name in self._mentioned):
                    continue
                if is_bare and name in relation.merged:
                    continue
                column = exp.Column()
                self._bind(column, None if name in merged else relation, each)
                yield column, each

    def _output_in_order(self, ordered: Any, scope: _Scope) -> bool:
        """Whether a term of ORDER BY is the name or the number of a selected column, which comes before all else."""
        term = ordered.this.this if isinstance(ordered.this, exp.Collate) else ordered.this
        found = None
        if isinstance(term, exp.Literal) and term.is_int and 0 < int(term.name) <= len(scope.outputs):
            found = scope.outputs[int(term.name) - 1]
        elif isinstance(term, exp.Column) and not term.table:
            found = next(iter(_called(scope.outputs, term.name)), None)
            if found:
                term.set("this", exp.to_identifier(found.sql_name, quoted=True))
        if found:
            term.meta["output"] = found
        return found is not None

    def _expressions(self, nodes: Sequence[Any], scope: _Scope) -> None:
        for root in filter(None, nodes):
            for node in list(root.walk(prune=lambda inner: isinstance(inner, exp.Query))):
                if isinstance(node, exp.Query):
                    self.query(node, scope)
                elif isinstance(node, exp.Column) and node.arg_key == "field":  # It is the table of `x IN table`.
                    rows = exp.select("*").from_(exp.table_(node.name, db=node.table or None))
                    test: Any = node.parent
                    test.set("field", None)
                    test.set("query", exp.Subquery(this=rows))
                    self.query(rows, scope)
                elif isinstance(node, exp.Column) and not node.is_star:
                    self._column(node, scope)

    def _column(self, node: Any, scope: _Scope) -> None:
        scopes = list(_outwards(scope))
        name = WHOLE_ITEM if _reads_into_item(node, scopes) else node.name
        for rank in Rank:
            for inner in scopes:
                if found := _meant(name, node, inner, Rank.GUESSED if rank == Rank.GUESSED else Rank.HIDDEN):
                    relation, each = found
                    if each.problem:
                        raise ToolError(each.problem)
                    if name == WHOLE_ITEM and (part := _field_of_item(node, relation)):
                        node, each = node.parent.replace(exp.Column()), part
                    is_merged = not node.table and any(name.lower() in other.merged for other in inner.relations)
                    self._bind(node, None if is_merged else relation, each)
                    return
                if not all(relation.is_known for relation in inner.relations):
                    return
                if not node.table and (aliases := _called(inner.outputs, name)):
                    self._bind(node, None, aliases[0])
                    return
                if _is_text_in_double_quotes(node) and inner is scopes[-1]:
                    node.replace(exp.Literal.string(node.name))
                    return
        if not self._in_place and name.lower() not in _ROW_IDS:
            raise _no_such_column(node, scopes)

    def _bind(self, column: Any, relation: _Relation | None, found: Field) -> None:
        column.set("this", exp.to_identifier(found.sql_name, quoted=True))
        column.set("table", exp.to_identifier(relation.alias, quoted=True) if relation else None)
        column.set("db", exp.to_identifier(relation.schema, quoted=True) if relation and relation.schema else None)
        column.meta["field"] = found
        self._note_read(found)

    def _note_read(self, found: Field) -> None:
        if found.place:
            self.reads[found.place.table][found.place.column] = found.sql_name


def _meant(name: str, node: Any, scope: _Scope, worst: Rank) -> tuple[_Relation, Field] | None:
    """The field of that name among a scope's tables. Raises ToolError if there are several."""
    found = [
        (relation, each)
        for relation in scope.relations
        if node.table.lower() in ("", relation.alias.lower())
        if not (node.db and relation.schema) or node.db.lower() == relation.schema.lower()
        if node.table or name.lower() not in relation.merged
        for each in _called(relation.fields, name)
        if each.rank <= worst
    ]
    if not found:
        return None
    best = min(each.rank for _, each in found)
    found = [(relation, each) for relation, each in found if each.rank == best]
    found = [(relation, each) for relation, each in found if not each.is_housekeeping] or found
    # A fan-out's copy of a column is no second meaning beside the table that it was copied from.
    origins = {each.copied_from or relation.table.lower() for relation, each in found}
    originals = [(relation, each) for relation, each in found if each.copied_from is None]
    if len(origins) == 1 and len(originals) <= 1 and len(originals) < len(found) and "" not in origins:
        return (originals or found)[0]
    if len(found) > 1 and best != Rank.GUESSED:
        spellings = " or ".join(f"{_written(relation.alias)}.{_written(each.name)}" for relation, each in found)
        raise ToolError(f"The column name {name!r} is ambiguous: write {spellings}.")
    return found[0]


def _called(fields: list[Field], name: str) -> list[Field]:
    """SQL ignores case, so it counts only where two columns differ by nothing else."""
    alike = [each for each in fields if each.name.lower() == name.lower()]
    return [each for each in alike if each.name == name][:1] or alike


def _reads_into_item(node: Any, scopes: list[_Scope]) -> bool:
    """`item ->> 'name'` means a fan-out's whole item, even if the item has a field that is called `item`."""
    is_read_into = isinstance(node.parent, exp.JSONExtract | exp.JSONExtractScalar) and node.arg_key == "this"
    if not is_read_into or node.name.lower() != ITEM:
        return False
    relations = (relation for scope in scopes for relation in scope.relations)
    named = [relation for relation in relations if node.table.lower() in ("", relation.alias.lower())]
    return any(each.name == WHOLE_ITEM and each.rank != Rank.GUESSED for relation in named for each in relation.fields)


def _field_of_item(node: Any, relation: _Relation) -> Field | None:
    """The column that `item ->> 'name'` stands for. It has a type, which the text inside the item's JSON has not."""
    if not isinstance(node.parent, exp.JSONExtractScalar) or not node.parent.expression.is_string:
        return None
    column = relation.item_fields.get(node.parent.expression.name.removeprefix("$."))
    return next((each for each in relation.fields if each.name == column), None)


def _is_text_in_double_quotes(node: Any) -> bool:
    """SQLite takes any unknown "name" for text, so a misspelt column would sum to 0. After = or LIKE it is meant so."""
    is_compared = isinstance(node.parent, exp.EQ | exp.NEQ | exp.GTE | exp.LTE | exp.Like)
    return bool(node.this.quoted and not node.table and is_compared and node.arg_key == "expression")


def _no_such_column(node: Any, scopes: list[_Scope]) -> ToolError:
    relations = [relation for scope in scopes for relation in scope.relations]
    if node.table and node.table.lower() not in {relation.alias.lower() for relation in relations}:
        return ToolError(unknown("table", node.table, {relation.alias for relation in relations}))
    named = [relation for relation in relations if node.table.lower() in ("", relation.alias.lower())]
    known = {each.name for relation in named for each in relation.fields if each.rank == Rank.SHOWN}
    cure = " Text goes in 'single quotes'." if node.this.quoted else ""
    return ToolError(unknown("column", node.name, known) + cure)


def _as_defined(fields: list[Field] | None, definition: Any) -> list[Field] | None:
    """With the names of `WITH name(a, b) AS …`."""
    names = definition.alias_column_names
    if not names:
        return fields
    made_of = [each.made_of for each in fields or ()] + [[] for _ in names]
    return [Field(name, name, made_of=sources) for name, sources in zip(names, made_of, strict=False)]


def _outwards(scope: _Scope | None) -> Iterator[_Scope]:
    while scope:
        yield scope
        scope = scope.outer


def _shown_names(fields: list[Field]) -> set[str]:
    return {each.name.lower() for each in fields if each.rank == Rank.SHOWN}


def _set_alias(node: Any, alias: str) -> None:
    node.set("alias", exp.TableAlias(this=exp.to_identifier(alias, quoted=True)))


def _written(name: str) -> str:
    return name if name.isidentifier() else '"' + name.replace('"', '""') + '"'
