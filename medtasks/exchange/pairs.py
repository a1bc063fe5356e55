"""A run's written reports beside their references, for clinical scorers such as RadEval."""

from pathlib import Path

from medtasks.core.errors import OptionError
from medtasks.core.files import write_json_lines
from medtasks.core.messages import warn_once
from medtasks.runs.run import Run
from medtasks.scoring.report import ReportScorer


def write_pairs(run: Run, path: Path) -> int:
    """Save JSON Lines rows of task, id, reference and candidate, and return their number.

    Neither text is cleaned. An unread reply stays, as an empty candidate, so that it still counts against the model.
    """
    tasks = {name: task for name, task in run.tasks.items() if isinstance(task.setup.scorer(), ReportScorer)}
    if not tasks:
        raise OptionError(f"{run.origin} has no report task, so it has no pairs. `medtasks list` shows them.")
    if any(item.credentialed for task in tasks.values() for item in task.items):
        warn_once(f"{path} holds credentialed reports. Send it to no outside service.")
    rows = [
        {"task": name, "id": item.id, "reference": item.gold.text, "candidate": answer or ""}
        for name, scored in ((name, task.scored) for name, task in tasks.items())
        for item, answer in zip(scored.items, scored.answers, strict=True)
    ]
    write_json_lines(path, rows)
    return len(rows)
