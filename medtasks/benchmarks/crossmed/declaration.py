"""CrossMed's options, and the check of a declared training set against what the run claims."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import PrivateAttr, field_validator

from medtasks.benchmarks.crossmed.library import Library
from medtasks.benchmarks.crossmed.triplets import COMPARED, TRIPLETS, Condition, Triplet, pool_of, triplet_named
from medtasks.core.errors import OptionError, some
from medtasks.core.options import Options, option
from medtasks.protocol.hooks import Context
from medtasks.protocol.manifest import MANIFEST, Manifest, manifest_file, read_manifest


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


@dataclass(frozen=True)
class Declaration:
    path: Path
    manifest: Manifest
    options: CrossMedOptions  # the run's, with the manifest's wherever the run gave none

    @classmethod
    def read(cls, context: Context, condition: Condition, given: CrossMedOptions) -> Self:
        path = manifest_file(Path(given.trained_on or "").expanduser())
        manifest, spec = read_manifest(path), context.spec
        same_task = manifest.task.removesuffix("_ll") == spec.name.removesuffix("_ll")
        if not same_task or manifest.target not in TRIPLETS:
            raise OptionError(
                f"{path} declares a training set for {manifest.task}, not for {spec.name}. Run the task that it was "
                "exported for, or export and tune again."
            )
        if (version := manifest.task_version) != context.version:
            remedy = f"Pass item_version={version}" if version <= spec.version else "Upgrade medtasks"
            raise OptionError(
                f"{path} declares a training set for version {version} of {spec.name}, and this run is of version "
                f"{context.version}. {remedy} to test on that version's items, or export and tune again."
            )
        if (own := given.adapter_manifest) and read_manifest(own).chat_sha256 != manifest.chat_sha256:
            raise OptionError(f"The adapter was tuned on another set than {path} declares. Pass trained_on={own}.")
        exported = {name: manifest.options.get(name) for name in ("fraction", "xray_source")}
        if None in exported.values():
            raise OptionError(f"{path} does not list the options of its export. Export the training set again.")
        stated = given.model_dump(include=given.model_fields_set)
        declaration = cls(path, manifest, CrossMedOptions.pick({"target": manifest.target} | exported | stated))
        for name, value in exported.items():
            if stated.get(name, value) != value:
                raise OptionError(f"{path} was exported with {name}={value}, not {stated[name]}. Leave {name} out.")
        for name in declaration.options.target:
            declaration._check_target(condition, TRIPLETS[manifest.target], TRIPLETS[name])
        return declaration

    def check_patients(self, library: Library, condition: Condition) -> None:
        targets = [TRIPLETS[name] for name in self.options.target]
        pool = pool_of(condition, targets[0])
        tested = {
            library.patient(triplet, entry)
            for triplet in (*targets, *pool)
            if not library.lacking([triplet])
            for entry in library.entries(triplet, "test")
        }
        if leaked := sorted(tested.intersection(self.manifest.patients)):
            raise OptionError(
                f"{self.path} holds {len(leaked):,} test patients ({some(leaked, 3)}). Splits depend on the patients "
                "on disk: export the training set again from this data root, and tune again."
            )
        sources = {patient.partition("/")[0] for patient in self.manifest.patients}
        self._refuse_strays(sources - set(map(library.source, pool)), condition, targets[0])

    def _check_target(self, condition: Condition, claimed: Triplet, target: Triplet) -> None:
        pool = pool_of(condition, target)
        same_set = condition not in COMPARED and pool == pool_of(condition, claimed)
        if target != claimed and not same_set:
            raise OptionError(
                f"{self.path} declares a training set for the target {claimed.name}, not {target.name}. "
                "Leave target out, and tune one model for each target."
            )
        if not self.manifest.triplets:
            raise OptionError(f"{self.path} does not list its triplets. Export the training set again.")
        self._refuse_strays(self.manifest.triplets.keys() - {t.name for t in pool}, condition, target)

    def _refuse_strays(self, strays: Collection[str], condition: Condition, target: Triplet) -> None:
        if strays:
            raise OptionError(
                f"{self.path} breaks the condition {condition}: it holds {some(sorted(strays))}, which a model for "
                f"{target.name} may not learn from. Export the training set again, and tune again."
            )
