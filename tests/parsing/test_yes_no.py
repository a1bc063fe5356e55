import pytest

from medtasks.parsing import parse_yes_no
from medtasks.parsing.yes_no import as_yes_no

REPLIES = {
    True: [
        "yes", "Yes!", "Yes the heart is enlarged", "Answer: Yes", "**Answer:** Yes.", '{"answer": true}', "True",
        "Based on the image, yes.", "I would say yes.", "Yes. No other finding.", "Yes, no doubt.", "\\boxed{Yes}",
        "No. Wait, actually yes.", "Answer yes or no.\nYes", "Is there a mass? Yes, on the left.", "A. Yes",
        "Yes\nNo effusion is seen.", "Yes. Actually, the nodule is not small.", "The answer to the question is yes.",
    ],
    False: [
        "no", "No - the lungs are clear.", "No there is not.", "No\nThe lungs are clear.", '{"answer": "no"}', "False.",
        "The lungs are clear, so no.", "Yes. On second thought, no.", "Final answer: NO", "Probably no.", "No, no.",
        "Yes, there is an opacity, but the answer is no.", "Yes. Wait, no.", "(No)",
    ],
    None: [
        "Yes/No", "yes and no", "Yes, no", "Yes\nNo", "No idea.", "Not sure.", "Normal", "Eyes", "Maybe", "Yes?",
        "I can't say yes or no.", "There is no way to tell.", "No lesion is seen.", "I cannot say yes.", "No-show",
        "If yes, see a doctor.", "Answer 'yes' or 'no'.", "<think>Yes", "Yes. Wait, that is wrong.",
    ],
}  # fmt: skip


@pytest.mark.parametrize(("reply", "answer"), [(reply, answer) for answer in REPLIES for reply in REPLIES[answer]])
def test_model_labelled_replies(reply, answer):
    assert parse_yes_no(reply) is answer


AIR, LIVER, HEART = "Is there a pneumothorax?", "Is the liver normal?", "Is the heart enlarged?"


@pytest.mark.parametrize(
    ("question", "reply", "answer"),
    [
        (AIR, "There is a small left pneumothorax.", True),
        (AIR, "No pneumothorax is seen.", False),
        (AIR, "A pneumothorax is not visible.", False),
        (AIR, "The lungs are clear. There is no evidence of effusion or pneumothorax.", False),
        (AIR, "There is no pneumothorax. Wait, there is a pneumothorax.", True),
        (AIR, "No, although there is a pneumothorax on the old film.", False),
        (AIR, "There is no large pneumothorax.", None),
        (AIR, "There may be a pneumothorax.", None),
        (AIR, "I cannot tell whether there is a pneumothorax.", None),
        (AIR, "A pneumothorax is a collection of air.", None),
        (AIR, "To check for a pneumothorax, we look at the apex and", None),
        (AIR, "There is no effusion.", None),
        (AIR, "The pneumothorax in the old report is not described here.", None),
        (AIR, "This view of a pneumothorax does not help.", None),
        (AIR, AIR, None),
        (AIR, "is there a pneumothorax", None),
        (LIVER, "The liver is not normal.", False),
        (LIVER, "The liver appears abnormal.", False),
        (LIVER, "I cannot see it well. A normal liver would be smooth.", None),
        (LIVER, "The spleen is normal.", None),
        (LIVER, "The liver is normal in shape. The liver is abnormal in size.", None),
        ("Is the brain abnormal?", "The brain appears to be normal.", False),
        (HEART, "There is an enlarged heart.", True),
        (HEART, "The heart isn't enlarged.", False),
        ("Is the liver larger than the spleen?", "The spleen is larger than the liver.", None),
        ("Is there no effusion?", "There is no effusion.", None),
        ("", "There is no effusion.", None),
    ],
)
def test_a_reply_that_restates_the_question(question, reply, answer):
    assert parse_yes_no(reply, question) is answer


def test_a_tables_spellings_of_yes_and_no():
    cells = ["TRUE", "Yes.", " y", "False", "NO", "N", "no effusion", "1", ""]
    assert [as_yes_no(cell) for cell in cells] == [True] * 3 + [False] * 3 + [None] * 3


@pytest.mark.parametrize(
    ("reply", "said"),
    [
        ("是的。", True),
        ("否", False),
        ("图中有骨折。", True),
        ("没有骨折", False),
        ("没有积液", None),
        ("可能有骨折", None),
    ],
)
def test_chinese(reply, said):
    assert parse_yes_no(reply, "图中有骨折吗?") is said
