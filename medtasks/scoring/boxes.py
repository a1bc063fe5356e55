"""Boxes alone, with no answer in words. An item may rightly have none."""

import re
from collections.abc import Mapping, Sequence

from medtasks.parsing import answer_text
from medtasks.scoring.base import Statistics
from medtasks.scoring.grounded import Grounded, GroundedAnswer, GroundedScorer
from medtasks.scoring.protocols import Verdict

_NO_BOX = re.compile(r"(?:`{3}\w*)?[\s`]*(?:\[[\s\[\]]*\]|none|no box(?:es)?)[\s.`]*", re.IGNORECASE)


class BoxScorer(GroundedScorer):
    """Its answers have the value "" where the reply could be read, whether or not it holds a box."""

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
