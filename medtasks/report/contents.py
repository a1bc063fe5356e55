"""A report's models and their results. The page, the tables and the charts are all made from these."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import permutations
from textwrap import shorten
from typing import NamedTuple

from medtasks.analysis.comparison import ControlEffect
from medtasks.analysis.differences import Board
from medtasks.analysis.outcomes import Outcome, outcomes
from medtasks.analysis.replicates import group_replicates
from medtasks.analysis.tables import Table
from medtasks.benchmarks import studies
from medtasks.core.errors import OptionError, some
from medtasks.exchange import public
from medtasks.exchange.public import PublicResult, public_name, without_folders
from medtasks.exchange.public_parts import Row
from medtasks.protocol.catalog import catalog
from medtasks.report.glossary import grouped, printable, told_apart, words
from medtasks.runs.identity import Model, differences, settings_of
from medtasks.runs.run import Run

_OF_A_TASK = ("version", "method", "shots", "example_sets")


@dataclass(frozen=True, eq=False)
class Entry:
    """One model's runs, which share no task, as this release scores them."""

    number: int
    label: str  # tells it from the others, and holds no local path
    runs: Sequence[Run]
    outcomes: Mapping[str, PublicResult]

    @property
    def model(self) -> Model:
        return next(iter(self.outcomes.values())).model

    @property
    def is_control(self) -> bool:
        return all("control" in each.stamps for each in self.outcomes.values())

    @property
    def seen(self) -> Mapping[str, str]:
        """Whether the model saw each source in training. Only a submission says."""
        return {source: said for each in self.outcomes.values() for source, said in each.seen_in_training.items()}


class Result(NamedTuple):
    entry: Entry
    outcome: PublicResult


class Contents:
    def __init__(self, runs: Sequence[Run], replicates: bool = False, restricted: bool = False, items: bool = True):
        self.restricted = restricted and items  # whether images and text that may not be passed on are included
        self.entries = _entries(runs, self.restricted, items)
        self.outcomes = [outcome for entry in self.entries for outcome in entry.outcomes.values()]
        self.comparisons = public.PublicComparisons(self.outcomes)
        self.studied = public.with_public_tasks(runs)  # for the benchmarks' own tables, which round no figure
        shown = [run for entry in self.entries for run in entry.runs]
        if replicates and len(shown) < 2:
            raise OptionError("--replicates needs two runs or more.")
        self.replicates = list(map(public.public_replicates, group_replicates(shown, replicates)))

    def entry(self, run: Run) -> Entry:
        return next(entry for entry in self.entries if any(each is run for each in entry.runs))

    @cached_property
    def results(self) -> dict[str, list[Result]]:
        """The results on each task, and then on each group."""
        ordered = sorted(self.outcomes, key=lambda each: (bool(each.group), each.name))
        return grouped((each.name, Result(self.entry(each.run), each)) for each in ordered)

    @cached_property
    def rows(self) -> list[tuple[Entry, Row]]:
        """Each model's row for each item that may be listed."""
        return [(entry, row) for entry in self.entries for each in entry.outcomes.values() for row in each.rows()]

    @cached_property
    def titles(self) -> dict[str, str]:
        titles = []
        for first, *others in self.results.values():
            part = (word for word in first.outcome.part if all(word in each.outcome.part for each in others))
            titles.append(", ".join([_title(first.outcome), *part]))
        return dict(zip(self.results, told_apart(titles, list(self.results)), strict=True))

    @cached_property
    def boards(self) -> list[Board]:
        """The ranks, if there are several models."""
        return self.comparisons.boards() if len(self.entries) > 1 else []

    def boards_of(self, task: str) -> list[Board]:
        """Return a task's boards, the fullest first."""
        return sorted((each for each in self.boards if each.name == task), key=lambda each: -len(each.places))

    @cached_property
    def controls(self) -> tuple[list[ControlEffect], list[str]]:
        """Each control's effect, and why any other control measures none."""
        effects, reasons = [], []
        for results in self.results.values():
            for (entry, run), (_, control) in permutations(results, 2):
                if effect := ControlEffect.of(self.comparisons, run, control):
                    effects.append(effect)
                elif reason := self.comparisons.why_no_effect(run, control):
                    reasons.append(f"{entry.label}: {reason}")
        return effects, list(dict.fromkeys(reasons))

    @cached_property
    def study_tables(self) -> list[Table]:
        return list(map(public.public_table, studies.tables(self.studied, public_name)))


def said_of(results: Sequence[Result], sentences: Callable[[Outcome], Iterable[str]]) -> dict[str, list[Entry]]:
    """Return each sentence once, with the models that it is about, or with none if it is about all."""
    pairs = dict.fromkeys((sentence, entry) for entry, outcome in results for sentence in sentences(outcome))
    everyone = {entry for entry, _ in results}
    return {sentence: [] if set(entries) == everyone else entries for sentence, entries in grouped(pairs).items()}


def _title(outcome: PublicResult) -> str:
    """Return the title of a task or group. A run that recorded none takes that of this release's task."""
    if outcome.group:
        return f"{outcome.group.title or outcome.name}, overall"
    specs = outcome.specs[outcome.name], catalog().tasks.get(outcome.name)
    return printable(next((spec.title for spec in specs if spec and spec.title), outcome.name))


def _entries(runs: Sequence[Run], restricted: bool, items: bool) -> list[Entry]:
    if not runs:
        raise OptionError("Give at least one run.")
    models: list[list[Run]] = []
    for run in studies.with_parts_merged(list({id(run): run for run in runs}.values())):
        if model := next((each for each in models if all(_continues(run, other) for other in each)), None):
            model.append(run)
        else:
            models.append([run])
    firsts = [first for first, *_ in models]
    labels = [_name(run) + _variant(run) for run in firsts]
    labels = told_apart(labels, [printable(run.origin.resolve().name) for run in firsts])
    labels = told_apart(labels, list(_own_options(labels, firsts)))
    labels = told_apart(labels, [some(run.tasks, 1) for run in firsts])
    labels = told_apart(labels, range(1, len(firsts) + 1))
    entries = []
    for number, own in enumerate(models):
        results = {name: each for run in own for name, each in public.public_results(run, restricted, items).items()}
        entries.append(Entry(number, labels[number], own, results))
    return entries


def _name(run: Run) -> str:
    """Return a run's name so that it cannot pass for another row: the baseline's, or a like one in other letters."""
    name = printable(unicodedata.normalize("NFKC", public_name(run.model))) or "unnamed"
    for word in re.findall(r"[^\W\d_]+", name):
        if len({unicodedata.name(letter, "?").split()[0] for letter in word} & {"LATIN", "CYRILLIC", "GREEK"}) > 1:
            name = name.replace(word, word.encode("ascii", "backslashreplace").decode())
    return f"{name} (an entry)" if re.sub(r"\W", "", name).casefold() == "baseline" else name


def _continues(run: Run, other: Run) -> bool:
    """Whether a run is the same model's, under the same name and options, on further tasks."""
    is_same = run.model == other.model and not run.identity.differences(other.identity)
    is_alike = _variant(run) == _variant(other) and not differences(_options(run), _options(other))
    return is_same and is_alike and outcomes(run).keys().isdisjoint(outcomes(other))


def _own_options(labels: Sequence[str], runs: Sequence[Run]) -> Iterator[str]:
    """Yield each run's value of the first option in which the runs with its label differ."""
    options = list(map(_options, runs))
    for label, own in zip(labels, options, strict=True):
        alike = [each for other, each in zip(labels, options, strict=True) if other == label]
        shared = (name for name in alike[0] if all(name in each for each in alike))
        name = next((name for name in shared if len({each[name] for each in alike}) > 1), None)
        yield shorten(printable(without_folders(f"{words(name)} {own[name]}")), 40, placeholder="…") if name else ""


def _variant(run: Run) -> str:
    controls, inputs = (_options(run).get(name, "").split(", ") for name in ("control", "inputs"))
    said = [*controls * ("none" not in controls), *(f"{each} only" for each in inputs if each and "both" not in inputs)]
    return f" ({', '.join(said)})" if said else ""


def _options(run: Run) -> dict[str, str]:
    """Return the values that a run's tasks give each option, but for the settings that vary from task to task."""
    values = grouped(pair for task in run.tasks.values() for pair in settings_of(task.setup).items())
    return {name: ", ".join(sorted(set(map(str, each)))) for name, each in values.items() if name not in _OF_A_TASK}
