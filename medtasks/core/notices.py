"""Warnings about a result. Code reads a warning's kind, and only people read its message."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

Kind = Annotated[str, Field(pattern=r"^[a-z][a-z0-9_ ]{0,59}$")]  # a few plain words, such as "unread_replies"


class Notice(BaseModel):
    """Something that a reader of a score must know. docs/results.md lists the kinds."""

    model_config = ConfigDict(frozen=True)

    kind: Kind
    message: str  # says what happened, and the remedy
    bars_ranking: bool = False

    @property
    def title(self) -> str:
        return self.kind.replace("_", " ")
