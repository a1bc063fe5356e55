"""What hides a challenge's answers, and private ids and replies. No key is stored: the data itself is the secret."""

import hmac
from base64 import b64decode, b64encode
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESSIV

from medtasks.core.errors import DataError, some
from medtasks.core.hashing import digest, file_digest
from medtasks.core.images import ImageRef
from medtasks.core.item import Item
from medtasks.protocol.catalog import open_task
from medtasks.protocol.hooks import Case, Order
from medtasks.protocol.pipeline import ItemBuilder, Pipeline
from medtasks.protocol.spec import TaskSpec
from medtasks.scoring.choice import ChoiceScorer

_SECRET_ITEMS = 64
_BLOCK = 64  # bytes; a sealed text is padded to whole blocks, so that its length tells no short answer


def secret_seed(spec: TaskSpec, options: Mapping[str, Any]) -> int:
    """Return a seed that follows from the given one, and from the files and answers of the task's first items.

    A known seed would give the answers away: it fixes the place of the right option.
    """
    pipeline = open_task(spec, {**options, "split": "test"})
    builder, secrets = ItemBuilder(pipeline.hooks, pipeline.scorer), []
    for id_ in pipeline.first(_SECRET_ITEMS):
        try:
            secrets.append(builder.item(pipeline.cases[id_], Order()).fingerprint)
        except DataError:
            secrets.append(id_)  # reported, or skipped, when the items are prepared
    return int(digest("hidden seed", pipeline.context.common.seed, secrets)[:13], 16)


def image_names(item: Item[Any]) -> list[str]:
    """Return the paths of an item's images in an export. Each is a hash of what is drawn, so it tells no label."""
    return [f"images/{ref.content_digest()[:20]}.png" for ref in item.all_images]


def shown_digest(item: Item[Any]) -> str:
    return digest(item.full_prompt, image_names(item))


def hidden_ids(items: Sequence[Item[Any]]) -> dict[str, Item[Any]]:
    """Return the items under ids that hash only what is shown, in the order of those ids.

    An item's own id hashes its file's name, which can be guessed and may hold its class or its patient.
    """
    repeats, named = Counter[str](), {}
    for item in items:
        shown = shown_digest(item)
        repeats[shown] += 1
        named[digest("hidden id", shown, repeats[shown])[:16]] = item
    return dict(sorted(named.items()))


def refuse_telling_examples(name: str, items: Sequence[Item[Any]]) -> None:
    """Raise if an example, which is shown with its answer, shares a patient or an image with any test item."""
    examples = [example for item in items for example in item.examples]
    if not examples:
        return
    patients, images = {item.patient for item in items}, _contents(ref for item in items for ref in item.images)
    if telling := {e.id for e in examples if e.patient in patients or not images.isdisjoint(_contents(e.images))}:
        raise DataError(
            f"{name}: {len(telling):,} examples are of a test item's patient or image, so their answers would give "
            "that item's away. Part the splits by patient, or pass --num_fewshot 0."
        )


def refuse_telling_training(pipeline: Pipeline, items: Sequence[Item[Any]]) -> None:
    """Raise if a training item, which keeps its answer, shares a patient or an image with any test item."""
    tested, trained = list(pipeline.hooks.cases("test")), [pipeline.cases[item.id] for item in items]
    known = {mark for case in tested for mark in _marks(case)}
    if telling := sum(not known.isdisjoint(_marks(case)) for case in trained):
        raise DataError(
            f"{pipeline.spec.name}: {telling:,} training items are of a test item's patient or image, so their answers "
            "would give that item's away. Part the splits by patient. `medtasks data check` names them."
        )


def refuse_telling_options(pipeline: Pipeline) -> None:
    """Raise if the options of a user's classes would tell an item's answer, or one patient's label."""
    spec, scorer = pipeline.spec, pipeline.scorer
    if spec.benchmark != "own" or not isinstance(scorer, ChoiceScorer):
        return
    offers, patients = defaultdict(set), defaultdict(set)
    for case in (case for split in pipeline.hooks.splits for case in pipeline.hooks.cases(split)):
        gold = pipeline.hooks.question(case, Order()).gold
        offers[case.stratum].add(frozenset(gold.options.values()))
        patients[gold.text].add(case.patient)
    if any(len(each) > 1 for each in offers.values()):
        raise DataError(
            f"{spec.name} offers each item only some of its classes. The right one is always among them, so the "
            "options would tell the answers. Remove `choices`, or with over 26 classes use `kind: short_answer`."
        )
    if lone := sorted(text for text, own in patients.items() if len(own) == 1 and text not in declared_classes(spec)):
        raise DataError(
            f"{spec.name}: every entrant would be shown {some(map(repr, lone))} as options, and each is one patient's "
            "label. List them under `classes` if they are classes, or else remove those rows."
        )


def declared_classes(spec: TaskSpec) -> set[str]:
    """Return the option texts that a task's YAML lists under `classes`."""
    classes = spec.arguments.get("classes") or ()
    return {str(text).strip() for text in (classes.values() if isinstance(classes, Mapping) else classes)}


def _marks(case: Case[Any]) -> list[str]:
    return [case.patient, *(case.pictures or (file_digest(path) for path in case.files if path.is_file()))]


def _contents(images: Iterable[ImageRef]) -> set[str]:
    return {ref.content_digest() for ref in images if ref.files}


class Seal:
    """Makes ids and replies that only a holder of the same data can read.

    Its key is the names, files and answers of all a task's items, so that no guess at one item can be tried.
    """

    def __init__(self, items: Iterable[Item[Any]]) -> None:
        named = sorted((item.id, item.fingerprint) for item in items)
        self._key, self._cipher = digest("alias", named).encode(), AESSIV(bytes.fromhex(digest("seal", named)))

    def alias(self, name: str) -> str:
        """Return what stands for an id or a digest in public."""
        return hmac.digest(self._key, name.encode(), "sha256").hex()[:16]

    def sealed(self, id_: str, text: str) -> str:
        """Encrypt an item's text with AES-SIV."""
        plain = text.encode() + b"\x01"
        return b64encode(self._cipher.encrypt(plain + bytes(-len(plain) % _BLOCK), [id_.encode()])).decode()

    def opened(self, id_: str, sealed: str) -> str | None:
        """Return an item's text, or None if it was changed, or sealed for another item."""
        try:
            return self._cipher.decrypt(b64decode(sealed, validate=True), [id_.encode()]).rstrip(b"\0")[:-1].decode()
        except (ValueError, InvalidTag):
            return None
