import json

import pytest

from tests.support.crossmed import POOLS, SIIM, SOURCES, TARGETS, triplet_of
from tests.support.running import command, read_rows


@pytest.fixture
def export(capsys, sample, tmp_path):
    def run(task, *arguments, out="out"):
        root = sample(*SOURCES, "nih_chestxray14")
        line = "--split", "train", "--out", tmp_path / out, "--metadata", f"data_dir={root}", *arguments
        return command(capsys, "export", "--tasks", task, *line)

    return run


def test_chats_hold_each_row_s_prompt_images_and_answer(export, tmp_path):
    assert export("motor_diagnosis_chestxray14", "--limit", 3).code == 0
    rows, chats = (read_rows(tmp_path / "out" / name) for name in ("items.jsonl", "train.jsonl"))
    for row, chat in zip(rows, chats, strict=True):
        user, assistant = chat["messages"]
        assert (chat["id"], chat["images"], user["role"]) == (row["id"], row["images"], "user")
        assert "".join(part.get("text", f"<{part['type']}>") for part in user["content"]) == row["prompt"]
        assert assistant == {"role": "assistant", "content": [{"type": "text", "text": row["target"]}]}
    manifest = json.loads((tmp_path / "out/manifest.json").read_text())
    assert (manifest["format"], manifest["rows"], manifest["target"]) == (1, 3, None)
    assert (manifest["stamps"], set(manifest["patients"])) == (["limited", "sample"], {row["patient"] for row in rows})
    assert "data_dir" not in manifest["options"]


def test_with_no_target_each_gets_the_set_that_it_would_get_alone(export, tmp_path):
    assert export("crossmed_related", "fraction=0.03").code == 0
    rows = read_rows(tmp_path / "out/items.jsonl")
    assert len({row["id"] for row in rows}) == len(rows)
    for target in TARGETS:
        own = [row for row in rows if row["meta"]["target"] == target]
        manifest = json.loads((tmp_path / f"out/crossmed_related.{target}.manifest.json").read_text())
        assert (manifest["target"], manifest["rows"]) == (target, len(own))
        assert set(manifest["triplets"]) == {triplet_of(row["meta"]) for row in own} <= POOLS["related"][target]
        assert [chat["id"] for chat in read_rows(tmp_path / "out" / manifest["chat_file"])] == [r["id"] for r in own]
    export("crossmed_related", "fraction=0.03", f"target={SIIM}", out="alone")
    assert read_rows(tmp_path / "alone/train.jsonl") == read_rows(tmp_path / f"out/crossmed_related.{SIIM}.train.jsonl")


def test_a_list_of_tasks_passes_over_the_one_with_no_training_data(export, tmp_path):
    assert export("crossmed", f"target={SIIM}", "--limit", 1).code == 0
    tasks = {path.name.partition(".")[0] for path in (tmp_path / "out").glob("*.manifest.json")}
    assert tasks == {f"crossmed_{condition}" for condition in POOLS} - {"crossmed_zero_shot"}


@pytest.mark.parametrize(
    ("task", "arguments", "fault"),
    [
        ("crossmed_zero_shot", [], "crossmed_zero_shot has no train"),
        ("crossmed_related", ["--num_fewshot", 1], "Leave out --num_fewshot"),
        ("motor_diagnosis_chestxray14", ["shard=0/2", "--limit", 2], "Leave out the option shard"),
    ],
)
def test_what_makes_no_training_set_is_refused(export, tmp_path, task, arguments, fault):
    assert fault in export(task, *arguments).err
    assert not (tmp_path / "out").exists()
