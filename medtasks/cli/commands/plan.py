"""`medtasks plan`"""

import argparse
import json
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from datetime import timedelta
from pathlib import Path

from medtasks.cli.shared import Commands, add_limits, add_tasks
from medtasks.cluster.forecast import Forecast, Size
from medtasks.core.messages import aligned
from medtasks.protocol.catalog import prepare_tasks
from medtasks.runs.storage import read_run


def add(commands: Commands) -> None:
    parser = commands.add_parser("plan", help="count a run's items, images, requests and tokens before it starts")
    add_tasks(parser, required=True)
    add_limits(parser)
    parser.add_argument("--from", dest="trial", type=Path, metavar="RUN", help="a short run, to estimate the time from")
    parser.add_argument("--minutes", type=float, default=240, metavar="N", help="a job's time limit (%(default)s)")
    parser.add_argument("--json", action="store_true", help="print the plan as JSON")
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> None:
    trial = read_run(arguments.trial) if arguments.trial else None
    selection = arguments.tasks, arguments.metadata, arguments.limit, arguments.num_fewshot
    tasks = [prepared for _, prepared in prepare_tasks(*selection)]
    sizes, forecast = list(map(Size.of, tasks)), trial and Forecast.of(tasks, trial)
    if arguments.json:
        estimate = forecast and asdict(forecast) | {"shards": forecast.shards(arguments.minutes)}
        print(json.dumps({"tasks": list(map(asdict, sizes)), "estimate": estimate}, indent=2))
        return
    print(*_table(sizes), *(_estimate(forecast, arguments.minutes) if forecast else ()), sep="\n")


def _table(sizes: Sequence[Size]) -> list[str]:
    rows: list[tuple[str, ...]] = [
        ("TASK", "ITEMS", "IMAGES", "DISTINCT", "REQUESTS", "TOKENS A REPLY", "TOKENS AT MOST")
    ]
    for size in sizes:
        counts = size.items, size.images, size.distinct_images, size.requests, size.budget
        rows.append((size.task, *map(_count, (*counts, size.budget and size.budget * size.items))))
    return aligned(rows)


def _estimate(forecast: Forecast, minutes: float) -> Iterator[str]:
    spent, start_up = (timedelta(seconds=round(each)) for each in (forecast.seconds, forecast.start_up))
    yield f"\nAt the short run's pace, inference takes {spent}, and starting takes {start_up}."
    if (least := forecast.seconds_if_shared) is not None and least < 0.9 * forecast.seconds:
        yield f"More images repeat than in the short run, so it may take nearer {timedelta(0, round(least))}."
    tokens = {"read": forecast.prompt_tokens, "written": forecast.completion_tokens}
    counted = ", ".join(f"{count:,} {kind}" for kind, count in tokens.items() if count is not None)
    yield f"Tokens: {counted or 'the short run did not count them'}."
    yield f"For jobs of {minutes:g} minutes: medtasks launch --shards {forecast.shards(minutes)}"
    yield from (f"Note: {note}" for note in forecast.notes)


def _count(value: int | None) -> str:
    return "-" if value is None else f"{value:,}"
