"""The five Modality–Anatomy–Task triplets, and which of them each condition lets a model learn from."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

Condition = Literal["related", "unrelated", "zero_overlap", "in_domain", "leave_one_out", "cross_task", "zero_shot"]


@dataclass(frozen=True)
class Triplet:
    modality: str
    anatomy: str
    task: Literal["classification", "segmentation"]

    @property
    def elements(self) -> tuple[str, str, str]:
        return self.modality, self.anatomy, self.task

    @property
    def domain(self) -> str:
        return f"{self.modality.replace('-', '').lower()}_{self.anatomy}"

    @property
    def name(self) -> str:
        return f"{self.domain}_{self.task}"

    @property
    def metric(self) -> str:
        """The name of this triplet's own score."""
        return f"{'top1_acc' if self.task == 'classification' else 'ciou'}_{self.domain}"

    def shares(self, other: "Triplet") -> int:
        return sum(mine == theirs for mine, theirs in zip(self.elements, other.elements, strict=True))


XRAY_FINDING = Triplet("X-ray", "chest", "classification")
XRAY_MASK = Triplet("X-ray", "chest", "segmentation")
MRI_GRADE = Triplet("MRI", "brain", "classification")
MRI_MASK = Triplet("MRI", "brain", "segmentation")
CT_GRADE = Triplet("CT", "chest", "classification")
TRIPLETS = {triplet.name: triplet for triplet in (XRAY_FINDING, XRAY_MASK, MRI_GRADE, MRI_MASK, CT_GRADE)}

COMPARED: tuple[Condition, ...] = ("related", "unrelated", "zero_overlap")  # their training sets are of equal size

_ADMITS: dict[Condition, Callable[[Triplet, Triplet], bool]] = {
    "related": lambda target, other: target.shares(other) == 2,
    "unrelated": lambda target, other: target.shares(other) <= 1,
    "zero_overlap": lambda target, other: target.shares(other) == 0,
    "in_domain": lambda target, other: True,
    "leave_one_out": lambda target, other: other != target,
    "cross_task": lambda target, other: other.task != target.task,
    "zero_shot": lambda target, other: False,
}


def pool_of(condition: Condition, target: Triplet) -> tuple[Triplet, ...]:
    return tuple(other for other in TRIPLETS.values() if _ADMITS[condition](target, other))


def triplet_named(name: str) -> Triplet | None:
    """Return the triplet of this name, in any letter case and punctuation, such as "X-ray/chest/segmentation"."""
    letters = re.sub("[^a-z]", "", name.lower())
    return next((triplet for triplet in TRIPLETS.values() if triplet.name.replace("_", "") == letters), None)
