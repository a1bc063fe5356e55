import pytest
from hypothesis import given
from hypothesis import strategies as st

from medtasks.core.errors import OptionError
from medtasks.core.images import ImageRef
from medtasks.protocol.controls import Wording
from medtasks.protocol.hooks import Question
from medtasks.protocol.spec import CommonOptions
from tests.support.running import command, prepare

A, B = ImageRef("a"), ImageRef("b")
PLAIN = Question((A, "Is it {gold}?\nAnswer briefly."), "secret", instruction="Answer briefly.")
MIXED = Question(("Before: ", A, " After: ", B, " What changed?"), "secret")


def worded(question, label=None, **options):
    return Wording(CommonOptions(**options)).applied(question, label)


@pytest.mark.parametrize(
    ("question", "options", "prompt"),
    [
        (PLAIN, {"instruction": "Think first."}, "<image>Is it {gold}?\nThink first."),
        (PLAIN, {"instruction": "See <image>"}, "<image>Is it {gold}?\nSee < image>"),
        (MIXED, {"instruction": "Be brief."}, "Before: <image> After: <image> What changed?\nBe brief."),
        (
            PLAIN,
            {"prompt_template": "Q: {question} {images} {instruction}"},
            "Q: Is it {gold}? <image> Answer briefly.",
        ),
        (PLAIN, {"prompt_template": '{images}{question} As {"a": 1}'}, '<image>Is it {gold}? As {"a": 1}'),
        (
            PLAIN,
            {"prompt_template": "{images}{{ 7 * 7 }} {instruction}", "instruction": "{x}"},
            "<image>{{ 7 * 7 }} {x}",
        ),
        (MIXED, {"prompt_template": "{images}Hi. {question}"}, "Hi. Before: <image> After: <image> What changed?"),
        (MIXED, {"prompt_template": "Describe {images}."}, "Describe <image><image>."),
    ],
)
def test_prompts(question, options, prompt):
    assert worded(question, **options).prompt == prompt


@pytest.mark.parametrize(
    ("template", "cause"),
    [
        ("{images} {gold}", "field {gold}"),
        ("{images} {question.__class__}", "cannot use"),
        ("{images} {Question}", "Did you mean 'question'"),
        ("{question}", "must have {images} once"),
        ("{images}{images}", "must have {images} once"),
        ("{images} {label}", "only a label task"),
    ],
)
def test_faulty_templates_are_refused(template, cause):
    with pytest.raises(OptionError, match=cause):
        worded(PLAIN, prompt_template=template)


def test_a_question_that_differs_between_items_cannot_be_left_out():
    wording = Wording(CommonOptions(prompt_template="{images} Go."))
    wording.applied(PLAIN)
    with pytest.raises(OptionError, match=r"needs \{question\}"):
        wording.applied(MIXED)


@given(st.lists(st.sampled_from(["{images}", "{question}", "{instruction}", "{", "}", "<image", ">", "gold", " "])))
def test_no_template_drops_an_image_or_reaches_the_gold(pieces):
    for question in PLAIN, MIXED:
        try:
            result = worded(question, prompt_template="".join(pieces))
        except OptionError:
            continue
        assert (result.images, result.prompt.count("<image>")) == (question.images, len(question.images))
        assert "secret" not in result.prompt


def test_a_run_records_the_file_s_text_and_keeps_its_items(sample, tmp_path):
    root, file = sample("medmnist"), tmp_path / "prompt.txt"
    file.write_bytes(b"\xef\xbb\xbfLook: {images}\r\n{question}\r\n")
    plain, own = (prepare("multimed_breast_cancer", root, 2, 1, **o) for o in ({}, {"prompt_file": str(file)}))
    assert own.setup.options["prompt_template"] == "Look: {images}\n{question}"
    assert own.setup.fingerprint == plain.setup.fingerprint
    assert all(part.prompt.startswith("Look: <image>\n") for item in own.items for part in (item, *item.examples))


def test_a_submission_carries_its_wording_and_is_ranked_only_with_its_like(sample, tmp_path, capsys):
    from medtasks.analysis.differences import ComparisonTable
    from medtasks.exchange.verification import Verifier
    from tests.support.results import quiz, run_of, saved_run

    root, instruction = sample("medmnist"), 'Reply as {"answer": "A/B"}: nothing else!'
    run = saved_run(tmp_path / "run", root, ["multimed_breast_cancer"], instruction=instruction)
    assert command(capsys, "submit", run, "--out", tmp_path / "entry.json").code == 0
    [task] = Verifier({"data_dir": str(root)}).verify(tmp_path / "entry.json").tasks.values()
    assert task.items[0].prompt.endswith(instruction)
    runs = [run_of(quiz([True] * 20, instruction=text)) for text in (None, "Think.", "Think.")]
    boards = ComparisonTable.of(runs).boards()
    assert sorted(len(board.places) for board in boards) == [1, 2]
