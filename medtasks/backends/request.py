"""The harness's requests, each with a key that names its content."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from lm_eval.api.instance import Instance
from PIL import Image

from medtasks.backends.draft import samples
from medtasks.backends.identity import image_digests
from medtasks.core.hashing import digest


@dataclass(frozen=True)
class Request:
    instance: Instance
    key: str
    image_keys: tuple[str, ...]
    is_sampled: bool

    @property
    def name(self) -> str:
        """The request as a message names it."""
        task = self.instance.task_name
        return f"Item {self.instance.doc_id} of {task}" if task else "A request"

    @property
    def text(self) -> str:
        text: str = self.instance.args[0]
        return text

    @property
    def images(self) -> Sequence[Image.Image]:
        return _images(self.instance)

    @property
    def continuation(self) -> str | None:
        """The text to score. A request to generate has none."""
        second = self.instance.args[1]
        return second if isinstance(second, str) else None

    @property
    def generation(self) -> Mapping[str, Any]:
        return _generation(self.instance)

    @property
    def kind(self) -> tuple[bool, str]:
        """What requests must have in common to share a batch."""
        return bool(self.images), _json(self.generation)


def keyed(instances: Sequence[Instance]) -> list[Request]:
    """Give each request a key. Equal requests get equal keys, unless they sample: each is then a draw of its own."""
    digests = image_digests(image for instance in instances for image in _images(instance))
    requests = []
    for number, instance in enumerate(instances):
        images = tuple(digests[id(image)] for image in _images(instance))
        is_sampled = samples(_generation(instance))
        key = digest(_json(instance.args[:2]), images, number if is_sampled else None)[:32]
        requests.append(Request(instance, key, images, is_sampled))
    return requests


def _images(instance: Instance) -> Sequence[Image.Image]:
    return (instance.args[2].get("visual") or ()) if len(instance.args) > 2 else ()


def _generation(instance: Instance) -> Mapping[str, Any]:
    return {} if isinstance(instance.args[1], str) else instance.args[1]


def _json(value: object) -> str:
    return json.dumps(value, sort_keys=True, default=repr)
