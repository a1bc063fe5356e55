"""The time to read and draw an EEG trial, against version 1's picture, on the sample."""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from time import process_time

from medtasks.media.eeg import trial_chart, trial_panels
from medtasks.sources import eegmmidb
from medtasks.sources.sampling import write_sample

TARGET = 3


def speed_up(root: Path) -> float:
    recordings = eegmmidb.recordings(root / "eegmmidb")[:12]
    cues = [cue for recording in recordings for cue in eegmmidb.cues(recording) if cue.whole][:21]
    seconds = []
    for draw in (trial_chart, trial_panels):
        draw(cues[0].recording.path, cues[0].onset)  # loads the libraries
        start = process_time()
        for cue in cues[1:]:  # more than the reader's cache holds, so both read every trial
            draw(cue.recording.path, cue.onset)
        seconds.append((process_time() - start) / len(cues[1:]))
        print(f"{draw.__name__}: {seconds[-1]:.3f} s of CPU a trial")
    return seconds[0] / seconds[1]


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        write_sample(Path(scratch), "eegmmidb")
        ratio = speed_up(Path(scratch))
    print(f"{ratio:.1f} times as fast; the target is {TARGET}")
    sys.exit(ratio < TARGET)
