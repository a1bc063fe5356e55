"""Finds, before any inference, the images and the solved examples that several prompts have in common."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from medtasks.backends.request import Request
from medtasks.core.hashing import digest


@dataclass(frozen=True)
class Repeats:
    """What a prompt has in common with prompts that differ from it before the end of its last image."""

    images: tuple[bool, ...] = ()  # for each of its images, whether one of them shows it
    lead: int = 0  # how many of its images stand in the longest beginning that one of them has too; never all
    lead_key: str = ""  # names that beginning


def find_repeats(requests: Sequence[Request], between_images: Callable[[str], list[str]]) -> dict[str, Repeats]:
    """Return the repeats of each request, by its key."""
    beginnings: dict[str, list[str]] = {}
    starts: dict[object, Request] = {}
    for request in requests:
        names = [""]
        for text, image in zip(between_images(request.text), request.image_keys, strict=False):
            names.append(digest(names[-1], text, image))
        beginnings[request.key] = names
        starts[request.kind, names[-1]] = request
    shown = Counter(image for request in starts.values() for image in set(request.image_keys))
    begun = Counter(name for request in starts.values() for name in beginnings[request.key][:-1])
    found = {}
    for request in requests:
        names = beginnings[request.key]
        lead = max((count for count, name in enumerate(names[:-1]) if begun[name] > 1), default=0)
        found[request.key] = Repeats(tuple(shown[image] > 1 for image in request.image_keys), lead, names[lead])
    return found


def undivided(repeats: Repeats) -> Repeats:
    """Return what is left of them for a model that must read all of a prompt's images in one pass."""
    return Repeats() if len(repeats.images) > 1 else repeats
