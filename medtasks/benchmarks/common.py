"""What many benchmarks share: official counts, stand-ins for patients, lettered options, and splits of our own."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from medtasks.core.hashing import digest
from medtasks.protocol.hooks import Context, Order

TEST_SHARE = 0.2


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


def held_out(labels: Mapping[str, str], share: float = TEST_SHARE) -> set[str]:
    """Return the test patients, given each patient's label: `share` of every label, and at least one of two or more.

    Give all patients the same label for a split that is not stratified.
    """
    by_label = defaultdict(list)
    for patient in sorted(labels, key=lambda patient: digest("split", patient)):
        by_label[labels[patient]].append(patient)
    tested = {
        patient
        for patients in by_label.values()
        for patient in patients[: max(round(share * len(patients)), len(patients) > 1)]
    }
    return tested or set(sorted(labels)[:1])
