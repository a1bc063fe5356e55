"""Which movement a person imagined, from their EEG."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any

import numpy as np

from medtasks.benchmarks.common import check_count, held_out
from medtasks.benchmarks.multimed.inputs import SignalHooks
from medtasks.core.images import ImageRef
from medtasks.media import eeg
from medtasks.media.eeg import trial_panels
from medtasks.protocol.hooks import Case, Order, Question, Split
from medtasks.scoring.choice import INSTRUCTION, Choice
from medtasks.sources import signals
from medtasks.sources.signals import Cue

SOURCE = "eegmmidb"
BANDS = {"mu": (8, 13), "beta": (13, 30)}
OPENING = "This EEG was recorded over the motor cortex while a person rested and then, at a cue, imagined a movement.\n"
POWERS = f"Power in µV², in the {eeg.BEFORE} s before the cue and the {eeg.AFTER} s after it:\n"
QUESTION = "\nWhich movement did the person imagine?"


class MotorImagery(SignalHooks[Cue]):
    in_place_of_text = "The picture shows its traces and spectrograms."

    def cases(self, split: Split) -> Iterator[Case[Cue]]:
        tested = held_out({recording.subject: "" for recording in self._recordings})
        recordings = [r for r in self._recordings if (r.subject in tested) == (split == "test")]
        cues = [cue for cues in self.read_each(recordings, signals.cues) for cue in cues]
        if cut := sum(not cue.whole for cue in cues):
            self.context.note(f"{cut:,} {split} trials run past an end of their recording, and are left out.")
        for cue in cues:
            if cue.whole:
                subject = f"{SOURCE}/{cue.recording.subject}"
                key = f"{subject}/{cue.recording.run}/{cue.onset:.3f}"
                name = f"{cue.recording.subject}R{cue.recording.run:02}@{cue.onset:.3f}"
                yield Case(key, subject, (SOURCE,), (cue.recording.path,), cue, pictures=(key,), source_id=name)

    def question(self, case: Case[Cue], order: Order) -> Question:
        cue = case.record
        others = [movement for movement in signals.MOVEMENTS if movement != cue.movement]
        choice = Choice.lettered(*order.place(cue.movement, others))
        text = POWERS + _powers(eeg.read_trial(cue.recording.path, cue.onset))
        picture = ImageRef.of(
            trial_panels if self.context.version > 1 else eeg.trial_chart, cue.recording.path, onset=cue.onset
        )
        meta = {"label": cue.movement, "options": choice.options}
        return Question(self.content([picture], OPENING, text, choice.asked(QUESTION)), choice, meta, INSTRUCTION)

    def raw_input(self, case: Case[Cue]) -> Mapping[str, Any]:
        trial = eeg.read_trial(case.record.recording.path, case.record.onset)
        signal = trial.signal.astype(np.float32)
        return {"signal": signal, "channels": trial.channels, "rate": trial.rate, "cue_seconds": eeg.BEFORE}

    @cached_property
    def _recordings(self) -> list[signals.Recording]:
        recordings = signals.recordings(self.context.folder(SOURCE))
        check_count(self.context, "runs of imagined movement", len(recordings), signals.RECORDINGS)
        return recordings


def _powers(trial: eeg.Trial) -> str:
    powers = {f"{band} ({low}-{high} Hz)": trial.band_power(low, high) for band, (low, high) in BANDS.items()}
    return "\n".join(
        f"{channel} ({side}): "
        + "; ".join(f"{band} {power[row, 0]:.1f} before, {power[row, 1]:.1f} after" for band, power in powers.items())
        for row, (channel, side) in enumerate(eeg.MOTOR_CHANNELS.items())
    )
