"""Every model's headline in each subgroup of a task."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from medtasks.core.messages import progress
from medtasks.core.metric import Metric
from medtasks.exchange.public_parts import SubgroupScore
from medtasks.report.contents import Result
from medtasks.report.entries import Entry


@dataclass(frozen=True)
class Split:
    """One task by one attribute, for the models that were scored on the same items."""

    task: str
    attribute: str
    metric: Metric
    reference: str
    scores: Mapping[Entry, Mapping[str, SubgroupScore]]
    notes: Sequence[str]

    @property
    def subgroups(self) -> Mapping[str, SubgroupScore]:
        """The first model's scores, whose sizes are every model's."""
        return next(iter(self.scores.values()))


def splits_of(results: Sequence[Result]) -> tuple[list[Split], list[str]]:
    """Return a task's splits, and a sentence on each attribute that has none."""
    alike: dict[object, Split] = {}
    left_out = []
    for entry, outcome in progress(results, "Scoring subgroups"):
        for each in () if "control" in outcome.stamps else outcome.subgroups():
            if isinstance(each, str):
                left_out.append(each)
                continue
            key = each.attribute, each.metric, each.reference, outcome.fingerprints, *each.scores
            split = alike.get(key) or Split(outcome.name, each.attribute, each.metric, each.reference, {}, [])
            notes = list(dict.fromkeys([*split.notes, *each.notes]))
            alike[key] = replace(split, scores={**split.scores, entry: each.scores}, notes=notes)
    return list(alike.values()), list(dict.fromkeys(left_out))
