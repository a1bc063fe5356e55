"""The submission format, and how a run is put into it. docs/submission.schema.json is written from these classes.

Only what is named here goes in: the rest of a run may hold paths, keys or reports.
Where a reply repeats a source's text, the passage travels as a pointer, so that the text stays out.
"""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import fields, is_dataclass, replace
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeInt,
    TypeAdapter,
    ValidationError,
    field_validator,
    model_validator,
)

from medtasks.core.errors import DataError, OptionError, did_you_mean
from medtasks.core.files import read_json, validated
from medtasks.core.hashing import digest
from medtasks.core.item import Item
from medtasks.core.options import HIDDEN, argument_role
from medtasks.core.reply import Finish, Reply
from medtasks.exchange.hiding import Seal
from medtasks.exchange.public import MODEL_NAME, PublicResult, public_name, with_public_tasks
from medtasks.exchange.rebuild import Digest, Name, Recipe
from medtasks.protocol.hooks import Stamp
from medtasks.protocol.spec import MAX_PROMPT_CHARS
from medtasks.runs.groups import group_values
from medtasks.runs.identity import Model, Seen, Settings
from medtasks.runs.run import Run
from medtasks.runs.task_run import RELEASE, TaskRun, as_lists
from medtasks.scoring.judge import JudgeOptions

FORMAT = 3
MAX_BYTES = 200 * 2**20
_MAX_KEYS = 1000

WORDS = r"^[\w+=,() -][\w+=,.() -]{0,199}$"  # holds no absolute path or address

Words = Annotated[str, Field(pattern=WORDS)]
ModelName = Annotated[str, Field(pattern=MODEL_NAME)]
Setting = bool | int | float | Words | Annotated[list[Words | int | float], Field(max_length=1000)] | None
OfABackend = Literal["unanswered", "missing_probabilities"]  # the notices by which it can bar a run from ranking
Wording = Literal["instruction", "prompt_template"]
Prompt = Annotated[str, Field(max_length=MAX_PROMPT_CHARS)]
Scores = Annotated[dict[Name, float | None], Field(max_length=1000)]
Column = Annotated[list[float | None], Field(fail_fast=True)]

_SETTING: TypeAdapter[Any] = TypeAdapter(Setting, config=ConfigDict(allow_inf_nan=False))
# What formats 1 and 2 kept of --model_args and of --gen_kwargs.
_ARGUMENTS = (
    *("dtype", "max_length", "max_images", "min_pixels", "max_pixels"),
    *("load_in_4bit", "load_in_8bit", "enable_thinking"),
)
_GENERATION = ("max_gen_toks", "do_sample", "temperature", "top_p", "top_k", "num_beams", "repetition_penalty")

_STATED_APART = ("data_dir", "shard", "regime", "item_version", "trained_on", *get_args(Wording))

QUOTED_WORDS = 6  # shorter runs are stock phrases
_WORD = re.compile(r"\S+")


def _is_too_wide(value: object) -> bool:
    return isinstance(value, dict) and (len(value) > _MAX_KEYS or any(map(_is_too_wide, value.values())))


class _Part(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", strict=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _is_narrow(cls, value: object) -> object:
        """Refuse an object with too many keys, before each is reported as a fault."""
        if _is_too_wide(value):
            raise ValueError(f"an object has more than {_MAX_KEYS:,} keys")
        return value


class Quote(_Part):
    """Characters `start` to `end` of an item's prompt and reference, which the verifier has."""

    item: Digest
    start: int = Field(ge=0)
    end: int = Field(gt=0)


class Sealed(_Part):
    sealed: str = Field(
        description="a reply and its probabilities, encrypted under a key that follows from the task's data"
    )


class SubmittedReply(_Part):
    id: Digest
    fingerprint: Digest = Field(description="of the item's question, answer and files")
    reply: str | Sealed | Annotated[list[str | Quote], Field(fail_fast=True)]
    finish: Finish = "unknown"
    probabilities: dict[str, float] | None = Field(None, description="of each option, where the model gave them")


class Judging(_Part):
    model: ModelName
    both_orders: bool
    verdicts: dict[Name, Column] = Field(max_length=100, description="columns with a row for each id, in sorted order")


class SubmittedTask(_Part, Recipe):
    shots: int = Field(ge=0, le=256)
    regime: Literal["zero_shot", "finetuned"]
    options: dict[Name, Setting] = Field(max_length=100)
    settings: Settings | None = Field(None, description="how the model was asked, if its run records that")
    judge: Judging | None
    positions: list[NonNegativeInt] | None = Field(
        None,
        fail_fast=True,
        description="of the answered items among the task's, if it is sealed: then every id is an alias, and the "
        "scores are rounded",
    )
    hides_answers: bool = Field(False, description="whether the items are a challenge's, ordered by its secret seed")
    backend_stamps: list[OfABackend] = Field(
        [], max_length=2, exclude_if=lambda stamps: not stamps, description="why its back end barred it from ranking"
    )
    selected: int = Field(gt=0, description="the number of items within --limit, with those skipped")
    skipped: list[Digest] = Field(fail_fast=True)
    fingerprint: Digest = Field(description="of all the items' fingerprints")
    shown: Digest = Field(description="of the prompts and pictures as the model got them")
    replies: list[SubmittedReply] = Field(min_length=1, fail_fast=True)
    scores: Scores
    wording: dict[Wording, Prompt] = Field({}, description="the submitter's own instruction or template")

    @field_validator("settings")
    @classmethod
    def _is_published(cls, settings: Settings | None) -> Settings | None:
        if settings and settings != public_settings(settings):
            raise ValueError("a value is neither a number nor plain words")
        return settings


class Submission(_Part):
    """One model's replies to medtasks tasks, and the scores that it claims."""

    format: Literal[3]
    model: Model
    name: ModelName = Field(description="of the model, as it is to be shown")
    torch_seed: int | None = None
    versions: dict[Name, Words] = Field(max_length=20)
    seen_in_training: dict[Name, Seen] = Field(max_length=100, description="the submitter's word, for each source")
    tasks: dict[Name, SubmittedTask] = Field(min_length=1, max_length=200)
    groups: dict[Name, Scores] = Field(max_length=100)

    @field_validator("model")
    @classmethod
    def _is_published(cls, model: Model) -> Model:
        for field, value in model:
            if value and not re.fullmatch(MODEL_NAME if field in ("name", "adapter") else WORDS, value):
                raise ValueError(f"model.{field} must be a hub id or plain words, and no path")
        return model

    @property
    def release(self) -> str:
        """The release of medtasks that computed the claimed scores."""
        return self.versions.get("medtasks", RELEASE)


class _EarlierModel(_Part):
    name: ModelName
    revision: Words | None
    backend: Words | None
    settings: dict[Name, Setting] = Field(max_length=100)
    adapter: ModelName | None = None


class _EarlierTask(_Part):
    model_config = ConfigDict(extra="allow")

    generation: dict[Name, Setting] = {}
    withheld_options: list[Name]


class _EarlierSubmission(_Part):
    """Formats 1 and 2, which kept a fixed few of the harness's settings in one list, and no training."""

    model_config = ConfigDict(extra="allow")

    model: _EarlierModel
    tasks: dict[Name, _EarlierTask]

    def migrated(self) -> dict[str, Any]:
        model, flat = self.model, self.model.settings
        arguments, generation = ({k: flat[k] for k in names if k in flat} for names in (_ARGUMENTS, _GENERATION))
        config = {**flat, "model": model.backend, "model_revision": model.revision, "gen_kwargs": generation}
        config["model_args"] = arguments | {"peft": model.adapter}
        harness, tasks = {**flat, "model_name": model.name, "config": config}, {}
        asked = Settings.from_harness(harness) if model.backend or arguments or generation else None
        for name, task in self.tasks.items():
            stated = task.model_extra or {}
            own = {"generation": task.generation} if "generation" in task.model_fields_set else {}
            turns = {} if stated.get("shots") else {"examples_as_turns": False}
            tasks[name] = stated | {
                "settings": asked and public_settings(asked.model_copy(update=own | turns)),
                "withheld_options": [option for option in task.withheld_options if option != "trained_on"],
            }
        identity = Model.from_harness(harness, model.name).model_copy(update={"adapter": model.adapter or ""})
        named = {"name": model.name, "model": identity, "torch_seed": flat.get("torch_seed")}
        return (self.model_extra or {}) | named | {"format": FORMAT, "tasks": tasks}


def schema() -> dict[str, Any]:
    return {"$schema": "https://json-schema.org/draft/2020-12/schema"} | Submission.model_json_schema()


def read_submission(path: Path) -> Submission:
    content = read_json(path, MAX_BYTES)
    if not isinstance(content, dict) or "format" not in content:
        raise DataError(f"{path} is not a submission. `medtasks submit RUN --out FILE` writes one.")
    if content["format"] not in (1, 2, FORMAT):
        raise DataError(f"{path} is not in submission format 1 to {FORMAT}. Upgrade medtasks, or submit the run again.")
    place = f"{path} is not a valid submission"
    if content["format"] != FORMAT:
        content = validated(TypeAdapter(_EarlierSubmission), content, place).migrated()
    return validated(TypeAdapter(Submission), content, place)


def is_plain(value: object) -> bool:
    """Whether a value is a number, plain words or a list of those, and so holds no path or address."""
    try:
        _SETTING.validate_python(value, strict=True)
    except ValidationError:
        return False
    return True


def public_settings(settings: Settings) -> Settings:
    """Return the settings with `HIDDEN` in place of each value that may not be passed on."""
    shown = settings.shown()
    hashes = {name: shown[name] if is_plain(shown[name]) else HIDDEN for name in ("system_prompt", "chat_template")}
    arguments = {name: _public_arguments(value) for name, value in shown.items() if isinstance(value, dict)}
    return Settings.model_validate(shown | hashes | arguments)


def _public_arguments(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Keep numbers and flags, and keep plain words only under a name that is known to change replies."""

    def public(name: str, value: Any) -> Any:
        if isinstance(value, dict):
            return _public_arguments(value)
        is_safe = not isinstance(value, str | list) or argument_role(name.rpartition(".")[2]) == "replies"
        return value if is_safe and is_plain(value) else HIDDEN

    return {name: public(name, value) for name, value in arguments.items() if isinstance(name, str) and is_plain(name)}


def shown_digest(items: Sequence[Item[Any]]) -> str:
    """Return a digest of what the model was shown. It changes with the seed, the examples and the control."""

    def pictures(item: Item[Any]) -> list[object]:
        return [(ref.picture, ref.parameters, [file.name for file in ref.files]) for ref in item.all_images]

    return digest([digest(item.full_prompt, pictures(item)) for item in items])[:16]


def with_quotes(items: Sequence[Item[Any]], replies: Sequence[str]) -> list[str | list[str | Quote]]:
    """Return the replies, with a pointer for each passage that a prompt or reference holds word for word."""
    wanted = {passage for reply in replies for passage, _ in _passages(reply)}
    found: dict[str, tuple[str, int]] = {}
    for item in items if wanted else ():
        for passage, start in _passages(_text(item)):
            if passage in wanted:
                found.setdefault(passage, (item.id, start))
    texts = {item.id: _text(item) for item in items} if found else {}
    return [_quoting(reply, found, texts) for reply in replies]


def without_quotes(items: Sequence[Item[Any]], replies: Sequence[SubmittedReply], place: str) -> list[tuple[str, str]]:
    """Return the (id, reply) rows as the model wrote them."""
    quotes = [part for row in replies if isinstance(row.reply, list) for part in row.reply if isinstance(part, Quote)]
    texts = {item.id: _text(item) for item in items} if quotes else {}
    if not all(quote.start < quote.end <= len(texts.get(quote.item, "")) for quote in quotes):
        raise DataError(f"{place}: a reply quotes text that no item has. Submit the run again.")
    if sum(quote.end - quote.start for quote in quotes) > MAX_BYTES:
        raise DataError(f"{place}: its quotations exceed the limit of {MAX_BYTES // 2**20} MB.")

    def whole(reply: str | Sealed | Sequence[str | Quote]) -> str:
        if isinstance(reply, Sealed):
            raise DataError(f"{place}: a reply is sealed, and its task is not. Submit the run again.")
        parts = [reply] if isinstance(reply, str) else reply
        return "".join(part if isinstance(part, str) else texts[part.item][part.start : part.end] for part in parts)

    return [(row.id, Reply(whole(row.reply), row.finish, probabilities=row.probabilities)) for row in replies]


def _text(item: Item[Any]) -> str:
    """Return all of an item's text. Its gold may hold a report that only a judge sees, and that a model has learnt."""
    gold = [getattr(item.gold, field.name) for field in fields(item.gold)] if is_dataclass(item.gold) else [item.gold]
    return "\n".join([item.full_prompt, item.target, *(text for text in gold if isinstance(text, str))])


def _passages(text: str) -> Iterator[tuple[str, int]]:
    """Yield each run of QUOTED_WORDS words, and where it starts."""
    words = [word.span() for word in _WORD.finditer(text)]
    return ((text[start:end], start) for (start, _), (_, end) in zip(words, words[QUOTED_WORDS - 1 :], strict=False))


def _quoting(reply: str, found: dict[str, tuple[str, int]], texts: dict[str, str]) -> str | list[str | Quote]:
    parts: list[str | Quote] = []
    done = 0
    for passage, start in _passages(reply):
        end = start + len(passage)
        if passage not in found or end <= done:
            continue
        item, origin = found[passage]
        source, shift = texts[item], origin - start
        while end < len(reply) and reply[end] == source[end + shift : end + shift + 1]:
            end += 1
        parts += [reply[done:start], Quote(item=item, start=max(start, done) + shift, end=end + shift)]
        done = end
    return [part for part in (*parts, reply[done:]) if part] if parts else str(reply)


def submission_of(
    run: Run, model: str | None, revision: str | None, seen: Mapping[str, str], share_embeddings: bool
) -> Submission:
    """Return a run's submission. `model` and `revision` replace the run's own, and `seen` answers for each source."""
    tasks = {name: _as_submitted(task, share_embeddings) for name, task in run.tasks.items()}
    run, record = replace(run, tasks=tasks), run.record
    if not model and not re.fullmatch(MODEL_NAME, public_name(run.model)):
        raise OptionError(f"{run.origin} records no name for its model that can be published. Pass --model NAME.")
    content = {
        "format": FORMAT,
        "name": model or public_name(run.model),
        "model": _public_model(run, model, revision),
        "torch_seed": record.torch_seed,
        "versions": {"medtasks": RELEASE} | {name: each for name, each in record.versions.items() if is_plain(each)},
        "seen_in_training": _seen(run, seen),
        "tasks": {name: _task(run, name) for name in run.tasks},
        "groups": group_values(with_public_tasks([run])[0].tasks),
    }
    return validated(TypeAdapter(Submission), content, f"{run.origin} cannot be submitted")


def _public_model(run: Run, name: str | None, revision: str | None) -> Model:
    """Return the model without its paths. With an adapter, `name` is the submission's, and the base keeps its own."""
    model = run.identity
    base, adapter = public_name(model.name), model.adapter and public_name(model.adapter.partition("@")[0])
    if not re.fullmatch(MODEL_NAME, base) or (name and not adapter):
        base = name or public_name(run.model)
    if adapter and not re.fullmatch(MODEL_NAME, adapter):
        adapter = "unnamed"
    plain = {field: value for field, value in model if is_plain(value)}
    stated = {"revision": revision, "commit": None} if revision else {}
    return Model.model_validate(plain | {"name": base, "adapter": adapter} | stated)


def _as_submitted(task: TaskRun, share_embeddings: bool) -> TaskRun:
    """Return a task with the scores that a verifier can recompute: this release's, and none from outside."""
    spec, is_exposed = task.setup.task, not task.setup.is_confidential and any(item.credentialed for item in task.items)
    if spec.method == "embedding" and is_exposed and not share_embeddings:
        raise OptionError(
            f"The replies to {spec.name} are embeddings of credentialed images and reports, from which these can be "
            "partly recovered. Leave it out with --tasks, or pass --share-embeddings if the recipient is "
            "credentialed too."
        )
    task.setup.scorer()  # without it, the gold's text could not be kept out of the replies
    return replace(task, outside={}, saved=None) if task.outside else task


def _seen(run: Run, given: Mapping[str, str]) -> dict[str, str]:
    sources = sorted({source for task in run.tasks.values() for source in task.setup.sources})
    for name in given.keys() - {*sources, "all"}:
        raise OptionError(f"The run has no source {name!r}.{did_you_mean(name, sources)} It has: {', '.join(sources)}.")
    return {source: given.get(source, given.get("all", "unknown")) for source in sources}


def _task(run: Run, name: str) -> dict[str, Any]:
    task, settings = run.tasks[name], run.record.settings.get(name)
    setup = task.setup
    options = {k: v for k, v in setup.options.items() if k not in {*_STATED_APART, *JudgeOptions.model_fields}}
    public = {name: value for name, value in options.items() if setup.role(name) != "location" and is_plain(value)}
    stamps = [stamp for stamp in setup.stamps if stamp in get_args(Stamp)]
    return {
        "version": setup.task.version,
        "regime": setup.options["regime"],
        "shots": setup.shots,
        "options": public,
        "withheld_options": [name for name, value in options.items() if value is not None and name not in public],
        "training": {"sets": sets, "stamps": stamps} if (sets := setup.facts.get("training")) else None,
        "settings": settings and public_settings(settings),
        "hides_answers": setup.challenge is not None,
        "backend_stamps": [stamp for stamp in setup.stamps if stamp in get_args(OfABackend)],
        "selected": len(task.items) + len(setup.skipped),
        "fingerprint": setup.fingerprint,
        **_replies(task),
        "scores": PublicResult(run, name).assessment.metrics,
        "wording": {name: text for name in get_args(Wording) if (text := setup.options.get(name)) is not None},
    }


def _replies(task: TaskRun) -> dict[str, Any]:
    """Return the fields about single items. Confidential ones go under aliases, in their order and encrypted."""
    setup, items, replies = task.setup, task.items, list(map(Reply.of, task.replies))
    seal = Seal(items) if setup.is_confidential else None
    alias = seal.alias if seal else str
    written: list[dict[str, Any]]
    if seal:
        texts = (json.dumps([reply, reply.probabilities]) for reply in replies)
        written = [{"reply": {"sealed": seal.sealed(item.id, text)}} for item, text in zip(items, texts, strict=True)]
    else:
        quoting = zip(with_quotes(items, replies), (reply.probabilities for reply in replies), strict=True)
        written = [{"reply": parts, "probabilities": chances and dict(chances)} for parts, chances in quoting]
    rows = [
        {"id": alias(item.id), "fingerprint": alias(item.fingerprint), "finish": reply.finish} | text
        for item, reply, text in zip(items, replies, written, strict=True)
    ]
    order, skipped = sorted(range(len(rows)), key=lambda at: rows[at]["id"]), set(setup.skipped)
    selected = sorted([*skipped, *(item.id for item in items)])
    positions = zip(setup.facts.get("positions") or range(len(selected)), selected, strict=True)
    return {
        "positions": [at for at, id_ in positions if id_ not in skipped] if seal else None,
        "skipped": sorted(map(alias, skipped)),
        "shown": alias(shown_digest(items)),
        "replies": [rows[at] for at in order],
        "judge": _judging(task, order),
    }


def _judging(task: TaskRun, order: list[int]) -> dict[str, Any] | None:
    if not (model := task.setup.options.get("judge_model")):
        return None
    verdicts = as_lists({name: column[order] for name, column in task.scored.consulted.items()})
    return {"model": public_name(model), "both_orders": task.setup.options["judge_both_orders"], "verdicts": verdicts}
