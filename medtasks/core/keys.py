"""TEMP: forwards to core.arguments while callers move."""

from medtasks.core.arguments import HIDDEN, hide_keys, without_keys

__all__ = ["HIDDEN", "hide_keys", "without_keys"]
