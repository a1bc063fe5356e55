"""The papers' rows, and which results they may stand beside. They are shown as reported, and never tested against."""

from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path

import yaml
from pydantic import BaseModel

from medtasks.core.errors import some
from medtasks.exchange.public import PublicResult
from medtasks.protocol.catalog import catalog
from medtasks.report.glossary import grouped

Key = tuple[str, str]  # a task or a group, and a metric


class _Table(BaseModel, extra="forbid"):
    name: str
    source: str
    options: dict[str, str] = {}
    takes_any_prompt: bool = False
    columns: list[Key]
    rows: dict[str, list[float]]

    def objections(self, outcome: PublicResult, metric: str) -> Iterator[str]:
        """Yield each way in which a result is not of this table's protocol on the whole test."""
        if outcome.stamps:
            yield f"the result is not of the whole test ({some(outcome.stamps)})"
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


def published_metrics(task: str, results: Sequence[PublicResult]) -> list[str]:
    """Return the metrics in which a task or a group has published figures, and one of its results a value."""
    metrics = (metric for table in _tables() for name, metric in table.columns if name == task)
    return [metric for metric in metrics if any(each.assessment.values.get(metric) is not None for each in results)]


def reported(
    results: Sequence[PublicResult], columns: Sequence[Key]
) -> tuple[dict[str, list[float | None]], list[str]]:
    """Return the rows that may stand in these columns, with notes of their sources and of what is left out."""
    rows, notes, by_task = {}, [], grouped((each.name, each) for each in results)
    for table in _tables():
        withheld: dict[str, list[str]] = {}
        shown = {}
        for position, (task, metric) in enumerate(table.columns):
            if objection := next((why for each in by_task.get(task, ()) for why in table.objections(each, metric)), ""):
                withheld.setdefault(objection, []).append(task)
            elif (task, metric) in columns:
                shown[task, metric] = position
        if shown:
            for model, values in table.rows.items():
                rows[f"{model} (reported by {table.name})"] = [
                    values[shown[k]] if k in shown else None for k in columns
                ]
            notes.append(f"Rows reported by {table.name} are not rerun or tested against. Source: {table.source}")
        for why, tasks in withheld.items():
            notes.append(f"{table.name}'s figures are left out for {', '.join(dict.fromkeys(tasks))}: {why}.")
    return rows, notes or ["None of these columns has published figures."]
