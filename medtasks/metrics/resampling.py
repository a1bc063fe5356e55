"""The jackknife over patients, since one patient's items are not independent.

Each patient belongs to one of `GROUPS` groups, by a hash of the name alone, and a resample leaves one group out. Tasks
and runs that share patients can thus be resampled apart, and their resamples averaged or subtracted afterwards.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence

import numpy as np

from medtasks.core.hashing import digest
from medtasks.metrics.arrays import Floats, Indices

GROUPS = 1000
_BLOCK = 100  # resamples held at once
_LEFT_OUT = 1e-12  # not 0, so that a label keeps its only positive, and a mean over labels stays the same quantity

Aggregate = Callable[[Floats], Mapping[str, Floats]]
"""Gives each metric under each row of weights."""


def for_items(weights: Floats, patients: Indices) -> Floats:
    """Give each item its patient's column. An item's weights lie together in memory, so that sums are quick."""
    return weights.T.take(patients, axis=0).T


def resample(aggregate: Aggregate, patients: Sequence[str]) -> dict[str, Floats]:
    """Return each metric's value without each group. `aggregate` takes a column for each item."""
    names, patient_of = np.unique(patients, return_inverse=True)
    return resample_patients(lambda weights: aggregate(for_items(weights, patient_of)), names)


def resample_patients(aggregate: Aggregate, names: Iterable[str]) -> dict[str, Floats]:
    """Return the same where `aggregate` takes a column for each of these patients."""
    groups = np.array([group_of(name) for name in names])
    filled = np.unique(groups)
    left_out = np.append(filled, -1)  # the last resample leaves out nobody, as those of the empty groups do
    starts = range(0, len(left_out), _BLOCK)
    blocks = [aggregate(np.where(groups[:, None] == left_out[at : at + _BLOCK], _LEFT_OUT, 1.0).T) for at in starts]
    rows = np.full(GROUPS, -1)
    rows[filled] = range(len(filled))
    return {metric: np.concatenate([block[metric] for block in blocks])[rows] for metric in blocks[0]}


def group_of(patient: str) -> int:
    return int(digest("resample", patient)[:16], 16) % GROUPS
