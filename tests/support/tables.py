"""Tasks on small tables, and DICOM files, as a hospital would have them."""

import numpy as np
import pandas as pd
from pydicom import Dataset, uid

from tests.support.images import own_task, save_image

AXIAL = [1, 0, 0, 0, 1, 0]


def table_task(root, text, spec=None, **arguments):
    """The YAML file of a task on `text`, saved as `mine/t.csv` beside the images 0.png to 9.png."""
    for number in range(10):
        save_image(root / f"mine/{number}.png")
    (root / "mine/t.csv").write_text(text)
    return own_task(root, "table.Table", {"table": "t.csv"} | arguments, **spec or {})


def cohort(root, films, labels, split=True):
    """A frame of films, two a patient, with each label and its `prob_` from a fair model; and their task's file."""
    draw, numbers = np.random.default_rng(0), np.arange(films)
    frame = pd.DataFrame({"source_id": [save_image(root / f"mine/{n}.png").name for n in numbers]})
    frame = frame.assign(patient=numbers // 2, sex=np.where(numbers // 4 % 2, "F", "M"))
    for label in labels:
        frame[label] = draw.integers(2, size=films)
        frame[f"prob_{label}"] = (1 / (1 + np.exp(0.6 - 1.2 * frame[label] - draw.normal(size=films)))).round(3)
    arguments = {"table": "t.csv", "kind": "labels", "image_column": "source_id", "answer_column": labels}
    if split:
        frame["split"], arguments["split_column"] = np.where(numbers // 2 % 2, "val", "test"), "split"
    frame.to_csv(root / "mine/t.csv", index=False)
    return frame, own_task(root, "table.Table", arguments | {"patient_column": "patient", "attribute_columns": ["sex"]})


def save_dicom(path, pixels, **tags):
    data = Dataset()
    data.SOPClassUID = uid.CTImageStorage
    data.set_pixel_data(np.asarray(pixels, np.int16), "MONOCHROME2", 16)
    data.update(tags)
    path.parent.mkdir(parents=True, exist_ok=True)
    data.save_as(path, enforce_file_format=True)
    return path


def save_series(folder, slices, plane=AXIAL, suffix="", **tags):
    """Slices 5 mm apart along the plane's normal, whose names and instance numbers are in another order."""
    normal, series = np.cross(plane[:3], plane[3:]), uid.generate_uid()
    shared = {"Modality": "CT", "SeriesInstanceUID": series, "ImageOrientationPatient": plane, "PixelSpacing": [1, 1]}
    names = np.random.default_rng(0).permutation(len(slices)).tolist()
    return [
        save_dicom(
            folder / f"IM{name}{suffix}",
            pixels,
            **shared | {"InstanceNumber": name, "ImagePositionPatient": (5 * index * normal).tolist()} | tags,
        )
        for index, (name, pixels) in enumerate(zip(names, slices, strict=True))
    ]
