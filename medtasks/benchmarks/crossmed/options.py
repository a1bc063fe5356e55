"""CrossMed's own options."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import PrivateAttr, field_validator

from medtasks.benchmarks.crossmed.triplets import TRIPLETS, triplet_named
from medtasks.core.options import Options, option
from medtasks.protocol.manifest import MANIFEST


class CrossMedOptions(Options):
    target: tuple[str, ...] = option(tuple(TRIPLETS), "items", "the triplets to test, joined by +")
    fraction: float = option(1.0, "items", "the share of the pool to learn from", gt=0, le=1)
    xray_source: Literal["chexpert", "nih_chestxray14"] = option(
        "chexpert", "items", "the source of X-ray chest classification"
    )
    trained_on: str | None = option(None, "location", "the manifest of the export that the model was tuned on")

    _adapter: str | None = PrivateAttr(None)

    @classmethod
    def pick(cls, metadata: Mapping[str, Any]) -> Self:
        options = super().pick(metadata)
        options._adapter = metadata.get("peft")  # the harness mixes in the model's arguments
        return options

    @property
    def adapter_manifest(self) -> Path | None:
        """The manifest that scripts/finetune.py left beside the adapter that the model runs with."""
        path = Path(str(self._adapter), MANIFEST).expanduser()
        return path if self._adapter and path.is_file() else None

    @field_validator("target", mode="before")
    @classmethod
    def _are_triplets(cls, given: object) -> tuple[str, ...]:
        names = list(map(str, given)) if isinstance(given, list | tuple) else str(given).split("+")
        if whole := triplet_named(" ".join(names)):  # as an export's meta.triplet lists it
            return (whole.name,)
        chosen = set(map(triplet_named, names))
        if None in chosen or not chosen:
            raise ValueError(f"Give one or more of these, joined by +: {', '.join(TRIPLETS)}")
        return tuple(name for name, triplet in TRIPLETS.items() if triplet in chosen)
