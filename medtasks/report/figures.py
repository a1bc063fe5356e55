"""Draws each chart with matplotlib, at a journal's page width. The page embeds the same SVG that a paper gets."""

import io
import math
import textwrap
import warnings
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from matplotlib import style
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.lines import Line2D
from matplotlib.markers import MarkerStyle
from matplotlib.transforms import Affine2D

from medtasks.analysis.tables import Chart, Panel, Series
from medtasks.report.glossary import printable

WIDTH = 7.0  # inches
# Each for a light and a dark ground. The markers tell models apart where colour does not.
COLOURS = (
    *(("#0072b2", "#5cb3f2"), ("#d55e00", "#ff9550"), ("#009e73", "#3fd0a3"), ("#b5539c", "#e796d1")),
    *(("#3b3b3b", "#e2e2e2"), ("#b08900", "#ecd04c"), ("#2aa7c9", "#8de4f5"), ("#6a4bc4", "#ae9bff")),
    *(("#a11d33", "#ff7286"), ("#6f8a1e", "#aacb55")),
)
MARKERS = "os^DvPX<*>"
_PEOPLE: dict[str, Any] = {"color": "black", "marker": "*", "linestyle": "", "markersize": 5}
_DASHES = ("-", "--", "-.", ":")
_GUIDE: dict[str, Any] = {"color": "#777777", "linestyle": (0, (3, 2)), "linewidth": 0.7, "zorder": 1}
_TURNED: dict[str, Any] = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"}
_MOST_MARKERS = 12  # a longer curve has one here and there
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
    "axes.xmargin": 0.025,
    "axes.ymargin": 0.025,
    "axes.axisbelow": True,
    "grid.color": "#e8e8e8",
    "grid.linewidth": 0.5,
    "legend.frameon": False,
    "lines.linewidth": 0.9,
    "lines.markersize": 3.6,
    "lines.markeredgewidth": 0.3,
}
_UNDATED = {"pdf": {"CreationDate": None}, "svg": {"Date": None}}  # so that the same runs give the same bytes


def look(number: int) -> tuple[int, int]:
    """Return a model's positions in `COLOURS` and `MARKERS`."""
    turn, colour = divmod(number, len(COLOURS))
    return colour, (colour + turn) % len(MARKERS)


def outline(marker: str) -> str:
    """Return a marker as an SVG path about ten units wide, for the page's own text."""
    shape = MarkerStyle(marker)
    [corners] = shape.get_path().to_polygons(shape.get_transform() + Affine2D().scale(9, -9))
    return "M" + " ".join(f"{x:.1f} {y:.1f}" for x, y in np.array(corners)) + "z"


def drawn(chart: Chart, kinds: Sequence[str]) -> dict[str, bytes]:
    """Return a chart as a file of each kind: "svg" or "pdf"."""
    files = {}
    with style.context(["default", _STYLE]), warnings.catch_warnings():
        if "pdf" not in kinds:  # An SVG's text is drawn by its viewer, who has more fonts.
            warnings.filterwarnings("ignore", "Glyph .* missing")
        draw = {"matrices": _matrices, "scores": _forests, "subgroups": _forests}.get(chart.kind, _lines)
        sheet = draw(chart)
        notes = textwrap.fill(printable(" ".join(chart.notes)), int(20 * sheet.get_figwidth()))
        sheet.supxlabel(notes, fontsize=6, color="#444444")
        sheet.set_figheight(sheet.get_figheight() + 0.11 * _most_lines([notes]))
        ConstrainedLayoutEngine(wspace=0.05).execute(sheet)
        sheet.set_layout_engine("none")
        bounds = sheet.get_tightbbox().padded(0.04)  # a title may be wider than its panel
        for kind in kinds:
            sheet.savefig(file := io.BytesIO(), format=kind, metadata=_UNDATED[kind], bbox_inches=bounds)
            files[kind] = file.getvalue()
    return files


def _lines(chart: Chart) -> Figure:
    """Draw values along y, over numbers or categories. Curves have a square each, with its diagonal."""
    columns, are_curves = _columns(chart, 4), chart.kind == "curves"
    height = 0.15 + min(2, WIDTH / columns) + 0.3 * any(len(_categories(panel)) > 2 for panel in chart.panels)
    sheet = _sheet(chart, columns, 1.4 + 2.2 * columns, height, 100 // max(columns, 2))
    for number, (axes, panel) in enumerate(zip(sheet.axes, chart.panels, strict=True)):
        axes.update_datalim([(0, 0), (0, panel.top)], updatex=False)
        if are_curves:
            axes.plot([0, 1], [0, 1], **_GUIDE)
            axes.set(xticks=[0, 0.5, 1], yticks=[0, 0.5, 1], aspect="equal")
        if panel.baseline is not None:
            axes.axhline(panel.baseline, **_GUIDE)
        for series in panel.series:
            places, pen = _places(panel, series), _pen(series, chart)
            spacing = (0.1 + 0.06 * ((series.number or 0) * 3 % 10), 0.6) if len(places) > _MOST_MARKERS else None
            values = [point.value for point in series.points]
            axes.plot(places, values, label=series.remark, markevery=spacing if pen["linestyle"] else None, **pen)
            for place, point in zip(places, series.points, strict=True):
                if point.interval:
                    axes.plot([place] * 2, point.interval, color=pen["color"])
        if any(series.remark for series in panel.series):
            spaces = {"handlelength": 0, "handletextpad": 0.7, "labelspacing": 0.15, "borderaxespad": 0.2}
            axes.legend(loc="lower right", ncols=1 + (len(panel.series) > 5), fontsize=5.5, **spaces)
        if names := [_wrapped(name, 20) for name in _categories(panel)]:
            axes.set_xticks(range(len(names)), names, **(_TURNED if len(names) > 2 else {}))
            axes.set_xlim(-0.5, len(names) - 0.5)
        axes.set_xlabel(panel.x_label if number + columns >= len(chart.panels) else "")
        axes.set_ylabel("" if are_curves and number % columns else panel.y_label)
    _legend(sheet, chart, "Chance")
    return sheet


def _forests(chart: Chart) -> Figure:
    """Draw scores along x, on a line for each model or, in a chart of subgroups, for each model in each subgroup."""
    of_models = chart.kind == "scores"
    columns = _columns(chart, 4 if of_models else 3)
    names = [[_wrapped(name, 40 if of_models else 24) for name in _categories(panel)] for panel in chart.panels]
    bars = 0 if of_models else 1 + max(len(panel.series) for panel in chart.panels)
    height = 0.8 + max(len(own) * max(0.13 * _most_lines(own), 0.08 * bars) for own in names)
    sheet = _sheet(chart, columns, 1.4 + 2.2 * columns, height, 100 // max(columns + of_models, 2))
    for number, (axes, panel, own) in enumerate(zip(sheet.axes, chart.panels, names, strict=True)):
        axes.update_datalim([(0, 0), (panel.top, 0)], updatey=False)
        if panel.baseline is not None:
            axes.axvline(panel.baseline, **_GUIDE)
        for position, series in enumerate(panel.series):
            pen = _pen(series, chart)
            for place, point in zip([position] if of_models else _places(panel, series), series.points, strict=True):
                ends = point.interval or (point.value, point.value)
                axes.plot([ends[0], point.value, ends[1]], [place] * 3, markevery=[1], clip_on=False, **pen)
                axes.annotate(series.remark, (ends[1], place), (3, 1), textcoords="offset points", fontsize=5.5)
        axes.set_yticks(range(len(own)), own)
        axes.set_yticks([] if of_models else np.arange(len(own) - 1) + 0.5, minor=True)
        axes.set(xlabel=_wrapped(panel.y_label, 26), ylim=(max(len(own), 1) - 0.5, -0.5))
        axes.tick_params("y", which="both", length=0, labelleft=not (of_models and number % columns))
        axes.grid(axis="x")
        axes.grid(axis="y", which="minor")
    _legend(sheet, chart, "Baseline")
    return sheet


def _matrices(chart: Chart) -> Figure:
    """Draw a confusion matrix for each model. Where names would not fit, a column bears the number of its row."""
    names = [_wrapped(series.label, 34) for series in chart.panels[0].series]
    side = max(1.1, (0.07 + 0.12 * _most_lines(names)) * (len(names) + 1))
    margin = 0.5 + 0.055 * _widest(names)
    columns = _columns(chart, max(1, int((WIDTH - margin) / side)))
    answers, turned, height = [*names, "(unread)"], _TURNED, side + 1
    if len(chart.panels) > columns or margin > 1.3:
        names = [f"{name}  {number}" for number, name in enumerate(names, start=1)]
        answers, turned, height = [*map(str, range(1, len(names) + 1)), "unread"], {}, side + 0.5
    sheet = _sheet(chart, columns, margin + columns * side, height, max(int(16 * side), 32 // columns))
    for number, (axes, panel) in enumerate(zip(sheet.axes, chart.panels, strict=True)):
        counts = np.array([[point.value for point in series.points] for series in panel.series])
        shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
        axes.pcolormesh(shares, cmap="Blues", vmin=0, vmax=1, edgecolors="white", linewidth=0.5)
        for row, column in np.argwhere(counts):
            colour = "white" if shares[row, column] > 0.55 else "black"
            axes.text(column + 0.5, row + 0.5, counts[row, column], ha="center", va="center", color=colour, fontsize=6)
        axes.set_xticks(np.arange(len(answers)) + 0.5, answers, **turned)
        axes.set_yticks(np.arange(len(names)) + 0.5, names)
        axes.get_xticklabels()[-1].set(**_TURNED)
        axes.set(ylim=(len(names), 0), xlabel=panel.x_label, ylabel="" if number % columns else panel.y_label)
        axes.tick_params(length=0, labelleft=number % columns == 0)
        axes.spines[:].set_visible(False)
    return sheet


def _columns(chart: Chart, most: int) -> int:
    """Return the fewest columns that need no more rows than `most` columns do."""
    return math.ceil(len(chart.panels) / math.ceil(len(chart.panels) / most))


def _sheet(chart: Chart, columns: int, width: float, row_height: float, title_width: int) -> Figure:
    """Return a figure with titled axes for each panel."""
    titles = ["\n".join(_wrapped(line, title_width) for line in panel.title.split("\n")) for panel in chart.panels]
    rows, row_height = math.ceil(len(titles) / columns), row_height + 0.13 * (_most_lines(titles) - 1)
    sheet = Figure((min(WIDTH, width), rows * row_height), layout="constrained")
    places = sheet.add_gridspec(rows, columns)
    for number, title in enumerate(titles):
        sheet.add_subplot(places[number]).set_title(title, y=1)  # A given height spares matplotlib a search for one.
    return sheet


def _legend(sheet: Figure, chart: Chart, baseline: str) -> None:
    """Name the series above the panels, unless their lines bear their names, and say what the dashed line is."""
    named = {each.label: each for panel in chart.panels for each in panel.series if chart.kind != "scores"}
    handles = [Line2D([], [], label=_wrapped(label, 60), **_pen(each, chart)) for label, each in named.items()]
    if any(panel.baseline is not None for panel in chart.panels):
        handles.append(Line2D([], [], label=baseline, **_GUIDE))
    if handles:
        widest = _widest(str(each.get_label()) for each in handles)
        rows = math.ceil(len(handles) / max(1, int(sheet.get_figwidth() / (0.55 + 0.058 * widest))))
        sheet.legend(handles=handles, loc="outside upper center", ncols=math.ceil(len(handles) / rows))
        sheet.set_figheight(sheet.get_figheight() + 0.16 * rows)


def _categories(panel: Panel) -> list[str]:
    fullest_first = sorted(panel.series, key=lambda series: -len(series.points))
    return list(dict.fromkeys(p.x for series in fullest_first for p in series.points if isinstance(p.x, str)))


def _places(panel: Panel, series: Series) -> list[float]:
    """Return each point's x as a number. In a category, the series stand side by side."""
    names, count = _categories(panel), len(panel.series)
    shift = min(0.2, 0.8 / count) * (panel.series.index(series) - (count - 1) / 2)
    return [names.index(point.x) + shift if isinstance(point.x, str) else point.x for point in series.points]


def _pen(series: Series, chart: Chart) -> dict[str, Any]:
    """Return a series' colour and marker, which are its model's, and its dashes, which are its variant's."""
    if series.number is None:
        return _PEOPLE
    variants = list(dict.fromkeys(each.variant for panel in chart.panels for each in panel.series))
    (colour, marker), dashes = look(series.number), _DASHES[variants.index(series.variant) % len(_DASHES)]
    return {"color": COLOURS[colour][0], "marker": MARKERS[marker], "linestyle": dashes}


def _wrapped(text: str, width: int) -> str:
    return textwrap.fill(printable(text), width, max_lines=3, placeholder="…")


def _most_lines(texts: Iterable[str]) -> int:
    return 1 + max((text.count("\n") for text in texts), default=0)


def _widest(texts: Iterable[str]) -> int:
    return max(len(line) for text in texts for line in text.split("\n"))
