import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from medtasks.core.errors import MedtasksError
from medtasks.core.reply import Reply
from medtasks.core.store import ReplyStore, answer_missing


def test_only_missing_and_sampled_requests_are_asked_after_an_interruption(tmp_path):
    requests, asked = {"a": "x", "sampled": "y", "b": "z"}, []

    def ask(missing, receive):
        for key, request in missing.items():
            asked.append(key)
            if len(asked) == 3:
                raise KeyboardInterrupt
            receive({key: request.upper()})

    with pytest.raises(KeyboardInterrupt):
        answer_missing(requests, ReplyStore(tmp_path, "model"), ask, {"sampled"})
    answers = answer_missing(requests, ReplyStore(tmp_path, "model"), ask, {"sampled"})
    assert asked[3:] == ["sampled", "b"]
    assert (answers.replies, answers.reused, answers.made) == ({"a": "X", "sampled": "Y", "b": "Z"}, 1, 2)


def test_only_the_owner_can_read_a_store(tmp_path):
    store = ReplyStore(tmp_path, "model")
    store.write({"a": "A"})
    assert [path.stat().st_mode & 0o077 for path in (store.folder, *store.folder.iterdir())] == [0, 0]


def test_writers_side_by_side_lose_nothing(tmp_path):
    def write(writer):
        store = ReplyStore(tmp_path, "model")
        for number in range(20):
            store.write({f"{writer}/{number}": "é\n" * number})

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write, range(4)))
    wanted = {f"{writer}/{number}": "é\n" * number for writer in range(4) for number in range(1, 20)}
    assert ReplyStore(tmp_path, "model").read(wanted) == wanted
    assert ReplyStore(tmp_path, "another").read(wanted) == {}


def test_a_reply_keeps_its_finish_and_its_token_counts(tmp_path):
    ReplyStore(tmp_path, "model").write({"a": Reply("", "length", 90, 32, {"A": 1.0}), "b": {"text": "plain"}})
    found = ReplyStore(tmp_path, "model").read("ab")
    assert found == {"a": "", "b": {"text": "plain"}}
    assert list(vars(found["a"]).values()) == ["length", {"A": 1.0}, 90, 32]


def test_the_first_release_s_store_opens_whole(tmp_path):
    root = shutil.copytree(Path(__file__).parents[1] / "released/0.1/reply_store", tmp_path / "store")
    [folder] = (root / "v1").iterdir()
    lines = [line for path in folder.iterdir() for line in path.read_text().splitlines()]
    saved = {key: reply for line in lines for key, reply in json.loads(line).items()}
    assert saved["cdac17ae79cd3ace05fff1a3e74e4a4a"] == "xious Pablo Pion gaps"
    assert ReplyStore(root, folder.name).read(saved) == saved


def test_a_line_torn_anywhere_or_zeroed_is_passed_over(tmp_path):
    store = ReplyStore(tmp_path, "model")
    store.write({"a": [-1.5, True]})
    [path] = store.folder.iterdir()
    whole, last = path.read_bytes(), json.dumps({"b": "x}", "c": [-12.25, False]}).encode()
    for tail in [*(last[:end] for end in range(len(last))), b"\0" * 40, b"\xff\xfe", b"7\n"]:
        path.write_bytes(whole + tail)
        assert store.read("abc") == {"a": [-1.5, True]}


def test_a_store_that_cannot_be_written_names_the_remedy(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(MedtasksError, match="reply_store=FOLDER"):
        ReplyStore(tmp_path / "file", "model")
