import json

import numpy as np
import pytest

from medtasks.core.errors import DataError, OptionError
from tests.support.running import answered, command, prepare, read_rows, write_rows
from tests.support.signals import counts, write_cells

TASK, UNSEEN = "multimed_cell_type", "multimed_ood_cell_type"
TYPES = ["CD19+ B", "CD4+ T", "CD4+ T Reg", "NK"] * 15


@pytest.mark.parametrize("data", ["sample", pytest.param("real", marks=pytest.mark.slow)])
def test_a_logistic_regression_scores_what_scikit_learn_reports(request, tmp_path, capsys, data):
    from sklearn.linear_model import LogisticRegression

    root = request.getfixturevalue("laid_out") if data == "real" else request.getfixturevalue("sample")("single_cell")
    flags = "--tasks", TASK, "--metadata", f"data_dir={root}", "text_only=true"

    def exported(split):
        assert command(capsys, "export", "--split", split, "--out", tmp_path / split, *flags).code == 0
        rows = read_rows(tmp_path / split / "items.jsonl")
        cells = [np.load(tmp_path / split / row["meta"]["expression"]) for row in rows]
        return rows, cells, [row["meta"]["options"][row["target"]] for row in rows]

    (_, *training), (rows, cells, labels) = exported("train"), exported("test")
    if data == "sample":  # it is too easy whole, and 100% would prove little
        training[0], cells = np.array(training[0])[:, ::12], np.array(cells)[:, ::12]
    model = LogisticRegression(max_iter=2000).fit(*training)
    replies = [{**row, "reply": name} for row, name in zip(rows, model.predict(cells), strict=True)]
    printed = command(capsys, "score", "--json", "--predictions", write_rows(tmp_path / "p.jsonl", replies), *flags)
    result = json.loads(printed.out)["results"][TASK]
    assert (result["accuracy"], result["unparsed"]) == (pytest.approx(100 * model.score(cells, labels)), 0)
    assert 50 < result["accuracy"] < 100


def test_the_prompt_lists_the_top_genes_without_the_ubiquitous(tmp_path):
    genes = ["MT-CO1", "RPL13A", "LYZ", "RPS6KA1", "CD3E", "AIF1"]
    write_cells(tmp_path, np.tile([40, 30, 10, 15, 0, 10], (60, 1)), genes, cell_type=TYPES, tissue=["lung"] * 60)
    [item] = prepare(TASK, tmp_path, limit=1).items
    assert "cell from lung" in item.prompt
    assert "\nRPS6KA1 7.27, AIF1 6.86, LYZ 6.86\n" in item.prompt  # ln(1 + 10,000 × 15 / 105) first
    assert item.images[0].parameters["genes"] == ["RPS6KA1", "AIF1", "LYZ"]


def test_an_empty_cell_and_z_scores_are_shown_as_what_they_are(tmp_path):
    write_cells(tmp_path / "a", np.zeros((60, 3)), cell_type=TYPES)
    write_cells(tmp_path / "b", np.tile([-1, 0.5, 2], (60, 1)), cell_type=TYPES)
    assert "\nnone\n" in prepare(TASK, tmp_path / "a").items[0].prompt
    assert "z-scores.\nG2 2.00, G1 0.50\n" in prepare(TASK, tmp_path / "b").items[0].prompt


def test_the_order_of_cells_and_genes_changes_no_item(tmp_path):
    matrix, genes, names = counts(columns=90), [f"G{n}" for n in range(90)], [f"c{n}" for n in range(60)]
    write_cells(tmp_path / "a", matrix, genes, cell_type=TYPES, names=names)
    write_cells(tmp_path / "b", matrix[::-1, ::-1], genes[::-1], cell_type=TYPES[::-1], names=names[::-1])
    for task in (TASK, "multimed_expression"):
        first, second = ([(i.id, i.prompt, i.gold) for i in prepare(task, tmp_path / name).items] for name in "ab")
        assert first == second


def test_a_donor_in_two_files_is_on_one_side(tmp_path):
    for name in ("a.h5ad", "b.h5ad"):
        write_cells(tmp_path, counts(), name=name, cell_type=TYPES, person=[n // 12 for n in range(60)])
    test, train = (prepare(TASK, tmp_path, split=split, donor_column="person").items for split in ("test", "train"))
    assert (len(test), len(train)) == (24, 96)
    assert {item.patient for item in test}.isdisjoint(item.patient for item in train)


@pytest.mark.parametrize("options", [{}, {"cell_type_column": "kind"}, {"donor_column": "who"}])
def test_a_file_without_the_column_lists_those_it_has(tmp_path, options):
    write_cells(tmp_path, counts(), annotation=TYPES, batch=[0] * 60)
    with pytest.raises(DataError, match=r"cells\.h5ad has no column .* It has: annotation, batch\. Name one with"):
        prepare(TASK, tmp_path, **options)


def test_more_types_than_letters(tmp_path):
    write_cells(tmp_path, counts(), cell_type=[f"type {n:02}" for n in range(60)])
    prepared = prepare(TASK, tmp_path)
    assert {len(item.gold.options) for item in prepared.items} == {26}
    assert answered(prepared, lambda item: item.meta["cell_type"]).scored.values["accuracy"] == 100


def test_no_training_item_shows_or_offers_a_type_that_is_asked(sample, tmp_path, capsys):
    root = sample("single_cell")
    test = prepare(UNSEEN, root, shots=3)
    asked = {item.gold.text for item in test.items}
    assert sorted(asked) == test.setup.facts["unseen"]
    flags = "--split", "train", "--out", tmp_path, "--metadata", f"data_dir={root}", "text_only=true"
    assert command(capsys, "export", "--tasks", UNSEEN, *flags).code == 0
    rows = read_rows(tmp_path / "items.jsonl")
    assert (len(asked), len({row["meta"]["cell_type"] for row in rows})) == (2, 4)
    prompts = [row["prompt"] for row in rows] + [example.prompt for item in test.items for example in item.examples]
    assert not any(name in prompt for name in asked for prompt in prompts)


@pytest.mark.parametrize(("given", "unseen"), [("cd19+ b", ["CD19+ B"]), (["NK", "CD19+ B"], ["CD19+ B", "NK"])])
def test_the_unseen_types_can_be_named(tmp_path, given, unseen):
    write_cells(tmp_path, counts(), cell_type=TYPES, donor_id=[n // 12 for n in range(60)])
    assert sorted({item.gold.text for item in prepare(UNSEEN, tmp_path, unseen_cell_type=given).items}) == unseen
    for bad, message in (("mast", "No test cell has the type 'mast'.*CD19"), (TYPES, "every type")):
        with pytest.raises(OptionError, match=message):
            prepare(UNSEEN, tmp_path, unseen_cell_type=bad)


def test_a_type_that_is_not_offered_is_not_read_as_one_within_its_name(tmp_path):
    types = [f"{kind}{name} cell" for name in [*"BT", *(f"C{n}" for n in range(28))] for kind in ("", "memory ")]
    write_cells(tmp_path, counts(), cell_type=types, donor_id=[n // 12 for n in range(60)])
    prepared = prepare(TASK, tmp_path)
    assert any(f"memory {item.gold.text}" in item.gold.unoffered for item in prepared.items)

    def accuracy(reply):
        return answered(prepared, lambda item: reply(item.gold.text)).values["accuracy"]

    assert accuracy(lambda name: f"It is a {name}.") == 100
    assert accuracy(lambda name: name.removeprefix("memory ") if "memory" in name else f"Memory {name}s") == 0
