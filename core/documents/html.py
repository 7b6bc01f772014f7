"""A web page as Markdown, with its lists, links and tables."""

import warnings
from contextlib import suppress
from copy import copy
from typing import Any
from urllib.parse import urljoin

import lxml  # type: ignore[import-untyped]  # noqa: F401, so that a missing parser is reported as a missing extra
from bs4 import BeautifulSoup
from markdownify import MarkdownConverter

from planact.core.documents import symbols

_MARKDOWN: dict[str, Any] = {
    "heading_style": "atx", "sup_symbol": "^", "sub_symbol": "~", "strip": ["b", "strong", "i", "em"], "wrap": True,
    "wrap_width": None, "escape_asterisks": False, "escape_underscores": False, "table_infer_header": True,
}  # fmt: skip


def html_text(html: str, url: str = "") -> str:
    """Links are made absolute by `url`."""
    with warnings.catch_warnings(action="ignore"):  # that it looks like XML, or like a URL
        page: Any = BeautifulSoup(html, "lxml")
    for unseen in page("template") + page("noscript") + page("svg") + page.select("[src^='data:']"):
        unseen.extract()
    for control in page(("option", "button")):  # or 10 and 20 would read as 1020
        control.append(" ")
    for choice in page("input", type=("checkbox", "radio")):
        choice.replace_with(symbols.box(choice.has_attr("checked")) + " ")
    for link in page("a", href=True):
        with suppress(ValueError):
            link["href"] = urljoin(url, link["href"])
    for row in page("tr"):
        _repeat_cells_that_span_rows(row)
    try:
        return MarkdownConverter(**_MARKDOWN).convert_soup(page)
    except RecursionError:  # hundreds of tags that were never closed
        return str(page.get_text("\n"))


def _repeat_cells_that_span_rows(row: Any) -> None:
    """Markdown has no such cell, and without it the cells below would shift to the left."""
    for position, cell in enumerate(row(("td", "th"), recursive=False)):
        span = str(cell.get("rowspan"))
        if span.isdecimal() and int(span) > 1 and (below := row.find_next_sibling()):
            again = copy(cell)
            again["rowspan"] = str(int(span) - 1)
            cells = below(("td", "th"), recursive=False)
            if position < len(cells):
                cells[position].insert_before(again)
            else:
                below.append(again)
