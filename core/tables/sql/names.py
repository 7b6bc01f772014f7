"""What each name in a query means. A name that means nothing, or could mean two things, is an error.

Resolving changes the tree: `*` becomes a list of columns, every selected value gets an alias, and each column that is
resolved has its `Field` under `meta["field"]`.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from sqlglot import exp

from planact.core.data.tables import distinct_names
from planact.core.errors import ToolError, unknown
from planact.core.tables.records import VALUE, Heading
from planact.core.tables.sql.scopes import (
    WHOLE_ITEM,
    Field,
    Place,
    Rank,
    Relation,
    Scope,
    called,
    field_of_item,
    is_text_in_double_quotes,
    meant,
    no_such_column,
    outwards,
    reads_into_item,
)

_JSON_TABLES = ("json_each", "json_tree")
_JSON_COLUMNS = ("key", "value", "type", "atom", "id", "parent", "fullkey", "path")
_ROW_IDS = ("rowid", "oid", "_rowid_")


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
    outputs = resolver.query(tree, Scope(None, {}))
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

    def query(self, node: Any, outer: Scope, *, keeps_hidden: bool = False, itself: Any = None) -> list[Field] | None:
        """Its columns. `itself` is the WITH definition that it is the body of, and so may read."""
        scope = Scope(outer, dict(outer.tables))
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

    def _compound(self, node: Any, scope: Scope, itself: Any) -> list[Field] | None:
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

    def _select(self, node: Any, scope: Scope, keeps_hidden: bool) -> list[Field] | None:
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

    def _add_join(self, join: Any, scope: Scope, joins: list[Any]) -> None:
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

    def _add_source(self, node: Any, scope: Scope, joins: list[Any]) -> None:
        if isinstance(node, exp.Subquery) and isinstance(node.this, exp.Table | exp.Subquery):
            self._add_source(node.this, scope, joins)  # These are brackets round a join.
        elif not isinstance(node, exp.Table):
            fields = self.query(node, Scope(scope.outer, scope.tables), keeps_hidden=True)
            if not node.alias:
                self._subqueries += 1
                _set_alias(node, f"subquery_{self._subqueries}")
            scope.relations.append(Relation(node.alias, fields or [], is_known=fields is not None))
        elif isinstance(node.this, exp.Func):
            scope.relations.append(self._table_function(node, scope))
        else:
            scope.relations.append(self._table(node, scope))
        for join in node.args.get("joins") or ():
            self._add_join(join, scope, joins)

    def _table_function(self, node: Any, scope: Scope) -> Relation:
        self._expressions([node.this], scope)
        name = node.this.name.lower()
        if name not in _JSON_TABLES:
            return Relation(node.alias or name, [], is_known=False)
        fields = [
            Field(each, each, entry_of=node.this if each == VALUE else None, is_housekeeping=each in ("id", "parent"))
            for each in _JSON_COLUMNS
        ]
        return Relation(node.alias or name, fields)

    def _table(self, node: Any, scope: Scope) -> Relation:
        written = _path(node)
        alias = node.alias or (node.name if self._in_place else written.rpartition(".")[2])
        if written.lower() in scope.tables:
            fields = scope.tables[written.lower()]
            return Relation(alias, fields or [], is_known=fields is not None)
        schema = "" if node.alias or not self._in_place else node.db
        if written.lower() not in self._headings:
            if self._in_place:
                return Relation(alias, [], schema=schema, is_known=False)
            raise ToolError(unknown("table", written, [path for path, _ in self._headings.values()]))
        path, heading = self._headings[written.lower()]
        self.reads.setdefault(path, {})
        if not self._in_place:
            node.set("this", exp.to_identifier(path, quoted=True))
            node.set("db", None)
            node.set("catalog", None)
            _set_alias(node, alias)
        return Relation(alias, self._fields_of(path, heading), path, schema, item_fields=heading.item_fields)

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

    def _projections(self, node: Any, scope: Scope, keeps_hidden: bool) -> bool:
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
        for (value, output), sql_name in zip(
            selected, distinct_names(each.name.replace("\0", "") for _, each in selected), strict=True
        ):
            if isinstance(value, exp.Star | exp.Column) and value.is_star:
                projections.append(value)
                continue
            projections.append(exp.Alias(this=value, alias=exp.to_identifier(sql_name, quoted=True)))
            scope.outputs.append(
                replace(output, sql_name=sql_name, place=None, entry_of=None, made_of=projections[-1:])
            )
        node.set("expressions", projections)
        return is_known

    def _projection(self, projection: Any, scope: Scope) -> tuple[Any, Field]:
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

    def _star(self, relations: list[Relation], scope: Scope, keeps_hidden: bool, is_bare: bool) -> Iterator[Any]:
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

    def _output_in_order(self, ordered: Any, scope: Scope) -> bool:
        """Whether a term of ORDER BY is the name or the number of a selected column, which comes before all else."""
        term = ordered.this.this if isinstance(ordered.this, exp.Collate) else ordered.this
        found = None
        if isinstance(term, exp.Literal) and term.is_int and 0 < int(term.name) <= len(scope.outputs):
            found = scope.outputs[int(term.name) - 1]
        elif isinstance(term, exp.Column) and not term.table:
            found = next(iter(called(scope.outputs, term.name)), None)
            if found:
                term.set("this", exp.to_identifier(found.sql_name, quoted=True))
        if found:
            term.meta["output"] = found
        return found is not None

    def _expressions(self, nodes: Sequence[Any], scope: Scope) -> None:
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

    def _column(self, node: Any, scope: Scope) -> None:
        scopes = list(outwards(scope))
        name = WHOLE_ITEM if reads_into_item(node, scopes) else node.name
        for rank in Rank:
            for inner in scopes:
                if found := meant(name, node, inner, Rank.GUESSED if rank == Rank.GUESSED else Rank.HIDDEN):
                    relation, each = found
                    if each.problem:
                        raise ToolError(each.problem)
                    if name == WHOLE_ITEM and (part := field_of_item(node, relation)):
                        node, each = node.parent.replace(exp.Column()), part
                    is_merged = not node.table and any(name.lower() in other.merged for other in inner.relations)
                    self._bind(node, None if is_merged else relation, each)
                    return
                if not all(relation.is_known for relation in inner.relations):
                    return
                if not node.table and (aliases := called(inner.outputs, name)):
                    self._bind(node, None, aliases[0])
                    return
                if is_text_in_double_quotes(node) and inner is scopes[-1]:
                    node.replace(exp.Literal.string(node.name))
                    return
        if not self._in_place and name.lower() not in _ROW_IDS:
            raise no_such_column(node, scopes)

    def _bind(self, column: Any, relation: Relation | None, found: Field) -> None:
        column.set("this", exp.to_identifier(found.sql_name, quoted=True))
        column.set("table", exp.to_identifier(relation.alias, quoted=True) if relation else None)
        column.set("db", exp.to_identifier(relation.schema, quoted=True) if relation and relation.schema else None)
        column.meta["field"] = found
        self._note_read(found)

    def _note_read(self, found: Field) -> None:
        if found.place:
            self.reads[found.place.table][found.place.column] = found.sql_name


def _as_defined(fields: list[Field] | None, definition: Any) -> list[Field] | None:
    """With the names of `WITH name(a, b) AS …`."""
    names = definition.alias_column_names
    if not names:
        return fields
    made_of = [each.made_of for each in fields or ()] + [[] for _ in names]
    return [Field(name, name, made_of=sources) for name, sources in zip(names, made_of, strict=False)]


def _shown_names(fields: list[Field]) -> set[str]:
    return {each.name.lower() for each in fields if each.rank == Rank.SHOWN}


def _set_alias(node: Any, alias: str) -> None:
    node.set("alias", exp.TableAlias(this=exp.to_identifier(alias, quoted=True)))
