"""The page's opening and its methods paragraph. What the runs do not record, they do not claim."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from medtasks.analysis.comparison import CONTROLS
from medtasks.analysis.outcomes import Outcome
from medtasks.core.errors import some
from medtasks.protocol.catalog import catalog
from medtasks.report.contents import Contents, Entry, Result
from medtasks.report.glossary import (
    ABOUT_THE_BASELINE,
    cautions_of,
    counted,
    grouped,
    in_words,
    listed,
    patients,
    recorded,
)
from medtasks.report.overview import Column, Overview, Row
from medtasks.runs.task_run import RELEASE
from medtasks.sources.catalog import SOURCES

_SURENESS = {  # the first standing that a rival has decides
    "not told apart": "may be chance",
    "not tested": "was not tested",
    "below the best": "holds in paired tests against every rival",
}
_LIBRARIES = {"lm_eval": "lm-evaluation-harness", "transformers": "transformers", "medtasks": "medtasks"}
_LONGEST_LIST = 100  # characters
_SAID_ELSEWHERE = ("version", "control", "chat_template", "system_prompt", "generation", "examples_as_turns")


def summary(overview: Overview) -> Iterator[str]:
    """Say who leads, on what, and whether the lead is real."""
    ranks = overview.mean_ranks
    leads = grouped((tuple(r for r in c.ranked if c.cells[r].standing == "best"), c) for c in overview.contested)
    if ranks:
        first = [row.label for row in ranks if ranks[row] == min(ranks.values())]
        rank = f"a mean rank of {min(ranks.values()):.2f} over {len(overview.ranked_columns)} tasks"
        yield f"{listed(first)} {'leads' if len(first) == 1 else 'share the lead'}, with {rank}."
    for best, own in sorted(leads.items(), key=lambda each: -len(each[1])):
        if len(best) > 1:
            yield f"{listed(row.label for row in best)} tie for the best score on {_titles(own)}."
        else:
            yield f"{best[0].label} has the best score on {_titles(own)}. {_how_sure(own)}"
    models = [row for row in overview.best_first if not row.entries[0].is_control] or overview.rows
    if not leads and len(models) > 1:
        yield " ".join(["No model leads, since no two are ranked together.", *overview.shared_cautions])
    else:
        yield from _against_baselines(models[0], overview.columns)


def _how_sure(columns: Sequence[Column]) -> str:
    """Say on which of the tasks that a model leads the tests tell it from every other."""
    found = defaultdict(list)
    for column in columns:
        others = {column.cells[row].standing for row in column.ranked}
        found[next(said for standing, said in _SURENESS.items() if standing in others)].append(column)
    said = (each + f" on {_titles(found[each])}" * (len(found) > 1) for each in _SURENESS.values() if each in found)
    return f"The lead {'; it '.join(reversed(list(said)))}."


def _against_baselines(row: Row, columns: Sequence[Column]) -> Iterator[str]:
    """Say on which tasks a model's headline is shown to beat the baseline, and on which it is not."""
    found = defaultdict(list)
    for column in (each for each in columns if each.strategy and not each.is_group and row in each.cells):
        outcome = row.outcomes(column.task)[0]
        if column.metric.name == outcome.assessment.headline:
            is_near = any(each.kind in ABOUT_THE_BASELINE for each in outcome.warnings)
            found["beats" if column.cells[row].interval and not is_near else "is not shown to beat"].append(column)
    for verb, own in sorted(found.items()):
        yield f"{row.label} {verb} the baseline, which sees no image, on {_titles(own)}."


def _titles(columns: Sequence[Column]) -> str:
    titles = list(dict.fromkeys(column.title for column in columns))
    return listed(titles) if len(titles) < 4 else f"{counted(len(titles), 'task')} ({some(titles, 3, '; ')})"


def methods(contents: Contents, overview: Overview) -> tuple[str, list[str]]:
    """Return the paragraph, and the references that it cites by number."""
    results = [each for task in contents.results.values() for each in task if not each.outcome.group]
    references: list[str] = []
    tasks, count = "; ".join(_tasks(contents, results, references)), len({outcome.name for _, outcome in results})
    sentences = [
        f"We evaluated {listed(map(_model, contents.entries))} on {counted(count, 'task')}: {tasks}.",
        *_settings(contents, results),
        *_training(contents),
        *_statistics(contents, overview),
        *_cautions(contents, results),
        _versions(contents),
    ]
    return " ".join(sentences), references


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

    for same in grouped(((o.name, o.fingerprints, o.assessment.headline), (e, o)) for e, o in results).values():
        _, outcome = same[0]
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
    if outside := [each for each in results if "generation" not in each.outcome.settings]:
        whose = _where(contents, outside, results)
        yield f"The replies{whose} were made outside the harness, so how they were generated is not recorded."
    stated = ((name, (value, each)) for each in results for name, value in _stated(each.outcome).items())
    said = defaultdict(list)
    for name, values in grouped(stated).items():
        holders = grouped(values)
        places = {value: _where(contents, own, results) for value, own in holders.items()}
        if len(holders) > 1 and len(values) == len(results):
            usual = max(holders, key=lambda value: len(holders[value]))
            others = ", ".join(value + where for value, where in places.items() if value != usual)
            said[""].append(f"{name} = {others}, otherwise {usual}")
        else:
            for value, where in places.items():
                said[where].append(f"{name} = {value}")
    for where, settings in said.items():
        yield f"Settings{where}: {'; '.join(settings)}."


def _stated(outcome: Outcome) -> dict[str, str]:
    settings = outcome.settings
    said = {k: v for k, v in recorded(outcome).items() if k not in _SAID_ELSEWHERE and settings[k] is not False}
    if not settings["shots"]:
        said.pop("example_sets", None)
    if "generation" not in settings:
        return in_words(said)
    if settings["method"] == "generation":
        said["generation"] = recorded(outcome).get("generation", "the back end's defaults")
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
        yield "The 95% intervals come from a jackknife over the patients, with Wilson's formula for bounded scores."
        if not all(outcome.names_patients for outcome in contents.outcomes):
            yield "Where the data names no patients, an image or a study stands in for one."
    tested = {board.name for board in contents.boards if any(place.tested for place in board.places)}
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
    for caution, own in grouped((said, each) for each in results for said in cautions_of(each.outcome)).items():
        if len(whose := _where(contents, own, results)) > _LONGEST_LIST:
            whose = f" for {len(own)} of the {len(results)} results"
        yield f"Caution{whose}: {caution[0].lower()}{caution[1:]}"
    if outside := sorted({name for _, outcome in results for name in outcome.assessment.outside}):
        yield f"These scores were computed outside medtasks: {listed(outside)}."


def _versions(contents: Contents) -> str:
    versions = {each for outcome in contents.outcomes for each in outcome.versions} - {("medtasks", RELEASE)}
    used = {f"{_LIBRARIES[name]} {version}" for name, version in versions if name in _LIBRARIES}
    made_with = f", from runs made with {listed(sorted(used))}" if used else ""
    return f"All scores were computed by medtasks {RELEASE}{made_with}."


def _where(contents: Contents, results: Sequence[Result], among: Sequence[Result]) -> str:
    """Name some results in the fewest words: by task or by model where that is exact. All of them need none."""
    if len(results) == len(among):
        return ""
    titles = {outcome.name: contents.titles[outcome.name] for _, outcome in results}
    if sum(outcome.name in titles for _, outcome in among) == len(results):
        return f" on {listed(titles.values())}"
    phrases, every = [], grouped(among)
    for entry, own in grouped(results).items():
        phrases.append(entry.label + f" on {listed(titles[each.name] for each in own)}" * (own != every[entry]))
    return f" for {listed(phrases)}"
