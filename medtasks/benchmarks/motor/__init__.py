"""MOTOR's chest X-ray suite: diagnosis, report generation and retrieval. This is what its tasks share."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import ClassVar, Literal, TypeVar

from medtasks.core.errors import DataError
from medtasks.core.item import Attributes
from medtasks.core.options import Options, option
from medtasks.protocol.hooks import Hooks, R, Split
from medtasks.sources import mimic_cxr
from medtasks.sources.studies import Study

T = TypeVar("T")
Image = TypeVar("Image", mimic_cxr.Radiograph, Study)


class ViewOptions(Options):
    mimic_views: Literal["all", "frontal"] = option("all", "items", "which of MIMIC-CXR's images are items")


class Motor(Hooks[R]):
    source: ClassVar[str]
    may_overlap = False  # each image or study has one row, which names its split

    def having(self, split: Split, rows: Sequence[T], unit: str, need: str, has: Callable[[T], object]) -> list[T]:
        """Return the rows that have what the task needs. Only the test is counted, so examples change no fact."""
        kept = list(filter(has, rows))
        if split == "test" and len(kept) < len(rows):
            if not kept:
                raise DataError(
                    f"{self.context.spec.name} has no items: none of its {len(rows):,} {unit} has {need}. "
                    "Check that the download is whole, or see the options in docs/benchmarks/motor.md."
                )
            self.context.facts.setdefault("left_out", {})[f"{unit} without {need}"] = len(rows) - len(kept)
            self.context.note(f"Left out, without {need}: {len(rows) - len(kept):,} of {len(rows):,} {unit}.")
        return kept

    @cached_property
    def views(self) -> Mapping[str, Attributes]:
        """The view of each of MIMIC-CXR's images, by its name. No other source has a table of them."""
        if self.source != "mimic_cxr":
            return {}
        return mimic_cxr.views(self.context.folder(self.source), required=self.options.mimic_views == "frontal")

    def in_wanted_views(self, split: Split, images: Sequence[Image]) -> Sequence[Image]:
        if self.options.mimic_views == "all":
            return images
        frontal = {name for name, known in self.views.items() if known.get("view") in ("PA", "AP")}
        return self.having(split, images, "test images", "a frontal view", lambda image: image.name in frontal)
