"""Measures a judge, and our rules, against people's verdicts."""

import json
import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from medtasks.api.arguments import Place, as_options, as_path
from medtasks.core.errors import DataError, MedtasksError, OptionError
from medtasks.core.messages import silenced
from medtasks.core.options import refuse_unknown
from medtasks.metrics.arrays import Floats, weighted_mean
from medtasks.metrics.confusion import quadratic_kappa
from medtasks.metrics.intervals import Estimate, Evidence, resample
from medtasks.runs.run import frame
from medtasks.scoring.judge import Brief, JudgeClient, JudgeOptions
from medtasks.scoring.published import judged_right
from medtasks.scoring.short_answer import ShortAnswer, ShortAnswerScorer
from medtasks.sources.tables import read_table

if TYPE_CHECKING:
    from pandas import DataFrame

_REFERENCE = ("reference", "gold", "answer")
_VERDICTS = dict.fromkeys(("1", "yes", "true", "right", "correct"), True)
_VERDICTS |= dict.fromkeys(("0", "no", "false", "wrong", "incorrect"), False)


class _Marked(NamedTuple):
    question: str
    references: list[str]
    reply: str
    is_right: bool  # as people marked it


def judge_check(
    file: Place, *, limit: int | None = None, rating: float | None = None, quiet: bool = False, **options: Any
) -> "DataFrame":
    """Measure how a judge agrees with people's verdicts on short answers, beside our rules on the same replies.

    Parameters
    ----------
    file : path
        A table with `question`, `reference` (a text, or a JSON list of right ones), `reply` and `verdict` (1 or 0).
        It counts as private. Rows with no verdict are passed over.
    limit : int, optional
        Only the first rows.
    rating : float, optional
        Check the judge that rates from 1 to 10, in place of the one that says right or wrong. A reply is credited
        where its rating reaches this percentage of the reference's.
    **options
        `judge_url`, `judge_model` and the judge's other options. With none, only the rules are measured.

    Returns
    -------
    DataFrame
        marker ("judge" or "rules"), metric, value, low, high, items and unjudged. The metrics are Cohen's kappa and
        three percentages: agreement, wrongly_credited (of the wrong replies) and wrongly_refused (of the right ones).
        Intervals allow for replies that share a question. A reply with no verdict counts against the judge.
    """
    refuse_unknown(options, JudgeOptions.model_fields.keys())
    judge = JudgeOptions.pick(as_options(options))
    if (limit is not None and limit < 1) or (rating is not None and not (rating > 0 and judge.judge_url)):
        raise OptionError("--limit and --rating must be above 0, and --rating needs judge_url and judge_model.")
    if not (rows := list(_read(as_path(file)))[:limit]):
        raise DataError(f"{file} has no verdicts. Put 1 or 0 in the column `verdict`.")
    with silenced(quiet):
        marks = {"judge": _judged(rows, judge, rating)} if judge.judge_url else {}
        marks["rules"] = list(map(_by_rules, rows))
    figures = ((marker, *figure) for marker, said in marks.items() for figure in _figures(rows, said))
    return frame(figures, ["marker", "metric", "value", "low", "high", "items", "unjudged"], ["value", "low", "high"])


def _read(path: Path) -> Iterator[_Marked]:
    for row in read_table(path, ["question", "reply", "verdict"], optional=_REFERENCE):
        if row["verdict"]:
            reference = row.text(next((name for name in _REFERENCE if name in row.cells), "reference"))
            yield _Marked(row.text("question"), _listed(reference), row["reply"], row.choice("verdict", _VERDICTS))


def _listed(cell: str) -> list[str]:
    with suppress(ValueError, RecursionError):
        if isinstance(found := json.loads(cell), list) and found and all(isinstance(each, str) for each in found):
            return found
    return [cell]


def _by_rules(row: _Marked) -> bool:
    scorer, golds = ShortAnswerScorer({}), (ShortAnswer(row.question, each, closed=False) for each in row.references)
    return any(scorer.verdict(gold, scorer.parse(row.reply, gold)) == "right" for gold in golds)


def _judged(rows: Sequence[_Marked], options: JudgeOptions, rating: float | None) -> list[bool | None]:
    options.require_trust()
    JudgeClient(options).greet()
    asked = [(row.question, " or ".join(row.references), row.reply) for row in rows]
    if rating is None:
        said = judged_right(asked, options)
    else:
        prompts = [Brief(*brief).prompts(reply, options.judge_both_orders) for *brief, reply in asked]
        found = JudgeClient(options).ratings(prompts).tolist()
        said = [None if math.isnan(reply) else 100 * reply >= rating * reference for reference, reply in found]
    if all(each is None for each in said):
        raise MedtasksError(
            f"{options.judge_model} gave no verdict that can be read. Raise judge_budget, or try another."
        )
    return said


def _figures(rows: Sequence[_Marked], said: Sequence[bool | None]) -> Iterator[tuple[object, ...]]:
    truth = np.array([row.is_right for row in rows], float)
    marks = np.array([not row.is_right if each is None else each for row, each in zip(rows, said, strict=True)], float)
    shares = {
        "agreement": 100.0 * (marks == truth),
        "wrongly_credited": np.where(truth == 0, 100 * marks, np.nan),
        "wrongly_refused": np.where(truth == 1, 100 - 100 * marks, np.nan),
    }

    def aggregate(weights: Floats) -> dict[str, Floats]:
        means = {name: weighted_mean(column, weights) for name, column in shares.items()}
        return {"kappa": quadratic_kappa(truth, marks, weights), **means}  # of two classes, this is Cohen's own

    questions = np.array([row.question for row in rows])
    resamples = resample(aggregate, questions.tolist())
    for metric, [value] in aggregate(np.ones((1, len(rows)))).items():
        counted = questions[~np.isnan(shares.get(metric, truth))].tolist()
        bounds = (1, -1) if metric == "kappa" else (100, 0)
        interval = (
            None if math.isnan(value) else Estimate(value, resamples[metric], [Evidence.of(counted)], *bounds).interval
        )
        yield metric, value, *(interval or (None, None)), len(counted), said.count(None)
