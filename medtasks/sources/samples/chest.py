"""Samples of the chest radiograph sources, with invented reports. Some normal ones repeat, as real ones do."""

import gzip
import json
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from PIL import Image

from medtasks.core.files import write_json_lines, write_text
from medtasks.core.hashing import stable_random
from medtasks.media import rle
from medtasks.scoring.grounded import NO, YES, Form
from medtasks.sources.gemex import FILES, FRAME
from medtasks.sources.mimic_cxr import study_folder
from medtasks.sources.radiographs import CHEXPERT_LABELS, NIH_LABELS
from medtasks.sources.samples import encoded, made, write_lines, writes
from medtasks.sources.samples.anatomy import Radiograph, radiograph
from medtasks.sources.studies import R2GEN_ANNOTATION

_NORMAL = (
    "The lungs are clear. Heart size is normal. There is no pleural effusion or pneumothorax.",
    "The heart and mediastinum are within normal limits. Both lungs are clear and well expanded.",
)
_OPENINGS = ("There is {}.", "The radiograph shows {}.", "Appearances are those of {}.")
_CLOSINGS = ("The trachea is central.", "The upper abdomen is unremarkable.", "The soft tissues are normal.")


def findings_section(seed: str, findings: Sequence[str]) -> str:
    random = stable_random("report", seed)
    if not findings:
        return random.choice(_NORMAL)
    return " ".join([*(random.choice(_OPENINGS).format(name.lower()) for name in findings), random.choice(_CLOSINGS)])


def impression_section(findings: Sequence[str]) -> str:
    return " and ".join(findings).capitalize() + "." if findings else "No acute cardiopulmonary process."


SIZE = 256  # of each square image

_FINDINGS = [label for label in CHEXPERT_LABELS if label != "No Finding"]


@dataclass(frozen=True)
class Study:
    subject: int
    study: int
    findings: tuple[str, ...]  # of CheXpert's labels; empty for No Finding
    split: str

    @property
    def dicom(self) -> str:
        return f"{self.study:08x}-5a3b1e00"

    @property
    def path(self) -> str:
        """Its one image, under files/."""
        return f"{study_folder(self.subject, self.study)}/{self.dicom}.jpg"


def studies() -> list[Study]:
    """What `_mimic_cxr` writes, for the samples of the sources that point at these images."""
    single = [(finding,) for finding in _FINDINGS]
    pairs = [(_FINDINGS[n], _FINDINGS[(n + 5) % len(_FINDINGS)]) for n in range(8)]
    cases = _in_splits(train=[*single, (), ()], validate=[*single[:4], ()], test=[*single, *pairs, *[()] * 5])
    return [Study(10_000_001 + n, 50_000_001 + n, findings, split) for n, (split, findings) in enumerate(cases)]


def _in_splits(**splits: Sequence[tuple[str, ...]]) -> list[tuple[str, tuple[str, ...]]]:
    return [(split, findings) for split, members in splits.items() for findings in members]


@writes("mimic_cxr")
def _mimic_cxr(folder: Path) -> None:
    """Forty-six patients with a study each, in PhysioNet's layout. The training and test splits have every finding."""
    split = ["dicom_id,study_id,subject_id,split"]
    metadata = ["dicom_id,subject_id,study_id,ViewPosition,Rows,Columns"]
    labels = [f"subject_id,study_id,{','.join(sorted(CHEXPERT_LABELS))}"]
    for study in studies():
        image = made(folder / "files" / study.path)
        _drawn(study).image.save(image, quality=90)
        write_text(image.parent.with_suffix(".txt"), _report(study))
        split.append(f"{study.dicom},{study.study},{study.subject},{study.split}")
        metadata.append(f"{study.dicom},{study.subject},{study.study},PA,{SIZE},{SIZE}")
        cells = dict.fromkeys(sorted(CHEXPERT_LABELS), "") | dict.fromkeys(study.findings or ["No Finding"], "1.0")
        if study.findings == ("Consolidation",):
            cells["Pneumonia"] = "-1.0"
        labels.append(f"{study.subject},{study.study},{','.join(cells.values())}")
    for name, rows in {"split": split, "metadata": metadata, "chexpert": labels}.items():
        text = "\n".join(rows) + "\n"
        (folder / f"mimic-cxr-2.0.0-{name}.csv.gz").write_bytes(gzip.compress(text.encode(), mtime=0))


@cache
def _drawn(study: Study) -> Radiograph:
    return radiograph(study.path, study.findings, SIZE)


def _report(study: Study) -> str:
    sections = {
        "INDICATION": "___ with cough.",
        "FINDINGS": findings_section(study.path, study.findings),
        "IMPRESSION": impression_section(study.findings),
    }
    wrapped = (textwrap.fill(f" {name}:  {text}", 78, subsequent_indent=" ") for name, text in sections.items())
    return f"{'FINAL REPORT':>45}\n" + "\n \n".join(wrapped) + "\n"


_PARENTS = {
    "Cardiomegaly": "Enlarged Cardiomediastinum",
    **dict.fromkeys(["Lung Lesion", "Edema", "Consolidation", "Pneumonia", "Atelectasis"], "Lung Opacity"),
}


@writes("chexpert")
def _chexpert(folder: Path) -> None:
    """Each observation in three training patients and two validation patients, in the layout of Kaggle's copy."""
    for split, first, rounds in [("train", 1, 3), ("valid", 64541, 2)]:
        rows = [",".join(["Path", "Sex", "Age", "Frontal/Lateral", "AP/PA", *CHEXPERT_LABELS])]
        for patient, label in enumerate(CHEXPERT_LABELS * rounds, start=first):
            name = f"{split}/patient{patient:05}/study1/view1_frontal.jpg"
            radiograph(name, {label} - {"No Finding"}, size=320).image.save(made(folder / name), quality=90)
            # Labels mined from reports leave most cells blank, and hedge on some.
            cells = dict.fromkeys(CHEXPERT_LABELS, "" if split == "train" else "0.0")
            if split == "train" and label == "Consolidation":
                cells["Pneumonia"] = "-1.0"
            cells[label] = cells[_PARENTS.get(label, label)] = "1.0"
            about = f"{('Female', 'Male')[patient % 2]},{30 + patient % 50},Frontal,{('PA', 'PA', 'AP')[patient % 3]}"
            rows.append(f"CheXpert-v1.0-small/{name},{about},{','.join(cells.values())}")
        write_lines(folder / f"{split}.csv", rows)


_NIH_HEADER = (
    "Image Index,Finding Labels,Follow-up #,Patient ID,Patient Age,Patient Gender,View Position,"
    "OriginalImage[Width,Height],OriginalImagePixelSpacing[x,y]"
)


@writes("nih_chestxray14")
def _nih_chestxray14(folder: Path) -> None:
    """Fifty-six patients, half of them on the test list. Each half has every finding, and patients with none."""
    pairs = [[NIH_LABELS[n], NIH_LABELS[(n + 5) % len(NIH_LABELS)]] for n in range(0, len(NIH_LABELS), 2)]
    cases = [*([label] for label in NIH_LABELS), *pairs, *([] for _ in range(7))]
    rows = [_NIH_HEADER]
    for half, listing in enumerate(["train_val_list.txt", "test_list.txt"]):
        names = []
        for patient, findings in enumerate(cases, start=1 + half * len(cases)):
            name = f"{patient:08}_000.png"
            radiograph(name, findings).image.save(made(folder / "images" / name), compress_level=1)
            about = f"{25 + patient},{'FM'[patient % 2]},{('PA', 'PA', 'AP')[patient % 3]}"
            rows.append(f"{name},{'|'.join(findings) or 'No Finding'},0,{patient},{about},256,256,1.4,1.4")
            names.append(name)
        write_lines(folder / listing, names)
    write_lines(folder / "Data_Entry_2017_v2020.csv", rows)


_IU_FINDINGS = ("Cardiomegaly", "Atelectasis", "Pleural Effusion", "Nodule", "Emphysema", "Pneumonia", "Fracture")
# A finding with its MeSH code, and a history that often goes with it.
_CODED = (
    ("Cardiomegaly", "Cardiomegaly/mild", "XXXX-year-old with hypertension."),
    ("Pleural Effusion", "Pleural Effusion/right", "Shortness of breath."),
    ("Pneumonia", "Pneumonia/lower lobe", "Cough and fever."),
    ("Fracture", "Fractures, Bone/ribs", "Chest pain after a fall."),
    ("Emphysema", "Emphysema", "XXXX-year-old smoker."),
    ("", "normal", "Before surgery."),
)
_OPEN_I_REPORT = """<eCitation><uId id="CXR{number}"/>
<Abstract><AbstractText Label="INDICATION">{history}</AbstractText>
<AbstractText Label="FINDINGS">{findings}</AbstractText>
<AbstractText Label="IMPRESSION">{impression}</AbstractText></Abstract>
<MeSH><major>{code}</major></MeSH><parentImage id="{image}"/></eCitation>
"""


@writes("iu_xray")
def _iu_xray(folder: Path) -> None:
    """26 studies in R2Gen's layout, where a second exposure stands in for the lateral view, and 64 in Open-i's."""
    annotation: dict[str, list[dict[str, Any]]] = {"train": [], "val": [], "test": []}
    for name, split, findings in r2gen_studies():
        images = [f"{name}/0.png", f"{name}/1.png"]
        for image in images:
            radiograph(image, findings).image.save(made(folder / "images" / image), compress_level=1)
        report = findings_section(name, findings)
        annotation[split].append({"id": name, "report": report, "image_path": images, "split": split})
    write_text(folder / R2GEN_ANNOTATION, json.dumps(annotation))

    for number in range(101, 165):
        (finding, code, history), image = _CODED[number % len(_CODED)], f"CXR{number}_IM-{number:04}-1001"
        shown = [finding] if finding else []
        radiograph(image, shown).image.save(made(folder / "NLMCXR_png" / f"{image}.png"), compress_level=1)
        texts = {"findings": findings_section(image, shown), "impression": impression_section(shown)}
        history = history if number % 5 else "Chest pain."
        report = _OPEN_I_REPORT.format(number=number, history=history, code=code, image=image, **texts)
        write_text(folder / "ecgen-radiology" / f"{number}.xml", report)


def r2gen_studies() -> list[tuple[str, str, tuple[str, ...]]]:
    """Return the name, split and findings of each of IU-Xray's studies in R2Gen's layout."""
    single = [(finding,) for finding in _IU_FINDINGS]
    pairs = [(_IU_FINDINGS[n], _IU_FINDINGS[n + 2]) for n in range(4)]
    cases = _in_splits(train=[*single, ()], val=[single[0], ()], test=[*single, *pairs, *[()] * 5])
    return [(f"CXR{number}_IM-{number:04}", *case) for number, case in enumerate(cases, start=1)]


_UID = "2.25"  # the root under which anyone may make identifiers


@writes("siim_acr")
def _siim_acr(folder: Path) -> None:
    """Twenty-four radiographs with a pneumothorax and six without, as JPEG-compressed DICOM."""
    rows = ["ImageId, EncodedPixels"]
    for number in range(1, 31):
        name = f"{_UID}.{3000 + number}"
        drawn = radiograph(name, ["Pneumothorax"] if number % 5 else [], size=rle.SHAPE[0])
        study = folder / "dicom-images-train" / f"{_UID}.{1000 + number}" / f"{_UID}.{2000 + number}"
        _write_dicom(study / f"{name}.dcm", drawn.image)
        rows.append(f"{name}, {rle.encode(drawn.masks['Pneumothorax']) if drawn.masks else -1}")
    write_lines(folder / "train-rle.csv", rows)


def _write_dicom(path: Path, image: Image.Image) -> None:
    from pydicom import Dataset, FileMetaDataset, encaps, uid

    data = Dataset()
    data.file_meta = FileMetaDataset()
    data.file_meta.TransferSyntaxUID = uid.JPEGBaseline8Bit
    data.SOPClassUID = uid.SecondaryCaptureImageStorage
    data.SOPInstanceUID = data.PatientID = path.stem
    data.Modality, data.PhotometricInterpretation = "CR", "MONOCHROME2"
    data.Columns, data.Rows = image.size
    data.SamplesPerPixel, data.PixelRepresentation = 1, 0
    data.BitsAllocated, data.BitsStored, data.HighBit = 8, 8, 7
    data.PixelData = encaps.encapsulate([encoded(image, "JPEG")])
    data.save_as(made(path), enforce_file_format=True)


@writes("gemex")
def _gemex(folder: Path) -> None:
    """A question of each format on twelve test radiographs of MIMIC-CXR's sample, and on its training ones."""
    shown = [study for study in studies() if study.split == "test" and study.findings][-12:]
    findings = sorted({finding for study in shown for finding in study.findings})
    rows = [_rows(n, study, findings) for n, study in enumerate(shown)]
    for form, name in FILES.items():
        write_json_lines(folder / name, (row[form] for row in rows))
    trained = [study for study in studies() if study.split == "train" and study.findings]
    rows = [_rows(n, study, findings) for n, study in enumerate(trained)]
    conversations = [_conversation(form, row[form]) for row in rows for form in FILES]
    write_text(folder / "sub_training_data.json", json.dumps(conversations))


def _conversation(form: Form, row: dict[str, Any]) -> dict[str, Any]:
    choices = f" <choices>: [{', '.join(row['choices'])}]" if "choices" in row else ""
    reply = f"<answer> {row['answer']} <reason> {row['reason']} <location> {row['visual_locations']}"
    turns = [{"from": "human", "value": f"<image>\n{row['question']}{choices}"}, {"from": "gpt", "value": reply}]
    q_type = FILES[form].replace(".jsonl", "s")
    return {"conversations": turns, "row_id": row["q_id"], "q_type": q_type, "image": row["image_path"]}


def _rows(n: int, study: Study, findings: list[str]) -> dict[Form, dict[str, Any]]:
    random, present = stable_random(study.path), list(study.findings)
    absent = random.sample([finding for finding in findings if finding not in present], 3)

    def row(question: str, answer: str | list[str], shown: list[str]) -> dict[str, Any]:
        return {
            "question": question,
            "type": ("abnormality", "disease")[n // 2 % 2],
            "answer": answer,
            "reason": f"The marked area shows {' and '.join(shown).lower()}.",
            "visual_regions": ["chest"] * len(shown),
            "visual_locations": [[round(edge * FRAME / SIZE) for edge in _drawn(study).boxes[f]] for f in shown],
            "image_path": study.path,
            "ori_report": f"Reported: {findings_section(study.path, study.findings)}",
            "q_id": n,
            "row_id": f"row_{n}",
        }

    def with_choices(question: str, right: list[str], several: bool) -> dict[str, Any]:
        options = dict(zip("ABCD", random.sample([*right, *absent][:4], 4), strict=True))
        letters = [letter for letter, text in options.items() if text in right]
        choices = [f"{letter}: {text}" for letter, text in options.items()]
        return row(question, letters if several else letters[0], right) | {"choices": choices}

    return {
        "open": row("What is abnormal in this radiograph?", f"{' and '.join(present).capitalize()}.", present),
        "closed": row(f"Is there {(present, absent)[n % 2][0].lower()}?", (YES, NO)[n % 2], present[:1]),
        "single": with_choices("Which of these is seen?", present[:1], several=False),
        "multi": with_choices("Which of these are seen?", present, several=True),
    }
