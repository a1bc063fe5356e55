import shutil

import pytest
from PIL import Image

from medtasks.cluster.launching import merge
from medtasks.core.errors import DataError, OptionError
from medtasks.runs.run import write_run
from medtasks.runs.storage import read_run
from tests.support.launching import DIAGNOSIS, QUICK, SOURCES, TASKS, assert_same_run, varied_replies
from tests.support.models import Scripted
from tests.support.running import evaluate, prepare


@pytest.fixture
def root(sample, tmp_path):
    for source in SOURCES:
        shutil.copytree(sample(*SOURCES) / source, tmp_path / "data" / source)
    return tmp_path / "data"


@pytest.fixture
def ran(root, tmp_path_factory):
    reply = varied_replies(root)

    def run(shard=None, tasks=(DIAGNOSIS,), options=None, **arguments):
        out, model = tmp_path_factory.mktemp("run"), Scripted(lambda doc: reply(doc["id"]))
        evaluate(model, tasks, root, {"shard": shard, **QUICK, **(options or {})}, out, **arguments)
        return read_run(out)

    return run


def test_shards_merge_into_the_run_of_one_process(ran, root, tmp_path):
    shards = [ran(f"{index}/3", TASKS, num_fewshot=1) for index in (2, 0, 1)]
    whole = {name: prepare(name, root, shots=1, **QUICK) for name in TASKS}
    write_run(merge(whole, shards, tmp_path), tmp_path / "merged")
    assert_same_run(read_run(tmp_path / "merged"), ran(tasks=TASKS, num_fewshot=1))


def test_an_empty_shard_and_skipped_items_leave_the_setup_of_one_process(ran, root, tmp_path):
    prepare(DIAGNOSIS, root).items[0].images[0].files[0].write_bytes(b"not an image")
    options = {"skip_missing": True}
    shards = [ran(f"{index}/4", options=options, limit=3) for index in range(4)]
    assert [len(shard.tasks[DIAGNOSIS].items) for shard in shards] == [0, 1, 1, 0]
    write_run(merge({DIAGNOSIS: prepare(DIAGNOSIS, root, 3, **options)}, shards, tmp_path), tmp_path / "merged")
    merged = read_run(tmp_path / "merged")
    assert merged.tasks[DIAGNOSIS].setup.stamps == ("limited", "partial", "sample")
    assert_same_run(merged, ran(options=options, limit=3))


def test_a_group_is_aggregated_as_in_one_process(sample, tmp_path):
    root = sample("gemex", "mimic_cxr")

    def ran(name, shard):
        model = Scripted(lambda doc: doc["target"] if doc["id"][-1] < "8" else "")
        evaluate(model, ["gemex"], root, {"shard": shard}, tmp_path / name, limit=3)
        return read_run(tmp_path / name)

    alone = ran("alone", None)
    whole = {name: prepare(name, root, limit=3) for name in alone.tasks}
    merged = merge(whole, [ran("first", "0/2"), ran("second", "1/2")], tmp_path)
    assert 0 < merged.results["gemex"]["a_score"] < 100
    assert_same_run(merged, alone)


def test_a_shard_has_no_score(ran):
    with pytest.raises(OptionError, match="shard 0/2"):
        _ = ran("0/2").results


@pytest.mark.parametrize("names", [[], ["0/2"], ["0/2", "0/2"], ["0/2", "1/3"], ["0/2", None]])
def test_missing_and_repeated_shards_are_refused(ran, root, tmp_path, names):
    with pytest.raises(DataError, match=r"\d+ (missing|repeated)"):
        merge({DIAGNOSIS: prepare(DIAGNOSIS, root)}, list(map(ran, names)), tmp_path)


@pytest.mark.parametrize(
    ("other", "message"),
    [
        ({"options": {"seed": 5}}, "seed was 5"),
        ({"options": {"control": "blind"}}, "control was 'blind'"),
        ({"limit": 4}, "other items were selected"),
        ({"num_fewshot": 1}, "--num_fewshot was 1"),
        ({"gen_kwargs": {"max_gen_toks": 3}}, "differ in generation.max_gen_toks"),
        ({"model_args": {"pretrained": "other"}}, "differ in name"),
        ({"system_instruction": "Be brief."}, "differ in system_prompt"),
        ({"tasks": TASKS[:2]}, "holds other tasks"),
    ],
)
def test_shards_from_other_settings_are_refused(ran, root, tmp_path, other, message):
    with pytest.raises(DataError, match=message):
        merge({DIAGNOSIS: prepare(DIAGNOSIS, root)}, [ran("0/2"), ran("1/2", **other)], tmp_path)


def test_a_shard_from_before_an_image_changed_is_refused(ran, root, tmp_path):
    first = ran("0/2")
    Image.new("L", (64, 64), 9).save(first.tasks[DIAGNOSIS].items[0].images[0].files[0])
    with pytest.raises(DataError, match="1 of its items had other files"):
        merge({DIAGNOSIS: prepare(DIAGNOSIS, root)}, [first, ran("1/2")], tmp_path)


def test_shards_of_two_commits_of_a_model_are_refused(ran, root, tmp_path):
    whole, shards = {DIAGNOSIS: prepare(DIAGNOSIS, root)}, [ran("0/2"), ran("1/2")]

    def at(*commits):
        return [
            s.from_harness(s.origin, s.tasks, {"model_name": "m", "config": {"model_sha": c}})
            for s, c in zip(shards, commits, strict=True)
        ]

    assert merge(whole, at("abc", ""), tmp_path).tasks.keys() == {DIAGNOSIS}
    with pytest.raises(DataError, match="abc against def"):
        merge(whole, at("abc", "def"), tmp_path)
