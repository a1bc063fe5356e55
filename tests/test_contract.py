"""What every task promises, checked through the real harness on the sample."""

import json
import os
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from medtasks.core.hashing import digest
from medtasks.core.item import IMAGE_MARK
from medtasks.media import render
from medtasks.protocol.catalog import catalog
from medtasks.runs.storage import read_run
from tests.support.models import Scripted
from tests.support.oracles import oracle_for
from tests.support.running import command, evaluate, prepare, read_rows, write_rows

TASKS = list(catalog().tasks)
GENERATED = [name for name, spec in catalog().tasks.items() if spec.method == "generation"]
SNAPSHOTS = Path(__file__).with_name("snapshots")
LIMIT = 8

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def root(sample):
    return sample()


def saved_run(model, tasks, root, folder, **arguments):
    """The harness's table with each task's sample log, and the run as it opens from disk."""
    results = evaluate(model, tasks, root, {"meteor": False}, out=folder, **arguments)
    table = {name: results["results"][name] | {"samples": results["samples"][name]} for name in tasks}
    return table, read_run(folder)


def wording(argument):
    """The text in one of a request's arguments: a prompt, a continuation or a dual encoder's caption."""
    return argument if isinstance(argument, str) else argument.get("caption")


@pytest.fixture(scope="module")
def best(root, tmp_path_factory):
    table, tasks = {}, {}
    for method in {spec.method for spec in catalog().tasks.values()}:
        specs = [spec for spec in catalog().tasks.values() if spec.method == method]
        folder = tmp_path_factory.mktemp(method)
        results, run = saved_run(oracle_for(specs[0]), [spec.name for spec in specs], root, folder, limit=LIMIT)
        table, tasks = table | results, tasks | run.tasks
    return table, replace(run, tasks=tasks)


@pytest.fixture(scope="module")
def silent(root, tmp_path_factory):
    return saved_run(Scripted(lambda doc: ""), GENERATED, root, tmp_path_factory.mktemp("silent"), limit=LIMIT)


@pytest.fixture(scope="module")
def untidy(root, tmp_path_factory):
    """The sample as a Mac unzips it: under an extra folder, among stray files, and reached through links."""
    untidy, disk = tmp_path_factory.mktemp("données brutes"), tmp_path_factory.mktemp("größere Platte")
    for source in root.iterdir():
        shutil.copytree(source, disk / source.name / "release (1)")
        shutil.copytree(source, disk / source.name / "__MACOSX/release (1)")
        for path in list((disk / source.name).rglob("*")):
            for stray in (f"._{path.name}", ".DS_Store", "Thumbs.db"):
                path.with_name(stray).write_bytes(b"\0\5\x16\7")
        (untidy / source.name).symlink_to(disk / source.name)
    return untidy


@pytest.fixture(scope="module")
def by_batch_size(root, tiny_model, tmp_path_factory):
    arguments = {"model_args": {"pretrained": str(tiny_model)}, "device": "cpu", "gen_kwargs": {"max_gen_toks": 4}}
    return [
        saved_run("hf-multimodal", GENERATED, root, tmp_path_factory.mktemp("run"), limit=4, batch_size=n, **arguments)
        for n in (1, 4)
    ]


@pytest.mark.parametrize("name", TASKS)
def test_targets_reach_the_ceiling(best, name):
    table, run = best
    scored = run.tasks[name].scored
    ceiling = scored.scorer.ceiling(scored.golds)
    assert run.assessments[name].headline in ceiling
    assert {metric: table[name][f"{metric},none"] for metric in ceiling} == pytest.approx(ceiling, abs=1e-3)
    assert table[name]["unparsed,none"] == 0


@pytest.mark.parametrize("name", TASKS)
def test_empty_replies_are_unparsed_and_earn_no_more_than_the_baseline(best, silent, name):
    # Only generation can come back empty through the harness. The other methods' replies can, as predictions.
    task = best[1].tasks[name]
    run = silent[1].tasks[name] if name in GENERATED else replace(task, replies=[""] * len(task.items), consulted=None)
    assessment = replace(run, saved=None).assessment
    assert assessment.counts["unparsed"] == len(task.items)
    assert assessment.baseline(assessment.headline) or not assessment.values[assessment.headline]
    for metric in assessment.floors:
        sign = -1 if run.scored.metrics[metric].lower_is_better else 1
        assert sign * assessment.values[metric] <= sign * (assessment.baseline(metric) or ("none", 0))[1] + 1e-9


@pytest.mark.parametrize("name", GENERATED)
def test_batch_sizes_1_and_4_agree(by_batch_size, name):
    (one_table, one), (four_table, four) = by_batch_size
    assert all(one.tasks[name].replies)
    assert one.tasks[name].replies == four.tasks[name].replies
    assert json.dumps(one_table[name] | {"samples": 0}) == json.dumps(four_table[name] | {"samples": 0})


@pytest.mark.parametrize("name", TASKS)
def test_every_item_has_a_mark_for_each_image_and_the_images_draw(best, name):
    items = best[1].tasks[name].items
    assert all(item.full_prompt.count(IMAGE_MARK) == len(item.all_images) > 0 for item in items)
    for image in map(render, items[0].all_images):
        assert image.mode == "RGB"
        assert image.convert("L").entropy() > 0.1


@pytest.mark.parametrize("name", GENERATED)
@pytest.mark.parametrize("options", [{"seed": 3}, {"control": "swap"}, {"control": "rotate"}])
def test_items_are_the_same_under_every_seed_and_control(best, root, name, options):
    varied = prepare(name, root, limit=3, shots=0, **options).items
    assert [(i.id, i.fingerprint) for i in varied] == [(i.id, i.fingerprint) for i in best[1].tasks[name].items[:3]]


@pytest.mark.parametrize("name", GENERATED)
def test_an_untidy_copy_of_the_data_changes_nothing(best, untidy, name):
    clean, found = best[1].tasks[name], prepare(name, untidy, limit=LIMIT)
    assert (found.setup.total, found.setup.fingerprint) == (clean.setup.total, clean.setup.fingerprint)
    assert [item.full_prompt for item in found.items] == [item.full_prompt for item in clean.items]


@pytest.mark.parametrize("name", TASKS)
def test_exported_targets_score_as_they_do_in_the_harness(best, root, name, tmp_path, capsys):
    flags = "--tasks", name, "--limit", LIMIT, "--num_fewshot", 0, "--metadata", f"data_dir={root}", "meteor=false"
    assert command(capsys, "export", "--out", tmp_path, *flags).code == 0
    rows = [{"task": r["task"], "id": r["id"], "reply": r["target"]} for r in read_rows(tmp_path / "items.jsonl")]
    done = command(capsys, "score", "--json", "--predictions", write_rows(tmp_path / "replies.jsonl", rows), *flags)
    expected = {metric: value for metric, value in best[1].results[name].items() if metric != "ties"}  # of likelihoods
    assert json.loads(done.out)["results"][name] == pytest.approx(expected)


@pytest.mark.parametrize("name", TASKS)
def test_prompts_match_their_snapshot(best, name):
    """A snapshot is named by the task's version and is never rewritten, so a changed prompt needs a new version."""
    path = SNAPSHOTS / f"{name}.v{catalog().tasks[name].version}.txt"
    requests = [request for row in best[0][name]["samples"] for request in row["arguments"].values()]
    prompts = ["\n".join(filter(None, map(wording, request.values()))) for request in requests]
    text = f"{prompts[0]}\n\nThe first {len(prompts)} requests hash to {digest(prompts)[:16]}.\n"
    if os.environ.get("MEDTASKS_NEW_SNAPSHOTS") and not path.exists():
        path.write_text(text)
    assert path.exists(), "Write the new version's snapshot with MEDTASKS_NEW_SNAPSHOTS=1, and delete the old one."
    assert text == path.read_text(), "The prompts changed: raise the task's version."
