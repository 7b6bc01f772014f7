"""A run as one HTML page that needs nothing else.

Jinja escapes every value. Behind that, the page's content security policy allows its one script and no request.
"""

import base64
import hashlib
import shlex
import unicodedata
from collections.abc import Sequence
from functools import cache
from importlib.resources import files
from typing import Any
from urllib.parse import quote

from jinja2 import Environment, PackageLoader, StrictUndefined
from markdown_it import MarkdownIt
from markdown_it.token import Token
from markupsafe import Markup, escape

from planact.core.budget import ceilings
from planact.core.data.json import Json
from planact.core.journal import keys
from planact.core.journal.steps import Kind, Step
from planact.core.terminal_text import inert
from planact.engine.events.event import call_text, clip
from planact.engine.run.stored_run import StoredRun
from planact.planner.plan import record_of
from planact.views import formatting
from planact.views.html import graph_layout
from planact.views.state.diagnosis import diagnose
from planact.views.state.run_view import RunView
from planact.views.state.sources import FIGURE, artifacts_of, sources_of
from planact.views.state.timeline import Timeline, critical_path
from planact.views.state.transcript import entries, reply_of

_LONGEST_VALUE = 30_000
_LONGEST_ANSWER = 100_000
_SOURCED = Markup('<a class="figure" href="{}" title="{}">{}</a>')
_UNSOURCED = Markup('<span class="unsourced" title="In no tool result">{}</span>')


def render_report(stored: StoredRun) -> str:
    run = RunView(stored)
    output = run.result.output
    answer = "" if output is None else _shortened(output, _LONGEST_ANSWER)
    sources = sources_of(run, answer)
    script = _asset("report.js")
    page = (
        _environment()
        .get_template("report.html")
        .render(
            run=run,
            result=run.result,
            job=stored.job,
            budget=ceilings(stored.budget),
            diagnosis=diagnose(run),
            timeline=Timeline(run),
            critical=set(critical_path(run)),
            artifacts=artifacts_of(run),
            notes=[step for step in run.history.of_kind(Kind.NOTE) if keys.parse(step.key).kind is None],
            recalls=run.history.of_kind(Kind.RECALL),
            sources=sources,
            answer=answer,
            answer_html=_prose(answer, sources) if isinstance(output, str) else _with_figures(answer, sources),
            style=Markup(_asset("report.css")),
            script=Markup(script),
            script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        )
    )
    return inert(page)


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("planact.views.html"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    words = (
        formatting.duration,
        formatting.tokens,
        formatting.dollars,
        formatting.spent,
        formatting.plural,
        formatting.moment,
        formatting.tally,
    )
    environment.filters |= {function.__name__: function for function in words}
    environment.filters |= {"clip": clip, "value": _shortened, "link": _link, "fit": _fit, "command": shlex.join}
    environment.filters["owner"] = formatting.title
    helpers = (entries, reply_of, record_of, call_text, graph_layout.draw)
    environment.globals |= {function.__name__: function for function in helpers}
    environment.globals |= {"marks": formatting.MARKS, "drawing": graph_layout}
    return environment


def _asset(name: str) -> str:
    return files("planact.views.html").joinpath("templates", name).read_text(encoding="utf-8")


def _link(key: str) -> str:
    """To a unit of work or one of its steps."""
    return "#" + quote(key, safe="/@")


def _shortened(value: Json, limit: int = _LONGEST_VALUE) -> str:
    text = formatting.pretty(value)
    return (
        text if len(text) <= limit else f"{text[:limit]}\n… {len(text) - limit:,} more characters: see `planact show`."
    )


def _fit(text: str, columns: int) -> str:
    """SVG cannot cut text by itself."""
    for index, character in enumerate(text):
        columns -= 2 if unicodedata.east_asian_width(character) in "WF" else 1
        if columns < 0:
            return text[: max(index - 1, 0)] + "…"
    return text


def _with_figures(text: str, sources: dict[str, list[Step]]) -> Markup:
    """Each figure links to the first tool result that holds it."""
    pieces, position = [], 0
    for match in FIGURE.finditer(text):
        if (steps := sources.get(match[0])) is None:
            continue
        about = f"From {steps[0].data['tool']}, in {formatting.title(steps[0].scope)}" if steps else ""
        marked = _SOURCED.format(_link(steps[0].key), about, match[0]) if steps else _UNSOURCED.format(match[0])
        pieces += [escape(text[position : match.start()]), marked]
        position = match.end()
    return Markup().join([*pieces, escape(text[position:])])


def _prose(text: str, sources: dict[str, list[Step]]) -> Markup:
    """Markdown's layout only: HTML, links and images stay the text that they are."""
    markdown = MarkdownIt("commonmark", {"html": False, "breaks": True}).enable("table")
    markdown.disable(["html_block", "html_inline", "link", "image", "autolink", "reference", "entity"])

    def words(_: Any, tokens: Sequence[Token], index: int, *__: Any) -> str:
        return str(_with_figures(tokens[index].content, sources))

    markdown.add_render_rule("text", words)
    return Markup(markdown.render(text))
