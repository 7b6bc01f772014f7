"""A run's answer as HTML, with each figure linked to the tool result that holds it."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

from markdown_it import MarkdownIt
from markdown_it.token import Token
from markupsafe import Markup, escape

from planact.core.journal.steps import Step
from planact.reflection.tracing.figures import Figure, figures_in
from planact.views import formatting

_SOURCED = Markup('<a class="figure" href="{}" title="{}">{}</a>')
_UNSOURCED = Markup('<span class="unsourced" title="In no tool result">{}</span>')
_FOUND = Markup('<mark data-figures="{}">{}</mark>')
_LINK = Markup('<a href="{0}" title="{0}" target="_blank" rel="noopener noreferrer">')
_LINK_END = Markup('</a> <span class="quiet">({})</span>')


class Figures:
    def __init__(self, sources: dict[str, list[Step]], link: Callable[[str], str]) -> None:
        """`sources` has the tool results that hold each figure, and `link` gives the address of a step."""
        self.sources, self._link = sources, link
        self._by_step: defaultdict[str, list[Figure]] = defaultdict(list)
        for figure, steps in sources.items():
            for step in steps:
                self._by_step[step.key] += figures_in(figure)

    def prose(self, text: str) -> Markup:
        """Markdown's layout and its links to the web. HTML and images stay the text that they are.

        A link shows the site that it leads to, since a model may have been told to write it.
        """
        markdown = MarkdownIt("commonmark", {"html": False, "breaks": True}).enable("table")
        markdown.disable(["html_block", "html_inline", "reference", "entity"])
        markdown.validateLink = _site_of  # type: ignore[method-assign, assignment]
        address = ""

        def words(_: Any, tokens: Sequence[Token], index: int, *__: Any) -> str:
            return str(escape(tokens[index].content) if address else self.linked(tokens[index].content))

        def image(_: Any, tokens: Sequence[Token], index: int, *__: Any) -> str:
            return str(escape(f"![{tokens[index].content}]({tokens[index].attrs['src']})"))

        def link_open(_: Any, tokens: Sequence[Token], index: int, *__: Any) -> str:
            nonlocal address
            address = str(tokens[index].attrs["href"])
            return str(_LINK.format(address))

        def link_close(_: Any, tokens: Sequence[Token], index: int, *__: Any) -> str:
            nonlocal address
            site, address = _site_of(address), ""
            return "</a>" if tokens[index].markup == "autolink" else str(_LINK_END.format(site))

        for name, rule in (("text", words), ("image", image), ("link_open", link_open), ("link_close", link_close)):
            markdown.add_render_rule(name, rule)
        return Markup(markdown.render(text))

    def linked(self, text: str) -> Markup:
        """A piece of the answer."""

        def link(figure: Figure) -> str:
            if not (steps := self.sources.get(figure.text)):
                return figure.text if steps is None else _UNSOURCED.format(figure.text)
            about = f"From {steps[0].data['tool']}, in {formatting.title(steps[0].key)}"
            return _SOURCED.format(self._link(steps[0].key), about, figure.text)

        return _replace_numbers(text, link) if self.sources else escape(text)

    def marked(self, step: Step, text: str) -> Markup:
        """A tool's result, with the numbers that the answer took from it."""

        def mark(number: Figure) -> str:
            figures = [figure.text for figure in self._by_step[step.key] if figure.covers(number.value)]
            return _FOUND.format(" ".join(figures), number.text) if figures else number.text

        return _replace_numbers(text, mark) if step.key in self._by_step else escape(text)


def _site_of(address: str) -> str:
    """Empty for anything but the address of a web page."""
    with suppress(ValueError):
        if (parts := urlsplit(address)).scheme in ("http", "https"):
            return parts.hostname or ""
    return ""


def _replace_numbers(text: str, replace: Callable[[Figure], str]) -> Markup:
    pieces, position = [], 0
    for figure in figures_in(text):
        pieces += [text[position : figure.start], replace(figure)]
        position = figure.end
    return Markup().join([*pieces, text[position:]])
