"""METEOR 1.5's corpus score, from the counts that pycocoevalcap's jar prints. Its own wrapper hangs on a newline.

A row holds (candidate, reference) pairs of counts: words; function words; matched content words and matched function
words for each of the four matchers. Then come the chunks, and one more pair: all matched words.
"""

import shutil
import subprocess
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from medtasks.core.errors import MedtasksError, install_command
from medtasks.metrics.arrays import Floats, ratio

COLUMNS = 23
_WORDS, _FUNCTION_WORDS, _MATCHES, _CHUNKS, _MATCHED = slice(0, 2), slice(2, 4), slice(4, 20), 20, slice(21, 23)

# The jar's defaults for English. The matchers are exact, stem, synonym and paraphrase.
_ALPHA, _BETA, _GAMMA, _DELTA = 0.85, 0.2, 0.6, 0.75
_MATCH_WORTH = np.outer([1.0, 0.6, 0.8, 0.6], [_DELTA, 1 - _DELTA]).ravel()


def meteor(statistics: Floats, weights: Floats) -> Floats:
    totals = weights @ statistics
    function_words = totals[:, _FUNCTION_WORDS]
    lengths = _DELTA * (totals[:, _WORDS] - function_words) + (1 - _DELTA) * function_words
    matches = _MATCH_WORTH @ totals[:, _MATCHES].reshape(-1, len(_MATCH_WORTH), 2)
    precision, recall = ratio(matches, lengths, otherwise=0).T
    mean = ratio(precision * recall, _ALPHA * precision + (1 - _ALPHA) * recall, otherwise=0)

    # A pair that matches from end to end in one chunk is not fragmented at all.
    whole = (statistics[:, _MATCHED] == statistics[:, _WORDS]).all(axis=1) & (statistics[:, _CHUNKS] == 1)
    chunks = weights @ np.where(whole, 0, statistics[:, _CHUNKS])
    fragmentation = ratio(chunks, totals[:, _MATCHED].mean(axis=1), otherwise=0)
    return np.where(weights.any(axis=1), mean * (1 - _GAMMA * fragmentation**_BETA), np.nan)


# The locale would otherwise decide how Java decodes the texts, lower-cases them and reads numbers.
_JAVA = ("java", "-Xmx2G", "-Dfile.encoding=UTF-8", "-Duser.language=en", "-Duser.country=US")
_ARGUMENTS = ("-", "-", "-stdio", "-l", "en", "-norm")
_SECONDS_TO_START, _SECONDS_A_PAIR = 300, 2


def unavailable() -> str | None:
    """Why METEOR cannot be computed here, and the remedy. None if it can."""
    if _jar() is None:
        return f"METEOR needs the jar in pycocoevalcap. Run {install_command('meteor')}."
    if shutil.which("java") is None:
        return (
            "METEOR needs Java. Install a runtime, such as Debian's default-jre-headless, and put `java` on the PATH."
        )
    return None


def meteor_statistics(candidates: Sequence[str], references: Sequence[str]) -> Floats:
    """A row for each pair of cleaned texts, for `meteor`.

    If every candidate is empty, the score is 0 under any weights, so Java is not started and the rows are zeros. Such
    rows lack the references' lengths, and must not be joined to another call's.
    """
    requests = [
        f"SCORE ||| {_field(reference)} ||| {_field(candidate)}\n"
        for candidate, reference in zip(candidates, references, strict=True)
    ]
    if not any(map(_field, candidates)):
        return np.zeros((len(requests), COLUMNS))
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
    if reason := unavailable():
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
    if done.returncode or [len(row) for row in rows] != [COLUMNS] * len(requests):
        said = " ".join((done.stderr or done.stdout).split())[:300]
        raise MedtasksError(
            f"METEOR stopped after {len(rows):,} of {len(requests):,} pairs ({said or 'no message'}). "
            "Check that `java -version` works and that 2 GB of memory are free."
        )
    return rows
