"""Runs for tests of results: made up item by item, or answered on a data root."""

from pathlib import Path

from medtasks.core.hashing import stable_random
from medtasks.core.item import Item
from medtasks.core.notices import Notice
from medtasks.protocol.setup import Setup, fingerprint, selection_digest
from medtasks.protocol.spec import CommonOptions, TaskSpec
from medtasks.runs.run import Run, write_run
from medtasks.runs.task_run import TaskRun
from medtasks.scoring.choice import Choice
from medtasks.scoring.judge import JudgeOptions
from tests.support.running import answered, prepare


def made_task(golds, replies, patients=None, name="quiz", stamps=(), data="", spec=None, **options):
    patients = range(len(golds)) if patients is None else patients
    items = [
        Item(f"{number:016x}", f"own/{patient}", "Which?", (), gold, "", fingerprint=f"{data}{number}")
        for number, (gold, patient) in enumerate(zip(golds, patients, strict=True))
    ]
    setup = Setup(
        task=TaskSpec(name=name, hooks="motor.diagnosis.ChestXray14", sources=(), **(spec or {})),
        options=CommonOptions().model_dump() | options,
        roles=JudgeOptions.roles(),
        shots=0,
        sources={},
        total=len(items),
        selection=selection_digest(item.id for item in items),
        skipped=(),
        fingerprint=fingerprint(items),
        facts={},
        notices=tuple(map(Notice.of, stamps)),
    )
    return TaskRun(setup, items, replies)


def quiz(right, patients=None, **settings):
    """Four options, with the answers spread evenly. Item i is answered rightly if `right[i]`."""
    golds = [Choice.lettered(["w", "x", "y", "z"], number % 4) for number in range(len(right))]
    replies = ["ABCD"[(number + (not is_right)) % 4] for number, is_right in enumerate(right)]
    return made_task(golds, replies, patients, **settings)


def run_of(*tasks, model="org/model", **harness):
    named = {task.setup.task.name: task for task in tasks}
    return Run.from_harness(Path(model), named, {"model_name": model} | harness)


def saved_run(folder, root, tasks, share=0.7, harness=None, **options):
    """A RUN whose model gives the best reply to about `share` of the items, and none to the rest."""

    def reply(item):
        return item.target if stable_random(item.id).random() < share else ""

    runs = [answered(prepare(task, root, **options), reply) for task in tasks]
    write_run(run_of(*runs, **(harness or {})), folder)
    return folder
