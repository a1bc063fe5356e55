import numpy as np
import pytest

from medtasks.core.errors import OptionError
from medtasks.media import render
from medtasks.protocol.controls import reworded
from medtasks.protocol.hooks import Question, Signal
from tests.support.running import prepare

TASK = "motor_diagnosis_chestxray14"


@pytest.fixture
def root(sample):
    return sample("nih_chestxray14")


def test_corrupt_degrades_every_image_as_it_states_and_keeps_the_items(root):
    plain, worse = (prepare(TASK, root, 2, 1, control=control) for control in ("none", "corrupt"))
    assert (worse.setup.fingerprint, worse.setup.stamps[0]) == (plain.setup.fingerprint, "control")
    assert any("noise of 8%" in note for note in worse.setup.notes)
    for before, after in zip(plain.items[0].all_images, worse.items[0].all_images, strict=True):
        a, b, again = (np.asarray(render(ref))[..., 0].astype(float) for ref in (before, after, after))
        slope, offset = np.polyfit(a.ravel(), b.ravel(), 1)
        assert slope == pytest.approx(0.6, abs=0.08)
        assert (b - slope * a - offset).std() == pytest.approx(0.08 * 255, rel=0.15)
        assert (b == again).all()


def test_masks_only_is_refused_where_there_are_no_masks(root):
    with pytest.raises(OptionError, match="shows no masks"):
        prepare(TASK, root, 1, control="masks_only")


def test_example_sets_are_few_fixed_and_chosen_by_the_seed(root):
    def sets(**options):
        return {
            tuple(example.id for example in item.examples) for item in prepare(TASK, root, None, 2, **options).items
        }

    assert len(sets(example_sets=3)) == 3 < len(sets())
    assert sets(example_sets=3) != sets(example_sets=3, seed=1)


def test_a_later_item_version_is_refused(root):
    with pytest.raises(OptionError, match="no item_version=9"):
        prepare(TASK, root, item_version=9)


def test_a_result_gives_the_share_of_its_images_that_the_training_split_has(sample):
    root = sample("vqa_rad", "slake", "path_vqa")
    test, train = (prepare("multimed_vqa", root, split=split) for split in ("test", "train"))
    tested, trained = ({image.files for item in each.items for image in item.images} for each in (test, train))
    assert test.setup.facts["training_overlap"] == {"test_images": len(tested), "in_training": len(tested & trained)}
    assert "training_overlap" in [warning.kind for warning in test.setup.warnings]


@pytest.mark.parametrize(
    ("asked", "expected"),
    [
        ("is there a mass?\nAnswer yes or no.", "Would you say that there is a mass?\nRespond with yes or no."),
        ("What is it?\nA. What is left\nB. Cyst", "What would you say is it?\nA. What is left\nB. Cyst"),
        ("Say what is there.", "Say what is there."),
    ],
)
def test_reword_keeps_the_options_and_the_stated_input(asked, expected):
    assert reworded(Question([asked], None)).prompt == f"Here is what I would like to know. {expected}"
    assert reworded(Question([Signal(asked)], None)).prompt.endswith(f". {asked}")
    assert reworded(Question(["这是什么器官?"], None)).prompt == "请看下面的问题。这是什么器官?"


def test_reword_changes_every_prompt_and_no_item(root):
    plain, other = (prepare(TASK, root, 3, control=control) for control in ("none", "reword"))
    assert other.setup.fingerprint == plain.setup.fingerprint
    assert all(a.prompt != b.prompt and a.images == b.images for a, b in zip(plain.items, other.items, strict=True))
