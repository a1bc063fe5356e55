"""The Python API, which `medtasks` re-exports. Each command calls the function of its name.

Every function that does work takes `quiet=True`, which silences progress and chatter, the harness's included. Keywords
that a function does not list are the tasks' options, such as `data_dir`, `seed` or `control`. In the examples, `root`
is a data root that `write_sample` has filled.
"""

from medtasks.api.data import Fetched, Task, check_data, export, fetch, list_tasks, load_task, task_list, write_sample
from medtasks.api.judging import judge_check
from medtasks.api.results import Study, compare, load_run, score, submit, table, verify, write_report
from medtasks.api.running import demo, evaluate, launch, plan, stress
from medtasks.api.training import finetune
from medtasks.core.errors import MedtasksError
from medtasks.core.reply import Reply
from medtasks.runs.run import Run
from medtasks.runs.task_run import RELEASE

__version__ = RELEASE

__all__ = [
    "Fetched",
    "MedtasksError",
    "Reply",
    "Run",
    "Study",
    "Task",
    "__version__",
    "check_data",
    "compare",
    "demo",
    "evaluate",
    "export",
    "fetch",
    "finetune",
    "judge_check",
    "launch",
    "list_tasks",
    "load_run",
    "load_task",
    "plan",
    "score",
    "stress",
    "submit",
    "table",
    "task_list",
    "verify",
    "write_report",
    "write_sample",
]
