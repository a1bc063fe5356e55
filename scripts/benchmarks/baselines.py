"""What each strategy earns without the image on a release's real rows, and the time that the strategies add.

It needs no images: only the annotations of Med-MIM, GEMeX and VQA-RAD under MEDTASKS_DATA.
"""

import sys
import time
from collections.abc import Iterator
from dataclasses import replace
from typing import Any
from unittest.mock import patch

from medtasks.core.item import IMAGE_MARK, Item
from medtasks.core.options import Options
from medtasks.runs.assessment import strongest_baseline
from medtasks.runs.task_run import estimates_of
from medtasks.scoring.base import Scorer
from medtasks.scoring.choice import Choice
from medtasks.scoring.closed_or_open import ClosedOrOpen, ClosedOrOpenScorer
from medtasks.scoring.grounded import Grounded, GroundedScorer
from medtasks.scoring.scored import Scored
from medtasks.scoring.short_answer import ShortAnswer, ShortAnswerScorer
from medtasks.sources import gemex, med_mim, mimic_cxr
from medtasks.sources.questions import read_vqa_rad
from medtasks.sources.root import DataRoot

Task = tuple[str, Scorer[Any, Any], list[Item[Any]], list[Item[Any]]]  # with its test and its training items

LEAST = {("med_mim_odir", "closed_acc"): 0.78}
SHOWN = ("closed_acc", "open_recall", "open_word_recall", "accuracy", "token_f1", "a_score", "v_score", "v_f1")
MOST_TIME = 2


def item(patient: str, gold: Any) -> Item[Any]:
    return Item("", patient, "", (), gold, "")


def tasks(root: DataRoot) -> Iterator[Task]:
    for part in ("odir", "temporal", "rad", "comparison", "reasoning", "coreference") * root.has("med_mim"):
        items = []
        for row in med_mim.read(root.folder("med_mim"), part):
            choice, question = row.letter and Choice(row.options, row.letter), row.question.replace(IMAGE_MARK, "")
            reference = f"{row.letter}: {row.answer}" if choice else row.answer
            items.append(item(row.images[0].patient, ClosedOrOpen(question, reference, choice or None)))
        yield f"med_mim_{part}", ClosedOrOpenScorer(Options()), items, []
    for form in ("open", "closed", "single", "multi") * root.has("gemex"):
        rows = gemex.read(root.folder("gemex"), form)
        golds = [Grounded(form, r.question, r.options, r.answer, r.reason, r.boxes, (1, 1), r.topic, "") for r in rows]
        patients = [mimic_cxr.patient(row.image, row.place) for row in rows]
        yield f"gemex_{form}", GroundedScorer(Options()), list(map(item, patients, golds)), []
    if root.has("vqa_rad"):
        splits = [read_vqa_rad(root.folder("vqa_rad"), split) for split in ("test", "train")]
        test, train = ([item(r.image, ShortAnswer(r.question, r.answer, r.closed)) for r in rows] for rows in splits)
        yield "multimed_vqa_rad", ShortAnswerScorer(Options()), test, train


def assessed(scorer: Scorer[Any, Any], items: list[Item[Any]], training: list[Item[Any]]) -> tuple[Any, float, float]:
    """Return what each strategy earns, the time to score the right answers with intervals, and the strategies' time."""
    start = time.process_time()
    scored = Scored.of(scorer, items, [f"The answer is {scorer.target(each.gold)}" for each in items])
    estimates_of(scored, scored.ceiling)
    with patch.object(scorer, "item_baselines", lambda _: {}):
        scored.floors()
    middle = time.process_time()
    replies = scorer.guesses(iter(training), items)
    items = [replace(each, guesses={name: row[at] for name, row in replies.items()}) for at, each in enumerate(items)]
    with patch.object(scorer, "baselines", lambda _: {}):
        fitted = replace(scored, items=items).floors()
    return scored.floors() | fitted, middle - start, time.process_time() - middle


def main() -> int:
    met, times = True, []
    for name, scorer, items, training in tasks(DataRoot.named(None)):
        assessed(scorer, items[:30], training[:30])  # imports SciPy's parts
        floors, *spent = assessed(scorer, items, training)
        times.append(spent)
        for metric in SHOWN:
            if best := strongest_baseline(floors, metric, False):
                print(f"{name}, {len(items):,} rows, {metric}: {best[1]:.3f} ({best[0]})")
                met &= best[1] >= LEAST.get((name, metric), 0)
    if not times:
        print("Skipped: MEDTASKS_DATA has none of med_mim, gemex and vqa_rad.")
        return 0
    scoring, fitting = map(sum, zip(*times, strict=True))
    print(f"With the fitted strategies, scoring takes {1 + fitting / scoring:.2f}× as long (target {MOST_TIME}×).")
    return 0 if met and 1 + fitting / scoring <= MOST_TIME else 1


if __name__ == "__main__":
    sys.exit(main())
