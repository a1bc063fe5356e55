"""The commands `score`, `compare`, `table`, `report`, `submit` and `verify`."""

import argparse
import math
import sys
from pathlib import Path

from medtasks import api
from medtasks.api import text
from medtasks.cli.flags import Commands, add_command, add_limits, add_list, add_tasks, keywords, show


def add(commands: Commands) -> None:
    parser = add_command(commands, "score", _score, "score predictions or saved runs, with no model")
    parser.add_argument("runs", nargs="*", type=Path, metavar="RUN", help="a saved run, or several")
    parser.add_argument(
        "--predictions", type=Path, metavar="FILE", help="replies or probabilities, as JSON Lines or CSV"
    )
    parser.add_argument("--export", type=Path, metavar="DIR", help="the export that the predictions answer")
    add_tasks(parser)
    add_limits(parser)
    add_list(parser, "--by", "ATTRIBUTE", "score subgroups, such as by sex")
    _add_replicates(parser)
    parser.add_argument(
        "--readers", type=Path, nargs="+", metavar="FILE", help="people's calls, 1 or 0, to set beside the model"
    )
    parser.add_argument("--item-scores", type=Path, metavar="FILE", help="add scores made elsewhere, a row an item")
    parser.add_argument("--json", action="store_true", help="print every metric as JSON")
    parser.add_argument("--out", type=Path, metavar="NEW_RUN", help="also save the result as a run")
    parser.add_argument("--pairs", type=Path, metavar="FILE", help="also save written reports beside their references")

    parser = add_command(commands, "compare", _compare, "paired differences between runs or submissions")
    parser.add_argument("runs", nargs="+", type=Path, metavar="RUN", help="given one, its own tasks are paired")
    add_tasks(parser, "one task, or one from each run")
    parser.add_argument("--json", action="store_true", help="print the comparisons as JSON")
    parser.add_argument(
        "--fail-if-worse",
        nargs="?",
        type=_margin,
        const=0.0,
        metavar="MARGIN",
        help="exit with 1 if the first of two runs is shown to be worse on a headline, by more than MARGIN",
    )

    parser = add_command(commands, "table", _table, "print a paper's table, with a row for each model")
    _add_runs(parser)
    parser.add_argument("--format", type=str.lower, choices=("latex", "markdown", "csv"), default="markdown")
    add_list(parser, "--metrics", "METRIC", "these columns, in place of the headlines")

    parser = add_command(commands, "report", _report, "write one offline page, and tables, for runs or submissions")
    _add_runs(parser)
    parser.add_argument("--out", type=Path, required=True, metavar="FILE.html", help="the tables go beside it")
    parser.add_argument("--figures", type=Path, metavar="DIR", help="also write PDF and SVG figures there")
    parser.add_argument(
        "--include-restricted", action="store_true", help="add the images and text that may not be passed on"
    )
    parser.add_argument(
        "--no-items", dest="items", action="store_false", help="leave out all item-level data, and small subgroups"
    )

    parser = add_command(
        commands, "submit", _submit, "write a run's replies and scores as a file that others can verify"
    )
    parser.add_argument("saved", type=Path, metavar="RUN")
    parser.add_argument("--out", type=Path, required=True, metavar="FILE", help="the JSON file to write")
    add_list(parser, "--tasks", "TASK", "only these tasks or groups")
    parser.add_argument("--model", metavar="NAME", help="the model's public name, in place of the run's")
    parser.add_argument("--revision", help="the model's revision, in place of the run's")
    add_list(
        parser, "--seen", "SOURCE=ANSWER", "whether the model saw a source, or all, in training: yes, no or unknown"
    )
    parser.add_argument("--share-embeddings", action="store_true", help="include embeddings of credentialed data")

    parser = add_command(commands, "verify", _verify, "recompute a submission's scores from its replies and your data")
    parser.add_argument("submission", type=Path, metavar="FILE")
    add_tasks(parser, "the YAML files of your own tasks")
    parser.add_argument("--json", action="store_true", help="print the recomputed metrics as JSON")


def _add_runs(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("runs", nargs="+", type=Path, metavar="RUN", help="runs or submissions")
    add_tasks(parser, "only these tasks or groups")
    _add_replicates(parser)
    parser.add_argument("--published", action="store_true", help="add the papers' rows, where the protocol is the same")


def _add_replicates(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--replicates", action="store_true", help="average the runs, though their checkpoints differ")


def _score(arguments: argparse.Namespace) -> None:
    scored: api.Run | api.Study = api.score(**keywords(arguments, but="by"))
    if isinstance(scored, api.Study):
        if arguments.by:
            raise api.MedtasksError("--by takes one run, and these runs do not merge into one. Score each alone.")
        show(arguments, text.study_text(scored), text.study_json(scored))
        return
    lines, values = [text.run_text(scored)], text.run_json(scored)
    if arguments.by:
        found = api.subgroups(scored, arguments.by)
        lines.append(text.subgroups_text(found))
        values["subgroups"] = text.subgroups_json(found)
    if arguments.readers:
        values["readers"] = text.records(scored.against_readers())
        lines.append(text.readers_text(values["readers"]))
    show(arguments, "\n".join(lines), values)


def _compare(arguments: argparse.Namespace) -> bool:
    if (margin := arguments.fail_if_worse) is not None and len(arguments.runs) != 2:
        raise api.MedtasksError("--fail-if-worse takes two runs: the new one, and then the old one.")
    table = api.compare(*arguments.runs, **keywords(arguments, but="runs fail_if_worse"))
    show(arguments, text.comparison_text(table), text.comparison_json(table))
    if margin is None:
        return False
    headlines = table[table["is_headline"]]
    for row in headlines[~headlines["tested"]].itertuples():
        print(f"{row.task} was not tested, so it may be worse: {row.why_not_tested}.", file=sys.stderr)
    worse = headlines[headlines["worse_by"] >= margin]
    for row in worse.itertuples():
        print(f"{row.task} is worse: {row.metric} by at least {row.worse_by:.3g}.", file=sys.stderr)
    return not worse.empty


def _margin(given: str) -> float:
    if not 0 <= (margin := float(given)) < math.inf:
        raise argparse.ArgumentTypeError(f"{given!r} is not a number of 0 or more")
    return margin


def _table(arguments: argparse.Namespace) -> None:
    print(api.table(**keywords(arguments)), end="")


def _report(arguments: argparse.Namespace) -> None:
    page, *others = api.write_report(**keywords(arguments))
    tables = [path.name for path in others if path.suffix not in (".pdf", ".svg")]
    print(f"Wrote {page}, and beside it {', '.join(tables)}.")
    if arguments.figures:
        figures = ", ".join(path.stem for path in others if path.suffix == ".pdf")
        print(f"Wrote these to {arguments.figures}, as PDF and SVG: {figures}.")


def _submit(arguments: argparse.Namespace) -> None:
    answers = (pair.lower().partition("=") for pair in arguments.seen or ())
    seen = {source.strip(): answer.strip() for source, _, answer in answers}
    submitted = api.submit(arguments.saved, seen=seen, **keywords(arguments, but="saved seen"))
    submission = submitted.submission
    print(f"Wrote {arguments.out}: the replies of {submission.model.name} to {', '.join(submission.tasks)}.")
    for name, reasons in submitted.unrankable.items():
        print(f"{name} will be unrankable: {', '.join(reasons)}.")
    if unknown := [source for source, answer in submission.seen_in_training.items() if answer == "unknown"]:
        print(f"If you know whether the model saw {', '.join(unknown)} in training, pass --seen SOURCE=yes or =no.")


def _verify(arguments: argparse.Namespace) -> None:
    verified = api.verify(**keywords(arguments))
    show(arguments, text.verified_text(verified), text.verified_json(verified))
