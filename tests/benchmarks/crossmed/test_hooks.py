import re
from collections import Counter
from dataclasses import replace

import nibabel
import numpy as np
import pytest
from PIL import Image

from medtasks.core.errors import DataError, MedtasksError, MissingSourceError, OptionError
from medtasks.media import render, rle
from medtasks.protocol.catalog import open_task, select
from tests.support.crossmed import CHEXPERT, GRADE, MOSMED, POOLS, SIIM, SOURCES, TARGETS, TUMOUR, part_of, triplet_of
from tests.support.models import oracle
from tests.support.running import answered, evaluate, prepare

BRAIN = (117, 99)  # the sample's slices


@pytest.fixture(scope="module")
def root(sample):
    return sample(*SOURCES)


@pytest.fixture(scope="module")
def plain(root):
    return prepare("crossmed_zero_shot", root)


def pipeline(condition, root, split="test", **options):
    [spec] = select([f"crossmed_{condition}"]).tasks.values()
    return open_task(spec, {"data_dir": str(root), **options}, split)


def true_mask(item, shape):
    return rle.decode(item.images[0].parameters["masks"]["ABCD".index(item.target)], "the test", shape)


@pytest.mark.parametrize("condition", POOLS)
def test_pools_obey_their_condition_and_hold_no_test_patient(root, condition):
    task = pipeline(condition, root)
    tested = {case.patient for case in task.cases.values()}
    training = list(task.hooks.cases("train"))
    for target, case in {case.record.triplet.name: case for case in task.cases.values()}.items():
        trained = [other for other in training if other.record.target.name == target]
        for pool in (trained, task.hooks.support(case) if training else []):
            assert {other.record.triplet.name for other in pool} == POOLS[condition][target]
            assert tested.isdisjoint(other.patient for other in pool)


@pytest.mark.parametrize("source", ["chexpert", "nih_chestxray14"])
def test_the_validation_split_comes_out_of_version_1_s_training_patients(sample, source):
    def patients(split, **options):
        cases = pipeline("in_domain", sample(*SOURCES, source), split, xray_source=source, **options).cases.values()
        assert {case.record.triplet.name for case in cases} == TARGETS.keys()
        return {case.patient for case in cases}

    train, val, test = map(patients, ("train", "val", "test"))
    assert len(train | val | test) == len(train) + len(val) + len(test)
    assert test == patients("test", item_version=1)
    assert sum(patient.startswith("brats2020/") for patient in val) == 2  # one of each grade's ten
    with pytest.raises(OptionError, match="has no val split"):
        patients("val", item_version=1)


def test_a_validation_set_obeys_the_condition_and_ignores_the_fraction(root):
    cases = pipeline("zero_overlap", root, "val").cases
    for target, pool in POOLS["zero_overlap"].items():
        assert {c.record.triplet.name for c in cases.values() if c.record.target.name == target} == pool
    assert cases.keys() == pipeline("zero_overlap", root, "val", fraction=0.1).cases.keys()


@pytest.mark.slow
def test_version_2_changes_only_the_mask_items(root, plain):
    for old, new in zip(prepare("crossmed_zero_shot", root, 16, item_version=1).items, plain.items, strict=False):
        assert (old.id, old.target) == (new.id, new.target)
        assert (old.fingerprint == new.fingerprint) == (new.gold.region is None)
        if new.gold.region is None:
            assert render(old.images[0]).tobytes() == render(new.images[0]).tobytes()


@pytest.mark.slow
def test_wrong_masks_are_other_training_patients_of_the_same_class(root, plain):
    trained = prepare("crossmed_related", root, split="train", target=GRADE).items
    lent = [item for item in prepare("crossmed_in_domain", root, split="train", target=GRADE).items if item.gold.region]
    owners = [(i.patient, i.gold.region, true_mask(i, BRAIN)) for i in lent if triplet_of(i.meta) == TUMOUR]
    borrowing = 0
    for item in (*(item for item in plain.items if triplet_of(item.meta) == TUMOUR), *trained):
        truth = true_mask(item, BRAIN)
        masks = [rle.decode(code, "the test", BRAIN) for code in item.images[0].parameters["masks"]]
        if len({mask.sum() for mask in masks}) == 1:
            continue  # moved copies, for want of lenders
        borrowing += 1
        others = [mask for patient, region, mask in owners if patient != item.patient and region == item.gold.region]
        for mask in (mask for mask in masks if not np.array_equal(mask, truth)):
            assert 0.5 <= mask.sum() / truth.sum() <= 2
            sources = (source for other in others for source in (other, other[:, ::-1]))
            assert any(not (mask & ~source).any() and mask.sum() >= 0.9 * source.sum() for source in sources)
    assert borrowing > 48


def test_a_lender_s_damaged_labels_stop_the_run_and_are_named(root, tmp_path):
    task = pipeline("related", part_of(root, tmp_path, "brats2020"), target=TUMOUR)
    for seg in set(tmp_path.rglob("*_seg.nii.gz")) - {path for case in task.cases.values() for path in case.files}:
        seg.write_text("damaged")
    with pytest.raises(DataError, match=r"_seg\.nii\.gz"):
        task.prepare(task.first(1), shots=0)


@pytest.mark.parametrize("version", [1, 2])
def test_masks_only_keeps_the_outlines_and_nothing_of_the_image(root, version):
    options = {"limit": 10, "shots": 0, "item_version": version}
    shown, bare = (prepare("crossmed_related", root, control=each, **options).items for each in ("none", "masks_only"))
    assert {bool(item.gold.region) for item in shown} == {True, False}
    for item, control in zip(shown, bare, strict=True):
        assert (item.prompt, item.gold, item.fingerprint) == (control.prompt, control.gold, control.fingerprint)
        [ref] = control.images
        assert not ref.files
        assert ref.parameters.get("masks") == item.images[0].parameters.get("masks")
        if version == 2 and item.gold.region:
            red = [(np.asarray(render(each)) == (255, 0, 0)).all(axis=2) for each in (ref, item.images[0])]
            assert red[0].any()
            assert np.array_equal(*red)


@pytest.mark.slow
def test_a_target_s_items_share_sixteen_sets_of_examples_and_in_version_1_none(root):
    def sets(**options):
        items = prepare("crossmed_related", root, target=TUMOUR, **options).items
        return len({tuple((each.id, each.answer) for each in item.examples) for item in items})

    assert 8 < sets() <= 16 < 40 < sets(item_version=1)


@pytest.mark.slow
def test_items_have_their_source_s_names_and_attributes(plain):
    for item in plain.items:
        assert item.source_id.lower() in str(item.images[0].files[0]).lower()
        assert [item.attributes[key] for key in ("modality", "organ", "kind")] == item.meta["triplet"]
    assert all("sex" in item.attributes for item in plain.items if triplet_of(item.meta) == CHEXPERT)


def test_examples_come_evenly_from_the_pool_s_triplets(root):
    task = pipeline("in_domain", root)
    counts = Counter(case.record.triplet for case in task.hooks.support(next(iter(task.cases.values()))))
    assert len(counts) == 5
    assert len(set(counts.values())) == 1


def test_compared_conditions_train_on_equally_many(root):
    related, unrelated, zero_overlap = (
        Counter(case.record.target for case in pipeline(condition, root, "train").cases.values())
        for condition in ("related", "unrelated", "zero_overlap")
    )
    assert related == unrelated == zero_overlap
    assert len(related) == 5


def test_fractions_are_nested_and_seeded(root):
    def ids(**options):
        return set(pipeline("leave_one_out", root, "train", target=SIIM, **options).cases)

    tenth, half, whole = ids(fraction=0.1), ids(fraction=0.5), ids()
    assert tenth < half < whole
    assert (len(tenth), len(half)) == (round(len(whole) / 10), round(len(whole) / 2))
    assert ids(fraction=0.1) == tenth != ids(fraction=0.1, seed=1)


@pytest.mark.slow
def test_a_target_s_items_are_its_part_of_the_whole_under_any_condition(root, plain):
    items = prepare("crossmed_related", root, target=f"{SIIM}+{CHEXPERT}", shots=1, fraction=0.1).items
    assert all(len(item.all_images) == 2 for item in items)
    part = [item for item in plain.items if triplet_of(item.meta) in (SIIM, CHEXPERT)]
    assert [replace(item, examples=()) for item in items] == part


@pytest.mark.parametrize("target", TARGETS)
def test_answers_are_balanced_and_prompts_name_the_triplet(plain, target):
    items = [item for item in plain.items if triplet_of(item.meta) == target]
    letters, labels = Counter(item.target for item in items), Counter(item.meta["label"] for item in items)
    assert max(letters.values()) - min(letters.values()) <= 1
    if target == TUMOUR:  # the sample's low-grade tumours do not enhance, so their core is asked for
        assert labels == {"whole tumour": 16, "tumour core": 24, "enhancing tumour": 8}
    else:
        assert max(labels.values()) - min(labels.values()) <= 1
    assert {item.target for item in items} == set("AB" if target == GRADE else "ABCD")
    assert all(element in item.prompt for item in items for element in TARGETS[target])
    assert len({item.prompt[:14] for item in items}) > 1


def test_the_result_says_how_the_model_learnt(root):
    def said(task="crossmed_related", **options):
        setup = prepare(task, root, limit=1, target=SIIM, **options).setup
        return setup.shots, setup.facts["learning"], sum("one and the same test" in note for note in setup.notes)

    assert said() == (2, "in-context", 0)
    assert said(shots=0) == said("crossmed_zero_shot", shots=3) == (0, "zero-shot", 1)
    assert said(shots=0, regime="finetuned") == (0, "undeclared", 0)


def test_rotating_moves_the_true_mask_with_its_letter(root, plain):
    before = {item.id: item for item in plain.items}
    for item in prepare("crossmed_zero_shot", root, limit=2, target=SIIM, control="rotate").items:
        assert item.target != before[item.id].target
        assert np.array_equal(true_mask(item, rle.SHAPE), true_mask(before[item.id], rle.SHAPE))


def test_brain_masks_are_the_release_s_labels(root, plain):
    values = {"whole tumour": [1, 2, 4], "tumour core": [1, 4], "enhancing tumour": [4]}
    items = [item for item in plain.items if triplet_of(item.meta) == TUMOUR]
    for item in items:
        [seg] = (root / "brats2020").rglob(f"{item.patient.partition('/')[2]}_seg.nii.gz")
        plane = np.asarray(nibabel.load(seg).dataobj)[:, :, item.images[0].parameters["index"]].T  # stored LPS
        assert np.array_equal(true_mask(item, plane.shape), np.isin(plane, values[item.gold.region]))
    assert {item.gold.region for item in items} == values.keys()
    assert {item.patient for item in items} == {i.patient for i in plain.items if triplet_of(i.meta) == GRADE}


def test_ct_grades_are_their_folders(plain):
    texts = ["No involvement", "Under 25%", "25% to 50%", "Over 50%", "Over 50%"]
    for item in (item for item in plain.items if triplet_of(item.meta) == MOSMED):
        assert item.gold.choice.text == texts[int(item.images[0].files[0].parent.name[-1])]


@pytest.mark.parametrize("given", ["X-ray/chest/segmentation", " XRAY_chest_segmentation", TARGETS[SIIM], [SIIM, SIIM]])
def test_a_target_may_be_written_in_several_ways(root, given):
    assert pipeline("related", root, target=given).hooks.options.target == (SIIM,)


@pytest.mark.parametrize("options", [{"target": "xray"}, {"target": []}, {"fraction": 0}, {"fraction": 10}])
def test_bad_options_are_named(root, options):
    with pytest.raises(OptionError, match=next(iter(options))):
        pipeline("related", root, **options)


def test_with_no_source_all_four_are_described(tmp_path):
    with pytest.raises(MissingSourceError, match=r"(?s)chexpert/.*siim_acr/.*brats2020/.*mosmed/.*data sample"):
        prepare("crossmed_related", tmp_path, target=SIIM)


@pytest.mark.parametrize("options", [{}, {"target": CHEXPERT, "skip_missing": True, "limit": 1}])
def test_with_some_sources_the_message_offers_targets_that_run(root, tmp_path, options):
    part_of(root, tmp_path, "chexpert", "mosmed")
    with pytest.raises(MedtasksError, match="siim_acr/") as caught:
        prepare("crossmed_related", tmp_path, **options)
    with_examples, without = re.findall(r"target=(\S+)", str(caught.value))
    assert (with_examples, without) == (MOSMED, f"{CHEXPERT}+{MOSMED}")
    assert prepare("crossmed_related", tmp_path, limit=1, target=with_examples).items[0].examples
    assert prepare("crossmed_related", tmp_path, limit=1, target=without, shots=0).items


def test_a_training_set_that_cannot_be_matched_in_size_says_so(root, tmp_path):
    setup = prepare("crossmed_related", part_of(root, tmp_path, "chexpert"), 1, split="train", target=SIIM).setup
    assert any("may be larger" in note for note in setup.notes)


def test_the_stand_in_is_recorded_and_never_a_fallback(sample, tmp_path):
    part_of(sample("nih_chestxray14"), tmp_path, "nih_chestxray14")
    with pytest.raises(MissingSourceError, match="xray_source=nih_chestxray14"):
        prepare("crossmed_zero_shot", tmp_path, target=CHEXPERT)
    setup = prepare("crossmed_zero_shot", tmp_path, target=CHEXPERT, xray_source="nih_chestxray14").setup
    assert list(setup.sources) == [setup.options["xray_source"]] == ["nih_chestxray14"]
    assert any("stands in" in note for note in setup.notes)


@pytest.mark.parametrize(("shape", "fault"), [(None, "marks no tumour"), ((4, 4, 4), "has the shape")])
def test_a_bad_brain_mask_is_named_before_inference(root, plain, tmp_path, shape, fault):
    patient = next(item.patient for item in plain.items if triplet_of(item.meta) == TUMOUR).partition("/")[2]
    [seg] = part_of(root, tmp_path, "brats2020").rglob(f"{patient}_seg.nii.gz")
    old = nibabel.load(seg)
    nibabel.save(nibabel.Nifti1Image(np.zeros(shape or old.shape, np.uint8), old.affine), seg)
    with pytest.raises(DataError, match=f"{seg.name} {fault}"):
        prepare("crossmed_zero_shot", tmp_path, target=GRADE)


def test_a_radiograph_of_another_size_than_its_mask_is_named(root, plain, tmp_path):
    from medtasks.sources.samples.chest import _write_dicom

    name = next(item.images[0].files[0].name for item in plain.items if triplet_of(item.meta) == SIIM)
    _write_dicom(next(part_of(root, tmp_path, "siim_acr").rglob(name)), Image.new("L", (512, 512)))
    with pytest.raises(DataError, match=f"{name} is 512×512.*train-rle.csv"):
        prepare("crossmed_zero_shot", tmp_path, target=SIIM)


def test_a_limit_opens_no_other_image_and_no_other_labels_than_training_patients(root, tmp_path):
    task = pipeline("in_domain", part_of(root, tmp_path, *SOURCES))
    needed = {path for id_ in task.first(8) for path in task.cases[id_].files}
    needed |= {path for case in task.hooks.cases("train") for path in case.files if "_seg" in path.name}
    for path in {path for kind in ("*.gz", "*.dcm", "*.jpg") for path in tmp_path.rglob(kind)} - needed:
        path.write_text("damaged")
    assert all(render(item.images[0]) for item in prepare("crossmed_zero_shot", tmp_path, limit=8).items)


def test_targets_reach_the_ceiling_and_silence_earns_nothing(plain):
    best, silent = (answered(plain, reply).scored for reply in (lambda item: item.target, lambda item: ""))
    assert best.values == best.scorer.ceiling(best.golds)
    assert (best.values["top1_acc"], best.values["ciou"], best.values["iou"]) == (100, 1, 1)
    assert set(silent.values.values()) == {0}
    assert silent.counts["unparsed"] == len(plain.items)


@pytest.mark.slow
def test_all_conditions_on_the_releases_layouts(laid_out):
    model = oracle()
    results = evaluate(model, ["crossmed"], laid_out)
    tests = set()
    for condition, pools in POOLS.items():
        scores = results["results"][f"crossmed_{condition}"]
        assert (scores["top1_acc,none"], scores["ciou,none"], scores["iou,none"]) == (100, 1, 1)
        docs = [row["doc"] for row in results["samples"][f"crossmed_{condition}"]]
        tests.add(tuple((doc["id"], doc["prompt"], doc["target"], doc["fingerprint"]) for doc in docs))
        patients = {doc["patient"] for doc in docs}
        for doc in docs:
            assert len(doc["examples"]) == (0 if condition == "zero_shot" else 2)
            for example in doc["examples"]:
                assert triplet_of(example["meta"]) in pools[triplet_of(doc["meta"])]
                assert example["patient"] not in patients
    assert len(tests) == 1
    assert all(text.count("<image>") == len(extra["visual"]) for text, _, extra in model.seen)


@pytest.mark.slow
def test_siim_s_true_masks_are_those_that_were_encoded(laid_out):
    tested = prepare("crossmed_zero_shot", laid_out, target=SIIM).items
    trained = prepare("crossmed_in_domain", laid_out, split="train", target=SIIM).items
    items = [*tested, *trained]
    items += prepare("crossmed_in_domain", laid_out, split="val", target=SIIM).items
    items = [item for item in items if triplet_of(item.meta) == SIIM]
    assert len(items) == 12
    for item in items:
        with Image.open(laid_out / "_truth" / f"{item.patient}.png") as truth:
            assert np.array_equal(true_mask(item, rle.SHAPE), np.asarray(truth) > 0)
