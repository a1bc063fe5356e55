import json
import shutil

import pytest

from medtasks.core.errors import DataError, OptionError
from medtasks.sources.samples.chest import studies
from tests.support.running import answered, prepare

IU, MIMIC = "motor_report_iu_xray", "motor_report_mimic_cxr"
TESTED = [study for study in studies() if study.split == "test"]


@pytest.fixture
def mimic(sample, tmp_path):
    return shutil.copytree(sample("mimic_cxr") / "mimic_cxr", tmp_path / "mimic_cxr")


def report_of(folder, study):
    return (folder / "files" / study.path).parent.with_suffix(".txt")


def linked(root, folder):
    (root / "iu_xray").symlink_to(folder)
    return root


@pytest.mark.parametrize("kind", ["report", "retrieval"])
@pytest.mark.parametrize(("source", "images"), [("iu_xray", 2), ("mimic_cxr", 1)])
def test_targets_reach_the_ceiling_with_an_example(sample, kind, source, images):
    prepared = prepare(f"motor_{kind}_{source}", sample(source), shots=1, meteor=False)
    assert {(len(item.images), len(item.all_images)) for item in prepared.items} == {(images, 2 * images)}
    assert not any(item.target in item.prompt for item in prepared.items)
    scored = answered(prepared, lambda item: item.target).scored
    ceiling = scored.scorer.ceiling(scored.golds)
    assert {name: scored.values[name] for name in ceiling} == pytest.approx(ceiling)
    assert prepared.setup.options["regime"] == "zero_shot"


def test_only_test_images_without_findings_are_counted(mimic):
    for study in (*studies()[:2], TESTED[0]):
        report_of(mimic, study).write_text(" IMPRESSION:  Normal.")
    setup = prepare(MIMIC, mimic.parent, shots=1).setup
    assert setup.facts == {"layout": "PhysioNet", "left_out": {"test images without findings": 1}}
    assert [note for note in setup.notes if "Left out" in note] == ["Left out, without findings: 1 of 26 test images."]
    assert setup.total == 25
    assert prepare(MIMIC, mimic.parent, report_section="impression").setup.total == 26


def test_an_absent_report_is_not_taken_for_one_without_findings(mimic):
    report_of(mimic, TESTED[0]).unlink()
    with pytest.raises(DataError, match=rf"(?s)s{TESTED[0].study}\.txt.*skip_missing"):
        prepare(MIMIC, mimic.parent)
    setup = prepare(MIMIC, mimic.parent, skip_missing=True).setup
    assert (len(setup.skipped), "partial" in setup.stamps) == (1, True)


def test_r2gens_annotation_comes_first_and_keeps_the_ids(mimic):
    before = {item.id for item in prepare(MIMIC, mimic.parent).items}
    row = {"id": TESTED[0].dicom, "report": "As annotated.", "image_path": [TESTED[0].path]}
    (mimic / "annotation.json").write_text(json.dumps({"test": [row]}))
    [item] = prepare(MIMIC, mimic.parent).items
    assert (item.target, item.id in before) == ("As annotated.", True)
    assert prepare(MIMIC, mimic.parent, report_section="both").setup.facts["layout"] == "PhysioNet"


def test_the_annotation_alone_has_no_impression(sample, tmp_path):
    shutil.copytree(sample("iu_xray") / "iu_xray", tmp_path / "iu_xray", ignore=shutil.ignore_patterns("*.xml"))
    with pytest.raises(OptionError, match="holds the findings"):
        prepare(IU, tmp_path, report_section="impression")


def test_version_1_keeps_its_cutting_of_mimic_s_reports(mimic):
    path = mimic / "files" / TESTED[0].path
    path.parent.with_suffix(".txt").write_text(" FINAL REPORT\n FINDINGS: Alpha beta.\n PATIENT HISTORY: Cough.\n")
    for version, text in [(1, "Alpha beta. PATIENT"), (2, "Alpha beta.")]:
        for task in (MIMIC, "motor_retrieval_mimic_cxr_embed"):
            items = prepare(task, mimic.parent, item_version=version).items
            assert [item.gold.text for item in items if item.source_id == TESTED[0].dicom] == [text]


def test_an_empty_folder_names_the_three_layouts(tmp_path):
    (tmp_path / "iu_xray").mkdir()
    with pytest.raises(DataError, match="R2Gen's, Kaggle's or Open-i's"):
        prepare(IU, tmp_path)


def test_our_split_depends_on_neither_layout_nor_section(sample, tmp_path):
    image = next((sample("iu_xray") / "iu_xray").rglob("0.png"))
    open_i, kaggle = tmp_path / "a/iu_xray", tmp_path / "b/iu_xray"
    reports, projections = "uid,findings,impression\n99,No image.,\n", "uid,filename,projection\n"
    for folder in (open_i, kaggle):
        folder.mkdir(parents=True)
        for n in range(20):
            (folder / f"{n}_a.png").symlink_to(image)
    for n in range(20):
        body = f'<uId id="CXR{n}"/><AbstractText Label="FINDINGS">Clear.</AbstractText><parentImage id="{n}_a"/>'
        (open_i / f"{n}.xml").write_text(f"<eCitation>{body}</eCitation>")
        reports, projections = f"{reports}{n},,Normal.\n", f"{projections}{n},{n}_a.png,Frontal\n"
    (kaggle / "indiana_reports.csv").write_text(reports)
    (kaggle / "indiana_projections.csv").write_text(projections)
    first, second = prepare(IU, open_i.parent), prepare(IU, kaggle.parent, report_section="impression")
    tested, training = ({i.id for i in p.items} for p in (first, prepare(IU, open_i.parent, split="train")))
    assert tested == {item.id for item in second.items}
    assert (len(tested), len(training - tested)) == (4, 16)
    assert second.setup.facts == {"layout": "Kaggle", "left_out": {"studies without an image": 1}}
    assert any("split is medtasks' own" in note for note in first.setup.notes)


@pytest.mark.parametrize(
    ("folder", "layout", "section", "whole"),
    [("r2gen", "R2Gen", "findings", 2), ("kaggle", "Kaggle", "impression", 2), ("openi", "Open-i", "both", 2)],
)
def test_each_real_layout_gives_items(shared, tmp_path, folder, layout, section, whole):
    root, items = linked(tmp_path, shared / "realdata/iu_xray" / folder), []
    for split in ("train", "test"):
        prepared = prepare(IU, root, split=split, report_section=section, skip_missing=True)
        assert prepared.setup.facts["layout"] == layout
        items += prepared.items
    assert sum(len(item.images) == 2 for item in items) == whole


def test_studies_that_all_lack_findings_say_so(shared, tmp_path):
    with pytest.raises(DataError, match="none of its 1 test studies has findings"):
        prepare(IU, linked(tmp_path, shared / "realdata/iu_xray/kaggle"))
