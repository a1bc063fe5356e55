"""A methods paragraph, written from the runs' own records. What they do not record, it does not claim."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Self

from medtasks.analysis.controls import CONTROLS
from medtasks.exchange.public import public_texts
from medtasks.protocol.catalog import catalog
from medtasks.report.contents import Contents, Result
from medtasks.report.entries import Entry
from medtasks.report.glossary import counted, in_words, listed
from medtasks.report.overview import Overview, cautions_of
from medtasks.report.scores import patients
from medtasks.runs.task_run import RELEASE
from medtasks.sources.catalog import SOURCES

_LIBRARIES = {"lm_eval": "lm-evaluation-harness", "transformers": "transformers", "medtasks": "medtasks"}
_LONGEST_LIST = 100  # characters
_SAID_ELSEWHERE = ("version", "control", "chat_template", "system_prompt", "generation", "examples_as_turns")


@dataclass(frozen=True)
class Methods:
    paragraph: str
    references: Sequence[str]  # the paragraph cites them by number

    @classmethod
    def of(cls, contents: Contents, overview: Overview) -> Self:
        results = [each for task in contents.results.values() for each in task if not each.outcome.group]
        references: list[str] = []
        tasks = list(_tasks(contents, results, references))
        count = counted(len({outcome.name for _, outcome in results}), "task")
        sentences = [
            f"We evaluated {listed(map(_model, contents.entries))} on {count}: {'; '.join(tasks)}.",
            *_settings(contents, results),
            *_training(contents),
            *_statistics(contents, overview),
            *_cautions(contents, results),
            _versions(contents),
        ]
        return cls(" ".join(sentences), references)


def _model(entry: Entry) -> str:
    model = entry.model
    kinds = {outcome.settings["control"] for outcome in entry.outcomes.values()}
    controls = sorted(each.given for kind, each in CONTROLS.items() if kind in kinds)
    facts = {"revision ": model.commit or model.revision, "adapter ": model.adapter, "": model.dtype}
    said = [f"{name}{value}" for name, value in (facts | {"back end ": model.backend}).items() if value]
    said += [f"given {each}" for each in controls]
    return entry.label + f" ({', '.join(said)})" * bool(said)


def _tasks(contents: Contents, results: Sequence[Result], references: list[str]) -> Iterator[str]:
    def cited(citation: str) -> str:
        if citation and citation not in references:
            references.append(citation)
        return f" [{references.index(citation) + 1}]" if citation else ""

    alike = _grouped(results, ((o.name, o.fingerprints, o.assessment.headline) for _, o in results))
    for same in alike.values():
        outcome = same[0].outcome
        spec, assessment = outcome.specs[outcome.name], outcome.assessment
        title = contents.titles[outcome.name] + cited(spec.citation or catalog().tasks.get(spec.name, spec).citation)
        known = ((name, SOURCES.get(name)) for name in outcome.sources)
        data = [source.title + cited(source.citation) if source else name for name, source in known]
        if data and "sample" in outcome.stamps:
            data = [f"a sample that stands in for {listed(data)}"]
        size = f"{counted(assessment.items, 'item')} from {patients(outcome)}"
        said = [f"{spec.name} version {spec.version}", spec.fidelity, size + f", in {listed(data)}" * bool(data)]
        said.append(f"scored by {outcome.metric(assessment.headline).label}")
        if len(same) < len(contents.results[outcome.name]):
            said.append(f"for {listed(entry.label for entry, _ in same)}")
        yield f"{title} ({', '.join(said)})"


def _settings(contents: Contents, results: Sequence[Result]) -> Iterator[str]:
    recorded = [each for each in results if "generation" in each.outcome.settings]
    if outside := [each for each in results if each not in recorded]:
        whose = _where(contents, outside, results)
        yield f"The replies{whose} were made outside the harness, so how they were generated is not recorded."
    values: dict[str, dict[str, list[Result]]] = defaultdict(lambda: defaultdict(list))
    for result in results:
        for name, value in _stated(result, result in recorded).items():
            values[name][value].append(result)
    said = defaultdict(list)
    for name, holders in values.items():
        places = {value: _where(contents, some, results) for value, some in holders.items()}
        if len(holders) > 1 and sum(map(len, holders.values())) == len(results):
            usual = max(holders, key=lambda value: len(holders[value]))
            others = ", ".join(value + where for value, where in places.items() if value != usual)
            said[""].append(f"{name} = {others}, otherwise {usual}")
        else:
            for value, where in places.items():
                said[where].append(f"{name} = {value}")
    for where, settings in said.items():
        yield f"Settings{where}: {'; '.join(settings)}."


def _stated(result: Result, is_recorded: bool) -> dict[str, str]:
    settings = result.outcome.settings
    said = public_texts({k: v for k, v in settings.items() if k not in _SAID_ELSEWHERE and v is not False})
    if not settings["shots"]:
        said.pop("example_sets", None)
    if not is_recorded:
        del said["method"]
        return in_words(said)
    if settings["method"] == "generation":
        said["generation"] = public_texts(settings).get("generation", "the back end's defaults")
    said["chat_template"] = "applied" if settings.get("chat_template") else "none"
    said["system_prompt"] = f"SHA-256 {digest}" if (digest := settings.get("system_prompt")) else "none"
    return in_words(said)


def _training(contents: Contents) -> Iterator[str]:
    for entry in contents.entries:
        if said := [f"{source} {answer}" for source, answer in entry.seen.items()]:
            yield f"Seen in training, as the submitter of {entry.label} states: {', '.join(said)}."
    if unknown := [entry.label for entry in contents.entries if not entry.seen]:
        yield f"Whether {listed(unknown)} saw these data in training is unknown."


def _statistics(contents: Contents, overview: Overview) -> Iterator[str]:
    yield "A reply from which no answer could be read was scored as wrong."
    if any(outcome.assessment.intervals for outcome in contents.outcomes):
        yield (
            "The 95% intervals come from a jackknife over the patients, with Wilson's formula for bounded scores. "
            "Where the data names no patients, an image or a study stands in for one."
        )
    tested = {board.name for board in contents.ranking[0] if any(place.tested for place in board.places)}
    if tested:
        titles = (title for name, title in contents.titles.items() if name in tested)
        yield (
            f"Models were compared{f' on {listed(titles)}' * (len(tested) < len(contents.titles))} by two-sided paired "
            "t-tests with the jackknife's error, at the 0.05 level, with Holm's correction over the pairs of models "
            "on one task and metric."
        )
    if overview.mean_ranks:
        count, models = len(overview.ranked_columns), listed(row.label for row in overview.mean_ranks)
        yield f"The mean rank is over the {count} tasks on which {models} are ranked together."
    for kind in dict.fromkeys(f"{len(each.runs)} {each.kind}" for each in contents.replicates):
        yield f"Replicates are summarised by the mean and the sample standard deviation over {kind}."


def _cautions(contents: Contents, results: Sequence[Result]) -> Iterator[str]:
    for caution in dict.fromkeys(each for _, outcome in results for each in cautions_of(outcome)):
        some = [each for each in results if caution in cautions_of(each.outcome)]
        if len(whose := _where(contents, some, results)) > _LONGEST_LIST:
            whose = f" for {len(some)} of the {len(results)} results"
        yield f"Caution{whose}: {caution[0].lower()}{caution[1:]}"
    if outside := sorted({name for _, outcome in results for name in outcome.assessment.outside}):
        yield f"These scores were computed outside medtasks: {listed(outside)}."


def _versions(contents: Contents) -> str:
    versions = {each for outcome in contents.outcomes for each in outcome.versions} - {("medtasks", RELEASE)}
    used = {f"{_LIBRARIES[name]} {version}" for name, version in versions if name in _LIBRARIES}
    made_with = f", from runs made with {listed(sorted(used))}" if used else ""
    return f"All scores were computed by medtasks {RELEASE}{made_with}."


def _where(contents: Contents, some: Sequence[Result], among: Sequence[Result]) -> str:
    """Name some results in the fewest words: by task or by model where that is exact. All of them need none."""
    if len(some) == len(among):
        return ""
    tasks, by_model = dict.fromkeys(o.name for _, o in some), _grouped(some, (entry for entry, _ in some))
    if sum(outcome.name in tasks for _, outcome in among) == len(some):
        return f" on {listed(contents.titles[name] for name in tasks)}"
    phrases = []
    for own in by_model.values():
        is_whole = len(own) == sum(entry is own[0].entry for entry, _ in among)
        phrases.append(own[0].entry.label + f" on {listed(contents.titles[o.name] for _, o in own)}" * (not is_whole))
    return f" for {listed(phrases)}"


def _grouped(results: Sequence[Result], keys: Iterable[object]) -> dict[object, list[Result]]:
    found = defaultdict(list)
    for key, result in zip(keys, results, strict=True):
        found[key].append(result)
    return found
