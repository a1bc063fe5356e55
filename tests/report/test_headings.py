"""A part never bears the whole's name, nor yes-or-no answers that of a plain AUROC."""

import pytest

import medtasks


def perfect(task, **options):
    items = medtasks.load_task(task, **options).items(limit=8)
    return medtasks.score(task, items[["id"]].assign(reply=items["target"]), limit=8, **options)


@pytest.mark.parametrize(
    ("task", "source", "options", "heading"),
    [
        ("multimed_vqa", "vqa_rad", {}, "Medical VQA, VQA-RAD only: "),
        ("multimed_breast_cancer", "medmnist", {"split": "val"}, ", validation: "),
        (
            "crossmed_zero_shot",
            "chexpert",
            {"target": "xray_chest_classification"},
            ", xray_chest_classification only: ",
        ),
    ],
)
def test_the_heading_names_the_part(sample, tmp_path, task, source, options, heading):
    (tmp_path / source).symlink_to(sample(source) / source)
    header = medtasks.table(perfect(task, data_dir=tmp_path, **options)).splitlines()[0]
    assert heading in header.replace("\\", "")


def test_motor_s_names_and_probabilities_have_a_column_each(sample):
    task, root = "motor_diagnosis_chestxray14", sample("nih_chestxray14")
    names = perfect(task, data_dir=root)
    rows = names.items().set_index("id").filter(like="score_") * 0.8 + 0.1
    graded = medtasks.score(task, rows, limit=8, data_dir=root, name="graded")
    header = medtasks.table([names, graded]).splitlines()[0]
    assert (header.count(": AUROC of yes/no answers"), header.count(": AUROC")) == (1, 2)
