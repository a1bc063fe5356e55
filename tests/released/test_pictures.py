"""Saved runs name each picture's function and keywords, so those stay as they were released."""

import inspect
import json
from pathlib import Path

import pytest

from medtasks.core.images import ImageRef
from medtasks.media.pictures import PICTURE_FUNCTIONS

PICTURES = json.loads(Path(__file__).with_name("pictures.json").read_text())


def parameters(function):
    found = inspect.signature(function).parameters.values()
    return {each.name: each for each in found if each.kind not in (each.VAR_KEYWORD, each.VAR_POSITIONAL)}


@pytest.mark.parametrize("name", PICTURES)
def test_released_pictures_keep_their_names_and_keywords(name):
    function = PICTURE_FUNCTIONS[name]
    assert ImageRef.of(function).picture == name
    assert list(parameters(function))[: len(PICTURES[name])] == PICTURES[name]
