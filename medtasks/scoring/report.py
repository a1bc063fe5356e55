"""A written report against the radiologist's."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import ClassVar

import numpy as np

from medtasks.core.errors import MedtasksError, OptionError
from medtasks.core.item import Item
from medtasks.core.metric import Metric
from medtasks.core.notices import notify
from medtasks.core.options import Options, option
from medtasks.metrics import reports
from medtasks.metrics.arrays import Floats, Indices, first_values, weighted_mean
from medtasks.metrics.confusion import HIT, MISS, confusion_rows, f1_scores, outcomes
from medtasks.metrics.intervals import Correction
from medtasks.metrics.overlap import cider, count_ngrams, text_ids
from medtasks.metrics.reports import BLEUS, CIDER, ROUGE_L, Cleaning
from medtasks.parsing.answer import as_written, parse_report
from medtasks.parsing.findings import FINDINGS, label_report
from medtasks.scoring import programs
from medtasks.scoring.base import Rows, Scorer, Statistics
from medtasks.scoring.baselines import patient_folds
from medtasks.scoring.programs import EXTERNAL, METRICS, ClinicalOptions
from medtasks.scoring.protocols import Display, External, FittedBaselines, Resampling

_CIDERS = ("cider_motor", "cider_r2gen")
_CIDER_TAIL = 14  # Much of a mean CIDEr comes from the few reports that match word for word.
_RADEVAL = "the model is for chest radiographs alone, or RadEval failed, or no reference has such a finding"
_RESCORE = "`medtasks score RUN --metadata meteor=true`"


@dataclass(frozen=True)
class Report:
    text: str  # before cleaning


class CleaningOptions(Options):
    cleaning: Cleaning = option("motor", "scores", "how both reports are cleaned before they are compared")


class ReportOptions(ClinicalOptions, CleaningOptions):
    meteor: bool = option(True, "scores", "compute METEOR, if Java and the meteor extra are installed")


def cleaned(texts: Iterable[str | None], cleaning: Cleaning) -> list[str]:
    return [reports.clean(text or "", cleaning) for text in texts]


def constant_report(golds: Sequence[Report]) -> dict[str, list[str]]:
    """Return the baseline that writes one report for every image."""
    [(text, _)] = Counter(sorted(gold.text for gold in golds)).most_common(1)
    return {"the commonest test report": [text] * len(golds)}


def _f1s(name: str, label: str, over: str, undefined: str) -> tuple[Metric, Metric]:
    micro = Metric(name, label, f"F1 over {over} in both reports", "fraction", undefined=undefined)
    return micro, replace(micro, name=f"{name}_macro", label=f"{label}, macro", meaning=f"the mean F1 of {over}")


class ReportScorer(
    Scorer[Report, str], Display[Report, str], External[Report], FittedBaselines[Report, str], Resampling
):
    gold_type = Report
    options_type = ReportOptions
    metrics = (
        CIDER,
        *BLEUS,
        ROUGE_L,
        Metric(
            "meteor",
            "METEOR",
            "words shared with the reference, allowing stems and synonyms",
            "fraction",
            undefined=f"its Java program failed. Check `java -version`, then run {_RESCORE}",
        ),
        *_f1s(
            "finding_f1",
            "Finding F1",
            "the findings that a rule-based labeller reads",
            "no reference has a finding, or the task is not declared with `subject: chest radiograph`",
        ),
        *_f1s("chexbert_f1", "CheXbert F1", "the 14 labels that CheXbert reads", _RADEVAL),
        *_f1s("chexbert_5_f1", "CheXbert-5 F1", "five of the labels that CheXbert reads", _RADEVAL),
        Metric(
            "radgraph_f1",
            "RadGraph F1",
            "F1 over the entities and relations in both reports",
            "fraction",
            undefined=_RADEVAL,
        ),
        CIDER.of("motor"),
        CIDER.of("r2gen"),
        Metric(
            "distinct_share",
            "Distinct reports",
            "the number of different reports, as a share of all that were written",
            "fraction",
            interval="none",
        ),
    )
    r2gen: ClassVar[Cleaning] = "r2gen"  # the cleaning of `cider_r2gen`
    of_the_chest: ClassVar[bool] = True  # The labeller knows the findings of chest radiographs only.

    def parse(self, reply: str, gold: Report) -> str | None:
        return parse_report(reply)

    def target(self, gold: Report) -> str:
        return gold.text

    def statistics(self, golds: Sequence[Report], answers: Sequence[str | None]) -> Statistics:
        candidates, references = _pairs(golds, answers, self.options.cleaning)
        return {
            "overlap": reports.report_statistics(candidates, references),
            "output": text_ids(candidates).astype(float),
            "cider_motor": cider(count_ngrams(*_pairs(golds, answers, "motor"))),
            "cider_r2gen": cider(count_ngrams(*_pairs(golds, answers, self.r2gen))),
            "findings": outcomes(truth=self._labelled(gold.text for gold in golds), called=self._labelled(answers)),
        }

    def check(self, items: Sequence[Item[Report]]) -> None:
        programs.check_clinical(self.options)

    def consult(self, items: Sequence[Item[Report]], replies: Sequence[str]) -> Statistics:
        golds, answers = [item.gold for item in items], list(map(parse_report, replies))
        pairs = [(answer or "", gold.text) for answer, gold in zip(answers, golds, strict=True)]
        return {**self._meteor(golds, answers), **programs.clinical_statistics(self.options, pairs)}

    def external_names(self, golds: Sequence[Report]) -> Collection[str]:
        return ("meteor", *EXTERNAL.values())

    def aggregate(self, statistics: Statistics, weights: Floats) -> dict[str, Floats]:
        scores = reports.report_aggregates(statistics["overlap"], weights)
        if "meteor" in statistics:
            scores["meteor"] = reports.meteor(statistics["meteor"], weights)
        scores |= f1_scores("finding_f1", statistics["findings"], weights)
        scores |= programs.clinical_aggregates(statistics, weights)
        scores |= {name: weighted_mean(statistics[name], weights) for name in _CIDERS}
        return scores | {"distinct_share": reports.distinct_share(statistics["output"], weights)}

    def ceiling(self, golds: Sequence[Report]) -> dict[str, float]:
        """CIDEr's is below 10 where a report is shorter than four words, or has only n-grams that all share."""
        references = cleaned((gold.text for gold in golds), self.options.cleaning)
        perfect = reports.report_statistics(references, references)
        best = first_values(reports.report_aggregates(perfect, np.ones((1, len(golds)))))
        if any(self._findings(gold.text) for gold in golds):
            best |= {"finding_f1": 1.0, "finding_f1_macro": 1.0}
        best |= {name: 1.0 for model in self.options.weights for name in METRICS[model]}
        return best | {"meteor": 1.0} if self._has_meteor() else best

    def baselines(self, golds: Sequence[Report]) -> Mapping[str, Sequence[str]]:
        naming = {"naming every finding": [_naming(FINDINGS)] * len(golds)} if self.of_the_chest else {}
        return constant_report(golds) | naming

    def item_baselines(self, items: Sequence[Item[Report]]) -> Mapping[str, Sequence[str]]:
        truth, written = self._labelled(item.gold.text for item in items), np.full(len(items), "", dtype=object)
        for fitted, answered in patient_folds([item.patient for item in items]):
            written[answered] = _naming(compress(FINDINGS, reports.common_findings(truth[fitted])))
        return {"naming the common findings": written.tolist()} if any(written) else {}

    def evidence(self, statistics: Statistics, metric: str) -> Mapping[str, np.ndarray]:
        labellers = {"finding_f1": dict(zip(FINDINGS, statistics["findings"].T, strict=True))}
        found = (labellers | programs.chexbert_outcomes(statistics)).get(metric.removesuffix("_macro"))
        if found is None:
            return {}
        if metric.endswith("_macro"):
            return {f"the reports with {name}": column > 0 for name, column in found.items() if (column >= MISS).any()}
        return {"the reports with a finding": np.any(list(found.values()), axis=0)}

    def correction(self, statistics: Statistics, metric: str, patients: Indices) -> Correction:
        return Correction(tail=_CIDER_TAIL if metric in ("cider", *_CIDERS) else 0)

    def details(self, golds: Sequence[Report], statistics: Statistics) -> dict[str, Rows]:
        rows = confusion_rows(statistics["findings"], "finding", FINDINGS, ("f1", "sensitivity", "ppv"))
        return {"findings": rows} if self.of_the_chest else {}

    def missed(self, gold: Report, answer: str | None) -> Sequence[str]:
        return sorted(self._findings(gold.text) - self._findings(answer))

    def added(self, gold: Report, answer: str) -> Sequence[str]:
        return sorted(self._findings(answer) - self._findings(gold.text))

    def notes(self, golds: Sequence[Report], statistics: Statistics) -> list[str]:
        notes = [f"Replies and references had the `{self.options.cleaning}` cleaning."]
        if len(golds) > 1:
            motor, r2gen = (statistics[name].mean() for name in _CIDERS)
            notes += [
                f"CIDEr is {motor:.3f} under `motor`, and {r2gen:.3f} under `{self.r2gen}`, which most papers use.",
                f"Distinct outputs: {len(set(statistics['output'])):,} of {len(golds):,}.",
            ]
        found, true = (statistics["findings"] == HIT).sum(), (statistics["findings"] >= MISS).sum()
        if self.of_the_chest:
            notes.append(
                f"The replies name {found:,} of the references' {true:,} findings. finding_f1 comes from medtasks' "
                "rule-based labeller, not CheXbert, and cannot be set beside papers' CheXbert figures."
            )
        if models := [model for model, column in EXTERNAL.items() if column in statistics]:
            notes.append(
                f"RadEval ran {' and '.join(models)} on the uncleaned texts, with the weights given to this run. "
                "medtasks has tested that on stand-in models only, never on the real weights."
            )
        if self.options.meteor and "meteor" not in statistics:
            notes.append(programs.why_no_meteor() or f"METEOR was not installed for this run. Add it with {_RESCORE}.")
        return notes

    def _meteor(self, golds: Sequence[Report], answers: Sequence[str | None]) -> Statistics:
        if not self._has_meteor():
            return {}
        try:
            return {"meteor": programs.meteor_statistics(*_pairs(golds, answers, self.options.cleaning))}
        except MedtasksError as error:  # The harness has not saved the replies yet, so raising would lose them.
            notify("scoring", str(error))
            return {"meteor": np.full((len(golds), reports.METEOR_COLUMNS), np.nan)}

    def _findings(self, report: str | None) -> frozenset[str]:
        return label_report(as_written(report) if self.of_the_chest else "")

    def _labelled(self, texts: Iterable[str | None]) -> Floats:
        return reports.labelled(as_written(text) if self.of_the_chest else "" for text in texts)

    def _has_meteor(self) -> bool:
        return self.options.meteor and not programs.why_no_meteor()


class MimicReportScorer(ReportScorer):
    r2gen = "r2gen_mimic"


class GeneralReportScorer(ReportScorer):
    """Scores reports on any kind of image, for which the scores of chest findings are undefined."""

    of_the_chest = False

    def check(self, items: Sequence[Item[Report]]) -> None:
        if self.options.chest_only:
            raise OptionError(
                f"{self.options.chest_only[0]}_weights names a model of chest radiographs. If this task's images are "
                "those, give it `subject: chest radiograph`. Otherwise leave the option out."
            )
        super().check(items)

    def aggregate(self, statistics: Statistics, weights: Floats) -> dict[str, Floats]:
        """A run of an earlier release may hold a chest model's scores, which are undefined here."""
        scores = super().aggregate(statistics, weights)
        withheld = {name for model in ("chexbert", *self.options.chest_only) for name in METRICS[model]}
        return scores | {name: np.full(len(weights), np.nan) for name in withheld & scores.keys()}


def report_scorer(subject: object) -> str:
    """Return the name of the Scorer for reports on a table's `subject`."""
    is_chest = str(subject).strip().lower() in ("chest radiograph", "chest x-ray")
    return "report.ReportScorer" if is_chest else "report.GeneralReportScorer"


def _naming(findings: Iterable[str]) -> str:
    return " ".join(f"{finding}." for finding in findings)


def _pairs(golds: Sequence[Report], answers: Iterable[str | None], cleaning: Cleaning) -> tuple[list[str], list[str]]:
    return cleaned(answers, cleaning), cleaned((gold.text for gold in golds), cleaning)
