"""Moved to `medtasks.runs.run`. This module goes once its importers have followed."""

from medtasks.runs.run import frame

__all__ = ["frame"]
