import json
import random

import pandas
import pytest
from PIL import Image
from sklearn.metrics import cohen_kappa_score

from medtasks.core.errors import MedtasksError
from medtasks.protocol.catalog import open_task, select
from tests.support.images import own_task, save_image
from tests.support.running import answered, command, prepare
from tests.support.tables import table_task

CHOICE = {"kind": "choice", "question": "Q?"}
LABELS = {"kind": "labels", "answer_column": ["label"]}
BOXES = {"kind": "boxes", "question": "Q?", "answer_column": "label"}


def column(root, cells, **arguments):
    """The task whose image N has the label `cells[N]`."""
    text = pandas.DataFrame({"image": range(len(cells)), "label": cells}).to_csv(index=False)
    return prepare(table_task(root, text, **arguments), root)


def by_row(prepared):
    return {int(item.source_id): item for item in prepared.items}


def said(prepared):
    return " ".join([*prepared.setup.notes, *(warning.kind for warning in prepared.setup.warnings)])


@pytest.mark.parametrize(
    ("cells", "values", "truths"),
    [
        (["1", "1.0", "Y", " yes.", "TRUE", "pos", "✓", "Present"], {}, [True] * 8),
        (["0", "0,0", "n", "No", "FALSE", "neg", "-ve", "absent"], {}, [False] * 8),
        (["1", "", "-1", "-1.0", "?", "NA", "#N/A", "equivocal", "0"], {}, [True, *[None] * 7, False]),
        (["+", "-", "+/-"], {}, [True, False, None]),
        (["x", "X", ""], {"": "absent"}, [True, True, False]),
        (["1", "2", "-1"], {2: False, -1: "present"}, [True, False, True]),
    ],
)
def test_what_is_typed_for_yes_and_no(tmp_path, cells, values, truths):
    items = by_row(column(tmp_path, cells, **LABELS, values=values))
    assert [items[row].gold.present["label"] if row in items else None for row in range(len(cells))] == truths


def test_a_blank_is_left_out_for_its_label_alone_and_counted(tmp_path):
    text = "image,ER+,ER-\n0,0,\n1,,0\n2,?,1\n3,,\n"
    prepared = prepare(table_task(tmp_path, text, kind="labels", answer_column=["ER+", "ER-"]), tmp_path)
    golds = {row: list(item.gold.present.values()) for row, item in by_row(prepared).items()}
    assert golds == {0: [False, None], 1: [None, False], 2: [None, True]}
    for words in "2 of ER+, 1 of ER-", "1 of the table's 4 rows are left out":
        assert words in said(prepared)


@pytest.mark.parametrize(
    ("cells", "classes", "texts"),
    [
        (["1", "1.0", "2", "NA", "#N/A"], None, ["1", "1", "2", None, None]),
        (
            ["Mild", "mild ", "None", "no_change", "No  change"],
            None,
            ["Mild", "Mild", "None", "No  change", "No  change"],
        ),
        (["Y", "yes", "FALSE", "no"], None, ["Y", "Y", "FALSE", "FALSE"]),
        (["HER2-", "HER2+", "HER2", "<5", ">5", "1:2", "2:1", "+", "++", "Na"], None, None),
        (["1.1", "1.10"], {"1.1": "one", "1.10": "ten"}, ["one", "ten"]),
        (["Grade II", "grade 2.0", "NA", ""], ["grade 2", "NA"], ["grade 2", "grade 2", "NA", None]),
        (["TRUE", "n", "01"], {0: "clear", 1: "broken"}, ["broken", "clear", "broken"]),
    ],
)
def test_two_spellings_are_one_class_and_two_classes_never_one(tmp_path, cells, classes, texts):
    items = by_row(column(tmp_path, cells, **CHOICE, **({"classes": classes} if classes else {})))
    assert [items[row].gold.text if row in items else None for row in range(len(cells))] == (texts or cells)


@pytest.mark.parametrize(
    ("cells", "arguments", "message"),
    [
        (["Grade II", "grade 2", "x"], CHOICE, "may be one class or two"),
        (["1.1", "1.10"], CHOICE, "may be one class or two"),
        (["ground-glass", "groundglass"], CHOICE, "may be one class or two"),
        (["yes", "1", "0"], CHOICE, "may be one class or two"),
        (["1.1", "1.10", "2"], CHOICE | {"classes": [1.1, 2]}, "may be one class or two"),
        (["1.1"], CHOICE | {"classes": [1.1, 1.10]}, "put both in quotes"),
        (["yes"], CHOICE | {"classes": [0, 1, 2]}, "should be one of '0', '1', '2'"),
        (["None"], CHOICE | {"classes": ["mild", "severe"]}, "should be one of 'mild'"),
        (["mild", "severe"], CHOICE | {"ordered": True}, "`ordered` needs `classes`"),
        (["a", "b", '"'], CHOICE, "line 4: label is .*ditto"),
        (["1", "2"], LABELS, "line 3: label is '2'.*`values`"),
        (["✓", "x"], LABELS, "label is 'x'"),
        (["1", "-"], LABELS, "label is '-'"),
        (["", "NA"], LABELS, "no row with an answer"),
        (["1"], LABELS | {"answer_column": ["lable"]}, "no column 'lable'. Line 1 has 'image', 'label'"),
        (["1"], LABELS | {"choices": 3}, "`choices` has no meaning for `kind: labels`"),
        (["1"], LABELS | {"table": "labels.xlsx"}, "has no labels.xlsx. It holds: .* correct `table`"),
        (["1"], {"kind": "label"}, "`kind`: Input should be 'labels'"),
        (["12 mm"], {"kind": "number", "question": "Q?", "answer_column": "label"}, "does not ask for that unit"),
        (["a"], {"kind": "report", "question_column": "label", "answer_column": "label"}, "would give it away"),
        (["[1, 2, 3]"], BOXES, "should be boxes such as"),
        (["[4, 4, 2, 2]"], BOXES, "box_format: xywh"),
        (["[1, 1, 20, 5]"], BOXES, "is 8 by 8 pixels"),
        (["[0.1, 0.1, 0.5, 0.5]"], BOXES, "box_units: fractions"),
    ],
)
def test_what_is_ambiguous_is_refused(tmp_path, cells, arguments, message):
    with pytest.raises(MedtasksError, match=message):
        column(tmp_path, cells, **arguments)


def test_classes_that_are_letters_stand_at_their_own(tmp_path):
    prepared = column(tmp_path, list("ABCDDCB"), **CHOICE)
    assert {item.prompt for item in prepared.items} == {
        "<image>Q?\nA. A\nB. B\nC. C\nD. D\nAnswer with the letter of the best option."
    }
    assert answered(prepared, lambda item: item.gold.text).values["accuracy"] == 100


@pytest.mark.parametrize(
    ("grades", "more"), [(["2", "9", "10"], {}), (["none", "mild", "severe"], {"classes": ["none", "mild", "severe"]})]
)
def test_ordered_classes_get_scikit_learn_s_kappa(tmp_path, grades, more):
    truth, named = [0, 0, 1, 1, 2, 2, 2], [0, 1, 1, 2, 2, 0, 2]
    prepared = column(tmp_path, [grades[n] for n in truth], **CHOICE, ordered=True, **more)

    def reply(item):
        return next(k for k, text in item.gold.options.items() if text == grades[named[int(item.source_id)]])

    assert prepared.setup.task.metrics == ("accuracy", "kappa")
    assert answered(prepared, reply).values["kappa"] == pytest.approx(
        cohen_kappa_score(truth, named, weights="quadratic")
    )


def test_true_and_false_are_closed_questions(tmp_path):
    prepared = column(tmp_path, ["TRUE", "FALSE"], kind="short_answer", question="Q?", answer_column="label")
    assert answered(prepared, lambda item: ["Yes", "No"][int(item.source_id)]).values["closed_accuracy"] == 100


def test_a_row_s_own_options(tmp_path):
    text = "image,question,one,two,three,label\n0,Q?,left,right,,B\n1,Q?,left,,both,Both\n2,Q?,up,down,,one\n"
    task = table_task(tmp_path, text, kind="choice", option_columns=["one", "two", "three"])
    for control in "none", "rotate":
        items = by_row(prepare(task, tmp_path, control=control))
        assert [items[row].gold.text for row in range(3)] == ["right", "both", "up"]
    assert items[1].gold.options == {"A": "both", "B": "left"}


@pytest.mark.parametrize(
    ("text", "arguments"),
    [
        ('image,answer\nwide,"[[0, 0, 50, 25], (100, 50, 200, 100)]"\n', {}),
        ('image,answer\nwide,"0 0 0.25 0.25; 0.5 0.5 1 1"\n', {"box_units": "fractions"}),
        ("image,x,y,w,h\nwide,100,50,100,50\nwide.png,0,0,50,25\n", {"answer_column": list("xywh")}),
    ],
)
def test_boxes_are_placed_on_the_square_that_is_shown(tmp_path, text, arguments):
    task = table_task(tmp_path, text, kind="boxes", question="Where?", **arguments)
    Image.new("L", (200, 100)).save(tmp_path / "mine/wide.png")
    assert prepare(task, tmp_path).items[0].gold.boxes == ((0, 0.25, 0.25, 0.375), (0.5, 0.5, 1, 0.75))


def test_one_image_under_two_names_is_one_item_or_refused(tmp_path):
    save_image(tmp_path / "mine/img/a.png")
    assert len(prepare(table_task(tmp_path, "image,label\na.png,x\nimg/a.png,X\n1,y\n", **CHOICE), tmp_path).items) == 2
    with pytest.raises(MedtasksError, match=r"line 3 repeats img/a\.png from line 2"):
        prepare(table_task(tmp_path, "image,label\na.png,x\nimg/a.png,y\n", **CHOICE), tmp_path)


def test_patients_and_attributes(tmp_path):
    rows = ["P7,F,67", "p7,woman,067Y", "NA,m,>89", "NA,Male,6 months", "007,U,n/a", "7,Other,45 yrs", "unknown,,999"]
    text = "image,label,mrn,Gender,Age\n" + "".join(f"{n},{n % 2},{row}\n" for n, row in enumerate(rows))
    prepared = prepare(
        table_task(tmp_path, text, **LABELS, patient_column="mrn", attribute_columns=["gender", "age"]), tmp_path
    )
    items = [item for _, item in sorted(by_row(prepared).items())]
    assert (items[0].patient, len({item.patient for item in items})) == (items[1].patient, 5)
    assert [item.attributes.get("sex") for item in items] == ["F", "F", "M", "M", None, "Other", None]
    assert [item.attributes.get("age") for item in items] == [67, 67, 89, 0.5, None, 45, None]
    assert "3 rows have no patient id" in said(prepared)


def test_splits(tmp_path):
    text = "image,label,Split,who\n0,1,Test,a\n1,0,test,b\n2,1,Training,a\n3,0,dev,c\n4,1,,d\n"
    task = table_task(tmp_path, text, **LABELS, split_column="split", patient_column="who")
    sides = {split: prepare(task, tmp_path, split=split) for split in ("test", "train", "val")}
    assert [sorted(by_row(side)) for side in sides.values()] == [[0, 1], [2], [3]]
    assert "with no split" in said(sides["test"])
    assert "patient_overlap" in said(sides["test"])


def test_labels_are_asked_in_the_user_s_words(tmp_path):
    def prompt(**arguments):
        task = table_task(
            tmp_path,
            "image,fx\n0,1\n",
            {"method": "likelihood"},
            kind="labels",
            answer_column="fx",
            classes={"fx": "Fracture"},
            **arguments,
        )
        return open_task(select([str(task)]).tasks["mine"], {}).hooks.label_prompt("Fracture")[:3]

    assert prompt(subject="MRI") == (
        "Does this MRI show fracture?",
        "an MRI showing fracture",
        "an MRI showing no fracture",
    )
    assert prompt(question="{x} {label}?", captions=["{label}", "not {label}"]) == (
        "{x} fracture?",
        "fracture",
        "not fracture",
    )


def test_a_missing_image_of_the_user_s_own_has_a_remedy_that_fits(tmp_path):
    with pytest.raises(MedtasksError, match=r"77\.png is missing\. Put the file there, or correct the name"):
        prepare(table_task(tmp_path, "image,label\n77,1\n", **LABELS), tmp_path)
    with pytest.raises(MedtasksError, match=r"mine is not a folder.*correct `sources:`\.$"):
        prepare(tmp_path / "mine.yaml", tmp_path / "elsewhere")


def test_data_check_shows_what_was_understood(tmp_path, capsys):
    text = "image,label,split,sex\n0,cyst,test,F\n1,mass,test,\n2,Mass,test,F\n3,NA,test,M\n4,cyst,train,M\n"
    task = table_task(tmp_path, text, **CHOICE, split_column="split", attribute_columns=["sex"])
    done = command(capsys, "data", "check", tmp_path, "--tasks", task.rename(task.with_suffix(".yml")))
    for line in (
        *("5 rows make 4 items", "1 left out, with no answer: line 5", "The test split: 3 items of 3 patients"),
        *("Classes: Mass 2, cyst 1", "sex: F 2; 1 unknown", "The training split: 1 items", "<image>Q?"),
    ):
        assert line in done.out


@pytest.mark.parametrize(
    ("hooks", "arguments", "spec", "fingerprint"),
    [
        ("labelled.ImageTable", {"question": "Q?", "patient_column": "who", "test_share": 0.5}, {}, "348faf80454419ed"),
        (
            "labelled.ImageTable",
            {"question": "Q?", "classes": {"no_change": "Same", "worse": "Worse"}},
            {},
            "f6a37ad4cf8af2cf",
        ),
        ("questions.QuestionTable", {}, {"scorer": "short_answer.ShortAnswerScorer"}, "75b19df9cb550462"),
    ],
)
def test_the_released_hooks_build_the_released_items(tmp_path, hooks, arguments, spec, fingerprint):
    """The fingerprints are those that medtasks 0.1.0 gives. They cover each id, prompt and answer."""
    rows = [
        f"{n},{['no_change', 'Worse'][n % 2]},P{n // 2},Is it {n}?,{['Yes.', 'left lung'][n % 2]}\n" for n in range(8)
    ]
    table_task(tmp_path, "image,label,who,question,answer\n" + "".join(rows))
    for number in range(8):
        (tmp_path / f"mine/{number}.png").unlink()
        (tmp_path / f"mine/{number}.pgm").write_bytes(b"P5 1 1 255 " + bytes([number]))
    task = own_task(tmp_path, hooks, arguments | {"table": "t.csv"}, **spec)
    assert prepare(task, tmp_path).setup.fingerprint == fingerprint


@pytest.mark.parametrize("kind", ["labels", "choice", "short_answer", "number", "report", "boxes"])
def test_any_cells_give_items_or_a_message(tmp_path, kind):
    draw, built = random.Random(kind), 0
    usual = {"boxes": ["[1,1,4,4]", "[]"]}.get(kind, ["1", "0"])
    odd = [
        "",
        " ",
        "NA",
        "-",
        "1.0",
        "1e999",
        "٣",
        "²",
        "x",
        "[",
        "\0",
        "1.2E+11",
        "..",
        "a/b",
        "9" * 400,
        "{}",
        "<image>",
    ]
    task = table_task(
        tmp_path,
        "",
        kind=kind,
        question="Is it?",
        table="t.jsonl",
        answer_column="a",
        id_column="i",
        patient_column="p",
        attribute_columns=["age", "sex", "site"],
    )
    for _ in range(60):
        rows = [dict.fromkeys(("image", "i", "p", "age", "sex", "site"), n) | {"a": usual[n % 2]} for n in range(4)]
        for _ in range(2):
            draw.choice(rows)[draw.choice(list(rows[0]))] = draw.choice([*odd, None, True, [1], 1.5])
        (tmp_path / "mine/t.jsonl").write_text("\n".join(map(json.dumps, rows)))
        try:
            items = prepare(task, tmp_path).items
        except MedtasksError:
            continue
        built += 1
        assert all(item.prompt.count("<image>") == 1 for item in items)
    assert built > 10
