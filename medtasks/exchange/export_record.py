"""Moved to `medtasks.exchange.rebuild`. This module goes once its importers have followed."""

from medtasks.exchange.rebuild import ITEMS

__all__ = ["ITEMS"]
