import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from medtasks.core.errors import DataError
from medtasks.sources import mimic_cxr
from medtasks.sources.mimic_cxr import first_release_sections, sections
from medtasks.sources.radiographs import CHEXPERT_LABELS
from medtasks.sources.studies import Study

IMAGE = "p10/p10000032/s50414267/a-1.jpg"
SPLIT = "dicom_id,study_id,subject_id,split\na-1,50414267,10000032,test\nb,5,11,validate\n"


def write(path, text=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


@pytest.mark.parametrize("tree", ["", "files", "images", "physionet.org/files/mimic-cxr-jpg/2.1.0/files"])
@pytest.mark.parametrize("name", [IMAGE, f"files/{IMAGE}", IMAGE.replace(".jpg", ".png").replace("/", "\\")])
def test_an_image_is_found_with_no_table(tmp_path, tree, name):
    path = write(tmp_path / tree / IMAGE)
    assert mimic_cxr.Files(tmp_path).image(name, "here") == path
    assert mimic_cxr.patient(name, "here") == "10000032"


@pytest.mark.parametrize("name", [f"../{IMAGE}", f"/{IMAGE}", "p10/p1/s1/../../a.jpg", "a.jpg", ""])
def test_other_paths_are_refused(tmp_path, name):
    with pytest.raises(DataError, match=r"here: .* is not a path such as"):
        mimic_cxr.Files(tmp_path).image(name, "here")


def test_reports_may_lie_under_another_root(tmp_path):
    write(tmp_path / "jpg/mimic-cxr-2.0.0-split.csv", SPLIT)
    image = write(tmp_path / "jpg/files" / IMAGE)
    with pytest.raises(DataError, match="separate download"):
        mimic_cxr.read_physionet(tmp_path, "test", "findings")
    write(tmp_path / "a-reports/files/p10/p10000032/s50414267.txt", " FINDINGS: Clear\n lungs.\n IMPRESSION: Fine.")
    for section, text in [("findings", "Clear lungs."), ("impression", "Fine."), ("both", "Clear lungs. Fine.")]:
        assert mimic_cxr.read_physionet(tmp_path, "test", section) == [Study("a-1", "10000032", (image,), text)]


def test_r2gens_annotation(tmp_path):
    row = {"id": "a-1", "study_id": 50414267, "subject_id": 10000032, "report": "No\n edema.", "image_path": [IMAGE]}
    image = write(tmp_path / "images" / IMAGE)
    annotation = write(tmp_path / "annotation.json", json.dumps({"test": [row]}))
    assert mimic_cxr.read_annotation(tmp_path, annotation, "test") == [Study("a-1", "10000032", (image,), "No edema.")]


def test_labels_are_read_by_their_names(tmp_path):
    table = f"subject_id,study_id,{','.join(sorted(CHEXPERT_LABELS))}\n1,7,1.0,-1.0,0.0{',' * 11}\n"
    write(tmp_path / "mimic-cxr-2.0.0-chexpert.csv", table)
    expected = dict.fromkeys(CHEXPERT_LABELS, "negative") | {"Atelectasis": "positive", "Cardiomegaly": "uncertain"}
    assert dict(zip(CHEXPERT_LABELS, mimic_cxr.labels(tmp_path)[7], strict=True)) == expected


def test_an_unknown_split_is_named(tmp_path):
    write(tmp_path / "mimic-cxr-2.0.0-split.csv", SPLIT.replace("validate", "tset"))
    with pytest.raises(DataError, match="line 3: split is 'tset'"):
        mimic_cxr.radiographs(tmp_path, "test")


@pytest.mark.parametrize(
    ("body", "findings", "impression"),
    [
        (" FINDINGS:\n \n Lungs are\n clear.\n \n IMPRESSION:  Normal.\n", "Lungs are clear.", "Normal."),
        (" CHEST, TWO VIEWS: Alpha beta.\n", "Alpha beta.", None),
        (" PORTABLE AP VIEW:  Alpha.\n CONCLUSION: Beta.\n", "Alpha.", "Beta."),
        (" FINDINGS: Alpha beta.\n PATIENT HISTORY: Cough.\n", "Alpha beta.", None),
        (" FINDINGS: Alpha.\n ABDOMEN: Beta.\n", "Alpha.", None),
        (" CHEST, PA AND LATERAL:\n \n INDICATION: Cough.\n", None, None),
        (" CHEST: Alpha.\n FINDINGS: Beta.\n FINDINGS:\n \n DATE: ___\n", "Beta.", None),
        (" FINDINGS AND IMPRESSION: Clear.\n", None, "Clear."),
        (" FINDNGS: Alpha.\n IMPRESSOIN: Beta.\n", "Alpha.", "Beta."),
        (" COMPARISON CHEST: Alpha.\n INDICATION: Beta.\n", None, None),
        (" FINDINGS:\n LUNGS: Clear.\n", "LUNGS: Clear.", None),
        (" HISTORY: Has these\n findings: cough.\n", None, None),
    ],
)
def test_sections_are_those_of_the_maintainers_parser(body, findings, impression):
    """The expected values are what txt/section_parser.py of MIT-LCP/mimic-cxr gives."""
    found = sections(f"      FINAL REPORT\n{body}")
    assert (found.get("findings"), found.get("impression")) == (findings, impression)


@given(st.lists(st.sampled_from(["FINDINGS:", "IMPRESSION", ":", " ", "\n", "CHEST", "word", "\0"])).map("".join))
def test_a_section_is_always_part_of_the_report(report):
    assert all(text and text in " ".join(report.split()) for text in sections(report).values())


@pytest.mark.parametrize(
    ("report", "findings", "impression"),
    [
        (
            " FINDINGS:\n \n Lungs are\n clear.  No edema.\n \n IMPRESSION:  Normal.\n",
            "Lungs are clear. No edema.",
            "Normal.",
        ),
        (" HISTORY:  Cough.\n IMPRESSION:  Normal.\n NOTIFICATION:  Phoned.", None, "Normal."),
        ("FINDINGS: Clear. IMPRESSION: Normal. RECOMMENDATION(S): CT.", "Clear.", "Normal."),
        ("Findings: Clear.\nConclusion : Normal.", "Clear.", "Normal."),
        (" FINDINGS:\n LUNGS: Clear.\n HEART: Large.\n COMPARISON: None.", "LUNGS: Clear. HEART: Large.", None),
        (" FINDINGS AND IMPRESSION: Clear.", "Clear.", "Clear."),
        (" HISTORY: Has these\n findings: cough.\n IMPRESSION: Normal.", None, "Normal."),
        (" WET READ: ___\n IMPRESSION: Edema?\n ____\n   FINAL REPORT\n FINDINGS: Clear.", "Clear.", None),
        (" FINAL REPORT\n PA AND LATERAL CHEST\n The lungs are clear.", None, None),
    ],
)
def test_the_first_release_s_sections(report, findings, impression):
    found = first_release_sections(report)
    assert (found.get("findings"), found.get("impression")) == (findings, impression)
