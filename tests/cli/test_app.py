import argparse
import os
from inspect import signature

import pytest

import medtasks
from medtasks.cli.app import make_parser
from medtasks.protocol.catalog import catalog
from tests.support.running import command

TASK = "motor_diagnosis_chestxray14"


@pytest.mark.parametrize("argument", ["--help", "list"])
@pytest.mark.slow
def test_help_and_list_import_nothing_heavy(cli, argument):
    done = cli(argument, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert done.returncode == 0
    assert "medtasks.cli.app" in imported
    assert imported.isdisjoint({"torch", "transformers", "datasets", "pandas", "scipy", "matplotlib", "openai"})


def test_list_shows_every_task_and_which_sources_are_present(capsys, tmp_path):
    (tmp_path / "nih_chestxray14").mkdir()
    out = command(capsys, "list", "--metadata", f"data_dir={tmp_path}").out
    assert all(name in out for name in [*catalog().tasks, *catalog().groups])
    assert "nih_chestxray14 (open, present)" in out
    assert "mimic_cxr (credentialed, missing)" in out


def test_every_command_takes_quiet():
    def commands(parser):
        nested = [action for action in parser._actions if isinstance(action, argparse._SubParsersAction)]
        return [leaf for each in nested[0].choices.values() for leaf in commands(each)] if nested else [parser]

    found = commands(make_parser())
    assert len(found) > 10
    assert [each.prog for each in found if "--quiet" not in each.format_help()] == []


def test_every_public_function_that_a_command_calls_takes_quiet():
    names = "check_data compare demo export fetch finetune judge_check launch list_tasks plan score stress submit table"
    functions = [getattr(medtasks, name) for name in f"{names} evaluate verify write_report write_sample".split()]
    assert [each.__name__ for each in functions if "quiet" not in signature(each).parameters] == []


def test_list_shows_a_task_s_options(capsys):
    assert "skip_missing=" in command(capsys, "list", "--tasks", TASK).out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--tasks motor_diagnosis_chestxray", f"Did you mean '{TASK}'"),
        (f"--tasks {TASK} --metadata sed=1", "Did you mean 'seed'"),
        (f"--tasks {TASK} --metadata seed=1 control=blnd", "control='blnd'"),
        (f"--tasks {TASK} --metadata {{seed:1}}", "Invalid JSON"),
        (f"--tasks {TASK}", "export MEDTASKS_DATA="),
        ("--tasks absent.yaml", "Cannot read absent.yaml"),
    ],
)
def test_a_mistake_gets_one_message(capsys, tmp_path, arguments, message):
    done = command(capsys, "export", "--out", tmp_path / "out", *arguments.split())
    assert done.code != 0
    assert message in done.err
    assert not (tmp_path / "out").exists()
