"""Every difference of model or settings is refused or named."""

import json

import pytest

import medtasks
from medtasks.analysis.comparison import ControlEffect, why_no_effect
from medtasks.analysis.differences import ComparisonTable
from medtasks.runs.run import write_run
from tests.support.results import quiz, run_of
from tests.support.running import command

CONFIG = {"model": "hf-multimodal", "model_args": {"pretrained": "org/model"}, "model_revision": "main"}
CONFIG |= {"model_dtype": "torch.float32", "model_sha": "abc", "weights_hash": "123"}


def ran(percent, harness=None, config=None, model="org/model", size=100, **options):
    task = quiz([n * 100 < percent * size for n in range(size)], **options)
    return run_of(
        task, model=model, config=CONFIG | {"model_args": {"pretrained": model}} | (config or {}), **(harness or {})
    )


def rank(runs):
    return ComparisonTable.of(runs).boards()


def arguments(**given):
    return {"config": {"model_args": {"pretrained": "org/model", **given}}}


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"config": {"model_revision": "v2", "model_sha": ""}}, "revision (main against v2)"),
        ({"config": {"model_sha": "def"}}, "commit (abc against def)"),
        ({"config": {"model_dtype": "torch.bfloat16"}}, "dtype (float32 against bfloat16)"),
        ({"config": {"model": "vllm-vlm"}}, "backend (hf-multimodal against vllm-vlm)"),
        ({"config": {"weights_hash": "456"}}, "weights_hash (123 against 456)"),
        ({"config": {"gen_kwargs": "temperature=0.7"}}, "generation.temperature (none against 0.7)"),
        (arguments(peft="tuned"), "adapter (none against tuned)"),
        (arguments(enable_thinking=False), "model_args.enable_thinking (none against false)"),
        ({"harness": {"system_instruction_sha": "f00"}}, "system_prompt (none against f00)"),
        ({"harness": {"chat_template_sha": "f00"}}, "chat_template (none against f00)"),
    ],
)
def test_a_difference_bars_the_gain_over_a_control_and_is_named(change, named):
    table = ComparisonTable.of([ran(80), ran(30, control="blind", **change)])
    assert ControlEffect.of(table, *table.results) is None
    assert named in why_no_effect(*table.results)
    assert named in medtasks.compare(ran(80), ran(30, **change))["notes"][0]
    [board] = rank([ran(80), ran(30, **change)])
    assert named in board.notes[0]


@pytest.mark.parametrize(
    "change",
    [
        arguments(device="cuda:1", batch_size=8, api_key="secret", cache_dir="/tmp"),
        {"config": {"model_sha": "", "weights_hash": None}},
        {"config": {"model_revision": "abc"}},
        {"config": {"model_args": "pretrained=org/model"}},
    ],
)
def test_what_shapes_no_reply_or_is_unknown_is_no_difference(change):
    table = ComparisonTable.of([ran(80), ran(30, control="blind", **change)])
    assert ControlEffect.of(table, *table.results).gain.difference == 50


def test_two_models_own_chat_templates_are_no_difference():
    runs = [ran(50, {"chat_template_sha": name}, model=name) for name in "ab"]
    assert rank(runs)[0].notes == []


def test_ranks_follow_the_score_and_the_tests_give_their_range():
    [board] = rank([ran(percent, model=f"m{n}") for n, percent in enumerate((78, 80, 30, 78))])
    assert [(p.rank, p.rank_best, p.rank_worst, p.tested) for p in board.places] == [
        (1, 1, 3, True),
        (2, 1, 3, True),
        (2, 1, 3, True),
        (4, 4, 4, True),
    ]


def test_too_few_patients_are_not_tested_and_not_tied():
    [board] = rank([ran(100, size=8), ran(0, size=8, model="other")])
    assert [(p.rank, p.tested, p.tied_with) for p in board.places] == [(1, False, []), (2, False, [])]


def test_any_number_of_runs_share_one_correction(tmp_path, capsys):
    folders = [write_run(ran(percent, model=f"m{percent}"), tmp_path / str(percent)).parent for percent in (90, 70, 55)]
    found = json.loads(command(capsys, "compare", *folders, "--json").out)["comparisons"]
    gaps = sorted((each["differences"][0] for each in found), key=lambda gap: gap["p"])
    assert [gap["p_holm"] / gap["p"] for gap in gaps] == pytest.approx([3, 2, 1])
    frame = medtasks.compare(*map(str, folders))
    assert frame[["first", "second", "difference"]].values.tolist() == [
        ["m90", "m70", 20],
        ["m90", "m55", 35],
        ["m70", "m55", 15],
    ]


def test_both_inputs_are_set_against_the_better_one():
    runs = [ran(percent, inputs=inputs) for inputs, percent in (("image", 40), ("both", 85), ("text", 70))]
    [found] = ComparisonTable.of(runs).joint_gains()
    assert (found.better_input, found.gain.difference, found.gain.separates) == ("text", 15, True)
    *_, against_text, joint = medtasks.compare(*runs).itertuples()
    assert (joint.Index, joint.better_input) == (3, "text")
    assert joint.p_holm == against_text.p_holm == found.gain.p_holm
    for lacking in runs[1:], [*runs[:2], ran(70, inputs="text", seed=2)]:
        assert not list(ComparisonTable.of(lacking).joint_gains())
