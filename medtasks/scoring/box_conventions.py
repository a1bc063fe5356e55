"""How models write boxes. The numbers cannot tell which, so a run declares it."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

from medtasks.parsing import Boxes, read_boxes
from medtasks.parsing.boxes import Box

PROMPTED_SCALE = 224
SHOWN_SIDE = 896  # four times the scale, and a multiple of the 28 pixels to which Qwen2.5-VL rounds its input
_SLACK = 1.1  # times the frame: a box that ends within this was meant for it
_MANY = 0.1  # of the replies with boxes

PRESETS = {
    "prompted": f"xy-{PROMPTED_SCALE}",
    "qwen2-vl": "xy-1000",
    "qwen2.5-vl": f"xy-{SHOWN_SIDE}",
    "qwen3-vl": "xy-1000",
    "internvl": "xy-1000",
    "florence-2": "xy-1000",
    "medgemma-1.5": "yx-1000",
    "gemini": "yx-1000",
    "paligemma": "yx-1024",
    "llava-1.5": "xy-1",
    "maira-2": "xy-100",
}


@dataclass(frozen=True)
class Convention:
    order: str
    scale: int  # the side of the square shown

    @classmethod
    def named(cls, name: str) -> Self:
        spelt = re.fullmatch(r"(xy|yx)-([1-9][0-9]{0,5})", PRESETS.get(name, name))
        if spelt is None:
            raise ValueError(f"Give an order and a scale, such as yx-1000, or one of {', '.join(PRESETS)}")
        return cls(spelt[1], int(spelt[2]))

    def read(self, reply: str) -> Boxes:
        return read_boxes(reply, self.order, self.scale)

    def misfits(self, reply: str) -> bool:
        """Whether a reply's boxes were plainly written for another scale: they pass this one, or lie within 0 to 1."""
        read = read_boxes(reply, self.order, self.scale * _SLACK)
        largest = max(map(max, read.boxes), default=0) * self.scale * _SLACK
        return read.clipped > 0 or (self.scale > 1 and 0 < largest <= 1 + 1e-9)

    def fits(self, replies: Sequence[str]) -> bool:
        boxed = [reply for reply in replies if self.read(reply).boxes]
        return not contradict(sum(map(self.misfits, boxed)), len(boxed))

    def write(self, boxes: Iterable[Box]) -> str:
        ordered = (box if self.order == "xy" else (box[1], box[0], box[3], box[2]) for box in boxes)
        written = (", ".join(f"{edge * self.scale:.12g}" for edge in box) for box in ordered)
        return f"[{', '.join(f'[{box}]' for box in written)}]"


def contradict(misfits: float, boxed: float) -> bool:
    """Whether so many of the replies with boxes misfit a convention that it cannot be theirs."""
    return misfits > _MANY * boxed


def family_of(model: str) -> str | None:
    """Return the preset that a model's architecture or name holds, such as qwen2.5-vl for `qwen2_5_vl`."""
    return next((name for name in PRESETS if re.search(re.sub(r"\W", "[._-]?", name), model.lower())), None)
