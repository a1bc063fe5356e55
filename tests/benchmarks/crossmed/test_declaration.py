import json
import shutil

import pytest

import medtasks
from medtasks.cli.app import main
from medtasks.core.errors import MedtasksError
from tests.support.crossmed import CHEXPERT, GRADE, MOSMED, SIIM, SOURCES, TUMOUR
from tests.support.results import run_of
from tests.support.running import answered, prepare


@pytest.fixture(scope="module")
def root(sample):
    return sample(*SOURCES)


def exported(root, out, task, *options):
    arguments = ["--tasks", task, "--split", "train", "--out", str(out), "--metadata", f"data_dir={root}", *options]
    assert main(["export", *arguments]) == 0
    return out


@pytest.fixture(scope="module")
def related(root, tmp_path_factory):
    return exported(root, tmp_path_factory.mktemp("set"), "crossmed_related", f"target={GRADE}", "fraction=0.1")


def test_a_declared_set_settles_the_run(root, related):
    setup = prepare("crossmed_related", root, limit=1, trained_on=str(related)).setup
    assert (setup.shots, setup.facts["learning"], setup.options["regime"]) == (0, "trained", "finetuned")
    assert (setup.options["target"], setup.options["fraction"]) == ([GRADE], 0.1)
    assert setup.facts["training"][GRADE]["rows"] == len((related / "train.jsonl").read_text().splitlines())


def test_a_submission_keeps_the_declaration_without_its_path(root, related, tmp_path):
    task = answered(prepare("crossmed_related", root, limit=1, trained_on=str(related)), lambda item: "A")
    medtasks.submit(run_of(task), file := tmp_path / "s.json")
    assert str(related) not in file.read_text()
    facts = medtasks.verify(file, data_dir=root).tasks["crossmed_related"].setup.facts
    assert (facts["learning"], facts["training"]) == ("trained", task.setup.facts["training"])


def test_examples_beside_training_are_recorded_as_both(root, related):
    setup = prepare("crossmed_related", root, limit=1, shots=1, trained_on=str(related / "manifest.json")).setup
    assert setup.facts["learning"] == "trained and in-context"


@pytest.mark.parametrize(
    ("task", "options", "fault"),
    [
        ("crossmed_unrelated", {}, "for crossmed_related, not for crossmed_unrelated"),
        ("crossmed_zero_shot", {}, "not for crossmed_zero_shot"),
        ("crossmed_related", {"target": TUMOUR}, f"for the target {GRADE}, not {TUMOUR}"),
        ("crossmed_related", {"target": f"{GRADE}+{SIIM}"}, f"not {SIIM}"),
        ("crossmed_related", {"fraction": 1}, "with fraction=0.1, not 1"),
        ("crossmed_related", {"xray_source": "nih_chestxray14"}, "with xray_source=chexpert"),
    ],
)
def test_a_run_that_claims_something_else_is_refused(root, related, task, options, fault):
    with pytest.raises(MedtasksError, match=fault):
        prepare(task, root, trained_on=str(related), skip_missing=True, **options)


@pytest.mark.parametrize(
    ("change", "fault"),
    [
        ({"triplets": {TUMOUR: 1, MOSMED: 1}}, f"breaks the condition related: it holds {MOSMED}"),
        ({"target": SIIM}, f"breaks the condition related: it holds {TUMOUR}"),
        ({"patients": ["mosmed/study_0001"]}, "breaks the condition related: it holds mosmed"),
        ({"triplets": {}}, "does not list its triplets"),
        ({"options": {}}, "manifest.json"),
        ({"format": 2}, "format 2.*Upgrade"),
        ({"rows": "many"}, "not the manifest of a training set: rows"),
        ({"chat_file": "../train.jsonl"}, "chat_file"),
        ({"chat_sha256": "0"}, "train.jsonl has changed"),
    ],
)
def test_a_set_that_is_not_what_it_claims_is_refused(root, related, tmp_path, change, fault):
    shutil.copy(related / "train.jsonl", tmp_path)
    (tmp_path / "manifest.json").write_text(json.dumps(json.loads((related / "manifest.json").read_text()) | change))
    with pytest.raises(MedtasksError, match=fault):
        prepare("crossmed_related", root, trained_on=str(tmp_path))


def test_a_set_with_a_test_patient_is_refused(root, related, tmp_path):
    [item] = prepare("crossmed_zero_shot", root, limit=1, target=GRADE).items
    manifest = json.loads((related / "manifest.json").read_text())
    manifest["patients"].append(item.patient)
    (tmp_path / "manifest.json").write_text(json.dumps(manifest))
    with pytest.raises(MedtasksError, match=f"test patients.*{item.patient}"):
        prepare("crossmed_related", root, trained_on=str(tmp_path))


def test_targets_with_one_pool_may_share_a_model(root, tmp_path):
    exported(root, tmp_path, "crossmed_cross_task", f"target={GRADE}", "fraction=0.01")
    setup = prepare("crossmed_cross_task", root, 1, trained_on=str(tmp_path), target=[CHEXPERT, MOSMED]).setup
    assert list(setup.facts["training"]) == [CHEXPERT, MOSMED]
    with pytest.raises(MedtasksError, match=f"not {SIIM}"):
        prepare("crossmed_cross_task", root, 1, trained_on=str(tmp_path), target=SIIM)


def test_an_adapter_s_own_manifest_is_held_against_the_declaration(root, related, tmp_path, caplog):
    exported(root, tmp_path, "crossmed_related", f"target={SIIM}", "fraction=0.01")
    with pytest.raises(MedtasksError, match="tuned on another set"):
        prepare("crossmed_related", root, 1, trained_on=str(related), peft=str(tmp_path))
    assert prepare("crossmed_related", root, 1, trained_on=str(tmp_path), peft=str(tmp_path)).items
    assert "untrained" not in caplog.text
    prepare("crossmed_related", root, 1, shots=0, target=SIIM, peft=str(tmp_path))
    assert "will count as untrained" in caplog.text


def test_a_set_of_version_1_runs_on_that_version_s_items_only(root, related, tmp_path):
    exported(root, tmp_path, "crossmed_related", f"target={GRADE}", "fraction=0.02", "item_version=1")
    setup = prepare("crossmed_related", root, 1, trained_on=str(tmp_path), item_version=1).setup
    assert (setup.task.version, setup.facts["learning"]) == (1, "trained")
    with pytest.raises(MedtasksError, match="Pass item_version=1"):
        prepare("crossmed_related", root, 1, trained_on=str(tmp_path))
    with pytest.raises(MedtasksError, match="Pass item_version=2"):
        prepare("crossmed_related", root, 1, trained_on=str(related), item_version=1)


def test_a_set_also_serves_its_task_s_likelihood_variant(root, related):
    assert prepare("crossmed_related_ll", root, limit=1, trained_on=str(related)).setup.facts["learning"] == "trained"
