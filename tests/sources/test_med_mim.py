import pytest

from medtasks.core.errors import DataError
from medtasks.sources import med_mim
from medtasks.sources.med_mim import image_name, locator
from tests.support.vqa import EYES, mim_row, write_mim


def weeks(*names):
    return [f"ct1_LUMIERE_images_tumor1200px_256x256/Patient-007/slice_9/week_{name}.png" for name in names]


def test_options_may_have_trailing_spaces_blank_lines_and_gaps(tmp_path):
    rows = [
        mim_row("Which?  \r\nA: a mass.  \r\nB: fluid: much\n\nD: none\n", "B: fluid: much "),
        mim_row("Why?", "A cyst."),
    ]
    closed, open_ = med_mim.read(write_mim(tmp_path, "odir", rows), "odir")
    assert closed.options == {"A": "a mass.", "B": "fluid: much", "D": "none"}
    assert (closed.question, closed.letter, closed.answer) == ("<image><image>Which?", "B", "fluid: much")
    assert (open_.options, open_.letter, open_.answer) == ({}, None, "A cyst.")
    assert not closed.contradicts_itself


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (mim_row(marks=3), "3 <image> marks for 2 images"),
        (mim_row("Which?\nA: <image>\nB: right"), "3 <image> marks for 2 images"),
        (mim_row(images=weeks("040", "009")), r"out of order \(week_040, week_009\)"),
        (mim_row(images=weeks("000-2", "000-1")), "out of order"),
        (mim_row(answer="C: both"), "not one of A, B"),
        (mim_row("Which?\nA: left\nA: right\nB: both"), "its own letter"),
        (mim_row("Which? A: left B: right"), "no lines such as"),
        (mim_row(images=[EYES[0], "synpic1.jpg"]), "different sources"),
        (mim_row(images=["../../etc/9_left.jpg"]), "is not named as an image"),
        (mim_row() | {"conversation": mim_row()["conversation"][::-1]}, "not a user's turn"),
        ({"id": 1}, "images: Field required"),
    ],
)
def test_a_faulty_row_is_named(tmp_path, row, message):
    with pytest.raises(DataError, match=rf"Temporal.json, row 1 .*{message}"):
        med_mim.read(write_mim(tmp_path, "temporal", [mim_row(), row]), "temporal")


def test_visits_are_ordered_as_numbers_and_only_in_temporal_rows(tmp_path):
    write_mim(tmp_path, "temporal", [mim_row(images=weeks("9", "9-1", "10"))])
    folder = write_mim(tmp_path, "coreference", [mim_row(images=weeks("040", "009"))])
    assert [image.visit for image in med_mim.read(folder, "temporal")[0].images] == [(9, 0), (9, 1), (10, 0)]
    assert [image.visit for image in med_mim.read(folder, "coreference")[0].images] == [(40, 0), (9, 0)]


EMBED = "cohort_2/62381619/1.2.8/1.2.9/1.2.826.4"
LUMIERE = "flair_LUMIERE_images_tumor1200px_256x256/Patient-008/slice_175/week_085-1.png"
MIMIC = "p17/p17950066/s59393382/2f2da075-115e38d3"


@pytest.mark.parametrize(
    ("name", "source", "patient", "on_disk"),
    [
        (f"{EMBED}.png", "embed", "62381619", f"{EMBED}.png"),
        (f"{EMBED}.png", "embed", "62381619", f"images/{EMBED}.dcm"),
        (LUMIERE, "lumiere", "008", f"unzipped/{LUMIERE}"),
        (f"{MIMIC}.png", "mimic_cxr", "17950066", f"files/{MIMIC}.jpg"),
        ("Training Images/12_left.jpg", "odir", "12", "ODIR-5K/ODIR-5K/Training Images/12_left.jpg"),
        ("Training Images\\12_right.jpg", "odir", "12", "ODIR-5K_Training_Dataset/12_right.jpg"),
        ("synpic676.jpg", "vqa_rad", "synpic676", "VQA_RAD Image Folder/synpic676.jpg"),
    ],
)
def test_a_name_gives_its_source_patient_and_file(tmp_path, name, source, patient, on_disk):
    path = tmp_path / on_disk
    path.parent.mkdir(parents=True)
    path.touch()
    image = image_name(name, "row 0")
    assert (image.source, image.patient) == (source, patient)
    assert locator(source, tmp_path)(image.text, "row 0") == path


def test_an_absent_cohort_gives_the_path_where_the_image_belongs(tmp_path):
    assert locator("embed", tmp_path)(f"{EMBED}.png", "row 0") == tmp_path / f"{EMBED}.png"
