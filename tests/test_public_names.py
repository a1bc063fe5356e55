"""The names that the docs show, which users' programs import."""

from pkgutil import resolve_name

import pytest

import medtasks

NAMES = """
evaluate score load_run compare write_report list_tasks load_task Run Reply MedtasksError
check_data export plan launch submit verify table
core.folders:TASKS core.images:ImageRef media:load_image report:paper_table
protocol.hooks:Case protocol.hooks:Hooks protocol.hooks:Question protocol.spec:TaskSpec sources.catalog:Source
core.options:Options scoring.base:Scorer scoring.labels:Labels parsing.reasoning:open_thought
metrics:finding_scores metrics:report_scores metrics:EVALUATE_MODULE
"""


@pytest.mark.parametrize("name", [*NAMES.split(), pytest.param("harness.task:MedTask", marks=pytest.mark.slow)])
def test_a_documented_name_is_there(name):
    assert resolve_name(f"medtasks.{name}" if ":" in name else f"medtasks:{name}")


@pytest.mark.parametrize("package", [medtasks, medtasks.parsing])
def test_all_lists_only_names_that_are_there(package):
    assert [name for name in package.__all__ if not hasattr(package, name)] == []


def test_a_misspelt_name_is_an_attribute_error():
    assert not hasattr(medtasks, "evalute")
