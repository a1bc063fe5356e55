"""Moved to `medtasks.protocol.spec`. This module goes once its importers have followed."""

from medtasks.protocol.spec import SPLITS, CommonOptions

__all__ = ["SPLITS", "CommonOptions"]
