"""Model-labelled sentences."""

import json
import random
from pathlib import Path

import pytest

from medtasks.parsing.findings import FINDINGS, label_report

READINGS = {
    (): [
        "", "The lungs are clear. Heart size is normal.", "No acute cardiopulmonary process.",
        "No focal consolidation, large pleural effusion or pneumothorax is identified.",
        "No focal consolidation, pleural effusion, pneumothorax is seen.",
        "No consolidation, large effusion, pneumothorax.", "No sign of edema, small effusion/pneumothorax.",
        "There is no evidence of pneumonia, edema, effusion, or pneumothorax.",
        "The lungs are clear without focal consolidation, effusion or edema.", "Lungs are clear of infiltrate.",
        "Negative for pneumothorax, pleural effusion, or rib fracture.", "No acute, displaced rib fractures are seen.",
        "Neither an effusion nor a pneumothorax is present.", "Effusion, edema and pneumothorax are absent.",
        "There are no findings to suggest pneumonia.", "No focal opacity concerning for pneumonia.",
        "No abnormality suggestive of pneumonia.", "No pleural effusion or\npneumothorax.",
        "There is no convincing evidence of any focal consolidation or pleural\neffusion.",
        "The consolidation and atelectasis have cleared.", "The earlier edema and the crowding have resolved.",
        "Interval resolution of the left effusion.", "There has been clearing of the basal opacities.",
        "The previously seen pneumothorax is no longer visible.", "The effusion has completely disappeared.",
        "The endotracheal tube has been removed.", "Interval removal of the chest tube and the PICC.",
        "The right effusion, seen last week, has resolved.", "Resolved pulmonary edema.",
        "The heart is not enlarged.", "The heart is not significantly enlarged.", "The heart is no longer enlarged.",
        "Heart size is at the upper limits of normal.", "The heart does not appear enlarged.",
        "Stable heart size, moderately enlarged and tortuous aorta.", "Normal heart with enlarged hilar nodes.",
        "The mediastinum is not widened.", "Large pericardial effusion.", "Subcutaneous emphysema. No mass effect.",
        "The second sternal wire is fractured.", "Possible pneumonia.", "Pneumonia cannot be excluded.",
        "This may be due to atelectasis or infiltrate.", "Question a small effusion.", "Edema is difficult to exclude.",
        "The heart may be enlarged.", "Assessment for pneumothorax is limited.", "Please correlate for pneumonia.",
        "INDICATION: Cough, pneumonia.\nFINDINGS: The lungs are clear.", "Is there a pneumothorax?",
        "**Pleural Effusion:** The angles are sharp with no fluid.\n**Pneumothorax:** None.",
        "Pneumothorax:\n- Not seen", "Cardiomegaly: absent", "NO EFFUSION OR PNEUMOTHORAX.",
        "no pleural effusion or pneumothorax . the heart is not enlarged .",
        "There are no signs of:\n- Pneumonia\n- Pleural effusion\n- Pneumothorax",
        "No obvious abnormalities such as masses, nodules, or consolidation are seen.",
        "There are no visible signs of lung disease, such as consolidation, effusion, or pneumothorax.",
        "The lungs appear clear, with no consolidation, effusions, or masses.",
        "No mass, left effusion or right pneumothorax is seen.", "Assessment of effusion is limited by rotation.",
        "No acute disease or pneumothorax.", "No pleural abnormality, consolidation, or edema.",
        "I do not see any effusion.", "Nothing suggests pneumonia.",
        "The film is too blurry to see any consolidation, infiltrates, or other signs of pneumonia.",
        "There are no opacities, nodules, or infiltrates that would suggest pneumonia, edema, or other disease.",
        "There is a density, and considerations include consolidation, infiltrate, or mass.",
    ],
    ("Cardiomegaly",): [
        "Cardiomegaly.", "The heart is large.", "The heart is again mildly enlarged.", "Enlarged cardiac silhouette.",
        "Heart size mildly to moderately enlarged.", "Stable enlargement of the cardiac silhouette.",
        "Mild cardiac enlargement.", "The cardiac shadow appears prominent.", "Heart: Enlarged.", "A big heart.",
        "The cardiothoracic ratio is increased.", "Increased cardiothoracic ratio.", "The heart is increased in size.",
        "The heart size is larger than normal.", "The size of the heart is increased.", "Borderline cardiomegaly.",
        "The heart is enlarged and the lungs are clear.", "The heart is enlarged without edema.",
        "The heart, which is enlarged, is unchanged.", "The heart is stable but remains enlarged.",
        "The cardiac silhouette is moderately enlarged, with no effusion.", "No change in cardiomegaly.",
        "No effusion\nCardiomegaly", "- No effusion\n- Cardiomegaly", "No effusion, mild cardiomegaly.",
        "Cardiomegaly and resolved congestion.", "Cardiomegaly: the heart is enlarged without edema.",
        "Cardiomegaly is present, and the effusions have resolved.", "The heart measures above normal in size.",
        "Heart size exceeds normal limits.", "The heart is of increased size.", "An increase in the cardiac shadow.",
        "There is no effusion and the heart is enlarged.", "Mildly enlarged cardiomediastinal silhouette.",
    ],
    ("Pleural Effusion",): [
        "The effusion has nearly resolved.", "Partial resolution of the left effusion.", "Resolving effusion.",
        "The effusion has not resolved.", "Near-complete resolution of the effusion.", "Fluid in the pleural space.",
        "No significant change in the small right effusion.", "Effusion: small, not loculated.",
        "A small effusion, not seen on the prior study.",
        "The pneumothorax has resolved but the effusion persists.", "Small effusion, no pneumothorax.",
        "The effusion persists and the edema has cleared.", "No pneumothorax, but a small effusion.",
        "Pleural effusion: small, may be loculated.", "Scar and effusion: unchanged.", "Comparison: none\n- Effusion",
    ],
    ("Atelectasis",): [
        "Collapse of the right middle lobe.", "The left lower lobe is collapsed.", "Atelectasis versus scarring.",
        "Likely atelectasis, less likely pneumonia.", "No effusion, minimal atelectasis or scarring.",
    ],
    ("Lung Opacity",): ["An opacity that may represent pneumonia.", "Patchy infiltrates.", "Airspace disease."],
    ("Lung Lesion",): ["A 9 mm nodule.", "A right hilar mass."],
    ("Pneumothorax",): ["A right hydropneumothorax.", "Small pneumothorax after removal of the chest tube."],
    ("Pleural Other",): ["Biapical pleural thickening.", "The pleura is thickened."],
    ("Enlarged Cardiomediastinum",): ["The mediastinum is widened.", "Widening of the superior mediastinum."],
    ("Support Devices",): ["The ET tube ends 3 cm above the carina.", "A pacemaker.", "The PICC has not been removed."],
    ("Consolidation", "Pneumonia"): ["Consolidation consistent with pneumonia."],
    ("Edema", "Fracture"): ["Mild oedema. Healed rib fractures."],
}  # fmt: skip


@pytest.mark.parametrize(("report", "findings"), [(text, key) for key, texts in READINGS.items() for text in texts])
def test_a_report_gets_the_findings_that_it_affirms(report, findings):
    assert label_report(report) == set(findings)


CHAT = json.loads(Path(__file__).with_name("chat_reports.json").read_text(encoding="utf-8"))["cases"]


@pytest.mark.parametrize("case", CHAT, ids=lambda case: case["kind"])
def test_a_finding_that_a_chat_model_only_discusses_is_left_out(case):
    assert label_report(case["report"]) == set(case["findings"])


def test_any_jumble_of_reports_words_is_labelled():
    draw = random.Random(0)
    parts = [word for texts in READINGS.values() for text in texts for word in text.split(" ")] + list("İ\n:.\ue000")
    for _ in range(300):
        assert label_report(" ".join(draw.choices(parts, k=draw.randrange(80)))) <= set(FINDINGS)
