"""Write docs/reference/ from the declarations. Run it after changing a task, source, option, metric, notice or flag."""

import argparse
import json
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Literal, get_args, get_origin
from urllib.parse import urlsplit

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from medtasks.backends.api.calls import ApiOptions
from medtasks.benchmarks.labelled import FolderArguments
from medtasks.benchmarks.table.arguments import ONLY_FOR, TableArguments, TaskArguments
from medtasks.benchmarks.table.hooks import KINDS as KINDS_OF_ANSWER
from medtasks.benchmarks.table.kinds import default_scoring
from medtasks.cli.app import make_parser
from medtasks.core.metric import Metric
from medtasks.core.notices import KINDS
from medtasks.core.options import ARGUMENT_ROLES, ROLES, role_of
from medtasks.protocol.catalog import catalog, option_types
from medtasks.protocol.setup import scorer_type
from medtasks.protocol.spec import named_class
from medtasks.scoring.base import Scorer
from medtasks.scoring.scored import COUNTS
from medtasks.sources.catalog import SOURCES, Source
from medtasks.sources.releases import Hub, Kaggle

FOLDER = Path(__file__).parents[1] / "docs/reference"
TASKS = catalog().tasks


def table(headings: str, rows: Iterable[Sequence[object]]) -> str:
    names = headings.split(", ")
    lines = ["| " + " | ".join(str(cell).replace("|", r"\|") for cell in row) + " |" for row in (names, *rows)]
    return "\n".join([lines[0], "|---" * len(names) + "|", *lines[1:]])


def code(names: Iterable[object]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def patterns(names: Iterable[str]) -> str:
    """Name these tasks briefly: by `PREFIX_*` where all that it matches are among them."""
    given, found = set(names), []
    for name in (name for name in TASKS if name in given):
        words = name.split("_")
        prefixes = ["_".join(words[:count]) for count in range(1, len(words) + 1)]
        matches = {prefix: {task for task in TASKS if task.startswith(prefix)} for prefix in prefixes}
        found.append(next((f"{p}*" for p, tasks in matches.items() if len(tasks) > 1 and tasks <= given), name))
    return code(dict.fromkeys(found))


def tasks() -> Iterator[str]:
    yield "# Tasks and groups\n\n`medtasks list --tasks NAME` shows one with its options, and which sources you have."
    for benchmark in dict.fromkeys(spec.benchmark for spec in TASKS.values()):
        specs = [spec for spec in TASKS.values() if spec.benchmark == benchmark]
        yield f"## `{benchmark}`"
        yield " ".join(f"{each.rstrip('.')}." for each in dict.fromkeys(spec.citation for spec in specs))
        yield table(
            "Task, Version, Asks, Main metrics, Sources, Shots, Tokens, Fidelity",
            [
                (code([s.name]), s.version, s.summary, code(s.metrics), code(s.sources), s.shots, tokens, s.fidelity)
                for s in specs
                for tokens in [s.max_gen_toks if s.method == "generation" else ""]
            ],
        )
    yield "## Groups"
    rows = [
        (code([name]), code(group.tasks), code(each.metric for each in group.metrics))
        for name, group in catalog().groups.items()
    ]
    lists = [(code([name]), code(members), "none") for name, members in catalog().lists.items()]
    yield table("Name, Tasks, Means", [*rows, *lists])


def route(source: Source) -> str:
    def place(step: object) -> str:
        if isinstance(step, Hub):
            return f"the Hugging Face hub, `{step.repository}`"
        if isinstance(step, Kaggle):
            return f"Kaggle{' (a competition)' * step.is_competition}, `{step.handle}`"
        return str(urlsplit(vars(step)["url"]).hostname)

    return "; ".join(dict.fromkeys(map(place, source.route))) or "`--from`"


def sources() -> Iterator[str]:
    yield "# Sources\n\nEach is a folder under the [data root](../data.md). Sizes are of the download, roughly."
    yield table(
        "Source, Access, GB, Fetched from, Its folder holds",
        [
            (code([s.name]), s.access, s.gigabytes or "", route(s), s.holds.replace("*", r"\*"))
            for s in SOURCES.values()
        ],
    )
    yield "## Terms\n\nA report shows a source's images and text only where *Shown* says so."
    yield table(
        "Source, Publisher, Licence and terms, Shown, Cite",
        [
            (f"`{s.name}`: {s.title}", f"{s.publisher}: {s.where}", terms, "yes" if s.shareable else "no", s.citation)
            for s in SOURCES.values()
            for terms in [" ".join(filter(None, [s.licence and f"{s.licence}.", s.terms, s.training_terms]))]
        ],
    )


def default(field: FieldInfo) -> str:
    if field.is_required():
        return "required"
    value = "+".join(field.default) if isinstance(field.default, tuple) else field.default
    return "" if value in (None, "", {}) else code([value if isinstance(value, str) else json.dumps(value)])


def meaning(field: FieldInfo) -> str:
    """A field's description, with the values that it takes."""
    literals = [each for each in (field.annotation, *get_args(field.annotation)) if get_origin(each) is Literal]
    values = [value for each in literals for value in get_args(each)]
    is_said = all(value in f"{field.description}" for value in values[1:])
    return f"{field.description}" + f" ({code(values)})" * (not is_said)


def options() -> Iterator[str]:
    yield "# Options\n\nGive them as `--metadata KEY=VALUE`, or as keywords in Python."
    users: dict[tuple[str, ...], list[str]] = {}
    for spec in TASKS.values():
        for name, field in (pair for kind in option_types(spec) for pair in kind.model_fields.items()):
            users.setdefault((code([name]), default(field), role_of(field), meaning(field)), []).append(spec.name)
    sections: dict[tuple[str, ...], list[tuple[str, ...]]] = {}
    for row, names in users.items():
        sections.setdefault(tuple(names), []).append(row)
    for names, rows in sections.items():
        yield "## Every task" if len(names) == len(TASKS) else f"For {patterns(names)}:"
        yield table("Option, Default, Role, Meaning", rows)
        if len(names) == len(TASKS):
            yield "## Some tasks\n\nA task on your own data takes the scoring options of the tasks of its kind."
    yield "## Roles"
    yield table("Role, Meaning", ROLES.items())


def own_data() -> Iterator[str]:
    def keys(model: type[BaseModel], but: Iterable[str] = ()) -> str:
        fields = [(name, field) for name, field in model.model_fields.items() if name not in but]
        rows = [(code([name]), default(field), meaning(field), code(ONLY_FOR.get(name, ()))) for name, field in fields]
        return table("Key, Default, Meaning, Only for", rows)

    yield "# Keys of a task on your own data\n\nThese go under `arguments:` in [the task's YAML](../own-data.md)."
    yield from ("## Tables and folders", keys(TaskArguments))
    yield from ("## `table.Table`", keys(TableArguments, TaskArguments.model_fields))
    yield "`labelled.ImageTable` is a table with `kind: choice`, and `questions.QuestionTable` one with `short_answer`."
    yield from ("## `labelled.ClassFolders`", keys(FolderArguments, TaskArguments.model_fields.keys() - {"question"}))


def backends() -> Iterator[str]:
    yield "# Arguments of the back ends\n\n[Models](../models.md) has those of `medtasks-hf` and `medtasks-clip`."
    yield "## `medtasks-api`\n\nGive them in `--model_args`. `medtasks-vllm` sets `base_url` and `model` itself."
    fields = ApiOptions.model_fields.items()
    yield table(
        "Argument, Default, Role, Meaning", [(code([n]), default(f), role_of(f), meaning(f)) for n, f in fields]
    )
    yield "## Roles in `--model_args` and `--gen_kwargs`"
    yield "An argument that is not listed counts as changing the replies, and is published by name alone."
    rows = [
        (role, text, code(sorted(n for n, r in ARGUMENT_ROLES.items() if r == role))) for role, text in ROLES.items()
    ]
    yield table("Role, Meaning, Arguments", [row for row in rows if row[2]])


def metrics() -> Iterator[str]:
    def cells(metric: Metric) -> tuple[str, ...]:
        return code([metric.name]), metric.label, metric.scale, metric.explained

    users: dict[Metric, tuple[list[str], list[str]]] = {}
    for spec in TASKS.values():
        for metric in scorer_type(spec).metrics:
            users.setdefault(metric, ([], []))[0].append(spec.name)
    for name in KINDS_OF_ANSWER:
        for metric in named_class("medtasks.scoring", default_scoring({"kind": name})[0], Scorer).metrics:
            users.setdefault(metric, ([], []))[1].append(f"`kind: {name}`")
    yield "# Metrics\n\nA *percent* runs from 0 to 100, and a *fraction* from 0 to 1. See [Metrics](../metrics.md)."
    yield "A task gives those that suit its items and replies, some also for each label or subset, as in `auroc_edema`."
    yield table(
        "Metric, Heading, Scale, Meaning, Tasks",
        [
            (*cells(metric), ", ".join(filter(None, [patterns(names), *kinds])))
            for metric, (names, kinds) in sorted(users.items(), key=lambda pair: pair[0].name)
            if metric not in COUNTS
        ],
    )
    yield from ("## Counts of every task", table("Count, Heading, Scale, Meaning", map(cells, COUNTS)))


def notices() -> Iterator[str]:
    yield "# Notices\n\nA run saves each with its `kind`, and a message that gives the cause and the remedy."
    yield table(
        "Kind, Level, Bars ranking, Meaning",
        [(code([name]), kind.level, "yes" * kind.bars_ranking, kind.sentence) for name, kind in KINDS.items()],
    )


def flags(parser: argparse.ArgumentParser, summary: str = "") -> Iterator[str]:
    """Describe a command, or those under it. argparse has no public way to list either."""
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for choice in action._choices_actions:
                yield from flags(action.choices[choice.dest], choice.help or "")
            return
    rows = []
    for action in (action for action in parser._actions if action.dest not in ("help", "quiet")):
        value = "" if action.nargs == 0 else action.metavar or "|".join(action.choices or [action.dest.upper()])
        written = " ".join(
            filter(None, [", ".join(action.option_strings), f"{value}{'…' * (action.nargs in ('*', '+'))}"])
        )
        rows.append(
            (code([written]), "yes" * action.required * (action.nargs != "*"), (action.help or "") % vars(action))
        )
    yield f"## `{parser.prog}`\n\n{summary[0].upper()}{summary[1:]}."
    yield table("Argument, Required, Meaning", rows)


def commands() -> Iterator[str]:
    yield "# Commands\n\nEach also takes `--help` and `--quiet`, and has [a Python function](../python.md)."
    yield from flags(make_parser())


def pages() -> dict[str, str]:
    """Return the text of each page, by its file's name."""
    mark = "<!-- Written by scripts/write_reference.py from the declarations. Do not edit. -->"
    writers = tasks, sources, options, own_data, backends, metrics, notices, commands
    return {f"{each.__name__.replace('_', '-')}.md": "\n\n".join([mark, *each()]) + "\n" for each in writers}


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for file, text in pages().items():
        (FOLDER / file).write_text(text, encoding="utf-8")
