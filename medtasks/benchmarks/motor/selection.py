"""Which of a source's rows become items, and how a result accounts for the rest."""

from collections.abc import Callable, Sequence
from typing import Literal, Protocol, TypeVar

from medtasks.core.errors import DataError
from medtasks.core.item import Attributes
from medtasks.core.options import Options, option
from medtasks.protocol.hooks import Context, Split
from medtasks.sources import mimic_cxr


class Named(Protocol):
    @property
    def name(self) -> str: ...


T = TypeVar("T")
N = TypeVar("N", bound=Named)


class ViewOptions(Options):
    mimic_views: Literal["all", "frontal"] = option("all", "items", "which of MIMIC-CXR's images are items")


def having(
    context: Context, split: Split, rows: Sequence[T], unit: str, need: str, has: Callable[[T], object]
) -> list[T]:
    """Return the rows that have what the task needs. Only the test split is counted, so examples change no fact."""
    kept = [row for row in rows if has(row)]
    if split == "test" and len(kept) < len(rows):
        if not kept:
            raise DataError(
                f"{context.spec.name} has no items: none of its {len(rows):,} {unit} has {need}. "
                "Check that the download is whole, or see the options in docs/benchmarks/motor.md."
            )
        context.facts.setdefault("left_out", {})[f"{unit} without {need}"] = len(rows) - len(kept)
        context.note(f"Left out, without {need}: {len(rows) - len(kept):,} of {len(rows):,} {unit}.")
    return kept


class MimicViews:
    """The views of MIMIC-CXR's images, and the selection that `mimic_views` makes by them."""

    def __init__(self, context: Context, options: ViewOptions) -> None:
        self._context = context
        self._frontal_only = options.mimic_views == "frontal"
        self._views = mimic_cxr.views(context.folder("mimic_cxr"), required=self._frontal_only)

    def attributes(self, name: str) -> Attributes:
        return self._views.get(name, {})

    def kept(self, split: Split, images: Sequence[N]) -> Sequence[N]:
        if not self._frontal_only:
            return images
        return having(self._context, split, images, "test images", "a frontal view", self._is_frontal)

    def _is_frontal(self, image: Named) -> bool:
        return self.attributes(image.name).get("view") in ("PA", "AP")
