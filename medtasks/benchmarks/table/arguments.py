"""The keys that a task on a user's own data takes under `arguments:`."""

from collections.abc import Mapping
from itertools import chain
from string import ascii_uppercase
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeInt,
    StringConstraints,
    ValidationError,
    field_validator,
    model_validator,
)

from medtasks.benchmarks.table.cells import attribute_name
from medtasks.benchmarks.table.views import MAX_SLICES, WINDOWS, Window, as_window
from medtasks.core.errors import OptionError, did_you_mean
from medtasks.protocol.spec import TaskSpec
from medtasks.sources.tables import column_key

GUIDE = "See docs/own-data.md."

Name = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
KindName = Literal["labels", "choice", "short_answer", "number", "report", "boxes"]
Names = Annotated[tuple[Name, ...], BeforeValidator(lambda given: given if isinstance(given, list) else [given])]
Cells = Annotated[
    tuple[str, ...], BeforeValidator(lambda given: list(map(str, given if isinstance(given, list) else [given])))
]

# The kinds that take each of these keys. Any other kind would ignore it.
ONLY_FOR = {
    "classes": ("choice", "labels"),
    **dict.fromkeys(("choices", "ordered", "option_columns"), ("choice",)),
    **dict.fromkeys(("values", "captions"), ("labels",)),
    "subject": ("labels", "report"),
    "kind_column": ("short_answer",),
    **dict.fromkeys(("box_format", "box_units"), ("boxes",)),
    "question_column": ("choice", "short_answer", "number", "report", "boxes"),
    **dict.fromkeys(("slices", "window"), ("labels", "choice", "short_answer", "number", "report")),
}
_EXCLUSIVE = (
    ("split_column", "test_share"),
    ("question", "question_column"),
    ("answer_column", "label_column"),
    *(("option_columns", key) for key in ("classes", "choices", "ordered")),
)
_TRUTHS = {"present": True, "yes": True, "true": True, "absent": False, "no": False, "false": False, "unknown": None}


class TaskArguments(BaseModel):
    """What is asked and shown, wherever the answers are kept."""

    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)

    kind: KindName = Field(description="the kind of answer")
    question: Name | None = Field(None, description="one question for every row; for `labels`, it may hold `{label}`")
    classes: dict[Name, Name] = Field(
        {}, description="the labels, or their words: `{0: normal, 1: fracture}`; for `labels`, the columns' words"
    )
    choices: int | None = Field(
        None, ge=2, le=len(ascii_uppercase), description="the options in each question, if not all the classes"
    )
    ordered: bool = Field(False, description="whether the classes run from lowest to highest; it adds `kappa`")
    slices: Annotated[int, Field(ge=1, le=MAX_SLICES)] | tuple[NonNegativeInt, ...] | None = Field(
        None, description=f"up to {MAX_SLICES}, evenly spread, or a list counted from 0; else the middle one"
    )
    window: Annotated[Window | None, BeforeValidator(as_window)] = Field(
        None, description=f"`[level, width]`, or one of {', '.join(WINDOWS)}"
    )
    official_count: tuple[int, ...] = Field((), description="a list of the counts of images that a whole copy may have")
    test_share: float | None = Field(None, gt=0, lt=1, description="test this share of the patients; train on the rest")

    @classmethod
    def of(cls, spec: TaskSpec, given: Mapping[str, Any]) -> Self:
        place = f"{spec.name}, under `arguments:`"
        if unknown := [key for key in given if key not in cls.model_fields]:
            advice = did_you_mean(unknown[0], cls.model_fields) or f" The keys are: {', '.join(cls.model_fields)}."
            raise OptionError(f"{place}: there is no key {unknown[0]!r}.{advice} {GUIDE}")
        try:
            return cls.model_validate(given)
        except ValidationError as error:
            fault = error.errors()[0]
            key, problem = "".join(f"`{key}`: " for key in fault["loc"][:1]), fault["msg"].removeprefix("Value error, ")
            if isinstance(fault["input"], bool):
                problem += ". YAML reads a bare yes, no, true, false, on or off as a truth value, so put it in quotes"
            raise OptionError(f"{place}: {key}{problem}. {GUIDE}") from error

    @field_validator("classes", mode="before")
    @classmethod
    def _from_a_list(cls, classes: object) -> object:
        if not (isinstance(classes, list) and all(isinstance(label, str | int | float) for label in classes)):
            return classes
        if len(set(classes)) < len(classes):
            raise ValueError("Two of these are read as one, as 1.1 and 1.10 are. Remove one, or put both in quotes")
        return {label: label for label in classes}

    @field_validator("slices")
    @classmethod
    def _few_enough(cls, slices: int | tuple[int, ...] | None) -> int | tuple[int, ...] | None:
        if isinstance(slices, tuple) and not 0 < len(slices) <= MAX_SLICES:
            raise ValueError(f"Give from 1 to {MAX_SLICES} slices")
        return slices

    @model_validator(mode="after")
    def _no_key_is_ignored(self) -> Self:
        given = {key for key in self.model_fields_set if getattr(self, key) is not None}
        for key in given & ONLY_FOR.keys():
            if self.kind not in ONLY_FOR[key]:
                raise ValueError(f"`{key}` has no meaning for `kind: {self.kind}`. Leave it out")
        for first, second in _EXCLUSIVE:
            if {first, second} <= given:
                raise ValueError(f"Give `{first}` or `{second}`, not both")
        return self


class TableArguments(TaskArguments):
    """The arguments of a table with a row for each image or question."""

    table: Name = Field(description="an `.xlsx`, CSV, TSV, JSON or Parquet file, or shards such as `test-*.parquet`")
    sheet: Name | None = Field(None, description="the workbook's sheet")
    images: Name | None = Field(None, description="the images' folder, if not the table's")
    image_column: Names = Field(
        ("image",), min_length=1, description="a path, a name, a series' folder or an embedded image; a list shows all"
    )
    answer_column: Names = Field((), description="the answers; else `label` for `choice`, and `answer` for the others")
    label_column: Name | None = Field(None, description="another name for `answer_column`")
    question_column: Name | None = Field(None, description="each row's question; else the column `question`")
    option_columns: Names = Field(
        (), max_length=len(ascii_uppercase), description="each row's options; an answer is one's text, letter or column"
    )
    kind_column: Name | None = Field(None, description="`closed` or `open`; else yes and no are closed")
    id_column: Name | None = Field(None, description="by which predictions name a row; else its last image's cell")
    patient_column: Name | None = Field(
        None, description="for intervals and splits; else one such as `patient_id` or `mrn`, a study's id, or the image"
    )
    split_column: Name | None = Field(
        None, description="`train`, `val` or `test`; it must be named if the table has one, and `null` tests every row"
    )
    test_values: Cells = Field((), description="the cells of `split_column` that mark a test row, such as `[1]`")
    hidden_rows: Literal["skip", "read"] | None = Field(None, description="needed if the workbook hides rows")
    attribute_columns: dict[Name, Name] = Field(
        {}, description="for subgroups: a list, or a mapping such as `{sex: Geschlecht}`"
    )
    values: dict[str, bool | None] = Field({}, description="what a label's cell means: `{'': absent, 9: unknown}`")
    subject: Name = Field("image", description="what the image is; reports on a `chest radiograph` earn `finding_f1`")
    captions: tuple[Name, Name] | None = Field(
        None, description="a dual encoder's captions for present and absent, each with `{label}`"
    )
    box_format: Literal["xyxy", "xywh"] | None = Field(
        None, description="corners, unless the third column is named for the width"
    )
    box_units: Literal["pixels", "fractions"] = Field("pixels", description="the unit of the coordinates")

    @property
    def answer_columns(self) -> tuple[str, ...]:
        return self.answer_column or (self.label_column or ("label" if self.kind == "choice" else "answer"),)

    @property
    def asked_in(self) -> str | None:
        """The column that holds each row's question, if they differ."""
        needs_one = self.question is None and self.kind in ("choice", "short_answer", "number", "boxes")
        return self.question_column or ("question" if needs_one else None)

    @property
    def named_columns(self) -> list[str]:
        named = self.asked_in, self.kind_column, self.id_column, self.patient_column, self.split_column
        lists = self.image_column, self.answer_columns, self.option_columns, self.attribute_columns.values()
        return [*chain(*lists), *filter(None, named)]

    @field_validator("attribute_columns", mode="before")
    @classmethod
    def _named_after_their_columns(cls, given: object) -> object:
        if isinstance(given, Mapping):
            return {attribute_name(str(name)): column for name, column in given.items()}
        columns = given if isinstance(given, list) else [given]
        named = {attribute_name(str(column)): column for column in columns}
        if len(named) < len(columns):
            raise ValueError("Two of these name one attribute. Give a mapping, such as {sex: Sex, identity: Gender}")
        return named

    @field_validator("values", mode="before")
    @classmethod
    def _as_truths(cls, given: object) -> object:
        if not isinstance(given, Mapping):
            return given
        meanings = {"" if cell is None else str(cell): str(meaning).lower() for cell, meaning in given.items()}
        if unknown := [meaning for meaning in meanings.values() if meaning not in _TRUTHS]:
            raise ValueError(f"A cell means present, absent or unknown, and not {unknown[0]!r}")
        return {cell: _TRUTHS[meaning] for cell, meaning in meanings.items()}

    @model_validator(mode="after")
    def _fit_the_kind(self) -> Self:
        count = len(self.answer_columns)
        if self.kind == "labels" and not (self.answer_column or self.label_column):
            raise ValueError("`kind: labels` needs `answer_column`, with a column for each label")
        if count > 1 and self.kind != "labels" and (self.kind, count) != ("boxes", 4):
            raise ValueError(f"`kind: {self.kind}` takes one `answer_column`. For several findings use `kind: labels`")
        if self.kind == "boxes" and len(self.image_column) > 1:
            raise ValueError("`kind: boxes` takes one `image_column`")
        if self.test_values and not self.split_column:
            raise ValueError("`test_values` needs `split_column`")
        if len(self.option_columns) == 1:
            raise ValueError("`option_columns` needs two columns or more")
        if len(set(map(column_key, self.answer_columns))) < count:
            raise ValueError("`answer_column` names a column twice")
        told = filter(None, (self.asked_in, *self.option_columns))
        if not set(map(column_key, self.answer_columns)).isdisjoint(map(column_key, told)):
            raise ValueError("The answer's column is also a question's or an option's, which would give it away")
        return self
