"""The controls' effects, which are defined in `comparison`."""

from medtasks.analysis.comparison import CHANGED, CONTROLS, effects_frame

__all__ = ["CHANGED", "CONTROLS", "effects_frame"]
