"""Medical vision-language benchmarks for lm-evaluation-harness. docs/python.md describes this API."""

# Every Python process imports this file through medtasks.pth, so each name is imported only when it is first used.

TYPE_CHECKING = False
if TYPE_CHECKING:
    from medtasks import media as media
    from medtasks import metrics as metrics
    from medtasks import parsing as parsing
    from medtasks import report as report
    from medtasks.api import *  # noqa: F403
    from medtasks.api.callback import EvaluationCallback as EvaluationCallback


def __getattr__(name: str) -> object:
    """Return a subpackage, or a name of `medtasks.api.__all__`."""
    from importlib import import_module
    from importlib.util import find_spec

    if name == "EvaluationCallback":  # left out of `__all__`, since its base class imports torch
        return import_module(f"{__name__}.api.callback").EvaluationCallback
    if name.isidentifier() and not name.startswith("_") and find_spec(f"{__name__}.{name}"):
        return import_module(f"{__name__}.{name}")
    if not name.startswith("_") or name in ("__all__", "__version__"):
        api = import_module(f"{__name__}.api")
        if name == "__all__":
            return [*api.__all__, "media", "metrics", "parsing", "report"]
        if name in api.__all__:
            return getattr(api, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> object:
    return __getattr__("__all__")
