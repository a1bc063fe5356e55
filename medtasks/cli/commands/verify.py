"""`medtasks verify`"""

import argparse
import json
from pathlib import Path

from medtasks.analysis.outcomes import outcomes
from medtasks.cli.shared import Commands, add_metadata
from medtasks.core.errors import OptionError
from medtasks.exchange.verification import Verifier
from medtasks.harness.arguments import SplitArgs
from medtasks.protocol.catalog import is_yaml
from medtasks.runs.task_run import RESCORED


def add(commands: Commands) -> None:
    parser = commands.add_parser("verify", help="recompute a submission's scores from its replies and your own data")
    parser.add_argument("submission", type=Path, metavar="FILE")
    parser.add_argument("--tasks", nargs="+", action=SplitArgs, metavar="YAML", help="your own tasks' declarations")
    add_metadata(parser)
    parser.add_argument("--json", action="store_true", help="print the recomputed metrics as JSON")
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> None:
    if not all(map(is_yaml, arguments.tasks or ())):
        raise OptionError("A submission is verified whole. Here --tasks takes only the YAML files of your own tasks.")
    verified = Verifier.of(arguments.tasks or (), arguments.metadata).verify(arguments.submission)
    found = outcomes(verified)
    unrankable = {name: outcome.barred_by for name, outcome in found.items() if outcome.barred_by}
    if arguments.json:
        notes = {name: outcome.assessment.notes for name, outcome in found.items()}
        warnings = {name: [each.model_dump() for each in outcome.warnings] for name, outcome in found.items()}
        print(
            json.dumps(
                {"results": verified.results, "unrankable": unrankable, "notes": notes, "warnings": warnings}, indent=2
            )
        )
        return
    print("\n".join(outcome.summary() for outcome in found.values()))
    print(f"Verified: these scores follow from the replies. That {verified.model} wrote them cannot be checked.")
    if rescored := [name for name, each in found.items() if any(w.kind in RESCORED for w in each.warnings)]:
        print(f"Its own figures, from another release, differ for {', '.join(rescored)}. Use those shown here.")
    for name, stamps in unrankable.items():
        print(f"{name} is unrankable: {', '.join(stamps)}.")
