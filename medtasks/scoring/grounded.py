"""An answer with a reason and boxes, scored by the A-score, the AR-score and the V-score.

The numbers cannot tell which convention a model writes boxes in, so a run declares it.
"""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
from pydantic import field_validator

from medtasks.core.item import Item
from medtasks.core.metric import Metric
from medtasks.core.options import option
from medtasks.metrics.arrays import Floats, ratio
from medtasks.metrics.overlap import matched_overlap
from medtasks.parsing import Boxes, answer_text, parse_choice, parse_choices, parse_yes_no, read_boxes
from medtasks.parsing.boxes import Box, without_boxes
from medtasks.scoring.base import Statistics
from medtasks.scoring.baselines import GRID_BOXES, NEAREST, Solved, fixed_boxes, grid_boxes_near, nearest_answers
from medtasks.scoring.choice import A_SCORE, Choice, choice_baselines, fitted_choice_baselines
from medtasks.scoring.judge import JUDGE_METRICS, OPEN_JUDGE, Brief, JudgedScorer, JudgeOptions
from medtasks.scoring.protocols import FittedBaselines, ModelAware, Verdict
from medtasks.scoring.scored import UNPARSED

PROMPTED_SCALE = 224
SHOWN_SIDE = 896  # four times the scale, and a multiple of the 28 pixels to which Qwen2.5-VL rounds its input
_SLACK = 1.1  # times the frame: a box that ends within this was meant for it
_MANY = 0.1  # of the replies with boxes

PRESETS = {
    "prompted": f"xy-{PROMPTED_SCALE}",
    "qwen2-vl": "xy-1000",
    "qwen2.5-vl": f"xy-{SHOWN_SIDE}",
    "qwen3-vl": "xy-1000",
    "internvl": "xy-1000",
    "florence-2": "xy-1000",
    "medgemma-1.5": "yx-1000",
    "gemini": "yx-1000",
    "paligemma": "yx-1024",
    "llava-1.5": "xy-1",
    "maira-2": "xy-100",
}

Form = Literal["open", "closed", "single", "multi"]

YES, NO = "Yes.", "No."
_V_SCORE = Metric(
    "v_score", "Box overlap", "the mean intersection over union of each gold box with its predicted box", "percent"
)
_AR_SCORE = replace(
    OPEN_JUDGE,
    name="ar_score",
    label="Judged answer",
    meaning="a judge model's rating of the reply, as a percentage of the reference's",
)
_NO_BOX = re.compile(r"(?:`{3}\w*)?[\s`]*(?:\[[\s\[\]]*\]|none|no box(?:es)?)[\s.`]*", re.IGNORECASE)
_BOUNDED = ("a_score", "v_score", "v_f1")
_OF_BOXES = ("v_score", "v_f1", "box_precision")


@dataclass(frozen=True)
class Convention:
    order: str
    scale: int  # the side of the square shown

    @classmethod
    def named(cls, name: str) -> Self:
        spelt = re.fullmatch(r"(xy|yx)-([1-9][0-9]{0,5})", PRESETS.get(name, name))
        if spelt is None:
            raise ValueError(f"Give an order and a scale, such as yx-1000, or one of {', '.join(PRESETS)}")
        return cls(spelt[1], int(spelt[2]))

    def read(self, reply: str) -> Boxes:
        return read_boxes(reply, self.order, self.scale)

    def misfits(self, reply: str) -> bool:
        """Whether a reply's boxes were plainly written for another scale: they pass this one, or lie within 0 to 1."""
        read = read_boxes(reply, self.order, self.scale * _SLACK)
        largest = max(map(max, read.boxes), default=0) * self.scale * _SLACK
        return read.clipped > 0 or (self.scale > 1 and 0 < largest <= 1 + 1e-9)

    def fits(self, replies: Sequence[str]) -> bool:
        boxed = [reply for reply in replies if self.read(reply).boxes]
        return not contradict(sum(map(self.misfits, boxed)), len(boxed))

    def write(self, boxes: Iterable[Box]) -> str:
        ordered = (box if self.order == "xy" else (box[1], box[0], box[3], box[2]) for box in boxes)
        written = (", ".join(f"{edge * self.scale:.12g}" for edge in box) for box in ordered)
        return f"[{', '.join(f'[{box}]' for box in written)}]"


def contradict(misfits: float, boxed: float) -> bool:
    """Whether so many of the replies with boxes misfit a convention that it cannot be theirs."""
    return misfits > _MANY * boxed


@dataclass(frozen=True)
class Grounded:
    form: Form
    question: str  # with its options
    options: Mapping[str, str]
    answer: str  # free text, YES or NO, "C", or "A, C"
    reason: str
    boxes: tuple[Box, ...]  # fractions of the release's frame
    filled: tuple[float, float]  # the shares of the shown square's width and height that the radiograph fills
    topic: str
    report: str  # for the judge alone: it holds the answer
    as_list: bool = False  # whether the target lists its letters as the authors do: ['A', 'C']

    def accepts(self, value: str | None) -> bool:
        """Whether an answer is right. Texts are compared, because two letters may offer the same one."""
        if value is None or not self.options:
            return value == self.answer
        said, right = ({self.options.get(k, "").lower() for k in text.split(", ")} for text in (value, self.answer))
        return said == right

    @property
    def chance(self) -> float:
        if self.form == "multi":
            return 1 / (2.0 ** len(self.options) - 1)
        values = list(self.options) or [YES, NO]
        return sum(map(self.accepts, values)) / len(values)


@dataclass(frozen=True)
class GroundedAnswer:
    value: str | None  # written as Grounded.answer is; None if only boxes could be read
    boxes: tuple[Box, ...] = ()  # fractions of the picture shown
    clipped: int = 0
    misfits: bool = False  # whether they were plainly written for another scale
    unmatched: int = 0  # further boxes, which can match none of the gold's


class GroundedOptions(JudgeOptions):
    box_convention: str = option("prompted", "scores", "how the model writes boxes: a preset, or such as yx-1000")
    box_frame: Literal["letterbox", "stretch"] = option(
        "letterbox", "scores", "how the radiograph was fitted to the square on which the gold boxes lie"
    )

    @field_validator("box_convention")
    @classmethod
    def _is_known(cls, name: str) -> str:
        Convention.named(name.lower())
        return name.lower()


class GroundedScorer(JudgedScorer[Grounded, GroundedAnswer], FittedBaselines[Grounded, GroundedAnswer], ModelAware):
    options: GroundedOptions
    options_type = GroundedOptions
    gold_type = Grounded
    unfingerprinted = frozenset({"as_list"})
    judged = _AR_SCORE.name
    metrics = (
        A_SCORE,
        _V_SCORE,
        Metric("v_f1", "Box F1", "box overlap that charges for extra boxes as well as missed ones", "percent"),
        Metric(
            "box_precision",
            "Box precision",
            "the mean intersection over union of each predicted box with its gold box",
            "percent",
            undefined="no reply has a box",
        ),
        _AR_SCORE,
        UNPARSED,  # also counts the replies that have boxes, and so a V-score, but no answer
        Metric.count("without_boxes", "Without boxes", "replies that hold no box"),
        Metric.count("clipped_boxes", "Clipped boxes", "boxes that were cut to the frame"),
        Metric.count("tiny_boxes", "Tiny boxes", "replies whose boxes all lie within 0 to 1"),
        *JUDGE_METRICS,
    )

    def describe(self, golds: Sequence[Grounded], statistics: Statistics) -> Sequence[Metric]:
        means = super().describe(golds, statistics)
        if "misfits" in statistics:
            reason = (
                f"{int(statistics['misfits'].sum()):,} replies have boxes that do not fit box_convention="
                f"{self.options.box_convention}, which runs from 0 to {self._convention.scale}. Name the model's: "
                f"`medtasks score RUN --metadata box_convention=xy-1000`, or xy-{SHOWN_SIDE} for the pixels shown, "
                f"xy-1 for fractions, or {self._convention.order}-{self._convention.scale} to keep this one"
            )
            means = [replace(each, undefined=reason) if each.name in _OF_BOXES else each for each in means]
        topics = {gold.topic for gold in golds}
        return [*means, *(each.of(topic, f"{each.name}_{topic}") for each in means for topic in topics if topic)]

    def main_metrics(self, named: Sequence[str], statistics: Statistics) -> Sequence[str]:
        """Put `v_f1` before `v_score`, which a grid of boxes would win."""
        return list(dict.fromkeys(each for name in named for each in ["v_f1"] * (name == "v_score") + [name]))

    def options_for(self, model: str, replies: Sequence[str]) -> Mapping[str, Any]:
        """Take the family's convention, unless the replies fit the prompted one better, as after tuning."""
        spellings = {name: re.sub(r"\W", "[._-]?", name) for name in PRESETS}  # qwen2.5-vl is also `qwen2_5_vl`
        family = next((name for name, spelling in spellings.items() if re.search(spelling, model.lower())), None)
        if self.options.box_convention != "prompted" or not family:
            return {}
        fitting = [name for name in ("prompted", family) if Convention.named(name).fits(replies)]
        return {"box_convention": min(fitting, key=lambda name: Convention.named(name).scale, default="prompted")}

    @cached_property
    def _convention(self) -> Convention:
        return Convention.named(self.options.box_convention)

    def gold_boxes(self, gold: Grounded) -> tuple[Box, ...]:
        """Return the gold boxes as fractions of the picture shown, which is always the letterbox."""
        if self.options.box_frame == "letterbox":
            return gold.boxes
        across, down = gold.filled
        left, top = (1 - across) / 2, (1 - down) / 2
        return tuple(
            (left + x1 * across, top + y1 * down, left + x2 * across, top + y2 * down) for x1, y1, x2, y2 in gold.boxes
        )

    def parse(self, reply: str, gold: Grounded) -> GroundedAnswer | None:
        answer = self._with_boxes(_value(reply, gold) or _value(without_boxes(reply), gold), reply)
        return answer if answer.value or answer.boxes else None

    def _with_boxes(self, value: str | None, reply: str) -> GroundedAnswer:
        read = self._convention.read(reply)
        return GroundedAnswer(value, tuple(read.boxes), read.clipped, self._convention.misfits(reply))

    def target(self, gold: Grounded) -> str:
        location = self._convention.write(self.gold_boxes(gold))
        answer = str(gold.answer.split(", ")) if gold.as_list else gold.answer
        return f"<answer> {answer} <reason> {gold.reason} <location> {location}"

    def brief(self, gold: Grounded) -> Brief | None:
        chosen = [f"{letter}: {gold.options[letter]}" for letter in gold.answer.split(", ") if gold.options]
        return Brief(gold.question, f"{'; '.join(chosen) or gold.answer}\n{gold.reason}", gold.report)

    def statistics(self, golds: Sequence[Grounded], answers: Sequence[GroundedAnswer | None]) -> Statistics:
        given = [answer or GroundedAnswer(None) for answer in answers]
        pairs = list(zip(golds, given, strict=True))
        matched = np.array([matched_overlap(answer.boxes, self.gold_boxes(gold)) for gold, answer in pairs])
        wanted = np.array([len(gold.boxes) for gold in golds])
        offered = np.array([len(answer.boxes) + answer.unmatched for answer in given])
        is_read = np.array([answer.value is not None for answer in given])
        misfits = np.array([answer.misfits for answer in given], float)
        # An order and a scale are the user's own word. A preset is only assumed, until the replies contradict it.
        is_unknown = self.options.box_convention in PRESETS and contradict(misfits.sum(), (offered > 0).sum())
        matched = matched + (np.nan if is_unknown else 0)
        scores = {"v_score": 100 * ratio(matched, wanted)}
        if _has_a_score(golds):
            scores = {"a_score": 100.0 * np.array([gold.accepts(answer.value) for gold, answer in pairs])} | scores
        return {
            **scores,
            "v_f1": 100 * np.where(wanted + offered, ratio(2 * matched, wanted + offered), is_read + 0 * matched),
            "box_precision": 100 * ratio(matched, offered),
            **_by_topic(scores, golds),
            "unparsed": 1.0 - is_read,
            "without_boxes": np.array([not answer.boxes for answer in given], float),
            "clipped_boxes": np.array([answer.clipped for answer in given], float),
            "tiny_boxes": np.array(list(map(self._is_tiny, given)), float),
        } | ({"misfits": misfits} if is_unknown else {})

    def aggregate(self, statistics: Statistics, weights: Floats) -> dict[str, Floats]:
        return super().aggregate({name: column for name, column in statistics.items() if name != "misfits"}, weights)

    def consult(self, items: Sequence[Item[Grounded]], replies: Sequence[str]) -> Statistics:
        columns = super().consult(items, replies)
        scores = {self.judged: np.where(columns["unscored"], 0, columns[self.judged])} if columns else {}
        return {**columns, **_by_topic(scores, [item.gold for item in items])}

    def external_names(self, golds: Sequence[Grounded]) -> Collection[str]:
        names = super().external_names(golds)
        return {*names, *(f"{self.judged}_{gold.topic}" for gold in golds if names)}

    def ceiling(self, golds: Sequence[Grounded]) -> dict[str, float]:
        """Return the best of each score but the AR-score: a judge may rate a reply above the reference."""
        best = self.statistics(golds, [GroundedAnswer(gold.answer, self.gold_boxes(gold)) for gold in golds])
        defined = [name for name in _BOUNDED if name in best and np.isfinite(best[name]).any()]
        return {name: float(np.nanmean(best[name])) for name in defined}

    def chance(self, golds: Sequence[Grounded]) -> dict[str, float]:
        return {"a_score": 100 * float(np.mean([gold.chance for gold in golds]))} if _has_a_score(golds) else {}

    def baselines(self, golds: Sequence[Grounded]) -> Mapping[str, Sequence[GroundedAnswer]]:
        boxes = list(map(self.gold_boxes, golds))
        answers = {"the whole frame": GroundedAnswer(None, ((0, 0, 1, 1),))}
        if every := [box for each in boxes for box in each]:
            x1, y1, x2, y2 = np.median(every, axis=0).tolist()
            answers["the median box"] = GroundedAnswer(None, ((x1, y1, x2, y2),))
        if _has_a_score(golds):
            [(commonest, _)] = Counter(gold.answer for gold in golds).most_common(1)
            answers["the commonest answer"] = GroundedAnswer(commonest)
        grid = [GroundedAnswer(None, near, unmatched=GRID_BOXES - len(near)) for near in map(grid_boxes_near, boxes)]
        picks = choice_baselines(_single_choices(golds))
        constant = {name: [answer] * len(golds) for name, answer in answers.items()}
        return _as_answers(picks) | constant | {f"a grid of {GRID_BOXES:,} boxes": grid}

    def item_baselines(self, items: Sequence[Item[Grounded]]) -> Mapping[str, Sequence[GroundedAnswer | None]]:
        golds, patients = [item.gold for item in items], [item.patient for item in items]
        boxes = list(map(self.gold_boxes, golds))
        rows = zip(golds, patients, boxes, strict=True)
        solved = [Solved(gold.question, patient, GroundedAnswer(gold.answer, own)) for gold, patient, own in rows]
        fixed = fixed_boxes(boxes, patients, 2)
        return {
            **_as_answers(fitted_choice_baselines(_single_choices(golds), items)),
            "one fixed box": [GroundedAnswer(None, each[:1]) for each in fixed],
            "two fixed boxes": [GroundedAnswer(None, each) for each in fixed],
            NEAREST: nearest_answers(solved, solved),
        }

    def notes(self, golds: Sequence[Grounded], statistics: Statistics) -> list[str]:
        notes = [*super().notes(golds, statistics), *self._convention_notes()]
        if all(gold.filled == (1, 1) for gold in golds):
            notes.append(
                "Every radiograph is square, unlike most of the release's. If yours is a stretched or cropped copy, "
                "the gold boxes do not fit it."
            )
        return notes

    def _convention_notes(self) -> list[str]:
        pixels = f"Boxes were read in pixels of the {SHOWN_SIDE}-pixel picture. If it was resized, give xy-WIDTH."
        return [pixels] * (self.options.box_convention == "qwen2.5-vl")

    def _is_tiny(self, answer: GroundedAnswer) -> bool:
        """Whether every edge was written as 1 or less, under a convention that runs further."""
        scale = self._convention.scale
        return scale > 1 and bool(answer.boxes) and max(map(max, answer.boxes)) * scale <= 1 + 1e-9

    def verdict(self, gold: Grounded, answer: GroundedAnswer | None) -> Verdict:
        if answer is None or answer.value is None:
            return "unread"
        return "graded" if gold.form == "open" else "right" if gold.accepts(answer.value) else "wrong"

    def boxes(self, gold: Grounded, answer: GroundedAnswer | None) -> tuple[Sequence[Box], Sequence[Box]]:
        return self.gold_boxes(gold), answer.boxes if answer else ()

    def show_answer(self, gold: Grounded, answer: GroundedAnswer) -> str:
        boxes = self._convention.write(answer.boxes) if answer.boxes else "no box"
        return f"{answer.value or '(no answer)'}; {boxes}"

    def gist(self, gold: Grounded, answer: GroundedAnswer) -> object:
        return {gold.options.get(part, part).casefold().rstrip(".") for part in (answer.value or "").split(", ")}


class BoxScorer(GroundedScorer):
    """For boxes alone, of which an item may rightly have none. An answer that could be read has an empty value."""

    def parse(self, reply: str, gold: Grounded) -> GroundedAnswer | None:
        answer = self._with_boxes("", reply)
        says_none = len(text := answer_text(reply) or "") < 100 and _NO_BOX.fullmatch(text)
        return answer if answer.boxes or says_none else None

    def target(self, gold: Grounded) -> str:
        return self._convention.write(self.gold_boxes(gold))

    def brief(self, gold: Grounded) -> None:
        return None

    def baselines(self, golds: Sequence[Grounded]) -> Mapping[str, Sequence[GroundedAnswer]]:
        return {**super().baselines(golds), "no box": [GroundedAnswer("")] * len(golds)}

    def verdict(self, gold: Grounded, answer: GroundedAnswer | None) -> Verdict:
        if answer is None:
            return "unread"
        return "graded" if gold.boxes and answer.boxes else "wrong" if gold.boxes or answer.boxes else "right"

    def notes(self, golds: Sequence[Grounded], statistics: Statistics) -> list[str]:
        bare = sum(not gold.boxes for gold in golds)
        counted = [f"{bare:,} items have no box. They count towards v_f1, and not towards v_score."] * bool(bare)
        return [*self._convention_notes(), *counted]

    def show_answer(self, gold: Grounded, answer: GroundedAnswer) -> str:
        return self._convention.write(answer.boxes) if answer.boxes else "no box"

    def gist(self, gold: Grounded, answer: GroundedAnswer) -> object:
        return set(answer.boxes)


def _value(reply: str, gold: Grounded) -> str | None:
    match gold.form:
        case "open":
            return answer_text(reply)
        case "closed":
            return {True: YES, False: NO, None: None}[parse_yes_no(reply, gold.question)]
        case "single":
            return parse_choice(reply, gold.options)
        case "multi":
            return ", ".join(sorted(parse_choices(reply, gold.options) or ())) or None


def _single_choices(golds: Sequence[Grounded]) -> list[Choice]:
    return [Choice(gold.options, gold.answer) for gold in golds] if all(g.form == "single" for g in golds) else []


def _as_answers(picks: Mapping[str, Sequence[str]]) -> dict[str, list[GroundedAnswer]]:
    return {name: list(map(GroundedAnswer, letters)) for name, letters in picks.items()}


def _has_a_score(golds: Sequence[Grounded]) -> bool:
    return all(gold.form != "open" for gold in golds)


def _by_topic(scores: Statistics, golds: Sequence[Grounded]) -> dict[str, Floats]:
    topics = np.array([gold.topic for gold in golds])
    return {
        f"{name}_{topic}": np.where(topics == topic, column, np.nan)
        for name, column in scores.items()
        for topic in filter(None, np.unique(topics))
    }
