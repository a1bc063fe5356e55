"""Moved to `medtasks.exchange.predictions`. This module goes once its importers have followed."""

from medtasks.exchange.predictions import with_item_scores, write_pairs

__all__ = ["with_item_scores", "write_pairs"]
