"""`medtasks score`"""

import argparse
import json
from pathlib import Path
from typing import Any

from medtasks.analysis.replicates import Replicates
from medtasks.analysis.subgroups import breakdowns
from medtasks.benchmarks import studies
from medtasks.cli import text
from medtasks.cli.shared import Commands, add_limits, add_tasks
from medtasks.core.errors import OptionError
from medtasks.exchange.item_scores import with_item_scores
from medtasks.exchange.pairs import write_pairs
from medtasks.exchange.predictions import score_predictions
from medtasks.harness.arguments import SplitArgs
from medtasks.protocol.catalog import is_yaml, select
from medtasks.runs.run import Run, narrowed, require_empty
from medtasks.runs.storage import read_run

_OF_ONE_RUN = ("out", "pairs", "by", "item_scores")


def add(commands: Commands) -> None:
    parser = commands.add_parser("score", help="score predictions, a saved run or its replicates, with no model")
    parser.add_argument("runs", nargs="*", type=Path, metavar="RUN", help="a saved run, or several replicates")
    parser.add_argument(
        "--predictions", type=Path, metavar="FILE", help="replies or probabilities, as JSON Lines or CSV"
    )
    parser.add_argument("--export", type=Path, metavar="DIR", help="the export that the predictions answer")
    add_tasks(parser, required=False)
    add_limits(parser)
    parser.add_argument(
        "--by", nargs="+", action=SplitArgs, metavar="ATTRIBUTE", help="score subgroups, such as by sex"
    )
    parser.add_argument("--item-scores", type=Path, metavar="FILE", help="add scores made elsewhere, a row an item")
    parser.add_argument("--json", action="store_true", help="print every metric as JSON")
    parser.add_argument("--out", type=Path, metavar="NEW_RUN", help="also save the result as a run")
    parser.add_argument("--pairs", type=Path, metavar="FILE", help="also save written reports beside their references")
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> None:
    if bool(arguments.runs) == bool(arguments.predictions) or (arguments.export and arguments.runs):
        raise OptionError("Give either a RUN, or --predictions with --tasks or --export.")
    _check_outputs(arguments)
    runs = [_predicted(arguments)] if arguments.predictions else _saved(arguments)
    one = runs[0] if len(runs) == 1 else studies.merged(runs)
    lines, values = _of_one(one, arguments) if one else _of_several(runs, arguments)
    print(json.dumps(values, indent=2) if arguments.json else lines)


def _of_one(scored: Run, arguments: argparse.Namespace) -> tuple[str, dict[str, Any]]:
    if arguments.item_scores:
        scored = with_item_scores(scored, arguments.item_scores)
    lines, values = text.run_text(scored), text.run_json(scored)
    if arguments.by:
        found = breakdowns(scored, arguments.by)
        lines, values["subgroups"] = f"{lines}\n{text.subgroups_text(found)}", text.subgroups_json(found)
    if arguments.pairs:
        write_pairs(scored, arguments.pairs)
    if arguments.out:
        scored.save(arguments.out)
    return lines, values


def _of_several(runs: list[Run], arguments: argparse.Namespace) -> tuple[str, dict[str, Any]]:
    if given := [f"--{name.replace('_', '-')}" for name in _OF_ONE_RUN if getattr(arguments, name)]:
        raise OptionError(f"{given[0]} takes one run, and these runs do not merge into one. Score each alone.")
    if study := studies.summary(runs):
        return study
    replicates = Replicates.of(runs)
    return text.replicates_text(replicates), text.replicates_json(replicates)


def _check_outputs(arguments: argparse.Namespace) -> None:
    if arguments.out:
        require_empty(arguments.out)
    originals = [path.parent if path.is_file() else path for path in arguments.runs] or [arguments.predictions]
    for output in filter(None, (arguments.out, arguments.pairs)):
        for original in filter(None, (*originals, arguments.item_scores)):
            if output.resolve().is_relative_to(original.resolve()):
                raise OptionError(f"Writing {output} would change {original}. Give a path outside it.")


def _saved(arguments: argparse.Namespace) -> list[Run]:
    if arguments.limit is not None or arguments.num_fewshot is not None:
        raise OptionError("--limit and --num_fewshot cannot change in a saved run. Give them to `lm_eval`.")
    select(filter(is_yaml, arguments.tasks or ()))  # before the runs are read, since these may declare their Scorers
    return [narrowed(read_run(path), arguments.tasks).rescored(arguments.metadata) for path in arguments.runs]


def _predicted(arguments: argparse.Namespace) -> Run:
    selection = arguments.tasks, arguments.metadata, arguments.limit, arguments.num_fewshot
    return score_predictions(arguments.predictions, *selection, arguments.export)
