"""Moved to `medtasks.protocol.pipeline`. This module goes once its importers have followed."""

from medtasks.protocol.pipeline import Checked, ItemBuilder

__all__ = ["Checked", "ItemBuilder"]
