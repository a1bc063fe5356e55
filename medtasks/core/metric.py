"""What a metric is called and how it reads. The terminal, the page and the tables all print from this."""

import math
from dataclasses import dataclass, replace
from typing import Literal, Self

Scale = Literal["percent", "fraction", "correlation", "number", "count"]
"""From 0 to 100, from 0 to 1, from -1 to 1, in units of its own, or a count of items."""

_BOUNDS = {"percent": (0, 100), "fraction": (0, 1), "correlation": (-1, 1)}
_LONGEST = 1e7  # a larger value is printed with an exponent


@dataclass(frozen=True)
class Metric:
    """A score that a Scorer gives.

    Attributes:
        name: Its key in results and in a task's YAML.
        label: Its heading for people.
        meaning: What it measures, in one line.
        scale: The range of its values.
        lower_is_better: Its direction.
        interval: How its interval is made: by the jackknife over patients, or not at all.
        undefined: Why it has no value, when it has none.
    """

    name: str
    label: str
    meaning: str = ""
    scale: Scale = "number"
    lower_is_better: bool = False
    interval: Literal["jackknife", "none"] = "jackknife"
    undefined: str = "no item counts towards it"

    @classmethod
    def undeclared(cls, name: str) -> Self:
        """Return a metric of which only the name is known."""
        return cls(name, name.replace("_", " "))

    @classmethod
    def count(cls, name: str, label: str, meaning: str = "") -> Self:
        """Return a count of items that went wrong in some way."""
        return cls(name, label, meaning, "count", lower_is_better=True, interval="none")

    def of(self, part: str, name: str | None = None) -> Self:
        """Return this metric on one label, class or subset, under the key `NAME_PART` unless another is given."""
        key = name or f"{self.name}_{part.replace(' ', '_')}"
        return replace(self, name=key, label=f"{self.label}: {part.replace('_', ' ')}", meaning="")

    @property
    def is_percentage(self) -> bool:
        return self.scale == "percent"

    @property
    def bounds(self) -> tuple[float, float]:
        """The least and the most that its scale allows."""
        return _BOUNDS.get(self.scale, (-math.inf, math.inf))

    @property
    def heading(self) -> str:
        """The label, with its unit and direction."""
        return self.label + " (%)" * self.is_percentage + " ↓" * self.lower_is_better

    @property
    def explained(self) -> str:
        return "; ".join(filter(None, [self.meaning, "lower is better" * self.lower_is_better]))

    def text(self, value: float | None) -> str:
        """Return a value as it is printed everywhere."""
        if value is None:
            return "undefined"
        if abs(value) >= _LONGEST:
            return f"{value:.3g}"
        return f"{value:.{0 if self.scale == 'count' else 1 if self.is_percentage or abs(value) > 10.001 else 3}f}"

    def with_unit(self, value: float | None) -> str:
        """Return a value where no heading gives its scale. A bare 0.8 would read as a fraction."""
        return self.text(value) + ("%" if self.is_percentage and value is not None else "")

    def signed(self, value: float) -> str:
        return "+" * (value > 0) + self.text(value)

    def span(self, interval: tuple[float, float] | None) -> str:
        return " to ".join(map(self.text, interval or ()))
