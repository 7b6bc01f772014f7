"""A query's text as a tree, and the tree as text again, with the same meaning to SQLite."""

import re
import sqlite3
from contextlib import closing
from dataclasses import dataclass
from typing import Any

from sqlglot import exp
from sqlglot.dialects.sqlite import SQLite
from sqlglot.errors import SqlglotError
from sqlglot.tokenizer_core import Token, TokenType

from planact.core.errors import ToolError

READ_ONLY = "The data is read-only: only SELECT (or WITH … SELECT) is allowed."

_DIALECT = SQLite()
_PIECE = re.compile(
    r"""'(?:[^']|'')*'|"(?:[^"]|"")*"|`[^`]*`|\[[^\]]*\]|--.*|/\*[\s\S]*?(?:\*/|\Z)"""  # text, names and comments
    r"|\$\{[^{}]*\}"
)
_REFERENCE = re.compile(r"(?<!\$)\$\{[^{}]*\}")
_STAND_IN = re.compile(r"planact_reference_(\d+)")
_FUNCTION = "planact function "
_JSON_PATH = "planact path "
_SYNTAX_ERRORS = ("syntax error", "incomplete input", "unrecognized token", "should come after")
_FIRST_WORDS = ("SELECT", "WITH", "VALUES")
_NOT_FUNCTIONS = {
    "CAST",
    "CASE",
    "AND",
    "OR",
    "NOT",
    "EXISTS",
    "IN",
    "LIKE",
    "GLOB",
    "REGEXP",
    "MATCH",
    "FILTER",
    "ALL",
}
_AFTER_PROJECTIONS = {
    TokenType.FROM, TokenType.WHERE, TokenType.GROUP_BY, TokenType.HAVING, TokenType.ORDER_BY, TokenType.LIMIT,
    TokenType.UNION, TokenType.EXCEPT, TokenType.INTERSECT, TokenType.R_PAREN, TokenType.SEMICOLON,
}  # fmt: skip


class Unparsed(ToolError):
    """SQLite would take the query, but sqlglot cannot."""


@dataclass
class Reference:
    """A `${…}` where a value stands, or quoted text that holds some."""

    text: str
    is_in_quotes: bool


@dataclass
class Parsed:
    tree: Any
    references: list[Reference]
    """The placeholder `:r0` stands for the first."""


def parse(sql: str, *, with_references: bool = True) -> Parsed:
    """Raises ToolError for anything but one well-formed query."""
    references: list[Reference] = []
    text = _PIECE.sub(lambda piece: _stand_in(piece[0], references), sql) if with_references else sql
    _check_syntax(text, references)
    try:
        tokens = _DIALECT.tokenize(text)
        if not any(token.token_type != TokenType.SEMICOLON for token in tokens):
            raise ToolError("There is no query in this text. Send one SELECT statement.")
        if tokens[0].text.upper() not in _FIRST_WORDS:
            raise ToolError(READ_ONLY)
        spellings = _mark_projections(tokens, text)
        _keep_as_written(tokens)
        trees = [tree for tree in _DIALECT.parser().parse(tokens, text) if tree and not isinstance(tree, exp.Semicolon)]
    except (SqlglotError, RecursionError) as error:
        cause = re.sub(r"\x1b\[\d+m|\s+", " ", str(error))[:200]
        raise Unparsed(f"The query cannot be checked ({cause}). Write that part in another way.") from None
    if len(trees) > 1:
        raise ToolError("Send one statement at a time.")
    if not isinstance(tree := trees[0], exp.Query | exp.Values):
        raise ToolError(READ_ONLY)
    _name_projections(tree, [[_with_references(each, references) for each in some] for some in spellings])
    _restore(tree, references)
    return Parsed(tree, references)


def text_of(tree: Any) -> str:
    return _DIALECT.generate(tree, copy=False, comments=False, normalize_functions=False)


def _stand_in(piece: str, references: list[Reference]) -> str:
    """A name in place of a reference, since a name may stand for a table or for a value."""
    if piece.startswith("${"):
        references.append(Reference(piece, is_in_quotes=False))
    elif piece.startswith("'") and _REFERENCE.search(piece):
        references.append(Reference(piece[1:-1].replace("''", "'"), is_in_quotes=True))
    else:
        return piece
    return f" planact_reference_{len(references) - 1} "


def _with_references(text: str, references: list[Reference]) -> str:
    def written(found: re.Match[str]) -> str:
        return references[int(found[1])].text if int(found[1]) < len(references) else found[0]

    return re.sub(rf" ?{_STAND_IN.pattern} ?", written, text)


def _check_syntax(text: str, references: list[Reference]) -> None:
    """SQLite has the last word on syntax, and reports it before it looks for any table."""
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.set_authorizer(lambda *_: sqlite3.SQLITE_DENY)
        try:
            connection.execute(text)
        except (sqlite3.Error, ValueError) as error:
            if any(problem in str(error) for problem in _SYNTAX_ERRORS):
                raise ToolError(f"SQLite: {_with_references(str(error), references)}") from None


def _keep_as_written(tokens: list[Token]) -> None:
    """sqlglot translates the functions and JSON paths that it knows. Under other names, it leaves them alone."""
    parser = _DIALECT.parser_class
    for before, token, after in zip([None, *tokens], tokens, [*tokens[1:], None], strict=False):
        name = token.text.upper()
        is_known = name in parser.FUNCTIONS or name in parser.FUNCTION_PARSERS
        is_called = after is not None and after.token_type == TokenType.L_PAREN and token.token_type != TokenType.STRING
        if is_called and is_known and name not in _NOT_FUNCTIONS:
            token.token_type, token.text = TokenType.IDENTIFIER, _FUNCTION + token.text
        elif token.token_type in (TokenType.CURRENT_USER, TokenType.CURRENT_ROLE):
            token.token_type = TokenType.VAR
        elif (
            token.token_type == TokenType.STRING and before and before.token_type in (TokenType.ARROW, TokenType.DARROW)
        ):
            token.token_type, token.text = TokenType.IDENTIFIER, _JSON_PATH + token.text


def _mark_projections(tokens: list[Token], text: str) -> list[list[str]]:
    """The text of what each SELECT selects. Each SELECT gets its number as a comment, which the tree keeps."""
    spellings: list[list[str]] = []
    for position, token in enumerate(tokens):
        token.comments = []
        if token.token_type == TokenType.SELECT:
            token.comments = [str(len(spellings))]
            spellings.append(_projections_after(tokens, position + 1, text))
    return spellings


def _projections_after(tokens: list[Token], start: int, text: str) -> list[str]:
    if start < len(tokens) and tokens[start].token_type in (TokenType.DISTINCT, TokenType.ALL):
        start += 1
    found: list[str] = []
    depth, end = 0, start
    while end < len(tokens):
        kind = tokens[end].token_type
        if depth == 0 and kind in _AFTER_PROJECTIONS and tokens[end - 1].token_type != TokenType.DISTINCT:
            break
        if depth == 0 and kind == TokenType.COMMA:
            found.append(text[tokens[start].start : tokens[end - 1].end + 1])
            start = end + 1
        depth += (kind == TokenType.L_PAREN) - (kind == TokenType.R_PAREN)
        end += 1
    return [*found, text[tokens[start].start : tokens[end - 1].end + 1]] if start < end else found


def _name_projections(tree: Any, spellings: list[list[str]]) -> None:
    """SQLite calls a column with no alias by its text, which the rewriting is about to change."""
    for select in tree.find_all(exp.Select):
        own = spellings[int(select.comments[0])] if select.comments else []
        for projection, spelling in zip(select.expressions, own, strict=False):
            projection.meta["spelling"] = spelling


def _restore(tree: Any, references: list[Reference]) -> None:
    """Undo what was done to the text and the tokens, and what sqlglot would change of its own accord."""
    for node in list(tree.walk()):
        stand_in = _STAND_IN.fullmatch(node.name) if references and isinstance(node, exp.Table | exp.Column) else None
        if stand_in and isinstance(node, exp.Table):
            node.set("this", exp.to_identifier(references[int(stand_in[1])].text.strip("${} "), quoted=True))
        elif stand_in:
            placeholder = exp.Placeholder(this=f"r{stand_in[1]}")
            placeholder.meta.update(node.meta)
            node.replace(placeholder)
        elif isinstance(node, exp.Column) and node.name.startswith(_JSON_PATH):
            node.replace(exp.Literal.string(node.name.removeprefix(_JSON_PATH)))
        elif isinstance(node, exp.Anonymous):
            node.set("this", node.name.removeprefix(_FUNCTION))
        elif (
            isinstance(node, exp.Join) and node.kind == "CROSS" and not (node.args.get("on") or node.args.get("using"))
        ):
            node.set("kind", None)  # It was a comma, and CROSS JOIN would fix the order of the join.
        elif isinstance(node, exp.DataType) and node.this == exp.DataType.Type.DECIMAL:
            node.replace(exp.DataType(this=exp.DataType.Type.USERDEFINED, kind="NUMERIC"))
