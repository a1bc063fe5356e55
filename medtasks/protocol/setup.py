"""How a task's items were prepared. Saved runs hold it, so a change to it needs a new run format."""

from collections.abc import Iterable, Mapping
from typing import Any, Self

from pydantic import BaseModel, ConfigDict
from pydantic.fields import FieldInfo

from medtasks.core.hashing import digest
from medtasks.core.item import Item
from medtasks.core.notices import Notice, barring_kinds
from medtasks.core.options import Role, role_of
from medtasks.protocol.spec import SPLITS, CommonOptions, TaskSpec, find_class, named_class
from medtasks.scoring.base import Scorer
from medtasks.sources.catalog import SOURCES

_GAPS = {"partial": "incomplete", "unofficial_count": "unofficial copy"}  # kinds of notice, as a heading names them


class Setup(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    task: TaskSpec
    options: dict[str, Any]  # every declared option, with its default where none was given
    roles: dict[str, Role] = {}  # of those options, for a reader who lacks the task's classes
    shots: int
    sources: dict[str, str]  # the access of each one used
    total: int  # the items of the whole task
    selection: str  # a digest of the ids within the limit, before sharding and skipping
    skipped: tuple[str, ...]  # the ids left out by skip_missing
    fingerprint: str
    facts: dict[str, Any]
    notices: tuple[Notice, ...] = ()
    challenge: str | None = None  # where the answers were hidden, a short mark of the secret seed, which is not saved

    @property
    def is_confidential(self) -> bool:
        """Whether what is passed on may tell nothing of any one item: its data is private, or its answer hidden."""
        return self.challenge is not None or "private" in self.sources.values()

    @property
    def stamps(self) -> tuple[str, ...]:
        """The kinds of its notices that bar ranking, such as "sample"."""
        return barring_kinds(self.notices)

    @property
    def part(self) -> tuple[str, ...]:
        """What a heading adds where these are not the whole test's items: the split, the hooks' fact `part`, a gap."""
        split = SPLITS.get(self.options.get("split", "test"), "test")
        gaps = (words for kind, words in _GAPS.items() if any(notice.kind == kind for notice in self.notices))
        return tuple(map(str, filter(None, [split != "test" and split, self.facts.get("part"), *gaps])))

    @property
    def notes(self) -> tuple[str, ...]:
        return tuple(notice.message for notice in self.notices if notice.level == "note")

    @property
    def warnings(self) -> tuple[Notice, ...]:
        return tuple(notice for notice in self.notices if notice.level == "warning")

    def with_notices(self, *notices: Notice) -> Self:
        return self.model_copy(update={"notices": tuple(dict.fromkeys([*self.notices, *notices]))})

    def without_secret_seed(self, given: int | None = None) -> Self:
        """Return a challenge's setup with the seed that its organiser gave, if known, in place of the derived one."""
        options = {name: value for name, value in self.options.items() if name != "seed"}
        options |= {} if given is None else {"seed": given}
        return self.model_copy(update={"options": options, "challenge": digest("mark", self.options["seed"])[:4]})

    def with_options(self, options: Mapping[str, Any]) -> Self:
        return self.model_copy(update={"options": {**self.options, **options}})

    def role(self, option: str) -> Role:
        """Return an option's role. What this release declares overrules a saved file, which anyone can edit."""
        declared = self.declared_options().get(option)
        return role_of(declared) if declared else self.roles.get(option, "replies")

    def declared_options(self) -> dict[str, FieldInfo]:
        """Return the common options, and those of the Scorer if it is at hand."""
        scoring = scorer_type(self.task).options_type.model_fields if self.has_scorer else {}
        return CommonOptions.model_fields | scoring

    @property
    def has_scorer(self) -> bool:
        """Whether its Scorer is at hand. One from a user's package is, once the user has named its task's file."""
        return find_class("medtasks.scoring", self.task.scorer, Scorer) is not None

    def scorer(self) -> Scorer[Any, Any]:
        kind = scorer_type(self.task)
        return kind(kind.options_type.pick(self.options))


def part_heading(names: Iterable[str]) -> str:
    """Return the fact `part` of a run on only these sources or targets, such as "VQA-RAD and SLAKE only"."""
    return f"{' and '.join(SOURCES[name].title if name in SOURCES else name for name in names)} only"


def selection_digest(ids: Iterable[str]) -> str:
    return digest(sorted(ids))[:16]


def fingerprint(items: Iterable[Item[Any]]) -> str:
    return digest(sorted((item.id, item.fingerprint) for item in items))[:16]


def scorer_type(spec: TaskSpec) -> type[Scorer[Any, Any]]:
    return named_class("medtasks.scoring", spec.scorer, Scorer)
