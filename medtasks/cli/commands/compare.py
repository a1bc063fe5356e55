"""`medtasks compare`"""

import argparse
import json
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from medtasks.analysis.comparison import Comparison, Difference
from medtasks.analysis.inputs import JointGain, compare_runs
from medtasks.analysis.outcomes import Outcome
from medtasks.cli.shared import Commands, add_metadata
from medtasks.exchange.opening import open_runs
from medtasks.harness.arguments import SplitArgs
from medtasks.protocol.catalog import is_yaml
from medtasks.runs.run import Run
from medtasks.runs.summary import number, span


def add(commands: Commands) -> None:
    parser = commands.add_parser("compare", help="paired differences between runs or submissions")
    parser.add_argument("runs", nargs="+", type=Path, metavar="RUN", help="given one, its own tasks are paired")
    parser.add_argument("--tasks", nargs="+", action=SplitArgs, metavar="TASK", help="one task, or one from each run")
    add_metadata(parser)
    parser.add_argument("--json", action="store_true", help="print the comparisons as JSON")
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> None:
    runs = open_runs(arguments.runs, arguments.tasks or (), arguments.metadata)
    names = [name for name in arguments.tasks or () if not is_yaml(name)]
    comparisons, gains = compare_runs(runs, names)
    if arguments.json:
        found = {"comparisons": list(map(_as_json, comparisons)), "joint_gains": list(map(_gain_as_json, gains))}
        print(json.dumps(found, indent=2))
        return
    print("\n".join([*map(_as_text, comparisons), *map(_gain_as_text, gains)]))
    tests = sum(each.p is not None for comparison in comparisons for each in comparison.differences)
    tests += sum(each.gain.p is not None for each in gains)
    if tests > 1:
        print(f"The p-values are Holm-corrected for these {tests} tests. The intervals are not.")
    if len(runs) > 1 and not names and (alone := _unpaired(runs, comparisons)):
        print(f"Not compared, since only one run has them: {', '.join(alone)}.")


def _unpaired(runs: Sequence[Run], comparisons: Sequence[Comparison]) -> list[str]:
    paired = {outcome.name for each in comparisons for outcome in (each.first, each.second)}
    return sorted({name for each in runs for name in each.tasks} - paired)


def _as_text(comparison: Comparison) -> str:
    lines = [f"{_label(comparison.first)} against {_label(comparison.second)}"]
    lines += [f"  {_line(difference)}" for difference in comparison.differences]
    return "\n".join(lines + [f"  Note: {note}" for note in comparison.notes])


def _gain_as_text(each: JointGain) -> str:
    return (
        f"{_label(each.both)}: both inputs against the better one alone, the {each.better_input}\n  {_line(each.gain)}"
    )


def _line(gap: Difference) -> str:
    text = f"{gap.metric} {number(gap.first)} against {number(gap.second)}: difference {number(gap.difference)}"
    if gap.interval is None or gap.p_holm is None:
        return f"{text}, not tested: {gap.no_interval or 'one of its tests could not be made'}"
    verdict = "separated" if gap.separates else "not separated"
    size = f"{gap.items:,} items, {gap.patients:,} patients"
    return f"{text}, {span(gap.interval)}, p = {gap.p_holm:.2g}, {verdict} ({size})"


def _label(outcome: Outcome) -> str:
    return f"{outcome.name} in {outcome.run.origin}"


def _side(outcome: Outcome) -> dict[str, str]:
    return {"run": str(outcome.run.origin), "model": outcome.run.model, "task": outcome.name}


def _as_json(comparison: Comparison) -> dict[str, Any]:
    sides = {"first": _side(comparison.first), "second": _side(comparison.second)}
    return sides | {"differences": list(map(asdict, comparison.differences)), "notes": comparison.notes}


def _gain_as_json(each: JointGain) -> dict[str, Any]:
    return {"both": _side(each.both), "better": _side(each.better), "input": each.better_input, **asdict(each.gain)}
