import os

import pytest

from medtasks.core.folders import TASKS

# The harness's own 14,000 files take 15 s to index, so this stands in for the indexer and prints what it was given.
FOLDERS = """
from lm_eval.tasks import TaskManager, _index
_index.TaskIndex.build = staticmethod(lambda paths: print([path.parent.name for path in paths]) or {})
"""


def test_other_programs_import_next_to_nothing(cli, tmp_path):
    def modules(**environment):
        script = "import sys; print(*sys.modules)"
        return set(cli("-c", script, program="python", cwd=tmp_path, env=os.environ | environment).stdout.split())

    assert {name for name in modules() if "medtasks" in name} == {
        "medtasks",
        "medtasks.harness",
        "medtasks.harness.discovery",
    }
    assert modules().isdisjoint({"lm_eval", "numpy", "pydantic", "torch"})


@pytest.mark.slow
def test_our_folder_is_added_once_and_only_beside_the_defaults(cli, tmp_path):
    calls = f"TaskManager(); TaskManager(None, {str(TASKS)!r}); TaskManager(include_defaults=False)"
    ours = str(["lm_eval", TASKS.parent.name])
    assert cli("-c", FOLDERS + calls, program="python", cwd=tmp_path).stdout.splitlines() == [ours, ours, "[]"]
    off = cli("-c", FOLDERS + calls, program="python", cwd=tmp_path, env=os.environ | {"MEDTASKS_DISCOVERY": "0"})
    assert off.stdout.splitlines() == ["['lm_eval']", ours, "[]"]
