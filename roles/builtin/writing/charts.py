"""A table as a bar, line or scatter chart. The same table always gives the same bytes."""

import io
import math
import re
import warnings
from datetime import datetime
from functools import partial
from pathlib import Path
from threading import Lock
from typing import Annotated, Any, Literal

from pydantic import Field

from planact.core.data.files import File
from planact.core.data.json import Json, JsonObject, as_text
from planact.core.errors import ConfigError, ToolError, require

Kind = Annotated[
    Literal["bar", "line", "scatter"],
    Field(description="The table has x first; then columns of numbers, or one of series names and one of numbers."),
]
Series = dict[str, list[tuple[Json, float]]]

_COLOURS = (
    "#2f6fb7",
    "#e08a1e",
    "#2f9e77",
    "#c8484f",
    "#7d62b8",
    "#8a6d4b",
    "#d174ad",
    "#5aa9c9",
    "#9aa02c",
    "#6b7280",
)
_INK, _MUTED, _GRID = "#1f2933", "#52606d", "#e4e7eb"
_OTHER_SCRIPTS = re.compile(r"Noto Sans CJK|PingFang SC|Microsoft YaHei|WenQuanYi|Arial Unicode")
_MOST_BARS, _MOST_POINTS, _LABELLED_BARS, _LABEL_CHARACTERS = 120, 100_000, 24, 36
_STYLE = {
    "figure.constrained_layout.h_pad": 0.12, "figure.constrained_layout.w_pad": 0.12,
    "font.size": 10.5, "text.color": _INK, "text.parse_math": False, "svg.fonttype": "none", "svg.hashsalt": "planact",
    "axes.spines.top": False, "axes.spines.right": False, "axes.edgecolor": "#9aa5b1", "axes.labelcolor": _MUTED,
    "axes.axisbelow": True, "axes.labelpad": 8, "grid.color": _GRID, "xtick.color": _MUTED, "ytick.color": _MUTED,
    "xtick.major.size": 0, "ytick.major.size": 0, "xtick.major.pad": 6, "ytick.major.pad": 6, "legend.frameon": False,
    "date.converter": "concise", "axes.formatter.useoffset": False,
}  # fmt: skip

_drawing = Lock()  # matplotlib's settings are global


def draw(grid: list[list[Json]], kind: str, title: str, name: str, notes: list[str]) -> JsonObject:
    """The `file`, and `warnings` if there are any: `notes`, and the chart's own. `grid` starts with its header."""
    if (suffix := Path(name).suffix.lower()[1:]) not in ("png", "svg"):
        raise ToolError("A chart's name ends in .png or .svg.")
    header = [str(cell).replace("_", " ") for cell in grid[0]]
    series = _series(header, grid[1:], kind)
    try:
        require("matplotlib", "charts", "Drawing a chart")
    except ConfigError as error:
        raise ToolError(str(error)) from error
    from matplotlib import font_manager, style
    from matplotlib.figure import Figure

    fonts = sorted(filter(_OTHER_SCRIPTS.match, font_manager.get_font_names()))
    settings = ["default", _STYLE, {"font.family": ["DejaVu Sans", *fonts[:1]]}]
    with _drawing, style.context(settings), warnings.catch_warnings(record=True, action="always") as caught:  # type: ignore[arg-type]
        figure = Figure(figsize=(8, 4.5), layout="constrained")
        axes = figure.subplots()
        measure = header[-1] if len(series) == 1 or [*series] != header[1:] else ""
        plot = _bars if kind == "bar" else partial(_points, kind)
        marks = plot(axes, series, header[0], measure)
        figure.suptitle(title, x=0.015, ha="left", fontsize=13.5, fontweight="bold", wrap=True)
        if [*series] != [measure]:
            axes.legend(marks, map(_label, series), loc="upper left", bbox_to_anchor=(1.01, 1))
        figure.savefig(saved := io.BytesIO(), format=suffix, dpi=150, metadata={"Date": None})
    if suffix == "png" and any("Glyph" in str(warning.message) for warning in caught or ()):
        notes = [
            *notes,
            "No font here has some of the letters, so they show as boxes. An .svg uses the reader's fonts.",
        ]
    return {"file": File(saved.getvalue(), name)} | ({"warnings": notes} if notes else {})


def _series(header: list[str], rows: list[list[Json]], kind: str) -> Series:
    """The points of each series. A missing value leaves a gap, and is never drawn as 0."""
    if len(header) < 2 or not rows:
        raise ToolError("A chart needs some rows, with a column for x and at least one of numbers.")
    if len(header) == 3 and any(isinstance(row[1], str) for row in rows):
        points = [(_label(name, 1000), header[2], x, y) for x, name, y in rows]
    else:
        points = [(name, name, row[0], y) for row in rows for name, y in zip(header[1:], row[1:], strict=True)]
    series: Series = {}
    for name, column, x, y in points:
        if not isinstance(y, int | float | None):
            raise ToolError(f"Column {column!r} holds {as_text(y)[:40]!r}, which is not a number.")
        if x is None and kind != "bar":
            raise ToolError(f"Column {header[0]!r} is empty in some rows. Leave them out.")
        series.setdefault(name, []).append((x, math.nan if y is None else y))
    most = _MOST_BARS if kind == "bar" else _MOST_POINTS
    if len(series) > len(_COLOURS) or len(points) > most:
        raise ToolError(f"A {kind} chart shows at most {len(_COLOURS)} series and {most:,} values. Aggregate first.")
    if kind != "bar" and len({isinstance(x, int | float) for _, _, x, _ in points}) > 1:
        raise ToolError(f"Column {header[0]!r} mixes numbers and text.")
    if kind != "scatter" and any(len(dict(each)) < len(each) for each in series.values()):
        raise ToolError(f"Some value of {header[0]!r} has several rows. Aggregate them, or draw a scatter chart.")
    return series


def _bars(axes: Any, series: Series, x_name: str, measure: str) -> list[Any]:
    """Sideways, where the labels would not fit under the bars."""
    places = {x: n for n, x in enumerate(dict.fromkeys(x for points in series.values() for x, _ in points))}
    labels, width, marks = [*map(_label, places)], 0.74 / len(series), []
    sideways = len(labels) * (max(map(len, labels)) + 1) > 72
    for number, (points, colour) in enumerate(zip(series.values(), _COLOURS, strict=False)):
        at = [places[x] + (number - (len(series) - 1) / 2) * width for x, _ in points]
        marks.append((axes.barh if sideways else axes.bar)(at, [y for _, y in points], width * 0.94, color=colour))
        if len(places) * len(series) <= _LABELLED_BARS // (1 if sideways else 2):
            axes.bar_label(marks[-1], fmt=_figure, padding=3, fontsize=9, color=_MUTED)
    names, values = (axes.yaxis, axes.xaxis) if sideways else (axes.xaxis, axes.yaxis)
    names.set_ticks(range(len(labels)), labels)
    names.set_label_text("" if isinstance(next(iter(places)), str) else x_name)
    _value_axis(values, measure)
    axes.spines[["left", "bottom"]].set_visible(False)
    (axes.axvline if sideways else axes.axhline)(0, color=_MUTED, linewidth=0.9)
    axes.margins(*((0.12, 0.01) if sideways else (0.03, 0.1)))
    if sideways:
        axes.invert_yaxis()
        axes.figure.set_figheight(max(3.5, 1.4 + len(labels) * (0.14 + 0.14 * len(series))))
    return marks


def _points(kind: str, axes: Any, series: Series, x_name: str, measure: str) -> list[Any]:
    given = list(dict.fromkeys(x for points in series.values() for x, _ in points))
    places, marks = dict(zip(given, _positions(given), strict=True)), []
    for points, colour in zip(series.values(), _COLOURS, strict=False):
        xs, ys = zip(*sorted(((places[x], y) for x, y in points), key=lambda point: point[0]), strict=True)
        if kind == "line":
            marks += axes.plot(xs, ys, color=colour, linewidth=2.2, marker="o", markersize=5 if len(xs) <= 30 else 1.5)
        else:
            many = len(xs) > 500
            marks.append(axes.scatter(xs, ys, 10 if many else 36, colour, alpha=0.7, linewidths=0, rasterized=many))
    if isinstance(given[0], str) and (len(given) <= 6 or isinstance(places[given[0]], int)):
        shown = given[:: math.ceil(len(given) * (max(map(len, map(_label, given))) + 1) / 72)]
        axes.set_xticks([places[x] for x in shown], map(_label, shown))
    elif not isinstance(given[0], str):
        axes.xaxis.get_major_locator().set_params(integer=all(isinstance(x, int) for x in given), nbins=7)
        # A year has no comma.
        axes.xaxis.set_major_formatter(lambda x, _: format(x, ",.12g" if abs(x) > 9999 else ".12g"))
    axes.set_xlabel("" if isinstance(given[0], str) else x_name)
    axes.spines["left"].set_visible(False)
    _value_axis(axes.yaxis, measure)
    axes.xaxis.grid(kind == "scatter")
    return marks


def _positions(xs: list[Json]) -> list[Any]:
    """Numbers and dates go where they belong, so that a missing month shows. Anything else keeps its order."""
    if all(isinstance(x, int | float) for x in xs):
        return xs
    try:
        return [datetime.fromisoformat(x + "-01" * (len(x) == 7)).replace(tzinfo=None) for x in xs]
    except (TypeError, ValueError):
        return list(range(len(xs)))


def _value_axis(axis: Any, name: str) -> None:
    axis.set_label_text(name)
    axis.set_major_formatter(lambda value, _: f"{value:,.12g}".replace("-", "−"))
    axis.grid(True)


def _figure(value: float) -> str:
    return "" if math.isnan(value) else format(value, ",.0f" if abs(value) >= 100 else ".4g").replace("-", "−")


def _label(value: Json, most: int = _LABEL_CHARACTERS) -> str:
    text = " ".join(("(empty)" if value is None else as_text(value)).split())
    return text if len(text) <= most else text[: most - 1] + "…"
