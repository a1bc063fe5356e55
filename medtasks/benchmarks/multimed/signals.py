"""Tasks whose input reaches the model twice, as pictures and as text: what they share, then EEG and proteins."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Literal, TypeVar

import numpy as np
from pydantic import TypeAdapter, model_validator

from medtasks.benchmarks.common import check_count, held_out
from medtasks.core.errors import DataError, OptionError
from medtasks.core.hashing import digest
from medtasks.core.images import ImageRef
from medtasks.core.messages import progress
from medtasks.core.options import Options, option
from medtasks.media import eeg
from medtasks.media.charts import residue_grid
from medtasks.media.structures import read_chain
from medtasks.protocol.hooks import Case, Hooks, Order, Part, Question, R, Signal, Split
from medtasks.scoring.choice import INSTRUCTION, Choice
from medtasks.sources import signals
from medtasks.sources.signals import Cue

F = TypeVar("F")
T = TypeVar("T")


class InputOptions(Options):
    inputs: Literal["image", "text", "both"] = option("both", "items", "what a task with both gives the model")
    text_only: bool = option(False, "items", "the same as inputs=text", exclude=True)

    @model_validator(mode="before")
    @classmethod
    def _with_text_only(cls, given: Any) -> Any:
        if not TypeAdapter(bool).validate_python(given.get("text_only", False)):
            return given
        if given.get("inputs", "text") != "text":
            raise ValueError(f"text_only=true means inputs=text, so it cannot go with inputs={given['inputs']}")
        return {**given, "inputs": "text"}


class ImageAndText(Hooks[R]):
    """Hooks whose questions have two inputs: their images, and their `Signal` parts."""

    options_type: ClassVar[type[Options]] = InputOptions
    may_overlap = False  # the splits are ours
    in_place_of_text: ClassVar[str]
    """What `inputs=image` puts where the text input stood."""

    @property
    def shows_images(self) -> bool:
        return bool(self.options.inputs != "text")

    def content(self, images: Sequence[ImageRef], before: str, text: str, after: str) -> tuple[Part, ...]:
        """Return a prompt's parts, of which `text` states the input."""
        if self.context.common.control == "corrupt" and self.options.inputs != "image":
            self.context.note("The control leaves the text as it is. Add inputs=image to test the picture alone.")
        return *images, before, Signal(text), after

    def narrowed(self, question: Question) -> Question:
        content = question.content
        if self.options.inputs == "text":
            content = [part for part in content if not isinstance(part, ImageRef)]
        elif self.options.inputs == "image":
            content = [self.in_place_of_text if isinstance(part, Signal) else part for part in content]
        return replace(question, content=content)


class SignalHooks(ImageAndText[R]):
    """Hooks for EEG, cells and proteins, whose input is both drawn and written out."""

    def content(self, images: Sequence[ImageRef], before: str, text: str, after: str) -> tuple[Part, ...]:
        """Return a prompt's parts. Version 1 has no `Signal`, and fingerprints a run without the picture apart."""
        if self.context.version > 1:
            return super().content(images, before, text, after)
        if self.options.inputs == "image":
            raise OptionError(f"Version 1 of {self.context.spec.name} has no inputs=image. Drop item_version=1.")
        if self.context.common.control in ("blind", "swap"):
            self.context.note("The control changes only the picture: this task's text still states the input.")
        return *(images if self.shows_images else ()), before + text + after

    def read_each(self, files: Iterable[F], read: Callable[[F], T]) -> Iterator[T]:
        """Read the files that list the cases, and honour `skip_missing`, which the pipeline would apply too late."""
        skipped = 0
        for file in progress(files, f"Listing {self.context.spec.name}"):
            try:
                yield read(file)
            except DataError as error:
                if not self.context.common.skip_missing:
                    raise DataError(f"{error}\nTo go on without it, pass --metadata skip_missing=true.") from error
                skipped += 1
        if skipped:
            self.context.note(f"{skipped:,} faulty files were skipped.", stamp="partial")


_EEG = "This EEG was recorded over the motor cortex while a person rested and then, at a cue, imagined a movement.\n"
_BANDS = {"mu": (8, 13), "beta": (13, 30)}


class MotorImagery(SignalHooks[Cue]):
    """Asks which movement a person imagined."""

    source = "eegmmidb"
    in_place_of_text = "The picture shows its traces and spectrograms."

    def cases(self, split: Split) -> Iterator[Case[Cue]]:
        tested = held_out({recording.subject: "" for recording in self._recordings})
        recordings = [r for r in self._recordings if (r.subject in tested) == (split == "test")]
        cues = [cue for cues in self.read_each(recordings, signals.cues) for cue in cues]
        if cut := sum(not cue.whole for cue in cues):
            self.context.note(f"{cut:,} {split} trials run past an end of their recording, and are left out.")
        for cue in cues:
            if cue.whole:
                subject = f"{self.source}/{cue.recording.subject}"
                key = f"{subject}/{cue.recording.run}/{cue.onset:.3f}"
                name = f"{cue.recording.subject}R{cue.recording.run:02}@{cue.onset:.3f}"
                yield Case(key, subject, (self.source,), (cue.recording.path,), cue, pictures=(key,), source_id=name)

    def question(self, case: Case[Cue], order: Order) -> Question:
        cue, [path] = case.record, case.files
        others = [movement for movement in signals.MOVEMENTS if movement != cue.movement]
        choice = Choice.lettered(*order.place(cue.movement, others))
        picture = ImageRef.of(eeg.trial_panels if self.context.version > 1 else eeg.trial_chart, path, onset=cue.onset)
        asked = choice.asked("\nWhich movement did the person imagine?")
        content = self.content([picture], _EEG, _powers(eeg.read_trial(path, cue.onset)), asked)
        return Question(content, choice, {"label": cue.movement, "options": choice.options}, INSTRUCTION)

    def raw_input(self, case: Case[Cue]) -> Mapping[str, Any]:
        trial = eeg.read_trial(case.record.recording.path, case.record.onset)
        signal = trial.signal.astype(np.float32)
        return {"signal": signal, "channels": trial.channels, "rate": trial.rate, "cue_seconds": eeg.BEFORE}

    @cached_property
    def _recordings(self) -> list[signals.Recording]:
        recordings = signals.recordings(self.context.folder(self.source))
        check_count(self.context, "runs of imagined movement", len(recordings), signals.RECORDINGS)
        return recordings


def _powers(trial: eeg.Trial) -> str:
    powers = {f"{band} ({low}-{high} Hz)": trial.band_power(low, high) for band, (low, high) in _BANDS.items()}
    lines = [f"Power in µV², in the {eeg.BEFORE} s before the cue and the {eeg.AFTER} s after it:"]
    for row, (channel, side) in enumerate(eeg.MOTOR_CHANNELS.items()):
        bands = (f"{band} {power[row, 0]:.1f} before, {power[row, 1]:.1f} after" for band, power in powers.items())
        lines.append(f"{channel} ({side}): {'; '.join(bands)}")
    return "\n".join(lines)


class ProteinOptions(InputOptions):
    # The task's max_gen_toks fits the default.
    residue_limit: int = option(150, "items", "longer protein chains are left out", gt=0, le=2000)


class Protein(SignalHooks[str]):
    """Asks for a chain's coordinates. A case's record is its sequence."""

    source = "proteins"
    options_type = ProteinOptions
    in_place_of_text = "The picture shows its sequence."

    def cases(self, split: Split) -> Iterator[Case[str]]:
        limit = self.options.residue_limit
        family = {sequence: self._name(first) for sequence, first in signals.families(self._paths).items()}
        tested = held_out(dict.fromkeys(family.values(), ""), 0.5)  # users bring few files, and mainly to test on
        sequences = [sequence for sequence in self._paths if (family[sequence] in tested) == (split == "test")]
        fitting = [sequence for sequence in sequences if len(sequence) <= limit]
        if split == "test":
            if sequences and not fitting:
                raise DataError(
                    f"Every test protein has more than the limit of {limit} residues. "
                    f"Pass --metadata residue_limit={min(map(len, sequences))} or more."
                )
            self.context.note(f"{len(fitting):,} of {len(sequences):,} test chains are within {limit} residues.")
        for sequence in fitting:
            path = self._paths[sequence]
            yield Case(self._name(sequence), family[sequence], (self.source,), (path,), sequence, source_id=path.name)

    def question(self, case: Case[str], order: Order) -> Question:
        chain = read_chain(*case.files)
        # Centred, so that a target's numbers are short.
        points = (chain.points - np.mean(chain.points, axis=0)).round(3)
        instruction = (
            "Give the coordinates of each residue's alpha carbon in angstroms, in order, as "
            f'{len(chain.sequence)} lines of the form "x y z", and nothing else.'
        )
        opening = f"This protein chain has {len(chain.sequence)} residues:\n"
        asked = f"\nPredict its three-dimensional structure. {instruction}"
        content = self.content([ImageRef.of(residue_grid, sequence=chain.sequence)], opening, chain.sequence, asked)
        gold = replace(chain, points=tuple(map(tuple, points.tolist())))
        return Question(content, gold, instruction=instruction)

    def raw_input(self, case: Case[str]) -> Mapping[str, Any]:
        return {"sequence": case.record}

    @cached_property
    def _paths(self) -> dict[str, Path]:
        """The first file, by name, of each sequence."""
        files = signals.structure_files(self.context.folder(self.source))
        self.context.note(
            "The proteins are the user's own: compare scores only at equal fingerprints. Each protein, with its "
            "near copies, stands in for a patient."
        )
        found = list(self.read_each(files, lambda path: (read_chain(path).sequence, path)))
        paths = dict(reversed(found))
        if len(paths) < len(found):
            self.context.note(f"Files left out for repeating another's sequence: {len(found) - len(paths):,}.")
        return paths

    def _name(self, sequence: str) -> str:
        return f"{self.source}/{digest(sequence)[:12]}"
