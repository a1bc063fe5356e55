"""Makes our tasks and back ends known to a harness that has no plugin discovery.

`medtasks.pth` calls `install` in every Python process, so this module imports only `os` and `sys` and does nothing
until lm_eval itself is imported. `MEDTASKS_DISCOVERY=0` switches it off.
"""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False  # importing `typing` would slow every interpreter's start
if TYPE_CHECKING:
    from collections.abc import Sequence
    from importlib.machinery import ModuleSpec
    from types import ModuleType

_EXTENDED = ("lm_eval.tasks.manager", "lm_eval.models", "lm_eval.evaluator", "lm_eval._cli.harness")


def install() -> None:
    if os.environ.get("MEDTASKS_DISCOVERY") != "0" and _Finder not in map(type, sys.meta_path):
        sys.meta_path.insert(0, _Finder())


def extend_now() -> None:
    """Add our back ends and wrap the evaluator, even with discovery switched off. Doing so again changes nothing."""
    _extend("lm_eval.models")
    _extend("lm_eval.evaluator")


def _extend(name: str) -> None:
    from importlib import import_module

    import_module("medtasks.harness.plugin").extend(import_module(name))


class _Finder:
    """Lets the other finders locate a module of the harness, and extends it right after it is executed."""

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name not in _EXTENDED:
            return None
        specs = (finder.find_spec(name, path, target) for finder in sys.meta_path if finder is not self)
        spec = next(filter(None, specs), None)
        if spec is None or spec.loader is None:
            return spec
        execute = spec.loader.exec_module

        def exec_module(module: ModuleType) -> None:
            execute(module)
            _extend(name)

        spec.loader.exec_module = exec_module  # type: ignore[method-assign]
        return spec
