from dataclasses import replace

import pytest
from PIL import Image

from medtasks.exchange.public_parts import rows_of
from medtasks.media import render
from medtasks.report import browser, pictures
from medtasks.scoring.choice import Choice
from tests.support.report import forecasts, shareable
from tests.support.results import made_task, quiz, run_of
from tests.support.running import answered, prepare


@pytest.fixture(scope="module")
def root(sample):
    return sample("gemex", "mimic_cxr")


@pytest.fixture(scope="module")
def gemex(root):
    prepared = prepare("gemex_closed", root, limit=2)
    items = [replace(item, gold=replace(item.gold, report="For the judge alone.")) for item in prepared.items]
    return answered(replace(prepared, items=items), lambda item: "No. A private reply [[0, 0, 112, 56]]")


def test_restricted_images_and_text_appear_only_when_asked_for(report, gemex, root):
    private = replace(gemex, items=[replace(item, shareable=False) for item in gemex.items])
    secrets = ["data:image/webp", "A private reply"]
    secrets += [text for item in gemex.items for text in (item.patient, item.gold.reason, item.prompt)]
    plain, asked = (report(run_of(private), restricted=each, data_dir=root) for each in (False, True))
    assert [secret for secret in secrets if secret in plain.everything] == []
    assert "2 items are left out" in plain.words("items")
    assert all(secret in asked.everything for secret in secrets)
    assert ("Do not pass this page on" in asked.page, "Do not pass this page on" in plain.page) == (True, False)
    assert "For the judge alone" not in asked.everything


def test_without_items_no_file_holds_any_part_of_one(report, gemex, root, caplog):
    secrets = ["data:image/webp", "A private reply"]
    secrets += [text for item in gemex.items for text in (item.id, item.patient, item.gold.reason, item.prompt)]
    assert all(secret in report(run_of(gemex), data_dir=root).everything for secret in secrets[:3])
    written = report(run_of(gemex), restricted=True, items=False, data_dir=root)
    assert [secret for secret in secrets if secret in written.everything] == []
    assert not written.path.with_suffix(".items.csv").exists()
    assert "--include-restricted adds nothing" in caplog.text


def test_gold_and_predicted_boxes_are_given(report, gemex, root):
    cards = report(run_of(gemex), data_dir=root).cards
    assert [card["replies"][0]["boxes"] for card in cards] == [[[0, 0, 0.5, 0.25]]] * 2
    assert [len(card["boxes"]) for card in cards] == [len(item.gold.boxes) for item in gemex.items]


def test_an_item_appears_once_with_every_reply_and_a_reworded_one_with_its_own_prompt(report):
    plain, reworded = shareable(quiz([True])), shareable(quiz([False]), prompt="Which one?")
    [card] = report(run_of(plain, model="a"), run_of(plain, model="b"), run_of(reworded, model="c")).cards
    assert [(each["verdict"], each.get("own")) for each in card["replies"]] == [
        *[("right", None)] * 2,
        ("wrong", "Gold: A. w\n\nWhich one?"),
    ]


def test_other_data_under_the_same_id_is_another_item(report):
    assert len(report(*(run_of(shareable(quiz([True], data=data)), model=data) for data in "ab")).cards) == 2


def test_a_wrong_diagnosis_names_its_labels_and_a_thought_is_kept_apart(report):
    cards = report(run_of(shareable(forecasts([0.2, 0.7, 0.6, 0.4])))).cards
    reasons = [card["replies"][0].get("reason") for card in cards]
    assert reasons == [None, None, "Wrongly called: Edema.", "Missed: Edema."]
    thinking = replace(quiz([True]), replies=[f"<think>{'Perhaps B. ' * 999}</think>A"])
    [[reply]] = (card["replies"] for card in report(run_of(shareable(thinking))).cards)
    assert (reply["text"], reply["thought"][:14]) == ("A", "<think>Perhaps")


def test_verdicts_and_replies_reach_the_table_of_items_as_text(report):
    task = made_task([Choice.lettered(["cat", "dog"], 0)] * 3, ["A", "B", "=HYPERLINK(1)"])
    rows = report(run_of(shareable(task))).table("items")
    assert [(row["verdict"], row["answer"], row["reply"]) for row in rows] == [
        ("right", "A. cat", "A"),
        ("wrong", "B. dog", "B"),
        ("unread", "", "'=HYPERLINK(1)"),
    ]


def test_a_diagnosis_is_right_on_the_right_side_of_a_half():
    rows = rows_of(forecasts([0.2, 0.7, 0.6, 0.4, 2]), restricted=False)
    assert [row.verdict for row in rows] == ["right", "right", "wrong", "wrong", "graded"]  # 2 is a rating


def test_every_item_is_listed_with_its_source_id(report):
    task = shareable(quiz([True] * 700))
    task = replace(task, items=[replace(item, source_id=f"film{n}") for n, item in enumerate(task.items)])
    written, names = report(run_of(task)), [f"film{n}" for n in range(700)]
    assert [each["source_id"] for each in written.cards] == names
    assert [each["source_id"] for each in written.table("items")] == names


def test_many_pictures_lie_beside_the_page_until_a_report_that_may_not_show_them(report, gemex, root, monkeypatch):
    monkeypatch.setattr(pictures, "MOST_IN_THE_PAGE", 1)
    private = run_of(replace(gemex, items=[replace(item, shareable=False) for item in gemex.items]))
    written = report(private, restricted=True, data_dir=root)
    files = [written.path.parent / card["pictures"][0] for card in written.cards]
    assert [Image.open(path).size for path in files] == [render(item.images[0]).size for item in gemex.items]
    assert files[0].parent.stat().st_mode & 0o077 == 0
    report(private, data_dir=root)
    assert not files[0].parent.exists()


def test_long_replies_cannot_swell_the_page(report, monkeypatch):
    monkeypatch.setattr(browser, "ALL_CHARACTERS", 40_000)
    written = report(run_of(shareable(replace(quiz([True] * 40), replies=["x" * 5000] * 40))))
    assert {card["replies"][0]["text"] for card in written.cards} == {"x" * 1000 + "… (4,000 more characters)"}
