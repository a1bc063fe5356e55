"""Cells and sequences as pictures. They are drawn from the values that the prompt states, so they can show no more."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from PIL import Image

from medtasks.media.pictures import picture

_DPI = 100
_ROW = 20  # residues
_RESIDUE_KINDS = {
    "hydrophobic": ("AVILMC", "#f2d27a"),
    "aromatic": ("FWY", "#e8a35c"),
    "polar": ("STNQ", "#a6dba0"),
    "basic": ("KRH", "#92c5f0"),
    "acidic": ("DE", "#f4a0a0"),
    "Gly, Pro": ("GP", "#d5c2e8"),
}


def drawn(draw: Callable[[Any], None], width: int, height: int) -> Image.Image:
    """What `draw` puts on a matplotlib figure of this many pixels, whatever the user's matplotlibrc says."""
    from matplotlib import style
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from matplotlib.figure import Figure

    with style.context(["default", {"text.parse_math": False}]):
        canvas = FigureCanvasAgg(Figure(figsize=(width / _DPI, height / _DPI), dpi=_DPI))
        draw(canvas.figure)
        canvas.draw()
    return Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")


@picture("charts.gene_bars")
def gene_bars(genes: Sequence[str], levels: Sequence[float], unit: str) -> Image.Image:
    def draw(figure: Any) -> None:
        axes = figure.add_axes((0.24, 0.07, 0.73, 0.88), title="Most expressed genes", xlabel=f"Level, {unit}")
        axes.hlines(range(len(genes)), 0, levels, linewidth=9, color="#3b75af")
        for row, gene in enumerate(genes):  # quicker to draw than tick labels
            axes.text(-0.01, row, gene, ha="right", va="center", size=11, transform=axes.get_yaxis_transform())
        axes.set(yticks=[], ylim=(len(genes), -1), xlim=(0, None), axisbelow=True)
        axes.grid(axis="x", color="0.85")

    return drawn(draw, 640, 768)


@picture("charts.residue_grid")
def residue_grid(sequence: str) -> Image.Image:
    """A protein's sequence in numbered rows, coloured by the chemistry of the side chains."""
    rows = -(-len(sequence) // _ROW)

    def draw(figure: Any) -> None:
        from matplotlib.colors import to_rgb

        colours = {letter: to_rgb(colour) for letters, colour in _RESIDUE_KINDS.values() for letter in letters}
        cells = np.ones((rows + 3, _ROW, 3))
        axes = figure.add_axes((0.08, 0, 0.9, 1))
        for position, letter in enumerate(sequence):
            row, column = divmod(position, _ROW)
            cells[row + 1, column] = colours.get(letter, 0.9)
            axes.text(column, row + 1, letter, ha="center", va="center", size=15, family="monospace")
        for row in range(rows):
            axes.text(-0.7, row + 1, row * _ROW + 1, ha="right", va="center", size=11)
        for place, (kind, (_, colour)) in enumerate(_RESIDUE_KINDS.items()):
            axes.text(1.2 + 3.4 * place, rows + 1.8, kind, ha="center", va="center", backgroundcolor=colour)
        axes.text(_ROW / 2, 0, "Sequence, from the N terminus", ha="center", va="center", size=12)
        axes.imshow(cells, aspect="auto", interpolation="nearest")
        axes.set_axis_off()

    return drawn(draw, 640, 36 * (rows + 3))
