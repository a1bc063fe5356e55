"""Checks a data root by building each task's items, as a run would, and by comparing the two sides of its split."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from textwrap import indent, shorten
from typing import Any, Literal

from medtasks.benchmarks.common import grouped
from medtasks.core.errors import DataError, MedtasksError, MissingSourceError, some
from medtasks.core.item import Item
from medtasks.core.messages import progress
from medtasks.protocol.catalog import catalog, open_task, select
from medtasks.protocol.hooks import Case, Order
from medtasks.protocol.pipeline import Checked, ItemBuilder, Pipeline
from medtasks.protocol.setup import fingerprint
from medtasks.scoring.protocols import candidates, display
from medtasks.sources.catalog import SOURCES
from medtasks.sources.root import DataRoot

_MOST_FAULTS = 20  # listed for one task


@dataclass(frozen=True)
class Finding:
    task: str
    state: Literal["ok", "absent", "failed"]
    lines: Sequence[str]

    def __str__(self) -> str:
        return f"{self.state:<7}{self.task}: " + "\n".join(self.lines).replace("\n", "\n         ")


def check_root(root: DataRoot, names: Sequence[str] | None, metadata: Mapping[str, Any]) -> Iterator[Finding]:
    """Yield a finding for each task. An absent source is a failure only for a task that was named."""
    if not names and not any(map(root.has, SOURCES)):
        raise MissingSourceError(root.directions(*SOURCES))
    specs = select(names).tasks.values() if names else [s for s in catalog().tasks.values() if s.method == "generation"]
    checker = _Checker()
    for spec in specs:
        try:
            yield checker.check(open_task(spec, metadata))
        except MedtasksError as error:
            if isinstance(error, MissingSourceError) and not names:
                lacking = ", ".join(source for source in spec.sources if not root.has(source))
                yield Finding(spec.name, "absent", [f"no {lacking}" if lacking else str(error)])
            else:
                yield Finding(spec.name, "failed", checker.once(spec.name, [str(error)]))


def _first_prompt(pipeline: Pipeline, item: Item[Any]) -> list[str]:
    """Return lines that show an item as a model is asked it."""
    prompt, scorer, answer = item.prompt, pipeline.scorer, "Its answer"
    if pipeline.spec.method == "likelihood" and "labels" in scorer.methods:
        asked = pipeline.label_prompt(item, candidates(scorer, item.gold)[0])
        prompt = f"{asked.question}\n(A dual encoder weighs {asked.present!r} against {asked.absent!r}.)"
        answer = "Its findings"
    heading = f"The first prompt, of {item.source_id or item.id}:"
    return [heading, indent(prompt, "  "), f"{answer}: {shorten(display(scorer).show_gold(item.gold), 200)}"]


class _Checker:
    """Tasks share files, items and faults. Each is read, built and told once."""

    def __init__(self) -> None:
        self._files: Checked = {}
        self._items: dict[tuple[str, ...], Item[Any] | str] = {}
        self._told_under: dict[str, str] = {}

    def check(self, pipeline: Pipeline) -> Finding:
        name, hooks, tested = pipeline.spec.name, pipeline.hooks, list(pipeline.cases.values())
        builder = ItemBuilder(hooks, pipeline.scorer, self._files)
        builder.check_ahead([*tested, *hooks.training])
        built = [self._item(pipeline, builder, case) for case in progress(tested, f"Building {name}")]
        items = [item for item in built if isinstance(item, Item)]
        faults = [fault for fault in built if isinstance(fault, str)]
        training_files = {path: self._files[path] for case in hooks.training for path in case.files}
        training_faults = [str(outcome) for outcome in training_files.values() if isinstance(outcome, DataError)]
        patients = {item.patient for item in items}
        lines = [f"{len(items):,} items, {len(patients):,} patients, fingerprint {fingerprint(items)}"]
        if faults:
            lines.append(f"{len(faults):,} more items cannot be built. With skip_missing=true a run leaves them out.")
        if training_faults:
            lines.append(f"{len(training_faults):,} training files are faulty. Only examples and exports need those.")
        lines += self.once(name, [*faults, *training_faults], _MOST_FAULTS)
        if pipeline.spec.benchmark == "own":
            lines += hooks.overview()
        lines += ["Warning: " * (each.level == "warning") + each.message for each in pipeline.context.notices]
        lines += self.once(name, [*hooks.remarks(), *self._overlaps(tested, hooks.training)])
        if pipeline.spec.benchmark == "own" and items:
            lines += _first_prompt(pipeline, items[0])
        if faults or training_faults:
            return Finding(name, "ok" if items and pipeline.context.common.skip_missing else "failed", lines)
        if pipeline.spec.shots:
            pipeline.prepare(pipeline.first(1))  # raises if its examples cannot be found
        return Finding(name, "ok", lines)

    def once(self, task: str, lines: Iterable[str], most: int | None = None) -> list[str]:
        """Return the lines that no earlier task has told, and where the others are."""
        tellers = {line: self._told_under.setdefault(line, task) for line in lines}
        new = [line for line, teller in tellers.items() if teller == task]
        earlier = dict.fromkeys(teller for teller in tellers.values() if teller != task)
        told = [some(new, most or len(new), "\n")] if new else []
        return [*told, f"See {some(earlier)} above."] if earlier else told

    def _item(self, pipeline: Pipeline, builder: ItemBuilder, case: Case[Any]) -> Item[Any] | str:
        spec = pipeline.spec
        is_ours = catalog().tasks.get(spec.name) == spec  # a user's task may ask the same case in other words
        key = (spec.benchmark if is_ours else spec.name, spec.hooks, spec.scorer, case.key)
        if key not in self._items:
            try:
                self._items[key] = builder.item(case, Order())
            except DataError as error:
                self._items[key] = str(error)
        return self._items[key]

    def _overlaps(self, tested: Sequence[Case[Any]], training: Sequence[Case[Any]]) -> Iterator[str]:
        trained_patients, trained_images = {case.patient for case in training}, self._images(training)
        for source, cases in sorted(grouped(tested, lambda case: case.patient.partition("/")[0]).items()):
            patients, images = {case.patient for case in cases}, self._images(cases)
            if both := sorted(patients & trained_patients):
                share = f"{len(both):,} of {len(patients):,} test patients"
                yield f"{source}: {share} are on both sides of the split: {some(both, 3)}."
            if twins := sorted({(images[key], trained_images[key]) for key in images.keys() & trained_images.keys()}):
                share = f"{len(twins):,} of {len(images):,} test images"
                named = some((name if name == twin else f"{name} = {twin}" for name, twin in twins), 3, "\n  ")
                yield f"{source}: {share} are on both sides of the split:\n  {named}"

    def _images(self, cases: Iterable[Case[Any]]) -> dict[str, str]:
        """Return a name for each distinct content."""
        images: dict[str, str] = {}
        for case in cases:
            if case.pictures:
                images |= dict.fromkeys(case.pictures, case.key)
            else:
                images |= {digest: str(path) for path in case.files if isinstance(digest := self._files[path], str)}
        return images
