"""The programs that score written reports: METEOR's jar, and RadEval's CheXbert and RadGraph on the user's weights."""

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from medtasks.core.errors import MedtasksError, OptionError, install_command, some
from medtasks.core.notices import notify
from medtasks.core.options import Options, option
from medtasks.metrics.arrays import Floats, weighted_mean
from medtasks.metrics.confusion import f1_scores, outcomes
from medtasks.metrics.reports import METEOR_COLUMNS
from medtasks.scoring import radeval_worker
from medtasks.scoring.base import Statistics

CHEXBERT_LABELS = (  # in the order of its heads
    *("Enlarged Cardiomediastinum", "Cardiomegaly", "Lung Opacity", "Lung Lesion", "Edema", "Consolidation"),
    *("Pneumonia", "Atelectasis", "Pneumothorax", "Pleural Effusion", "Pleural Other", "Fracture"),
    *("Support Devices", "No Finding"),
)
_FIVE = ("Atelectasis", "Cardiomegaly", "Consolidation", "Edema", "Pleural Effusion")
METRICS = {
    "chexbert": ("chexbert_f1", "chexbert_f1_macro", "chexbert_5_f1", "chexbert_5_f1_macro"),
    "radgraph": ("radgraph_f1",),
}
EXTERNAL = {"chexbert": "chexbert", "radgraph": "radgraph_f1"}  # each model's external score
_FILES = {
    "chexbert": ("chexbert.pth", "config.json", "vocab.txt"),
    "radgraph": ("config.json", "weights.th", "vocabulary"),
}
_RADGRAPHS = ("radgraph", "radgraph-xl", "modern-radgraph-xl")  # RadEval tells them apart by their folder's name


class ClinicalOptions(Options):
    chexbert_weights: str | None = option(
        None, "location", "a folder with chexbert.pth, and bert-base-uncased's config.json and vocab.txt"
    )
    radgraph_weights: str | None = option(None, "location", "an unpacked RadGraph model, such as a folder radgraph-xl")

    @property
    def weights(self) -> dict[str, Path]:
        """The folder of each model that was asked for."""
        given = {"chexbert": self.chexbert_weights, "radgraph": self.radgraph_weights}
        return {model: Path(folder).expanduser().absolute() for model, folder in given.items() if folder}

    @property
    def chest_only(self) -> list[str]:
        """Those of them that were trained on chest radiographs' reports alone. RadGraph-XL knows CT and MRI too."""
        return [model for model, folder in self.weights.items() if model == "chexbert" or folder.name == "radgraph"]


def check_clinical(options: ClinicalOptions) -> None:
    """Score one pair with each model, so that a fault shows before inference."""
    for model, folder in options.weights.items():
        if lacking := [name for name in _FILES[model] if not (folder / name).exists()]:
            raise OptionError(f"{model}_weights: {folder} lacks {some(lacking)}. See docs/reference/options.md.")
        if model == "radgraph" and folder.name not in _RADGRAPHS:
            raise OptionError(f"radgraph_weights: name the folder {folder} after its model: {some(_RADGRAPHS)}.")
        _run(model, folder, [("No effusion.", "Small effusion.")])


def clinical_statistics(options: ClinicalOptions, pairs: Sequence[tuple[str, str]]) -> Statistics:
    """Return the external scores of (candidate, reference) pairs. Those of a model that fails are NaN."""
    statistics = {}
    for model, folder in options.weights.items():
        shape = (len(pairs), len(CHEXBERT_LABELS)) if model == "chexbert" else (len(pairs),)
        try:
            # With no candidate at all, as in the rehearsal before inference, every score is 0 whatever the references.
            if not any(candidate for candidate, _ in pairs):
                column = outcomes(np.ones(shape), 0) if model == "chexbert" else np.zeros(shape)
            else:
                rows = _run(model, folder, pairs)
                column = outcomes(truth=rows[:, 1], called=rows[:, 0]) if model == "chexbert" else rows
        except MedtasksError as error:  # The harness has not saved the replies yet, so raising would lose them.
            notify("scoring", str(error))
            column = np.full(shape, np.nan)
        statistics[EXTERNAL[model]] = column
    return statistics


def clinical_aggregates(statistics: Statistics, weights: Floats) -> dict[str, Floats]:
    """Return the metrics of whichever models were run."""
    scores: dict[str, Floats] = {}
    for name, by_label in chexbert_outcomes(statistics).items():
        scores |= f1_scores(name, np.column_stack(list(by_label.values())), weights)
    if (rewards := statistics.get("radgraph_f1")) is not None:
        scores["radgraph_f1"] = weighted_mean(rewards, weights)
    return scores


def chexbert_outcomes(statistics: Statistics) -> dict[str, dict[str, Floats]]:
    """Return the outcomes of each label that counts towards each of CheXbert's F1 scores, if it was run."""
    if "chexbert" not in statistics:
        return {}
    every = dict(zip(CHEXBERT_LABELS, statistics["chexbert"].T, strict=True))
    return {"chexbert_f1": every, "chexbert_5_f1": {label: every[label] for label in _FIVE}}


def _run(model: str, folder: Path, pairs: Sequence[tuple[str, str]]) -> Floats:
    with TemporaryDirectory() as scratch:
        given, out = Path(scratch, "pairs.json"), Path(scratch, "rows.json")
        given.write_text(json.dumps(pairs))
        done = subprocess.run(
            [sys.executable, "-P", radeval_worker.__file__, model, str(folder), str(given), str(out)],
            env=os.environ | {"HF_HUB_OFFLINE": "1"},
            capture_output=True,
            encoding="utf-8",
            errors="replace",
        )
        if done.returncode == 0:
            return np.array(json.loads(out.read_bytes()), dtype=float)
    said = " ".join(done.stderr.split("\n")[-3:]).strip()[-400:] or f"exit status {done.returncode}"
    if done.returncode == radeval_worker.NOT_INSTALLED:
        raise MedtasksError(f"{model}_weights needs RadEval ({said}). Run {install_command('clinical')}.")
    raise MedtasksError(
        f"RadEval could not run {model} from {folder}: {said} Nothing is downloaded, so check that the folder is "
        "whole, and that any base model which its config.json names is in the Hugging Face cache."
    )


# The locale would otherwise decide how Java decodes the texts, lower-cases them and reads numbers.
_JAVA = ("java", "-Xmx2G", "-Dfile.encoding=UTF-8", "-Duser.language=en", "-Duser.country=US")
_ARGUMENTS = ("-", "-", "-stdio", "-l", "en", "-norm")
_SECONDS_TO_START, _SECONDS_A_PAIR = 300, 2


def why_no_meteor() -> str | None:
    """Why METEOR cannot be computed here, and the remedy. None if it can."""
    if _jar() is None:
        return f"METEOR needs the jar in pycocoevalcap. Run {install_command('meteor')}."
    if shutil.which("java") is None:
        return (
            "METEOR needs Java. Install a runtime, such as Debian's default-jre-headless, and put `java` on the PATH."
        )
    return None


def meteor_statistics(candidates: Sequence[str], references: Sequence[str]) -> Floats:
    """A row for each pair of cleaned texts, for `meteor`. pycocoevalcap's own wrapper hangs on a newline.

    If every candidate is empty, the score is 0 under any weights, so Java is not started and the rows are zeros. Such
    rows lack the references' lengths, and must not be joined to another call's.
    """
    requests = [
        f"SCORE ||| {_field(reference)} ||| {_field(candidate)}\n"
        for candidate, reference in zip(candidates, references, strict=True)
    ]
    if not any(map(_field, candidates)):
        return np.zeros((len(requests), METEOR_COLUMNS))
    distinct = list(dict.fromkeys(requests))
    rows = dict(zip(distinct, _ask_jar(distinct), strict=True))
    return np.array([rows[request] for request in requests], dtype=float)


def _jar() -> Path | None:
    package = find_spec("pycocoevalcap")
    folders = (package and package.submodule_search_locations) or []
    return next((jar for folder in folders for jar in Path(folder).glob("meteor/meteor-1.5.jar")), None)


def _field(text: str) -> str:
    """Without the two separators of the jar's protocol: line ends and `|||`."""
    return " ".join(text.replace("|||", "").split())


def _ask_jar(requests: Sequence[str]) -> list[list[str]]:
    if reason := why_no_meteor():
        raise MedtasksError(reason)
    seconds = _SECONDS_TO_START + _SECONDS_A_PAIR * len(requests)
    try:
        done = subprocess.run(
            [*_JAVA, "-jar", str(_jar()), *_ARGUMENTS],
            input="".join(requests),
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=seconds,
        )
    except subprocess.TimeoutExpired as error:
        raise MedtasksError(f"METEOR did not finish in {seconds:,} s. Look for very long replies.") from error
    except OSError as error:
        raise MedtasksError(f"METEOR could not start Java: {error.strerror}. Check `java -version`.") from error
    # Java prints its own warnings on standard output too, such as those about a container's limits.
    rows = [line.split() for line in done.stdout.splitlines() if line[:1].isdigit()]
    if done.returncode or [len(row) for row in rows] != [METEOR_COLUMNS] * len(requests):
        said = " ".join((done.stderr or done.stdout).split())[:300]
        raise MedtasksError(
            f"METEOR stopped after {len(rows):,} of {len(requests):,} pairs ({said or 'no message'}). "
            "Check that `java -version` works and that 2 GB of memory are free."
        )
    return rows
