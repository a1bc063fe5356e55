"""Moved to `medtasks.core.options`. This module goes once its importers have followed."""

from medtasks.core.options import (
    ADAPTERS,
    HIDDEN,
    MODEL_NAMES,
    ROLES,
    Role,
    argument_role,
    as_mapping,
    hide_keys,
    without_keys,
)

__all__ = [
    "ADAPTERS",
    "HIDDEN",
    "MODEL_NAMES",
    "ROLES",
    "Role",
    "argument_role",
    "as_mapping",
    "hide_keys",
    "without_keys",
]
