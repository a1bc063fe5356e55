import shutil

import pytest

from medtasks.core.errors import DataError, MissingSourceError, OptionError
from medtasks.media import render
from tests.support.running import answered, prepare

TASK = "motor_diagnosis_chestxray14"


@pytest.fixture
def root(sample):
    return sample("nih_chestxray14")


@pytest.fixture
def copy(root, tmp_path):
    shutil.copytree(root / "nih_chestxray14", tmp_path / "dätä root/nih_chestxray14")
    return tmp_path / "dätä root"


def identities(prepared):
    return [(item.id, item.fingerprint) for item in prepared.items]


@pytest.mark.parametrize("options", [{"seed": 5}, {"shots": 2}, *({"control": c} for c in ("blind", "swap", "rotate"))])
def test_items_depend_on_the_data_alone(root, copy, options):
    assert identities(prepare(TASK, copy, **options)) == identities(prepare(TASK, root))


def test_a_changed_image_changes_the_fingerprint(root, copy):
    first, second, *_ = prepare(TASK, copy).items
    shutil.copyfile(second.images[0].files[0], first.images[0].files[0])
    assert prepare(TASK, copy).setup.fingerprint != prepare(TASK, root).setup.fingerprint


def test_a_limit_takes_a_prefix_and_is_stamped(root):
    whole = prepare(TASK, root)
    assert whole.setup.stamps == ("sample",)
    assert prepare(TASK, root, limit=3).items == whole.items[:3]
    assert len(prepare(TASK, root, limit=0.26).items) == -(-len(whole.items) * 26 // 100)
    assert prepare(TASK, root, limit=3).setup.stamps == ("limited", "sample")
    with pytest.raises(OptionError, match="--limit 0"):
        prepare(TASK, root, limit=0)


def test_missing_and_truncated_images_are_all_named_or_skipped(copy):
    items = prepare(TASK, copy).items
    gone, cut = (item.images[0].files[0] for item in items[-2:])
    gone.unlink()
    cut.write_bytes(cut.read_bytes()[:-200])
    with pytest.raises(DataError, match=f"(?s)2 of its items.*{gone.name}.*{cut.name}.*skip_missing=true"):
        prepare(TASK, copy)
    assert len(prepare(TASK, copy, limit=4).items) == 4
    partial = prepare(TASK, copy, skip_missing=True)
    assert partial.items == items[:-2]
    assert "partial" in partial.setup.stamps
    assert partial.setup.skipped == (items[-2].id, items[-1].id)


def test_a_faulty_example_stops_the_run_too(copy):
    example = prepare(TASK, copy, limit=1, shots=1).items[0].examples[0]
    example.images[0].files[0].unlink()
    with pytest.raises(DataError, match=example.images[0].files[0].name):
        prepare(TASK, copy, limit=1, shots=1)
    assert prepare(TASK, copy, limit=1, shots=1, skip_missing=True).items[0].examples[0].id != example.id


def test_examples_come_from_training_patients_and_follow_the_seed(root):
    runs = [prepare(TASK, root, shots=2, seed=seed).items for seed in (1, 1, 2)]
    assert runs[0] == runs[1] != runs[2]
    shown = {example.patient for item in runs[0] for example in item.examples}
    assert shown <= {item.patient for item in prepare(TASK, root, split="train").items}
    assert shown.isdisjoint(item.patient for item in runs[0])
    assert all(item.full_prompt.count("<image>") == len(item.all_images) == 3 for item in runs[0])
    with pytest.raises(OptionError, match=r"Pass --num_fewshot \d+"):
        prepare(TASK, root, shots=1000)


def test_the_blind_control_shows_only_blank_images(root):
    prepared = prepare(TASK, root, limit=2, shots=1, control="blind")
    assert [len(render(ref).getcolors()) for item in prepared.items for ref in item.all_images] == [1] * 4
    assert "control" in prepared.setup.stamps


def test_the_swap_control_shows_another_patient_whatever_the_limit(root):
    owner = {item.images: item.patient for item in prepare(TASK, root).items}
    swapped = prepare(TASK, root, control="swap").items
    assert all(owner[item.images] != item.patient for item in swapped)
    assert prepare(TASK, root, limit=2, control="swap").items == swapped[:2]


def test_a_missing_source_says_where_to_get_it_and_how_to_try_the_sample(tmp_path):
    with pytest.raises(
        MissingSourceError, match=r"(?s)nih_chestxray14/.*medtasks data fetch nih_chestxray14.*medtasks data sample"
    ):
        prepare(TASK, tmp_path)


def test_a_shard_is_never_scored_alone(root):
    with pytest.raises(OptionError, match="shard 0/2"):
        _ = answered(prepare(TASK, root, shard="0/2"), lambda item: item.target).scored
