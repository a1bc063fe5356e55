"""Each release as it is downloaded: its layout, its official count, its validation split and its attributes."""

import re
import shutil

import pytest

from medtasks.core.errors import DataError, OptionError
from medtasks.protocol.catalog import catalog
from medtasks.sources.root import SAMPLE_MARK
from tests.support.running import command, prepare

STANFORD = "chexpertchestxrays-u20210408/CheXpert-v1.0 batch"
PHYSIONET = "physionet.org/files"
# A task, its source, where the download has each of the sample's files, and the other files that come with it.
LAYOUTS = {
    "CheXpert from Stanford": (
        "motor_diagnosis_chexpert",
        "chexpert",
        {
            "train/(?=patient0000)": f"{STANFORD} 2 (train 1)/",
            "train/(?=patient0001)": f"{STANFORD} 3 (train 2)/CheXpert-v1.0 batch 3 (train 2)/",
            "train/": f"{STANFORD} 4 (train 3)/",
            "": f"{STANFORD} 1 (validate & csv)/",
        },
        ["chexpertchestxrays-u20210408/train_cheXbert.csv", "chexpertchestxrays-u20210408/train_visualCheXbert.csv"],
    ),
    "ChestX-ray14 from Kaggle": (
        "motor_diagnosis_chestxray14",
        "nih_chestxray14",
        {"images/(?=0000000)": "images_001/images/", "images/": "images_002/images/", ".*_v2020": "Data_Entry_2017"},
        ["BBox_List_2017.csv", "README_CHESTXRAY.pdf"],
    ),
    "MIMIC-CXR by wget": (
        "motor_report_mimic_cxr",
        "mimic_cxr",
        {r"(?=.*\.txt)": f"{PHYSIONET}/mimic-cxr/2.1.0/", "": f"{PHYSIONET}/mimic-cxr-jpg/2.1.0/"},
        [f"{PHYSIONET}/mimic-cxr-jpg/2.1.0/{name}" for name in ("mimic-cxr-2.0.0-negbio.csv.gz", "files/index.html")],
    ),
    "Open-i's two archives": (
        "multimed_clinical",
        "iu_xray",
        {"ecgen": "NLMCXR_reports/ecgen", "annotation.json|images/.*": ""},
        ["NLMCXR_png/Thumbs.db"],
    ),
    "EMBED with both formats": (
        "med_mim_reasoning",
        "embed",
        {"": "embed-dataset-open/png_images/"},
        ["embed-dataset-open/images/cohort_1/90000001/1.2.0/1.3.0/1.4.0.dcm", "embed-dataset-open/tables/a.csv"],
    ),
    "ODIR from Kaggle": (
        "med_mim_odir",
        "odir",
        {"": "ODIR-5K/ODIR-5K/"},
        ["full_df.csv", "preprocessed_images/0_left.jpg", "ODIR-5K/ODIR-5K/Testing Images/937_left.jpg"],
    ),
    "Med-MIM's repository": ("med_mim_temporal", "med_mim", {"": "Med-MIM-main/"}, ["Med-MIM-main/README.md"]),
    "GEMeX's repository": (
        "gemex_single",
        "gemex",
        {"(?=.*jsonl)": "GEMeX-Project/data-v1-subset/test/", "": "GEMeX-Project/data-v1-subset/"},
        ["GEMeX-Project/llava-med/llava/train/train.py"],
    ),
    "VQA-RAD from OSF": (
        "multimed_vqa_rad",
        "vqa_rad",
        {"": "osfstorage-archive/"},
        [f"osfstorage-archive/VQA_RAD Dataset Public.{suffix}" for suffix in ("xlsx", "xml")],
    ),
    "SLAKE from its authors": (
        "multimed_slake",
        "slake",
        {"": "Slake1.0/"},
        ["Slake1.0/imgs/xmlab0/question.json", "Slake1.0/imgs/xmlab0/mask.png", "Slake1.0/KG/en_disease.csv"],
    ),
    "SLAKE from the hub": ("multimed_slake", "slake", {"validate": "validation", "imgs": "imgs/imgs"}, ["mask.txt"]),
    "PathVQA from the hub": ("multimed_path_vqa", "path_vqa", {"": "snapshots/1685832/"}, ["refs/main"]),
    "MedMNIST's folder": ("multimed_breast_cancer", "medmnist", {}, ["pathmnist_224.npz"]),
    "Kermany's OCT from Kaggle": (
        "multimed_disease",
        "kermany_oct",
        {"": "OCT2017 /"},
        ["oct2017/OCT2017 /test/CNV/CNV-1-1.jpeg", "oct2017/__MACOSX/OCT2017 /._test"],
    ),
    "Brain Tumor MRI from Kaggle": ("multimed_brain_tumor", "brain_tumor_mri", {"": "archive/"}, []),
    "Bone age from Kaggle": (
        "multimed_bone_age",
        "rsna_bone_age",
        {"": "archive/"},
        ["archive/boneage-test-dataset.csv", "archive/boneage-test-dataset/boneage-test-dataset/4360.png"],
    ),
    "APTOS from Kaggle": (
        "multimed_retinopathy",
        "aptos2019",
        {},
        ["test.csv", "sample_submission.csv", "test_images/0005cfc8afb6.png"],
    ),
    "EEG by wget": (
        "multimed_motor_imagery",
        "eegmmidb",
        {"": f"{PHYSIONET}/eegmmidb/1.0.0/"},
        [f"{PHYSIONET}/eegmmidb/1.0.0/{name}" for name in ("RECORDS", "S001/S001R04.edf.event", "S001/S001R01.edf")],
    ),
    "CATH's domains": ("multimed_protein", "proteins", {r"(\w+)\.\w+$": r"dompdb/\1"}, ["README"]),
}


def copied(sample, root, task, source, moves=None, others=()):
    """Copy one source of the sample as if it were real data, and link the task's other sources."""
    sources = catalog().tasks[task].sources
    original = sample(*sources)
    for name in set(sources) - {source}:
        (root / name).symlink_to(original / name)
    for path in (original / source).rglob("*"):
        if path.is_file() and path.name != SAMPLE_MARK:
            name = path.relative_to(original / source).as_posix()
            pattern = next((pattern for pattern in moves or () if re.match(pattern, name)), None)
            if moved := name if pattern is None else re.sub(f"^(?:{pattern})", moves[pattern], name, count=1):
                (root / source / moved).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(path, root / source / moved)
    for name in others:
        (root / source / name).parent.mkdir(parents=True, exist_ok=True)
        (root / source / name).write_text("not for us")
    return original


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_download_gives_the_items_of_a_tidy_copy(sample, tmp_path, layout):
    task, *rest = LAYOUTS[layout]
    tidy = copied(sample, tmp_path, task, *rest)
    for split in ("test", "train") if task != "med_mim_odir" else ("test",):
        found, expected = (prepare(task, root, split=split).setup.fingerprint for root in (tmp_path, tidy))
        assert found == expected


def test_oia_odir_is_refused_with_the_address_of_odir_5k(sample, tmp_path):
    copied(sample, tmp_path, "med_mim_odir", "odir", {"Training Images": "OIA-ODIR/Training Set/Images"})
    with pytest.raises(DataError, match=r"ODIR-5K, which Med-MIM used.*grand-challenge"):
        prepare("med_mim_odir", tmp_path)


@pytest.mark.parametrize("name", ["pvqa/qas/test_vqa.pkl", "default/0.0.0/1685832/path-vqa-test.arrow"])
def test_path_vqa_in_another_format_gets_a_remedy_that_works(tmp_path, name):
    (tmp_path / "path_vqa" / name).parent.mkdir(parents=True)
    (tmp_path / "path_vqa" / name).touch()
    with pytest.raises(DataError, match="Move that folder away, then run `medtasks data fetch path_vqa`"):
        prepare("multimed_path_vqa", tmp_path)


@pytest.mark.parametrize(
    ("task", "source", "found", "official"),
    [
        ("motor_diagnosis_chestxray14", "nih_chestxray14", 28, "25,596"),
        ("multimed_findings", "nih_chestxray14", 28, "25,596"),
        ("motor_diagnosis_chexpert", "chexpert", 28, "234"),
        ("motor_diagnosis_mimic_cxr", "mimic_cxr", 26, "5,159"),
        ("motor_report_mimic_cxr", "mimic_cxr", 26, "5,159"),
        ("motor_report_iu_xray", "iu_xray", 16, "590"),
        ("multimed_clinical", "iu_xray", 64, "3,955"),
        ("multimed_vqa_rad", "vqa_rad", 16, "451"),
        ("multimed_slake", "slake", 9, "1,061"),
        ("multimed_path_vqa", "path_vqa", 8, "6,719"),
        ("multimed_breast_cancer", "medmnist", 12, "156"),
        ("multimed_disease", "kermany_oct", 12, "1,000 or 968"),
    ],
)
def test_a_short_copy_is_warned_of_with_both_counts(sample, tmp_path, capsys, task, source, found, official):
    def messages(root):
        return [w.message for w in prepare(task, root, limit=1).setup.warnings if w.kind == "unofficial_count"]

    assert messages(copied(sample, tmp_path, task, source)) == []
    [message] = messages(tmp_path)
    assert re.match(rf"This copy has {found} .*release has {official}\.", message)
    assert message in command(capsys, "data", "check", tmp_path, "--tasks", task).out


def test_a_whole_copy_is_not_warned_of(laid_out):
    warnings = prepare("multimed_breast_cancer", laid_out, limit=1).setup.warnings
    assert "unofficial_count" not in [warning.kind for warning in warnings]


@pytest.mark.parametrize(
    ("task", "count"),
    [
        ("motor_diagnosis_mimic_cxr", 5),
        ("motor_report_mimic_cxr", 5),
        ("motor_report_iu_xray", 2),
        ("multimed_breast_cancer", 12),
        ("multimed_disease", 4),
        ("multimed_slake", 9),
        ("multimed_path_vqa", 8),
        ("multimed_vqa", 17),
        ("multimed_ood_organ", 6),
    ],
)
def test_a_source_s_own_validation_split_is_apart_from_the_others(sample, task, count):
    root = sample(*catalog().tasks[task].sources)
    val, train, test = ([i.patient for i in prepare(task, root, split=s).items] for s in ("val", "train", "test"))
    assert len(val) == count
    assert set(val).isdisjoint([*train, *test])


def test_vqa_rad_has_no_validation_split(sample):
    with pytest.raises(OptionError, match="no val split"):
        prepare("multimed_vqa_rad", sample("vqa_rad"), split="val")


def test_real_radiographs_have_their_file_s_name_and_their_patient_s_attributes(laid_out):
    lines = (laid_out / "nih_chestxray14/Data_Entry_2017_v2020.csv").read_text().splitlines()[1:]
    rows = {name: {"sex": s, "age": int(a), "view": v} for name, _, _, _, a, s, v, *_ in (x.split(",") for x in lines)}
    for task in ("motor_diagnosis_chestxray14", "multimed_findings"):
        for item in prepare(task, laid_out, limit=5).items:
            assert (item.source_id, item.attributes) == (item.images[0].files[0].name, rows[item.source_id])
