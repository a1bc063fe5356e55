"""The papers' rows, and which results they may stand beside. They are shown as reported, and never tested against."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import NamedTuple

import yaml
from pydantic import BaseModel

from medtasks.core.errors import some
from medtasks.exchange.public import PublicResult
from medtasks.protocol.catalog import catalog

Key = tuple[str, str]  # a task or a group, and a metric


class Reported(NamedTuple):
    label: str
    values: Mapping[Key, float]


class _Table(BaseModel, extra="forbid"):
    name: str
    source: str
    options: dict[str, str] = {}
    takes_any_prompt: bool = False
    columns: list[Key]
    rows: dict[str, list[float]]

    def objections(self, outcome: PublicResult, metric: str) -> Iterator[str]:
        """Yield each way in which a result is not of this table's protocol on the whole test."""
        if outcome.barred_by or outcome.stamps:
            yield f"the result is not of the whole test ({some(sorted({*outcome.barred_by, *outcome.stamps}))})"
        if outcome.assessment.values.get(metric) is None:
            yield "they are judged, and the result is not"
        for name, spec in outcome.specs.items():
            ours, options, kinds = catalog().tasks[name], outcome.settings, outcome.notice_kinds
            if kinds & {"unofficial_count", "other_split"} or options.get("split", "test") != "test":
                yield "the items are not those of the official test"
            is_reworded = options.get("instruction") is not None or options.get("prompt_template") is not None
            if (is_reworded or options["shots"]) and not self.takes_any_prompt:
                yield "the prompt is not the protocol's"
            if (spec.hooks, spec.scorer, spec.arguments) != (ours.hooks, ours.scorer, ours.arguments):
                yield "the task is not the shipped one"
            yield from (f"they need {key}={value}" for key, value in self.options.items() if options.get(key) != value)


@cache
def _tables() -> list[_Table]:
    text = Path(__file__).with_suffix(".yaml").read_text(encoding="utf-8")
    return list(map(_Table.model_validate, yaml.safe_load(text)))


def published_metrics(task: str) -> list[str]:
    """Return the metrics in which a task or a group has published figures."""
    return [metric for table in _tables() for name, metric in table.columns if name == task]


def reported(
    results: Mapping[str, Iterable[PublicResult]], columns: Collection[Key]
) -> tuple[list[Reported], list[str]]:
    """Return the rows that may stand in these columns, with notes of their sources and of what is left out."""
    rows, notes = list[Reported](), list[str]()
    for table in _tables():
        withheld: dict[str, list[str]] = {}
        shown = []
        for task, metric in (key for key in table.columns if key[0] in results):
            if objection := next((why for each in results[task] for why in table.objections(each, metric)), None):
                withheld.setdefault(objection, []).append(task)
            elif (task, metric) in columns:
                shown.append((task, metric))
        if shown:
            for model, values in table.rows.items():
                figures = dict(zip(table.columns, values, strict=True))
                rows.append(Reported(f"{model} (reported by {table.name})", {key: figures[key] for key in shown}))
            notes.append(f"Rows reported by {table.name} are not rerun or tested against. Source: {table.source}")
        notes += [
            f"{table.name}'s figures are left out for {', '.join(dict.fromkeys(tasks))}: {why}."
            for why, tasks in withheld.items()
        ]
    return rows, notes or ["None of these columns has published figures."]
