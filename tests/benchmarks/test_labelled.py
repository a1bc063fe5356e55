import re

import pytest

from medtasks.core.errors import MedtasksError
from tests.support.images import own_task, save_image
from tests.support.running import prepare

FOLDERS, TABLE, QUESTIONS = "labelled.ClassFolders", "labelled.ImageTable", "questions.QuestionTable"


@pytest.mark.parametrize(
    ("hooks", "arguments", "spec", "message"),
    [
        (FOLDERS, {"qestion": "Q?"}, {}, "no key 'qestion'. Did you mean 'question'"),
        (FOLDERS, {}, {}, "`question`: Field required"),
        (FOLDERS, {"question": ["Q?"]}, {}, "`question`: Input should be a valid string"),
        (FOLDERS, {"question": "Q?", "classes": [True, False]}, {}, "put it in quotes"),
        (FOLDERS, {"question": "Q?", "classes": ["a", "bb"]}, {}, "b is not one of the classes"),
        (FOLDERS, {"question": "Q?", "test_share": 20}, {}, "less than 1"),
        (FOLDERS, {"question": "Q?", "train": "a"}, {}, "needs another folder as `test`"),
        (FOLDERS, {"question": "Q?", "test": "held"}, {}, "no folder 'held'"),
        (FOLDERS, {"question": "Q?", "patient_pattern": "("}, {}, "valid regular expression"),
        (FOLDERS, {"question": "Q?", "patient_pattern": "(x)"}, {}, "has no patient id"),
        (FOLDERS, {"question": "Q?"}, {"sources": ["/data/mine"]}, "one folder directly under the data root"),
        (FOLDERS, {"question": "Q?"}, {"metrics": ["acuracy"]}, "Did you mean 'accuracy'"),
        (TABLE, {"question": "Q?", "table": "t.csv", "label_column": "dx"}, {}, "no column 'dx'"),
        (TABLE, {"question": "Q?", "table": "t.csv"}, {}, "needs two or more"),
        (TABLE, {"question": "Q?", "table": "t.csv", "split_column": "label"}, {}, "line 2: label is 'Mass'"),
        (QUESTIONS, {"table": "t.csv"}, {"scorer": "choice.ChoiceScorer"}, "needs `scorer: short_answer.ShortAnswer"),
    ],
)
def test_a_mistake_is_named(tmp_path, hooks, arguments, spec, message):
    save_image(tmp_path / "mine/a/1.png"), save_image(tmp_path / "mine/b/2.png")
    (tmp_path / "mine/t.csv").write_text("image,label\n1,Mass\n2,mass\n")
    with pytest.raises(MedtasksError, match=re.escape(message)):
        prepare(own_task(tmp_path, hooks, arguments, **spec), tmp_path)


def test_split_folders_are_not_taken_for_classes(tmp_path):
    save_image(tmp_path / "mine/train/a/1.png"), save_image(tmp_path / "mine/test/b/2.png")
    with pytest.raises(MedtasksError, match="look like splits"):
        prepare(own_task(tmp_path, FOLDERS, {"question": "Q?"}), tmp_path)


def test_many_classes_need_choices_and_text_stays_text(tmp_path):
    for number in range(27):
        save_image(tmp_path / f"mine/kind_{number}/1.png")
    with pytest.raises(MedtasksError, match="27 classes"):
        prepare(own_task(tmp_path, FOLDERS, {"question": "Q?"}), tmp_path)
    for item in prepare(own_task(tmp_path, FOLDERS, {"question": "<image>{{x}}", "choices": 3}), tmp_path).items:
        assert (len(item.gold.options), item.prompt.count("<image>"), "{{x}}" in item.prompt) == (3, 1, True)
        assert item.gold.text == item.images[0].files[0].parent.name.replace("_", " ")


@pytest.mark.parametrize(
    ("hooks", "arguments", "spec"),
    [(TABLE, {"question": "Is it?"}, {}), (QUESTIONS, {}, {"scorer": "short_answer.ShortAnswerScorer"})],
)
def test_a_share_of_the_patients_is_tested(tmp_path, hooks, arguments, spec):
    lines = [f"{save_image(tmp_path / f'mine/{n}.png').name},{n % 2},Q?,no,p{n // 2}\n" for n in range(20)]
    (tmp_path / "mine/t.csv").write_text("image,label,question,answer,who\n" + "".join(lines))
    task = own_task(tmp_path, hooks, arguments | {"table": "t.csv", "patient_column": "who", "test_share": 0.3}, **spec)
    test, train = ({item.patient for item in prepare(task, tmp_path, split=side).items} for side in ("test", "train"))
    assert (len(test), len(train), test & train) == (3, 7, set())


def test_splits_inside_the_classes_are_refused(tmp_path):
    for name in "a/train/1", "a/test/2", "b/test/3":
        save_image(tmp_path / f"mine/{name}.png")
    with pytest.raises(MedtasksError, match="splits inside its classes"):
        prepare(own_task(tmp_path, FOLDERS, {"question": "Q?"}), tmp_path)


def test_a_renamed_copy_of_the_image_is_never_its_example(tmp_path):
    for name in ("test/a/1", *(f"train/a/copy{n}" for n in range(9))):
        save_image(tmp_path / f"mine/{name}.png", seed="the same")
    other = save_image(tmp_path / "mine/train/b/2.png")
    task = own_task(tmp_path, FOLDERS, {"question": "Q?", "test": "test", "train": "train"})
    assert prepare(task, tmp_path, shots=1).items[0].examples[0].images[0].files == (other,)
    with pytest.raises(MedtasksError, match="has 1 training cases"):
        prepare(task, tmp_path, shots=2)
