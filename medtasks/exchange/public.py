"""The public view of a result. Pages, tables, figures and submissions are built from it, and add no rule of their own.

It names each field that may leave, so a new one stays home until it is named here. docs/privacy.md gives the reasons.
"""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from medtasks.analysis.comparison import why_no_effect
from medtasks.analysis.differences import Board, ComparisonTable, Difference
from medtasks.analysis.outcomes import Outcome, outcomes
from medtasks.analysis.replicates import Replicates, Spread
from medtasks.analysis.subgroups import Breakdown, breakdowns
from medtasks.analysis.tables import Table
from medtasks.core.metric import Metric
from medtasks.core.notices import Notice, declared_kind
from medtasks.exchange.public_parts import (
    ClassCounts,
    Curves,
    Row,
    Subgroups,
    SubgroupScore,
    anonymous,
    class_counts,
    curves_of,
    rows_of,
)
from medtasks.metrics.intervals import MIN_PATIENTS, Interval
from medtasks.protocol.spec import TaskSpec, is_shipped
from medtasks.runs.assessment import Assessment
from medtasks.runs.identity import Model
from medtasks.runs.run import Run
from medtasks.runs.subgroups import Subgroup, attributes_of
from medtasks.runs.task_run import TaskRun
from medtasks.sources.catalog import SOURCES

MODEL_NAME = r"^\w[\w.+@:() -]{0,99}(/\w[\w.+@:-]{0,99})?$"  # holds no absolute path or address
MOST_SUBGROUPS = 12

_FOLDERS = re.compile(r"(?<![\w.:/…])(?:~|\.{1,2})?/(?:[^\s/]+/)+")
# The fields of an assessment that leave as they are.
_WORDS = {"headline", "main", "undefined", "no_interval", "lower_is_better", "basis", "outside"}
_COUNTS = {"counts", "items", "patients", "patients_counted", "items_counted"}
# The notices whose messages hold only figures and what a task declares. Of any other, the kind's sentence is shown.
_QUOTE_NO_DATA = frozenset(
    """
    sample limited partial control data unofficial_count training_overlap patient_overlap unread_replies
    unclosed_reasoning truncated refused missing_probabilities unjudged_replies scoring
    baseline_not_beaten near_baseline earlier_release other_split claimed_verdicts
    """.split()  # noqa: SIM905
)


@dataclass(frozen=True, eq=False)
class PublicResult(Outcome):
    """A result on one task or group, as it may be passed on. Only the paired tests may read its `run` and `tasks`."""

    restricted: bool = False  # shows everything, for readers who may see the data itself
    items: bool = True  # whether single items may be shown at all

    @cached_property
    def is_confidential(self) -> bool:
        """Whether it must tell nothing of any one item, even to a reader who wrote its replies."""
        return not self.restricted and any(task.setup.is_confidential for task in self.tasks.values())

    @cached_property
    def assessment(self) -> Assessment:
        whole = self.run.group_assessments[self.name] if self.group else self.run.tasks[self.name].assessment
        return Assessment(
            **whole.model_dump(include=_WORDS | _COUNTS),
            values={name: self.rounded(name, value) for name, value in whole.values.items()},
            intervals={name: self._ends(name, interval) for name, interval in whole.intervals.items()},
            floors={m: {name: self.rounded(m, v) for name, v in each.items()} for m, each in whole.floors.items()},
            details={title: list(map(self._detail, rows)) for title, rows in whole.details.items()},
            notices=tuple(dict.fromkeys(map(self._notice, whole.notices))),
        )

    @property
    def specs(self) -> dict[str, TaskSpec]:
        """The declaration of each of its tasks."""
        return {name: task.setup.task for name, task in self.tasks.items()}

    @property
    def part(self) -> tuple[str, ...]:
        """What a heading adds where these are not the whole test's items."""
        words = [word for task in self.tasks.values() for word in task.setup.part]
        lacks_tasks = self.group and not self.run.tasks.keys() >= set(self.group.tasks)
        return tuple(dict.fromkeys([*words, *["some tasks only"] * bool(lacks_tasks)]))

    @property
    def notice_kinds(self) -> set[str]:
        """The kinds of the notices on its tasks' items."""
        return {notice.kind for task in self.tasks.values() for notice in task.setup.notices}

    @cached_property
    def sources(self) -> dict[str, str]:
        """The access of each source that it rests on."""
        return dict(sorted(each for task in self.tasks.values() for each in task.setup.sources.items()))

    @property
    def names_patients(self) -> bool:
        """Whether its patients are known to be real ones, with no image or study standing in for any."""
        sources = (
            name for t in self.tasks.values() if "names_patients" not in t.setup.facts for name in t.setup.sources
        )
        return all(name in SOURCES and SOURCES[name].names_patients for name in sources)

    @property
    def model(self) -> Model:
        texts = {name: value and without_folders(value) for name, value in self.run.identity}
        return Model.model_validate(texts | {"name": public_name(self.run.identity.name)})

    @property
    def versions(self) -> set[tuple[str, str]]:
        """The libraries that made it, each with its version."""
        releases = (("medtasks", task.saved.medtasks_version) for task in self.tasks.values() if task.saved)
        return {*self.run.record.versions.items(), *releases}

    @property
    def declared(self) -> dict[str, Metric]:
        """The declaration of each of its tasks' values and counts."""
        return {name: metric for task in self.tasks.values() for name, metric in task.scored.metrics.items()}

    @property
    def seen_in_training(self) -> Mapping[str, str]:
        return self.run.record.seen_in_training or {}

    @property
    def has_rows(self) -> bool:
        return self.items and self._in_detail is not None

    def rows(self) -> list[Row]:
        return rows_of(task, self.restricted) if self.items and (task := self._in_detail) else []

    def class_counts(self) -> dict[str, ClassCounts]:
        """Return how often each class was named for each true one, for each of the task's questions."""
        # An option that several patients of a public release are offered is a class. One patient's is that item's text.
        fewest = None if self.is_confidential else 1 if self._shows_items else 2 if self.items else MIN_PATIENTS
        return dict(class_counts(task, fewest)) if (task := self._in_detail) else {}

    @cached_property
    def curves(self) -> dict[str, Curves]:
        return dict(curves_of(task, self.is_confidential)) if (task := self._in_detail) else {}

    def subgroups(self) -> Iterator[Subgroups | str]:
        """Yield the headline by each attribute, or else a sentence on why that is left out."""
        if self.group:
            return
        task = self.tasks[self.name]
        sizes = {name: _distinct_values(task, name) for name in attributes_of(task)}
        for name, size in sizes.items():
            if size > MOST_SUBGROUPS:
                yield f"{name} has {size:,} values, which is too many to show. Use `medtasks score RUN --by {name}`."
        wanted = [name for name, size in sizes.items() if 1 < size <= MOST_SUBGROUPS]
        for each in breakdowns(replace(self.run, tasks={self.name: task}), wanted):
            if shown := each.subgroups if self._shows_items else anonymous(each.subgroups):
                yield self._subgroups(each, shown)
            else:
                yield f"The subgroups of {each.attribute} are too small to be anonymous, and are hidden."

    def rounded(self, metric: str, value: Any) -> Any:
        """Return a number, or None. A confidential one is rounded as printed: its digits could spell out labels."""
        return float(self.metric(metric).text(value)) if self.is_confidential and value is not None else value

    def rounded_p(self, p: float | None) -> float | None:
        """Return a p-value. A confidential one is rounded down, which keeps its verdict."""
        return max(math.floor(p * 1000), 1) / 1000 if self.is_confidential and p is not None else p

    def difference(self, gap: Difference) -> Difference:
        """Return a paired difference from another result, with its verdict as it is."""
        first, second, size = (self.rounded(gap.metric, each) for each in (gap.first, gap.second, gap.difference))
        size = size or math.copysign(math.ulp(1) * gap.separates, gap.difference)  # the verdict needs its sign
        interval, p, p_holm = self._ends(gap.metric, gap.interval), self.rounded_p(gap.p), self.rounded_p(gap.p_holm)
        return Difference(
            gap.metric, first, second, size, gap.items, gap.patients, interval, gap.no_interval, p, p_holm
        )

    @cached_property
    def _shows_items(self) -> bool:
        """Whether its items are shown anyway, so that figures may rest on a few of them."""
        are_shareable = all(item.shareable for task in self.tasks.values() for item in task.items)
        return self.items and not self.is_confidential and (self.restricted or are_shareable)

    @property
    def _in_detail(self) -> TaskRun | None:
        """The task, unless it is a challenge, where any count finer than a score would tell an entrant some answers."""
        task = None if self.group else self.tasks[self.name]
        return None if task and task.setup.challenge and not self.restricted else task

    def _ends(self, metric: str, interval: Interval | None) -> Any:
        return interval and tuple(self.rounded(metric, end) for end in interval)

    def _detail(self, row: Mapping[str, Any]) -> dict[str, Any]:
        return {k: round(v, 3) if self.is_confidential and isinstance(v, float) else v for k, v in row.items()}

    def _notice(self, notice: Notice) -> Notice:
        is_known = notice.kind in _QUOTE_NO_DATA and all(map(is_shipped, self.specs.values()))
        message = notice.message if is_known or not self.is_confidential else declared_kind(notice.kind).sentence
        return notice.model_copy(update={"message": without_folders(message)})

    def _subgroups(self, each: Breakdown, shown: Sequence[Subgroup]) -> Subgroups:
        metric, has_reference = each.metric, any(group.name == each.reference for group in shown)
        gaps, scores = {gap.subgroup: gap for gap in each.gaps if has_reference}, {}
        for group in shown:
            gap = gaps.get(group.name)
            interval = None if group.why_no_interval(metric) else group.estimates[metric].interval
            scores[group.name] = SubgroupScore(
                value=self.rounded(metric, group.values[metric]),
                interval=self._ends(metric, interval),
                items=group.items,
                patients=group.patients,
                gap=self.rounded(metric, gap and gap.difference),
                p_holm=self.rounded_p(gap.p_holm if gap else None),
            )
        hidden = (
            f"{len(each.subgroups) - len(shown)} of the subgroups are hidden: those with fewer than {MIN_PATIENTS} "
            "patients, and any from which their scores could be worked out."
        )
        notes = each.notes if len(shown) == len(each.subgroups) else [hidden]
        return Subgroups(each.attribute, self.metric(metric), each.reference * has_reference, scores, notes)


class PublicComparisons(ComparisonTable):
    """The paired tests between public results. They run on the exact scores, so every verdict is that of `compare`."""

    def difference(self, first: Outcome, second: Outcome, metric: str) -> Difference | None:
        assert isinstance(first, PublicResult)
        return first.difference(gap) if (gap := super().difference(first, second, metric)) else None

    def boards(self) -> list[Board]:
        return [replace(board, notes=list(map(without_folders, board.notes))) for board in super().boards()]

    def why_no_effect(self, run: Outcome, control: Outcome) -> str:
        return without_folders(why_no_effect(run, control) or "")


def public_results(run: Run, restricted: bool = False, items: bool = True) -> dict[str, PublicResult]:
    """Return the view of a run's tasks, then of its groups."""
    return {name: PublicResult(run, name, each.group, restricted, items) for name, each in outcomes(run).items()}


def with_public_tasks(runs: Sequence[Run]) -> list[Run]:
    """Return the runs without their confidential tasks, for an analysis whose figures are passed on as they are."""
    return [replace(run, tasks={n: t for n, t in run.tasks.items() if not t.setup.is_confidential}) for run in runs]


def public_replicates(replicates: Replicates) -> Replicates:
    """Return the means and spreads of the runs' public scores."""
    scores = [{name: each.assessment.metrics for name, each in public_results(run).items()} for run in replicates.runs]
    spreads = {
        name: {metric: Spread.of([each.get(name, {}).get(metric) for each in scores]) for metric in metrics}
        for name, metrics in replicates.spreads.items()
    }
    return replace(replicates, spreads=spreads)


def public_table(table: Table) -> Table:
    """Return a table of `with_public_tasks` with no local path in its cells."""
    return replace(table, rows=[[without_folders(c) if isinstance(c, str) else c for c in row] for row in table.rows])


def public_texts(settings: Mapping[str, Any]) -> dict[str, str]:
    """Return the settings that are set, as text."""

    def text(key: str, value: Any) -> str:
        if isinstance(value, dict):
            return "; ".join(f"{name}: {text(key, each)}" for name, each in value.items())
        if isinstance(value, list):
            return "+".join(text(key, each) for each in value)
        return public_name(str(value)) if key == "judge_model" else without_folders(str(value))

    return {key: text(key, value) for key, value in settings.items() if value not in (None, {})}


def public_name(model: str) -> str:
    """Return a hub id whole, and of a local path or an address only the last part."""
    if re.fullmatch(MODEL_NAME, model) and not Path(model).exists():
        return model
    return re.split(r"[/\\]", model.partition("?")[0].rstrip("/\\"))[-1]


def without_folders(text: str) -> str:
    """Cut each local path in a text to its last part, since folders may name people or patients."""
    return _FOLDERS.sub("…/", text)


def _distinct_values(task: TaskRun, attribute: str) -> int:
    """Count an attribute's values. Ages are banded, so theirs are never too many."""
    values = {item.attributes.get(attribute) for item in task.items}
    is_banded = attribute.casefold() == "age" and not any(isinstance(value, str) for value in values)
    return min(len(values), MOST_SUBGROUPS) if is_banded else len(values)
