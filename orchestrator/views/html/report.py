"""A run as one HTML page that needs nothing else. Its content security policy allows its one script and no request."""

import base64
import hashlib
from functools import cache
from urllib.parse import quote

from jinja2 import Template
from markupsafe import Markup

from planact.core.budget import ceilings
from planact.core.data.files import File
from planact.core.journal.steps import Kind
from planact.core.terminal_text import inert
from planact.engine.run.stored_run import StoredRun
from planact.views import commands
from planact.views.html.answer import Figures
from planact.views.html.graph import graph_of
from planact.views.html.templating import LONGEST_ANSWER, environment, shared_asset, shortened
from planact.views.state.diagnosis import diagnose
from planact.views.state.run_view import RunView
from planact.views.state.sources import artifacts_of, sources_of
from planact.views.state.timeline import Timeline, critical_path


def render_report(stored: StoredRun, db: str | None = None) -> str:
    """`db` is the database that the commands on the page name, if they must name one."""
    run = RunView(stored)
    output = run.result.output
    script = shared_asset("graph.js") + shared_asset("report.js")
    page = _template().render(
        run=run,
        result=run.result,
        job=stored.job,
        db=db,
        commands=commands,
        budget=ceilings(stored.budget),
        diagnosis=diagnose(run),
        graph_of=graph_of,
        timeline=Timeline(run),
        critical=set(critical_path(run)),
        artifacts=artifacts_of(run),
        files=run.stored.files.values(),
        address_of=lambda file: (image := stored.images.get(file.sha256)) and _data_address(image),
        recalls=run.history.of_kind(Kind.RECALL),
        figures=Figures(sources_of(run, "" if output is None else shortened(output, LONGEST_ANSWER)), _link),
        style=Markup(shared_asset("theme.css") + shared_asset("report.css")),
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    return inert(page)


@cache
def _template() -> Template:
    return environment(_link).get_template("report.html")


def _data_address(file: File) -> str:
    return f"data:{quote(file.media_type, safe='/+')};base64,{base64.b64encode(file.data).decode()}"


def _link(key: str) -> str:
    return "#" + quote(key, safe="/@")
