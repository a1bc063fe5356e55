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

_EXTENSIONS = {  # a module of the harness, and the function of `plugin` that extends it
    "lm_eval.tasks.manager": "add_tasks",
    "lm_eval.models": "add_backends",
    "lm_eval.evaluator": "wrap_evaluator",
    "lm_eval._cli.harness": "wrap_command",
}


def install() -> None:
    if os.environ.get("MEDTASKS_DISCOVERY") != "0" and _Finder not in map(type, sys.meta_path):
        sys.meta_path.insert(0, _Finder())


def extend(name: str) -> None:
    """Extend a module of the harness. Doing so again changes nothing."""
    from importlib import import_module

    getattr(import_module("medtasks.harness.plugin"), _EXTENSIONS[name])(import_module(name))


def add_backends() -> None:
    extend("lm_eval.models")


class _Finder:
    """Lets the other finders locate a module of the harness, and extends it right after it is executed."""

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name not in _EXTENSIONS:
            return None
        specs = (finder.find_spec(name, path, target) for finder in sys.meta_path if finder is not self)
        spec = next(filter(None, specs), None)
        if spec is None or spec.loader is None:
            return spec
        execute = spec.loader.exec_module

        def exec_module(module: ModuleType) -> None:
            execute(module)
            extend(name)

        spec.loader.exec_module = exec_module  # type: ignore[method-assign]
        return spec
