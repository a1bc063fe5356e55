"""Moved to `medtasks.exchange.submission`. This module goes once its importers have followed."""

from medtasks.exchange.submission import submission_of

__all__ = ["submission_of"]
