"""What many benchmarks share: official counts, the usual wordings, and splits and samples of our own."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import islice, zip_longest
from statistics import median_low
from typing import Annotated, Any, TypeVar

from pydantic import BeforeValidator

from medtasks.core.hashing import digest, stable_random
from medtasks.core.images import ImageRef
from medtasks.protocol.hooks import Context, Order, Question
from medtasks.scoring.choice import INSTRUCTION, Choice
from medtasks.scoring.short_answer import ShortAnswer

K = TypeVar("K")
T = TypeVar("T")

TEST_SHARE = 0.2
MAX_ITEMS = 4040  # in each split of a CrossMed triplet: a fifth of the paper's 20,200


def names_in(given: object) -> list[str]:
    """Read an option that takes a list of names, or several joined by +."""
    names = given if isinstance(given, list | tuple) else str(given).split("+")
    return sorted({str(name).strip().lower() for name in names})


Names = Annotated[tuple[str, ...], BeforeValidator(names_in)]


def grouped(things: Iterable[T], key: Callable[[T], K]) -> defaultdict[K, list[T]]:
    """Return the things under their keys, both in their given order."""
    groups = defaultdict(list)
    for thing in things:
        groups[key(thing)].append(thing)
    return groups


def check_count(context: Context, what: str, found: int, *official: int) -> None:
    """Warn if `found` is none of the `official` counts of `what`, such as "test images". The sample has none."""
    if not official or "sample" in context.stamps:
        return
    copies = (context.root.source(name).other_counts.get(found) for name in sorted(context.sources))
    copy = next(filter(None, copies), None)
    if found not in official:
        context.warn(
            "unofficial_count",
            f"This copy has {found:,} {what}, and the official release has {' or '.join(f'{n:,}' for n in official)}. "
            f"Its scores do not compare with published ones: {f'it is {copy}' if copy else 'check that it is whole'}.",
        )
    elif copy:
        context.note(f"This copy has {found:,} {what}: it is {copy}.")


def patient_of(context: Context | None, source: str, patient: str, image: str) -> str:
    """Return a case's patient. An image that stands in for one is hashed, because its name may hold its class."""
    if context and not patient:
        context.note(f"{source} has no patient ids, so each image stands in for a patient.")
    return f"{source}/{patient or digest(image)[:16]}"


def relettered(options: Mapping[str, str], right: Iterable[str], order: Order) -> tuple[dict[str, str], list[str]]:
    """The options as shown, and the right letters among them. The release's letters stay, even with gaps."""
    shown = dict(zip(order.keep(list(options)), options, strict=True))
    return {new: options[old] for old, new in shown.items()}, sorted(shown[letter] for letter in right)


def choice_question(images: Sequence[ImageRef], asked: str, choice: Choice, **meta: str) -> Question:
    return Question((*images, choice.asked(asked)), choice, meta, INSTRUCTION)


def instructed(images: Sequence[ImageRef], asked: str, instruction: str, gold: Any, **meta: str) -> Question:
    """Return the images, the question, and its instruction on a line of its own."""
    return Question((*images, f"{asked}\n{instruction}"), gold, meta, instruction)


def short_question(images: Sequence[ImageRef], gold: ShortAnswer, **meta: str) -> Question:
    """Word open and closed questions alike, because a wording for each would tell something of the answer."""
    about = {"source": gold.subset, "kind": kind_of(gold.closed), **meta}
    return instructed(images, gold.question, "Answer with a single word or a short phrase.", gold, **about)


def kind_of(closed: bool) -> str:
    return "closed" if closed else "open"


def held_out(labels: Mapping[str, str], share: float = TEST_SHARE) -> set[str]:
    """Return the test patients, given each patient's label: `share` of every label, and at least one of two or more.

    Give all patients the same label for a split that is not stratified.
    """
    tested: set[str] = set()
    for patients in grouped(sorted(labels, key=lambda patient: digest("split", patient)), labels.get).values():
        tested.update(patients[: max(round(share * len(patients)), len(patients) > 1)])
    return tested or set(sorted(labels)[:1])


def in_turns(groups: Iterable[Iterable[T]]) -> Iterator[T]:
    """Yield one from each group, then a second from each, and so on. Every prefix is as even as they allow."""
    return (thing for turn in zip_longest(*groups) for thing in turn if thing is not None)


def balanced(by_label: Mapping[str, Sequence[T]], patient: Callable[[T], str]) -> list[tuple[str, T]]:
    """Return each label's quota of things, with that label."""
    most = quota(by_label)
    queues = ([(label, t) for t in spread(label, by_label[label], patient)[:most]] for label in sorted(by_label))
    return list(islice(in_turns(queues), MAX_ITEMS))


def quota(by_label: Mapping[str, Sequence[T]]) -> int:
    """Return the median label's count. Cutting down to the rarest would leave next to nothing of a small release."""
    return median_low([len(things) for things in by_label.values() if things] or [0])


def spread(label: str, things: Sequence[T], patient: Callable[[T], str]) -> list[T]:
    """Return a fixed shuffle that takes from every patient before it returns to one."""
    shuffled = stable_random("balance", label).sample(things, len(things))
    visits: Counter[str] = Counter()

    def visit(thing: T) -> int:
        visits[patient(thing)] += 1
        return visits[patient(thing)]

    return sorted(shuffled, key=visit)
