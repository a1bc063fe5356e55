"""Draws each chart with matplotlib, at a journal's page width. The page embeds the same SVG that a paper gets."""

import io
import math
import textwrap
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import figure, style
from matplotlib.axes import Axes
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.lines import Line2D

from medtasks.report.entries import COLOURS, MARKERS, printable
from medtasks.report.plots import Confusion, Figure, Panel, Trace

WIDTH = 7.0  # inches
_DASHES = ("-", "--", "-.", ":")
_GUIDE: dict[str, Any] = {"color": "#777777", "linestyle": (0, (3, 2)), "linewidth": 0.7, "zorder": 1}
_TURNED: dict[str, Any] = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"}
_STYLE = {
    "text.parse_math": False,  # a model's name may hold dollar signs
    "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
    "svg.fonttype": "none",
    "svg.hashsalt": "medtasks",
    "font.size": 7,
    "axes.titlesize": 7.5,
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "xtick.major.width": 0.6,
    "ytick.major.width": 0.6,
    "xtick.major.size": 2.5,
    "ytick.major.size": 2.5,
    "grid.color": "#e8e8e8",
    "grid.linewidth": 0.5,
    "axes.axisbelow": True,
    "legend.frameon": False,
    "lines.linewidth": 1,
    "lines.markersize": 4,
    "lines.markeredgewidth": 0.3,
}
_UNDATED = {"pdf": {"CreationDate": None}, "svg": {"Date": None}}  # so that the same runs give the same bytes


def drawn(chart: Figure | Confusion, kinds: Sequence[str]) -> dict[str, bytes]:
    """Return a chart as a file of each kind: "svg" or "pdf"."""
    files = {}
    with style.context(["default", _STYLE]), warnings.catch_warnings():
        if "pdf" not in kinds:  # An SVG's text is drawn by its viewer, who has more fonts.
            warnings.filterwarnings("ignore", "Glyph .* missing")
        sheet = _plotted(chart) if isinstance(chart, Figure) else _confusions(chart)
        ConstrainedLayoutEngine().execute(sheet)
        sheet.set_layout_engine("none")
        bounds = sheet.get_tightbbox().padded(0.04)
        for kind in kinds:
            sheet.savefig(file := io.BytesIO(), format=kind, metadata=_UNDATED[kind], bbox_inches=bounds)
            files[kind] = file.getvalue()
    return files


def _plotted(plot: Figure) -> figure.Figure:
    legend, count = plot.legend, len(plot.panels)
    names_models = plot.sideways and all(set(p.categories) <= {each.label for each in legend} for p in plot.panels)
    most = 3 if plot.sideways and not names_models else 4
    columns = math.ceil(count / math.ceil(count / most))
    width = 100 // max(columns + names_models, 2)
    titles = [_wrapped(panel.title, width) + f"\n{panel.subtitle}" * bool(panel.subtitle) for panel in plot.panels]
    height = 0.13 * max(title.count("\n") for title in titles)
    if plot.sideways:
        points = len(legend) if names_models else max(len(p.categories) * (len(legend) + 1) for p in plot.panels)
        names = [_wrapped(each.label, 40) for each in legend] if names_models else []
        height += 0.8 + points * (0.13 * _most_lines(names) if names_models else 0.08)
    else:
        height += 0.15 + min(2, WIDTH / columns) + 0.3 * any(len(panel.categories) > 2 for panel in plot.panels)
    sheet, grid = _grid(count, columns, min(WIDTH, 1.4 + 2.2 * columns), height)
    for number, (axes, panel) in enumerate(zip(grid, plot.panels, strict=True)):
        is_first, is_last = number % columns == 0, number + columns >= count
        axes.set_title(titles[number])
        if plot.sideways:
            _forest(axes, panel, [each.label for each in legend] if names_models else [], is_first)
        else:
            _lines(axes, panel, is_first or not panel.diagonal, is_last)
    handles = [] if names_models else [Line2D([], [], label=_wrapped(t.label, 60), **_look(t)) for t in legend]
    if any(panel.level is not None for panel in plot.panels):
        handles.append(Line2D([], [], label=plot.level.capitalize(), **_GUIDE))
    if handles:
        widest = max(len(line) for each in handles for line in str(each.get_label()).split("\n"))
        across = max(1, int(sheet.get_figwidth() / (0.55 + 0.058 * widest)))
        rows = math.ceil(len(handles) / across)
        sheet.legend(handles=handles, loc="outside upper center", ncols=math.ceil(len(handles) / rows))
        sheet.set_figheight(sheet.get_figheight() + 0.16 * rows)
    _foot(sheet, [plot.about, *plot.cautions])
    return sheet


def _lines(axes: Axes, panel: Panel, labels_y: bool, labels_x: bool) -> None:
    if panel.diagonal:
        axes.plot([0, 1], [0, 1], **_GUIDE)
        axes.set(xticks=[0, 0.5, 1], yticks=[0, 0.5, 1], aspect="equal")
    if panel.level is not None:
        axes.axhline(panel.level, **_GUIDE)
    for trace in panel.traces:
        look = _look(trace)
        x, y = [panel.across(trace, point) for point in trace.points], [point.value for point in trace.points]
        axes.plot(x, y, **_look(trace, marker="", linewidth=0.5 if panel.categories else 0.9))
        x, y = [panel.across(trace, point) for point in trace.marked], [point.value for point in trace.marked]
        axes.plot(x, y, **_look(trace, linestyle=""), markersize=3.2 if trace.is_joined else 5, clip_on=False, zorder=3)
        for point in trace.points:
            if point.interval:
                axes.plot([panel.across(trace, point)] * 2, point.interval, color=look["color"], linewidth=0.8)
    if remarks := [Line2D([], [], label=t.remark, **_look(t, linestyle="")) for t in panel.traces if t.remark]:
        spacing = {"handlelength": 0.8, "handletextpad": 0.3, "labelspacing": 0.15, "columnspacing": 0.6}
        box = {"frameon": True, "edgecolor": "none", "borderpad": 0.2, "borderaxespad": 0.2}
        axes.legend(handles=remarks, loc="lower right", ncols=1 + (len(remarks) > 5), fontsize=5.5, **spacing, **box)
    x_margin, y_margin = (0.025 * (axis.high - axis.low) for axis in (panel.x, panel.y))
    axes.set(xlim=(panel.x.low - x_margin, panel.x.high + x_margin), xlabel=panel.x_label * labels_x)
    axes.set(ylim=(panel.y.low - y_margin, panel.y.high + y_margin), ylabel=panel.y_label * labels_y)
    if names := panel.categories:
        axes.set_xticks(
            range(len(names)), [_wrapped(name, 20) for name in names], **(_TURNED if len(names) > 2 else {})
        )


def _forest(axes: Axes, panel: Panel, models: Sequence[str], is_first: bool) -> None:
    """Draw scores along x, on a line for each of the `models` or, given none, for each of the panel's categories."""
    if panel.level is not None:
        axes.axvline(panel.level, **_GUIDE)
    for trace in panel.traces:
        look = _look(trace)
        for point in trace.points:
            y = models.index(trace.label) if models else panel.across(trace, point)
            if point.interval:
                axes.plot(point.interval, [y, y], color=look["color"])
            axes.plot([point.value], [y], **look, clip_on=False, zorder=3)
            if trace.remark:
                end = max(point.interval or [point.value])
                axes.annotate(trace.remark, (end, y), (3, 1), textcoords="offset points", fontsize=5.5)
    names = models or panel.categories
    axes.set_yticks(
        range(len(names)), [_wrapped(name, 40 if models else 20) * (is_first or not models) for name in names]
    )
    axes.set(xlim=(panel.y.low, panel.y.high), ylim=(max(len(names), 1) - 0.5, -0.5))
    axes.set_xticks(panel.y.ticks, [f"{tick:g}" * (step % 2 == 0) for step, tick in enumerate(panel.y.ticks)])
    axes.set_xlabel(_wrapped(panel.y_label, 26))
    axes.tick_params(axis="y", length=0)
    axes.grid(axis="x")
    for boundary in range(0 if models else len(names) - 1):
        axes.axhline(boundary + 0.5, color="#e8e8e8", linewidth=0.5)


def _confusions(matrices: Confusion) -> figure.Figure:
    names, count = [_wrapped(name, 34) for name in matrices.classes], len(matrices.counts)
    side = max(1.1, (0.07 + 0.12 * _most_lines(names)) * (len(names) + 1))
    margin = 0.5 + 0.055 * max(len(line) for name in names for line in name.split("\n"))
    columns = math.ceil(count / math.ceil(count / max(1, int((WIDTH - margin) / side))))
    numbered = count > columns or margin > 1.3
    sheet, grid = _grid(count, columns, min(WIDTH, margin + columns * side), side + (0.5 if numbered else 1))
    for number, (axes, entry) in enumerate(zip(grid, matrices.counts, strict=True)):
        _matrix(axes, np.array(matrices.rows(entry)), names, number % columns == 0, numbered)
        axes.set_title(_wrapped(entry.label, int(16 * side)))
    _foot(sheet, [matrices.about, "U is an unread reply." * numbered, *matrices.cautions])
    return sheet


def _matrix(axes: Axes, counts: np.ndarray, names: Sequence[str], labels_y: bool, numbered: bool) -> None:
    """Draw one model's matrix. If `numbered`, a column bears the number of its class's row in place of its name."""
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    axes.pcolormesh(shares, cmap="Blues", vmin=0, vmax=1, edgecolors="white", linewidth=0.5)
    for row, column in np.argwhere(counts):
        colour = "white" if shares[row, column] > 0.55 else "black"
        axes.text(column + 0.5, row + 0.5, counts[row, column], ha="center", va="center", color=colour, fontsize=6)
    columns, turned = [*names, "(unread)"], _TURNED
    if numbered:
        names = [f"{name}  {number}" for number, name in enumerate(names, start=1)]
        columns, turned = [*map(str, range(1, len(names) + 1)), "U"], {}
    axes.set_xticks(np.arange(len(columns)) + 0.5, columns, **turned)
    axes.set_yticks(np.arange(len(names)) + 0.5, [name * labels_y for name in names])
    axes.set(ylim=(len(names), 0), xlabel="Answer", ylabel="True class" * labels_y)
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)


def _grid(count: int, columns: int, width: float, row_height: float) -> tuple[figure.Figure, list[Axes]]:
    rows = math.ceil(count / columns)
    sheet = figure.Figure((width, rows * row_height), layout="constrained")
    places = sheet.add_gridspec(rows, columns)
    return sheet, [sheet.add_subplot(places[number]) for number in range(count)]


def _foot(sheet: figure.Figure, sentences: Sequence[str]) -> None:
    """Say under a figure how to read it, and whatever would make it mislead on its own."""
    text = textwrap.fill(printable(" ".join(sentences)), int(21 * sheet.get_figwidth()))
    sheet.supxlabel(text, fontsize=6, color="#444444")
    sheet.set_figheight(sheet.get_figheight() + 0.11 * (1 + text.count("\n")))


def _look(trace: Trace, **changes: Any) -> dict[str, Any]:
    colour, marker = COLOURS[trace.look.colour][0], list(MARKERS)[trace.look.marker]
    line = _DASHES[trace.dash % len(_DASHES)] if trace.is_joined else ""
    return {"color": colour, "marker": marker, "linestyle": line} | changes


def _wrapped(text: str, width: int) -> str:
    return textwrap.fill(printable(text), width, max_lines=3, placeholder="…")


def _most_lines(texts: Sequence[str]) -> int:
    return 1 + max(text.count("\n") for text in texts)
