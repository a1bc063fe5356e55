"""The tasks and groups that the YAML files declare, read without the harness."""

import fnmatch
import inspect
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError

from medtasks.core.errors import NoItemsError, OptionError, did_you_mean
from medtasks.core.files import faults, read_text
from medtasks.core.folders import TASKS
from medtasks.core.notices import notify
from medtasks.core.options import Options, Role, refuse_unknown
from medtasks.protocol.hooks import Context, Hooks, Split
from medtasks.protocol.pipeline import Pipeline, Prepared
from medtasks.protocol.setup import scorer_type
from medtasks.protocol.spec import SPLITS, CommonOptions, GroupSpec, TaskSpec, import_declared, named_class
from medtasks.sources.catalog import SOURCES, Source
from medtasks.sources.root import OWN_SOURCES, DataRoot, folder_name


@dataclass(frozen=True)
class Catalog:
    tasks: Mapping[str, TaskSpec]
    groups: Mapping[str, GroupSpec]
    lists: Mapping[str, Sequence[str]]  # the harness's tags: names for several tasks, with no aggregate


@dataclass(frozen=True)
class Selection:
    tasks: Mapping[str, TaskSpec]
    optional: frozenset[str]  # selected only through groups that go on without them


@cache
def catalog() -> Catalog:
    configs = _shipped()
    tasks = {config["task"]: task_spec(config, str(path)) for path, config in configs.items() if "class" in config}
    groups = {config["group"]: config for config in configs.values() if "group" in config}
    lists: dict[str, list[str]] = {}
    for config in configs.values():
        for tag in config.get("tag", ()):
            lists.setdefault(tag, []).append(config["task"])

    def members(name: str) -> list[str]:
        return [task for member in groups[name]["task"] for task in members(member)] if name in groups else [name]

    def group_spec(name: str, config: Mapping[str, Any]) -> GroupSpec:
        fields = {"name": name, "tasks": members(name), "metrics": config["aggregate_metric_list"]}
        fields["title"] = config.get("metadata", {}).get("title", "")
        return GroupSpec.model_validate({**config, **fields})

    return Catalog(tasks, {name: group_spec(name, config) for name, config in groups.items()}, lists)


def is_yaml(name: str) -> bool:
    return name.lower().endswith((".yaml", ".yml"))


def select(names: Iterable[str]) -> Selection:
    """Return the tasks that `--tasks` names: tasks, groups, lists, patterns and YAML files."""
    known = catalog()
    members = {name: (name,) for name in known.tasks} | {n: g.tasks for n, g in known.groups.items()} | {**known.lists}
    tasks, required = {}, set()
    for name in names:
        if is_yaml(name):
            own = task_spec(read_yaml(Path(name)), name)
            tasks[own.name] = own
            required.add(own.name)
            continue
        matches = fnmatch.filter(members, name)
        if not matches:
            raise OptionError(f"There is no task {name!r}.{did_you_mean(name, members)} `medtasks list` shows all.")
        for match in matches:
            tasks |= {member: known.tasks[member] for member in members[match]}
            if not (match in known.groups and known.groups[match].members_may_be_absent):
                required.update(members[match])
    return Selection(tasks, frozenset(tasks.keys() - required))


def task_spec(config: Mapping[str, Any], place: str) -> TaskSpec:
    if not isinstance(config.get("medtasks"), dict):
        raise OptionError(f"{place} has no `medtasks:` block. See docs/own-data.md.")
    block = _with_original(config["medtasks"], place)
    if isinstance(hooks := block.get("hooks"), str):
        import_declared(hooks, "medtasks.benchmarks")
        block = {**_hooks_type(hooks).declared(block), **block}
    try:
        spec = TaskSpec.model_validate({**block, "name": config.get("task")})
    except ValidationError as error:
        raise OptionError(f"{place}, under `medtasks:`: {faults(error)}. See docs/own-data.md.") from error
    import_declared(spec.scorer, "medtasks.scoring")
    sources = [_source(name) for name in spec.sources]
    licences = {source.name: source.licence for source in sources if source.licence} | spec.licences
    return spec.model_copy(update={"sources": tuple(source.name for source in sources), "licences": licences})


def open_task(spec: TaskSpec, metadata: Mapping[str, Any], split: Split = "test") -> Pipeline:
    """Return a task's pipeline under the options in `metadata`. No data is read yet."""
    common = CommonOptions.pick(metadata)
    if (common.item_version or 0) > spec.version:
        raise OptionError(f"{spec.name} has no item_version={common.item_version}. Its latest is {spec.version}.")
    hooks, scorer = _hooks_type(spec.hooks), scorer_type(spec)
    root = DataRoot(DataRoot.named(common.data_dir).path, spec.access)
    arguments = Context(spec, common, root), hooks.options_type.pick(metadata)
    try:
        inspect.signature(hooks).bind(*arguments, **spec.arguments)
    except TypeError as error:
        raise OptionError(f"{spec.name}, under `arguments:`: {error}. See docs/own-data.md.") from error
    return Pipeline(hooks(*arguments, **spec.arguments), scorer(scorer.options_type.pick(metadata)), split)


def prepare_tasks(
    names: Iterable[str],
    options: Mapping[str, Any],
    limit: float | None = None,
    shots: int | None = None,
    split: Split = "test",
) -> list[tuple[Pipeline, Prepared]]:
    """Return the items that `--tasks`, `--metadata`, `--limit` and `--num_fewshot` select."""
    selection = select(names)
    refuse_unknown(options, declared_options(*selection.tasks.values()))
    tasks, absent = [], []
    for pipeline in [open_task(spec, options, split) for spec in selection.tasks.values()]:
        try:
            if split != "test" and len(selection.tasks) > 1 and not _has_split(pipeline.hooks, split):
                notify("task_left_out", f"{pipeline.spec.name} has no {SPLITS[split]} data, and is left out.")
                continue
            tasks.append((pipeline, pipeline.prepare(pipeline.first(limit), shots)))
        except NoItemsError as error:
            absent.append(error)
            if pipeline.spec.name not in selection.optional or len(absent) == len(selection.tasks):
                raise
            notify("task_left_out", f"{pipeline.spec.name} is left out, so its group's score is partial. {error}")
    if not tasks:
        raise OptionError(f"None of these tasks has {SPLITS[split]} data. Leave out --split {split}.")
    return tasks


def option_types(spec: TaskSpec) -> tuple[type[Options], ...]:
    return CommonOptions, _hooks_type(spec.hooks).options_type, scorer_type(spec).options_type


def option_roles(spec: TaskSpec) -> dict[str, Role]:
    return {name: role for kind in option_types(spec) for name, role in kind.roles().items()}


def declared_options(*others: TaskSpec, role: Role | None = None) -> set[str]:
    """Return the options of all tasks. One `--metadata` serves every task of a run, so each passes over the others'."""
    specs = [*catalog().tasks.values(), *others]
    return {name for spec in specs for name, its in option_roles(spec).items() if role in (None, its)}


def _hooks_type(name: str) -> type[Hooks[Any]]:
    return named_class("medtasks.benchmarks", name, Hooks)


def _has_split(hooks: Hooks[Any], split: Split) -> bool:
    return split in hooks.splits and next(iter(hooks.cases(split)), None) is not None


def _source(name: str) -> Source:
    """Return the source that a folder's name, an address on the hub or the import path of a `Source` stands for."""
    if (folder := folder_name(name)) != name:
        return DataRoot(None).source(folder)
    with suppress(OptionError):  # a folder's name may hold a dot
        if isinstance(own := import_declared(name), Source):
            if own.name not in SOURCES:
                OWN_SOURCES[own.name] = own
            name = own.name
    return DataRoot(None).source(name)


def _with_original(block: Mapping[str, Any], place: str) -> Mapping[str, Any]:
    """Complete a variant's block from the shipped task that `variant_of` names."""
    if "variant_of" not in block:
        return block
    stated = dict(block)
    name = str(stated.pop("variant_of"))
    originals = {config["task"]: config["medtasks"] for config in _shipped().values() if "medtasks" in config}
    if name not in originals:
        raise OptionError(f"{place}, under `variant_of:`: there is no task {name!r}.{did_you_mean(name, originals)}")
    original = _with_original(originals[name], place)
    return {**original, "summary": f"{name} by {stated.get('method', 'generation')}", **stated}


@cache
def _shipped() -> dict[Path, dict[str, Any]]:
    return {path: read_yaml(path) for path in sorted(TASKS.rglob("*.yaml"))}


class _Loader(yaml.SafeLoader):
    """Reads the harness's `!function` as text, and refuses a mapping in which two keys would become one."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        spelt: dict[object, str] = {}
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode) and key.tag != "tag:yaml.org,2002:merge":
                if (value := self.construct_object(key)) in spelt:
                    problem = f"{spelt[value]} and {key.value} are read as one key. Remove one, or put both in quotes"
                    raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
                spelt[value] = key.value
        return super().construct_mapping(node, deep)


_Loader.add_constructor("!function", lambda _, node: node.value)


def read_yaml(path: Path) -> dict[str, Any]:
    try:
        config = yaml.load(read_text(path, max_bytes=2**20), _Loader)
    except (yaml.YAMLError, RecursionError) as error:
        raise OptionError(f"{path} is not valid YAML. Correct it: {error}") from error
    if not isinstance(config, dict):
        raise OptionError(f"{path} declares no task. See docs/own-data.md.")
    return config
