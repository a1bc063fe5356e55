"""Public functions that run a model, in this process or in jobs, and that size a run beforehand."""

import shlex
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from medtasks.analysis.comparison import CONTROLS, effects_frame
from medtasks.analysis.sizing import StudySize, study_sizes
from medtasks.api.arguments import Names, Place, as_names, as_narrowed, as_options, as_path, as_runs
from medtasks.api.results import write_report
from medtasks.cluster.evaluation import Evaluation, Forecast, Size
from medtasks.cluster.jobs import Local, Slurm, sbatch_options
from medtasks.cluster.launching import Launch, Plan
from medtasks.core.errors import OptionError
from medtasks.core.messages import say, silenced
from medtasks.protocol.catalog import catalog, prepare_tasks
from medtasks.runs.assessment import in_full
from medtasks.runs.run import Run, require_empty
from medtasks.runs.storage import read_run
from medtasks.sources.catalog import SOURCES
from medtasks.sources.root import DataRoot
from medtasks.sources.samples import write_sample

if TYPE_CHECKING:
    from pandas import DataFrame

SMOLVLM = "HuggingFaceTB/SmolVLM-256M-Instruct"
# With these and each task's `demo_items`, the demo ends within five minutes on two cores.
_ONE_TILE = {"dtype": "float32", "processor.do_image_splitting": False}
_DEMO_TOKENS = 24


def evaluate(
    model: Any,
    tasks: Names,
    *,
    limit: float | None = None,
    num_fewshot: int | None = None,
    out: Place | None = None,
    name: str | None = None,
    processor: Any = None,
    backend: str | None = None,
    model_args: Mapping[str, Any] | None = None,
    device: str | None = None,
    batch_size: int = 1,
    gen_kwargs: Mapping[str, Any] | None = None,
    system_instruction: str | None = None,
    apply_chat_template: bool = True,
    quiet: bool = False,
    **options: Any,
) -> Run:
    """Run a model on tasks through the harness, and return the scored run.

    Parameters
    ----------
    model : str, path, transformers model, LM or callable
        A name or folder; a model in memory, with `processor`; a harness back end; or a function
        `(prompt, images) -> reply`, whose prompt has `<image>` where each of the PIL images belongs.
    tasks : str or list of str
        Names of tasks or groups, patterns, or YAML files.
    limit : int or float, optional
        The number of items of each task, or a share of them if below 1.
    num_fewshot : int, optional
        The examples before each item, in place of the task's own number.
    out : path, optional
        A new folder in which to save the run.
    name : str, optional
        What to call the model in the run.
    backend : str, optional
        The back end that loads a name or folder. By default `medtasks-hf`; `medtasks-clip` for `_embed` tasks; and
        `medtasks-api` if `model_args` has a `base_url`.
    model_args, device, batch_size, gen_kwargs, system_instruction, apply_chat_template
        As `lm_eval` takes them.
    quiet : bool, default False
        Show no progress, and none of the harness's messages.
    **options
        The tasks' options, such as `data_dir`, `seed` or `control`.

    Returns
    -------
    Run

    Examples
    --------
    >>> run = medtasks.evaluate(lambda prompt, images: "yes", ["multimed_vqa"], limit=20, data_dir=root)
    >>> run.scores().columns.tolist()
    ['task', 'metric', 'value', 'low', 'high', 'baseline', 'items', 'patients']
    >>> set(run.items("multimed_vqa")["reply"])
    {'yes'}
    """
    from medtasks.harness import in_process

    call = in_process.Call(
        limit=limit,
        num_fewshot=num_fewshot,
        name=name,
        processor=processor,
        backend=backend,
        model_args=model_args,
        device=device,
        batch_size=batch_size,
        gen_kwargs=gen_kwargs,
        system_instruction=system_instruction,
        apply_chat_template=apply_chat_template,
    )
    with silenced(quiet):
        built = in_process.Tasks(as_names(tasks), as_options(options))
        return in_process.evaluate(model, built, call, as_path(out) if out else None)


def stress(
    model: Any,
    tasks: Names,
    *,
    controls: Names | None = None,
    out: Place | None = None,
    quiet: bool = False,
    **keywords: Any,
) -> "DataFrame":
    """Load a model once, and run tasks plainly and under each control.

    Parameters
    ----------
    model, tasks, quiet, **keywords
        As for `evaluate`.
    controls : str or list of str, optional
        By default, all but `masks_only`. One that leaves a task's items as they are gets no row.
    out : path, optional
        A new folder, with a run for each control, which `write_report` shows as the same table.

    Returns
    -------
    DataFrame
        A row for each task and control, the first being "none": task, control, value (of the headline), change (from
        the plain run, paired, between low and high), changed (the percentage of answers), p_holm, verdict, meaning
        (a plain sentence) and metric. `attrs["notes"]` has the plain run's warnings, and why any row is left out.

    Examples
    --------
    >>> table = medtasks.stress(lambda *_: "A", "multimed_breast_cancer", controls="rotate", data_dir=root)
    >>> table.set_index("control").loc["rotate", "changed"].item()
    100.0
    """
    from medtasks.harness import in_process

    kinds = list(dict.fromkeys(["none", *as_names(controls or "blind,swap,corrupt,rotate,reword")]))
    if "control" in keywords or not set(kinds[1:]) <= CONTROLS.keys():
        raise OptionError(f"Give `controls` (--controls) some of: {', '.join(CONTROLS)}.")
    if out:
        require_empty(as_path(out))
    call, options = in_process.Call.split(as_options(keywords))
    with silenced(quiet):
        for kind in kinds:  # so that a fault shows before the model is loaded
            list(prepare_tasks(as_names(tasks), options | {"control": kind}, 1, call.num_fewshot))
        model = in_process.loaded_once(model, in_process.Tasks(as_names(tasks), options), call)
        runs = []
        for kind in kinds:
            say(f"Running with control={kind}")
            runs.append(evaluate(model, tasks, out=as_path(out) / kind if out else None, control=kind, **keywords))
        return effects_frame(*runs)


@dataclass(frozen=True)
class Workload:
    """What a run will take, as `plan` returns it."""

    sizes: Sequence[Size] = ()  # one for each task
    forecast: Forecast | None = None  # its time, tokens and shards; None without a trial
    patients: Sequence[StudySize] = ()  # with `width`, in place of the others


def plan(
    tasks: Names = (),
    *,
    limit: float | None = None,
    num_fewshot: int | None = None,
    trial: Run | Place | None = None,
    minutes: float = 240,
    width: float | None = None,
    metrics: Names = (),
    quiet: bool = False,
    **options: Any,
) -> Workload:
    """Count a run's items, images, requests and tokens before it starts or, given `width`, the patients it needs.

    Parameters
    ----------
    tasks, limit, num_fewshot, quiet, **options
        As for `evaluate`.
    trial : Run or path, optional
        A short run of the same tasks, from which the time or the patients are estimated.
    minutes : float, default 240
        A job's time limit, from which the number of shards follows.
    width : float, optional
        The wanted width of the 95% interval from end to end, on the metric's scale. It needs only `trial`.
    metrics : str or list of str, optional
        Those that `width` applies to, in place of the headlines.

    Examples
    --------
    >>> medtasks.plan("multimed_breast_cancer", limit=5, data_dir=root).sizes[0].items
    5
    """
    if not (tasks and not metrics if width is None else trial and limit is None and num_fewshot is None):
        raise OptionError("Give --tasks to size a run, or --from RUN --width W [--metrics METRIC] to size a study.")
    with silenced(quiet):
        if trial and width is not None:
            [pilot] = as_narrowed(trial, tasks, options)
            return Workload(patients=study_sizes(pilot, width, as_names(metrics)))
        short = as_runs(trial, tasks, {})[0] if trial else None
        prepared = [each for _, each in prepare_tasks(as_names(tasks), as_options(options), limit, num_fewshot)]
        return Workload(list(map(Size.of, prepared)), Forecast.of(prepared, short, minutes) if short else None)


def launch(
    lm_eval: str | Sequence[str],
    *,
    shards: int,
    out: Place,
    local: bool = False,
    seeds: Sequence[int] = (),
    gpus: int | None = None,
    parallel: int | None = None,
    minutes: int = 240,
    cpus: int | None = None,
    mem: str | None = None,
    partition: str | None = None,
    account: str | None = None,
    sbatch: Sequence[str] = (),
    dry_run: bool = False,
    quiet: bool = False,
) -> Launch:
    """Shard a run over Slurm or local processes, wait, and merge it. A second call does only the unfinished shards.

    Parameters
    ----------
    lm_eval : str or list of str
        The arguments of `lm_eval`, which are passed on unchanged.
    shards : int
        The jobs for each seed.
    out : path
        A folder that every node can reach.
    local : bool, default False
        Use this machine, as happens where there is no Slurm.
    seeds : list of int, optional
        Make a run in `out/seed_S` for each.
    gpus, parallel : int, optional
        The GPUs for each job, and the most jobs at a time.
    minutes, cpus, mem, partition, account, sbatch
        Slurm's resources for each job. `sbatch` holds its other options, such as "qos=high".
    dry_run : bool, default False
        Check the tasks and their data, and start nothing.

    Examples
    --------
    >>> line = f"--model dummy --tasks multimed_breast_cancer --metadata data_dir={root}"
    >>> list(medtasks.launch(line, shards=2, out="sharded", local=True, dry_run=True).commands)
    ['shard 0/2', 'shard 1/2']
    """
    if shards < 1 or (parallel is not None and parallel < 1):
        raise OptionError("`shards` and `parallel` are 1 or more.")
    with silenced(quiet):
        evaluation = Evaluation.of(shlex.split(lm_eval) if isinstance(lm_eval, str) else list(map(str, lm_eval)))
        jobs = Plan(evaluation, shards, seeds, as_path(out))
        gpus = evaluation.gpus if gpus is None else gpus
        if local or not shutil.which("sbatch"):
            return jobs.launch(Local(jobs.logs, gpus, parallel), dry_run)
        named = {"cpus-per-task": cpus, "mem": mem, "partition": partition, "account": account}
        return jobs.launch(Slurm(jobs.logs, minutes, parallel, sbatch_options(gpus, named, sbatch)), dry_run)


def demo(out: Place = "medtasks-demo", *, model: str | None = None, quiet: bool = False) -> tuple[Run, Path]:
    """Run SmolVLM-256M on a few sample items of each benchmark. Return the run and its report's page.

    Parameters
    ----------
    out : path, default "medtasks-demo"
        A new folder, or an earlier demo's.
    model : str, optional
        Another model that `hf-multimodal` loads.
    """
    from medtasks.harness import in_process

    folder = as_path(out).absolute()
    data, saved = folder / "data", folder / "run"
    if folder.exists() and any(folder.iterdir()) and not any(map(DataRoot(data).is_sample, SOURCES)):
        raise OptionError(f"{folder} holds something other than an earlier demo. Give --out a new folder.")
    specs = [spec for spec in catalog().tasks.values() if spec.demo_items and spec.method == "generation"]
    specs.sort(key=lambda spec: -spec.demo_items)  # the quickest have the most
    call = in_process.Call(model_args=None if model else _ONE_TILE)
    settings: dict[str, Any] = {"data_dir": str(data), "gen_kwargs": {"max_gen_toks": _DEMO_TOKENS}, "quiet": True}
    with silenced(quiet):
        say(f"Writing the sample to {data}")
        write_sample(data, *sorted({source for spec in specs for source in spec.sources}))
        shutil.rmtree(saved, ignore_errors=True)
        say(f"Loading {model or SMOLVLM}")
        loaded = in_process.loaded_once(model or SMOLVLM, in_process.Tasks([specs[0].name], {}), call)
        for number, spec in enumerate(specs, 1):
            part = evaluate(loaded, spec.name, limit=spec.demo_items, out=saved / spec.name, **settings)
            [task] = part.tasks.values()
            headline = task.scored.metrics[task.assessment.headline]
            say(f"[{number}/{len(specs)}] {spec.name}: {in_full(headline, task.assessment)}")
        run = read_run(saved)
        return run, write_report(run, folder / "report.html", data_dir=data)[0]
