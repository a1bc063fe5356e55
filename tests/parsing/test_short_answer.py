import json
from itertools import product
from pathlib import Path

import pytest

from medtasks.core.options import Options
from medtasks.parsing.short_answer import gives_answer
from medtasks.scoring.short_answer import ShortAnswer, ShortAnswerScorer

ORGAN, SIDE = "Which organ is the largest?", "Is the mass on the left or the right?"


@pytest.mark.parametrize(
    ("question", "answer", "right", "wrong"),
    [
        (
            ORGAN,
            "Liver",
            ["liver.", "The liver is the largest organ.", "In this image, it's the liver", "The answer is liver"],
            ["liver spleen", "liver\nspleen", "Liver. Heart.", "liver or spleen", "no liver", "It isn't the liver"],
        ),
        (ORGAN, "Liver", [], ["maybe liver", "delivery", ORGAN, "liver is absent", "liver " * 1000]),
        (SIDE, "left", ["Left side", "The mass is on the left."], ["left right", "left/right", "right", SIDE]),
        ("CT or MRI?", "CT", ["A CT scan"], ["CT MRI", "CT is MRI", "CT, MRI", "CT and MRI", "not CT"]),
        ("Is this a T1 image, T2 or FLAIR?", "FLAIR", ["flair"], ["T1 FLAIR", "T2 FLAIR"]),
        ("Which is bigger, liver, spleen?", "liver", ["liver"], ["liver spleen", "liver, spleen"]),
        ("Which lung is affected?", "Left", ["the left lung"], ["left and right lung"]),
        ("Which organs?", "Liver, Spleen", ["spleen and liver"], ["liver", "liver or spleen", "liver, spleen, gut"]),
        ("Which side is larger?", "left over right", [], ["right over left"]),
        ("What modality?", "X-ray", ["xray", "An x ray image"], ["ray"]),
        ("How many kidneys?", "2", ["two", "There are two kidneys."], ["12", "2.5", "1-2", "1 2", "-2"]),
        ("How many?", "12", [], ["1 2"]),
        ("What is seen?", "oedema", ["Edema"], ["edema free", "without edema"]),
        ("What is not seen?", "effusion", [], ["not effusion"]),
        ("Which type?", "hepatitis A", ["Hepatitis A."], ["hepatitis", "hepatitis B"]),
        ("Where is it?", "in the colon", ["colon"], ["in"]),
        ("What is seen?", "no effusion", ["There is no effusion"], ["effusion"]),
        ("Which sign?", "-", ["-"], ["plus"]),
        (
            "What signs of failure are present?",
            "cardiomegaly",
            ["The film shows these signs:\n1. Cardiomegaly: The heart is wide.\n2. Effusion: An angle is blunt."],
            [
                "The film shows these signs:\n1. Effusion: An angle is blunt.\n2. Cardiomegaly: The heart is wide.",
                "The signs could be:\n1. Cardiomegaly: The heart is wide.\n2. Effusion: An angle is blunt.",
                "The signs are:\n1. Cardiomegaly: It is not seen here.\n2. Effusion: An angle is blunt.",
            ],
        ),
        (
            "What is the diagnosis?",
            "abscess",
            ["A ring has several causes. The leading possibility is an abscess. Others include glioma."],
            ["A ring has several causes. The leading possibility is a glioma. Others include an abscess."],
        ),
        (
            "How was this taken?",
            "T2 MRI",
            ["This is an MRI. It is a test that uses magnets. Specifically, this is a T2-weighted image."],
            ["This is an MRI. It is a test that uses magnets. Specifically, this is a T1-weighted image."],
        ),
        (
            ORGAN,
            "Liver",
            ["Based on the CT image, the liver, which fills the right side.", "Liver.\nIt is wider than the spleen."],
            ["The spleen, which lies beside the liver.", "It is the liver. It could also be the spleen."],
        ),
        (ORGAN, "Liver", ["Spleen. Wait, it is the liver."], ["It is the liver. Actually, it is the spleen."]),
        ("Which is bigger, liver or spleen?", "liver", ["The liver is larger than the spleen."], []),
        ("Which is bigger, liver or spleen?", "liver", [], ["The liver is smaller than the spleen."]),
        ("What modality?", "MRI", ["A T2-weighted magnetic resonance imaging (MRI) scan of the brain."], ["PET MRI"]),
        ("What is seen?", "PE", ["Pulmonary embolism (PE)"], ["Pneumonia (PE is absent)"]),
        ("What is seen?", "carcinoma", ["Carcinoma of the breast"], ["carcinoma in situ", "absence of carcinoma"]),
        ("Which lung is affected?", "left lung", ["Left"], ["lung", "right lung", "left kidney"]),
        ("Are the opacities cystic or solid?", "cystic", ["The opacities are cystic."], ["cystic solid"]),
        ("Which organ?", "kidney", ["The left kidney. Kidneys filter the blood and make all the urine."], ["left"]),
        ("What is the HER2 score?", "2+", ["HER2 2+"], ["HER2+", "positive", "2"]),
        ("Grade it from 0 to 4.", "2", ["Grade 2"], ["2 to 4", "0-2", "4 2"]),
        (ORGAN, "liver", ["Good question! The liver, while the spleen is small."], ["The organ below the liver"]),
        ("Where is the air?", "above the clavicle", ["It lies above the collarbone."], ["It lies below the clavicle."]),
        ("What is seen?", "DVT", ["Deep venous thrombosis"], ["The DVT has resolved.", "A cyst that mimics a DVT."]),
        ("What percentage is blocked?", "70", ["70%"], ["7%", "70 mm"]),
        ("What is the output?", "5.6", ["That is 5600 ml. The answer is 5.6."], ["5.6 ml a beat. The answer is 56."]),
        ("How many masses?", "2", ["There are two masses: a cyst and a stone."], ["There are 3 masses: 2 are cysts."]),
        (
            "How was it taken?",
            "T2 MRI",
            ["This is an MRI scan. MRI uses strong magnets. This one is T2-weighted."],
            ["This is an MRI scan.", "This is a CT scan. It is no T2 MRI.", "It is a T1 MRI. This is like a T2 MRI."],
        ),
        (
            "Which organ is evaluated?",
            "lungs",
            ["This is a chest film, used to evaluate the lungs."],
            ["It is the mediastinum, which lies between the lungs.", "It is the heart, seen between the lungs."],
        ),
        ("How does the patient lie?", "supine (see the fluid level)", ["The patient is supine."], ["Prone."]),
        (
            "Which lung is clearer?",
            "left",
            [
                "Upon examining the image, it is evident that the left lung is clearer than the right lung.",
                "Lung assessment\nThe left lung is clearer due to an effusion on the right.",
            ],
            [
                "Upon examining the image, it is evident that the right lung is clearer than the left lung.",
                "Lung assessment\nThe right lung is clearer due to an effusion on the left.",
            ],
        ),
        ("CT or MRI?", "CT", ["No, it was taken with a CT scanner."], ["No CT was taken."]),
        ("Where is it?", "liver", ["It is a cyst or a scar in the liver."], ["It is in the gut or in the liver."]),
        ("What is it?", "cyst", [], ["It is a cyst or a scar in the liver.", "It is a scar or a cyst in the liver."]),
        ("Where is it?", "lung", [], ["It is in the pleura or in the lung."]),
        (
            "Which way is it shifted?",
            "right",
            ["It is shifted to the right. The heart may also be affected."],
            ["It is shifted to the right. A shift to the left could also be considered."],
        ),
        ("What is black on a film?", "air", ["It is air or gas."], ["It is air or fat."]),
        ("In what plane is it?", "PA", ["It is a chest film, taken in the PA plane."], ["It is AP, taken after a PA."]),
        ("How many masses?", "1", ["There is one, specifically an 8 mm mass."], ["There is one, specifically 2."]),
        ("What is wrong with the hila?", "enlarged", ["The hila are seen, characterized by an increase in size."], []),
        (
            "What is the cause?",
            "edema due to stroke",
            ["It is edema due to a stroke."],
            ["It is edema due to a tumor."],
        ),
        (
            "What is the diagnosis?",
            "pneumonia",
            ["There is an opacity, consistent with pneumonia.", "It is pneumonia. There may also be a small effusion."],
            ["There is edema, consistent with pneumonia.", "The lungs are clear, indicating no pneumonia."],
        ),
        (
            "Which lobe of the brain is seen?",
            "temporal",
            ["This is a lobe of the brain in section. The lobe of the brain seen is the temporal."],
            ["The lobe of the brain seen is the insula. The temporal bone is thick."],
        ),
        ("最大的器官是什么?", "肝脏", ["肝", "肝脏。", "答案是肝脏"], ["脾脏", "不是肝脏", "肝脏或脾脏"]),
    ],
)
def test_a_reply_must_give_the_whole_answer_and_nothing_more(question, answer, right, wrong):
    assert [reply for reply in [answer, *right, *wrong] if gives_answer(reply, answer, question)] == [answer, *right]


CASES = json.loads(Path(__file__).with_name("open_answers.json").read_text(encoding="utf-8"))["cases"]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["kind"])
def test_prose_earns_credit_only_where_it_claims_the_answer(case):
    gold = ShortAnswer(case["question"], case["gold"], closed=False)
    assert gold.accepts(ShortAnswerScorer(Options()).parse(case["reply"], gold)) is case["right"]


# Each row spells one thing. No row gives another's, since none is only a narrower form of it.
THINGS = [
    ["2", "2.0", "2.00", "02", "+2", "two", "II"], ["20", "20.0"], ["-2", "−2"], ["2+", "2 +", "++"],
    ["2%", "2 percent"],
    ["0.5", ".5", "0.50"], ["5"], ["0.05"], ["1000", "1,000"], ["2,5"], ["5,2"], ["1.2"], ["12"], ["10²"], ["102"],
    ["1:2", "1 : 2"], ["2:1"], ["1/2", "1 / 2"], ["2/1"], ["1-2", "1–2", "1 to 2", "1 - 2"], ["1 or 2"],
    ["3+4", "3 + 4"], ["4+3"], ["3x4", "3 × 4", "3 by 4"], ["120/80"], ["80/120"],
    ["<5", "< 5", "less than 5"], [">5", "more than 5", "over 5"], ["≤5", "<=5", "at most 5"], ["≥5", ">= 5"], ["±5"],
    ["HER2", "HER-2"], ["HER2-", "HER2 negative", "HER2-negative", "HER2 -ve", "HER2 (-)", "HER2 neg"],
    ["HER2+", "HER2 positive", "HER2 +ve"], ["ER+/PR-", "ER+, PR-", "PR- and ER+"], ["ER-/PR+"], ["ER+"],
    ["A+", "A positive"], ["A-"], ["AB+"], ["TSH↑"], ["TSH↓"], ["TSH"],
    ["grade 6", "Grade VI", "grade six"], ["grade III"], ["stage IIIa", "Stage 3A"], ["stage IIIb"], ["stage III"],
    ["type A dissection"], ["type B dissection"], ["T2", "T2-weighted"], ["T2*"],
    ["2 cm", "2cm", "2.0 centimetres", "20 mm"], ["2 mm", "2 millimeters"], ["5 mg"], ["5 µg", "5 mcg"],
    ["T1N0"], ["T0N1"], ["5 ml", "5 cc"],
    ["30°", "30 degrees"], ["C50.1"], ["C50.10"], ["L4-5", "L4/5", "L4-L5"], ["L5-S1"], ["L4"],
    ["left: 2, right: 3", "right 3, left 2"], ["left: 3, right: 2"], ["atypical"], ["a typical"], ["?pneumonia"],
    ["pneumonia"], ["TRUE", "Yes"], ["FALSE", "no"], ["upper right", "right upper"], ["CT", "computed tomography"],
]  # fmt: skip


@pytest.mark.slow
def test_two_spellings_of_one_thing_are_one_and_two_things_never_are():
    spellings = [(row, spelling) for row, thing in enumerate(THINGS) for spelling in thing]
    pairs = product(spellings, repeat=2)
    assert [(a, b) for (i, a), (j, b) in pairs if gives_answer(a, b, "What is it?") != (i == j)] == []
