import json
from pathlib import Path
from typing import get_args

import pytest

from medtasks.core.errors import DataError
from medtasks.core.options import role_of
from medtasks.exchange.submission import MAX_BYTES, read_submission, schema
from medtasks.protocol.catalog import catalog, option_types


def test_the_published_schema_is_current():
    published = Path(__file__).parents[2] / "docs/submission.schema.json"
    assert json.loads(published.read_text()) == schema(), "Run scripts/write_schema.py."


def is_free_text(annotation):
    return annotation in (str, Path) or any(map(is_free_text, get_args(annotation)))


def test_every_option_of_free_text_is_known_to_be_a_path_or_not():
    """A new one needs a decision: `verify` would take it from a stranger's file."""
    fields = {k: v for spec in catalog().tasks.values() for t in option_types(spec) for k, v in t.model_fields.items()}
    free = {name for name, field in fields.items() if is_free_text(field.annotation)}
    assert {name for name in free if role_of(fields[name]) != "location"} == {
        "at",
        "thresholds",
        "box_convention",
        "cell_type_column",
        "donor_column",
        "image_sources",
        "instruction",
        "judge_model",
        "prompt_template",
        "shard",
        "target",
        "tissue_column",
        "unseen_cell_type",
        "unseen_organ",
    }


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[" * 100_000, "not valid JSON"),
        ('{"format": 1, "tasks": {', "not valid JSON"),
        ("[]", "not a submission"),
        ('{"format": 4}', "Upgrade medtasks"),
        ('{"format": 1, "model": 3}', "not a valid submission: model"),
        (json.dumps(dict.fromkeys(["format", *map(str, range(2000))], 1)), "more than 1,000 keys"),
    ],
    ids=["deep", "cut short", "a list", "newer", "wrong fields", "wide"],
)
def test_a_malformed_file_is_refused(tmp_path, text, cause):
    (tmp_path / "s.json").write_text(text)
    with pytest.raises(DataError, match=cause):
        read_submission(tmp_path / "s.json")


def test_an_oversized_file_is_refused(tmp_path):
    with (tmp_path / "s.json").open("wb") as file:
        file.truncate(MAX_BYTES + 1)
    with pytest.raises(DataError, match="larger than the limit of 200 MB"):
        read_submission(tmp_path / "s.json")
