"""EDF+ recordings, and a trial drawn as traces with spectrograms."""

import warnings
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

from medtasks.core.errors import DataError, require, some
from medtasks.media.charts import drawn
from medtasks.media.decoding import decoding
from medtasks.media.pictures import picture

BEFORE, AFTER = 2, 4  # the seconds that a trial spans around its cue
MOTOR_CHANNELS = {"C3": "left hemisphere", "Cz": "midline", "C4": "right hemisphere"}
SHOWN_HZ = (4, 32)
SHOWN_DB = 20
_MICROVOLTS = {"v": 1e6, "mv": 1e3, "nv": 1e-3}


@dataclass(frozen=True)
class Trial:
    channels: tuple[str, ...]
    rate: float  # Hz
    signal: NDArray[np.float64]  # channels × samples, in µV, as recorded

    def motor(self) -> NDArray[np.float64]:
        """The motor channels against the average of all, which removes what the reference electrode picked up."""
        names = [name.lower() for name in self.channels]
        traces = (self.signal - self.signal.mean(axis=0))[[names.index(name.lower()) for name in MOTOR_CHANNELS]]
        centred: NDArray[np.float64] = traces - traces.mean(axis=1, keepdims=True)
        return centred

    def band_power(self, low: float, high: float) -> NDArray[np.float64]:
        """For each motor channel, the µV² between two frequencies, before the cue and after it."""
        from scipy.signal import welch

        powers = []
        for part in np.split(self.motor(), [round(BEFORE * self.rate)], axis=1):
            hertz, density = welch(part, self.rate, nperseg=round(self.rate))
            powers.append(density[:, (hertz >= low) & (hertz < high)].sum(axis=1) * hertz[1])
        return np.column_stack(powers)

    def spectrograms(self) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """Return the windows' seconds from the cue, and the dB by motor channel, shown frequency and window."""
        from scipy.signal import spectrogram

        second = round(self.rate)
        hertz, times, density = spectrogram(self.motor(), self.rate, "hann", second, second - second // 8, 2 * second)
        shown = (hertz >= SHOWN_HZ[0]) & (hertz <= SHOWN_HZ[1])
        return times - BEFORE, 10 * np.log10(density[:, shown] + 1e-6)


def read_events(path: Path) -> list[tuple[float, str, bool]]:
    """Each annotation's onset in seconds, its text, and whether the recording holds a whole trial around it."""
    with decoding(path, "EDF"):
        edf = _open(path)
        return [(a.onset, a.text.strip(), BEFORE <= a.onset <= edf.duration - AFTER) for a in edf.annotations]


def read_trial(path: Path, onset: float) -> Trial:
    with decoding(path, "EDF"):
        signals = _open(path).signals
        rate = next(s.sampling_frequency for s in signals if _name(s).lower() == "cz")
        signals = [s for s in signals if s.sampling_frequency == rate]
        start = round((onset - BEFORE) * rate) / rate
        rows = [
            s.get_data_slice(start, start + BEFORE + AFTER) * _MICROVOLTS.get(s.physical_dimension.lower(), 1)
            for s in signals
        ]
    return Trial(tuple(map(_name, signals)), rate, np.array(rows))


def _open(path: Path) -> Any:
    edfio = require("edfio", "multimed")
    with warnings.catch_warnings(action="error", category=UserWarning):  # edfio only warns of a truncated file
        edf = edfio.read_edf(path)
    names = [_name(signal) for signal in edf.signals]
    if absent := [name for name in MOTOR_CHANNELS if name.lower() not in map(str.lower, names)]:
        raise DataError(f"{path} has no channel {some(absent)}, only {some(names)}. Download it again.")
    return edf


def _name(signal: Any) -> str:
    return str(signal.label).removeprefix("EEG ").strip(". ")


@picture("eeg.trial_chart")
def trial_chart(path: Path, onset: float) -> Image.Image:
    """The picture of version 1 of the task. `trial_panels` shows the same, and is quicker to draw."""
    trial = read_trial(path, onset)
    traces, (times, decibels) = trial.motor(), trial.spectrograms()
    top, reach = np.quantile(decibels, 0.995), max(np.abs(traces).max(), 1)
    seconds = np.arange(traces.shape[1]) / trial.rate - BEFORE
    extent = (times[0], times[-1], *SHOWN_HZ)

    def draw(figure: Any) -> None:
        for row, (name, side) in enumerate(MOTOR_CHANNELS.items()):
            bottom = 0.68 - 0.31 * row
            line = figure.add_axes((0.09, bottom + 0.17, 0.78, 0.11), ylabel="µV", ylim=(-reach, reach))
            line.plot(seconds, traces[row], color="black", linewidth=0.7)
            figure.text(0.09, bottom + 0.286, f"{name} ({side})", size=12, weight="bold")
            heat = figure.add_axes((0.09, bottom, 0.78, 0.16), ylabel="Hz", yticks=[10, 20, 30])
            image = heat.imshow(
                decibels[row], origin="lower", aspect="auto", extent=extent, vmin=top - SHOWN_DB, vmax=top
            )
            for axes in (line, heat):
                axes.axvline(0, color="red")
                axes.set(xlim=(-BEFORE, AFTER), xticks=[])
        heat.set(xticks=range(-BEFORE, AFTER + 1), xlabel="Seconds from the cue (red line)")
        figure.colorbar(image, figure.add_axes((0.89, 0.3, 0.02, 0.4)), label="Power, dB re 1 µV²/Hz")

    return drawn(draw, 768, 768)


Box = tuple[int, int, int, int]

_SIDE = 768
_LEFT, _RIGHT = 70, 670
_FIRST_ROW, _ROW, _TRACE, _GAP, _HEAT = 30, 238, 84, 8, 122  # pixels from the top, and heights
_COLOUR_BAR = (684, 230, 700, 538)
_FINE = 3  # a trace is drawn this many times too large, to smooth it


@picture("eeg_panels.trial_panels")
def trial_panels(path: Path, onset: float) -> Image.Image:
    """The motor channels on common scales, so that a rhythm which fades on one side can be seen."""
    trial = read_trial(path, onset)
    traces, (times, decibels) = trial.motor(), trial.spectrograms()
    top, reach = float(np.quantile(decibels, 0.995)), float(np.ceil(max(np.abs(traces).max(), 1)))
    image = Image.new("RGB", (_SIDE, _SIDE), "white")
    pen = ImageDraw.Draw(image)
    for row, (name, side) in enumerate(MOTOR_CHANNELS.items()):
        y = _FIRST_ROW + row * _ROW
        line, heat = (_LEFT, y, _RIGHT, y + _TRACE), (_LEFT, y + _TRACE + _GAP, _RIGHT, y + _TRACE + _GAP + _HEAT)
        pen.text((_LEFT, y - 5), f"{name} ({side})", "black", _font("DejaVuSans-Bold", 16), "ls")
        image.paste(_trace(traces[row] / reach), line[:2])
        _paste_colours(image, (_x(times[0]), heat[1], _x(times[-1]), heat[3]), decibels[row], top)
        _axis(pen, line, (-reach, reach), [round(share * reach) for share in (-0.7, 0, 0.7)], "µV")
        _axis(pen, heat, SHOWN_HZ, [10, 20, 30], "Hz")
        pen.line((_x(0), line[1], _x(0), heat[3]), "red", 2)
    for second in range(-BEFORE, AFTER + 1):
        pen.line((_x(second), heat[3], _x(second), heat[3] + 4), "black")
        pen.text((_x(second), heat[3] + 8), str(second), "black", _font(), "mt")
    pen.text(((_LEFT + _RIGHT) / 2, _SIDE - 6), "Seconds from the cue (red line)", "black", _font(), "ms")
    _colour_bar(image, top)
    return image


def _x(second: float) -> int:
    return round(_LEFT + (second + BEFORE) / (BEFORE + AFTER) * (_RIGHT - _LEFT))


def _trace(values: NDArray[np.float64]) -> Image.Image:
    """Draw values from -1 to 1."""
    width, height = _FINE * (_RIGHT - _LEFT), _FINE * _TRACE
    image = Image.new("L", (width, height), 255)
    points = np.column_stack([np.arange(len(values)) * width / len(values), (1 - values) * height / 2])
    ImageDraw.Draw(image).line(points.ravel().tolist(), 0, _FINE)
    return image.reduce(_FINE)


def _paste_colours(image: Image.Image, box: Box, decibels: NDArray[np.float64], top: float) -> None:
    """Fill a box with colours, the first row of `decibels` at its bottom."""
    from matplotlib import colormaps

    colours = Image.fromarray(colormaps["viridis"](1 + (decibels[::-1] - top) / SHOWN_DB, bytes=True)[..., :3])
    image.paste(colours.resize((box[2] - box[0], box[3] - box[1]), Image.Resampling.BILINEAR), box[:2])


def _axis(pen: ImageDraw.ImageDraw, box: Box, span: tuple[float, float], ticks: list[int], unit: str) -> None:
    pen.rectangle(box, outline="black")
    pen.text((4, (box[1] + box[3]) / 2), unit, "black", _font(), "lm")
    for tick in ticks:
        y = float(np.interp(tick, span, (box[3], box[1])))
        pen.line((box[0] - 4, y, box[0], y), "black")
        pen.text((box[0] - 7, y), str(tick), "black", _font(), "rm")


def _colour_bar(image: Image.Image, top: float) -> None:
    pen, (left, upper, right, lower) = ImageDraw.Draw(image), _COLOUR_BAR
    _paste_colours(image, _COLOUR_BAR, np.linspace(top - SHOWN_DB, top, 256)[:, None], top)
    pen.rectangle(_COLOUR_BAR, outline="black")
    pen.multiline_text((left - 6, upper - 60), "Power,\ndB re\n1 µV²/Hz", "black", _font())
    for level in np.linspace(top - SHOWN_DB, top, 5):
        y = float(np.interp(level, (top - SHOWN_DB, top), (lower, upper)))
        pen.text((right + 6, y), f"{level:.1f}", "black", _font(), "lm")


@cache
def _font(name: str = "DejaVuSans", size: int = 14) -> ImageFont.FreeTypeFont:
    from matplotlib import get_data_path

    return ImageFont.truetype(f"{get_data_path()}/fonts/ttf/{name}.ttf", size, layout_engine=ImageFont.Layout.BASIC)
