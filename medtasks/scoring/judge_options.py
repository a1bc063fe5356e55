"""The judge's options: its server, and whether that may see credentialed or private text."""

from typing import Self

from pydantic import model_validator

from medtasks.chat import address
from medtasks.core.options import Options, option

KEY_VARIABLES = ("MEDTASKS_JUDGE_KEY", "OPENAI_API_KEY")


class JudgeOptions(Options):
    judge_url: str | None = option(None, "location", "an OpenAI-compatible server, such as http://127.0.0.1:8000/v1")
    judge_model: str | None = option(None, "scores", "the judge's name on that server")
    judge_both_orders: bool = option(False, "scores", "judge again with the two answers swapped, and average")
    judge_trusted_url: str | None = option(
        None, "location", "repeat judge_url to let it see credentialed or private text"
    )
    judge_workers: int = option(8, "machine", "calls to the judge at once", ge=1, le=256)
    judge_seconds: float = option(120, "machine", "how long one attempt waits for the judge", gt=0, le=3600)
    judge_attempts: int = option(5, "machine", "attempts at a call that times out or gets 429 or 5xx", ge=1, le=20)
    judge_budget: int = option(256, "machine", "the tokens that a verdict may take", ge=1)

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        """Check the addresses here, since a field's own fault is printed with its value, which may hold a password."""
        address.check_address("judge_url", self.judge_url, KEY_VARIABLES[0])
        address.check_address("judge_trusted_url", self.judge_trusted_url, KEY_VARIABLES[0])
        if bool(self.judge_url) != bool(self.judge_model):
            raise ValueError("A judge needs both judge_url and judge_model")
        return self

    @property
    def address(self) -> str:
        return (self.judge_url or "").rstrip("/")

    @property
    def is_loopback(self) -> bool:
        return address.is_loopback(self.address)

    def require_trust(self) -> None:
        """Refuse a judge on another machine, unless `judge_trusted_url` repeats its address."""
        address.require_trust(self.address, self.judge_trusted_url, "judge_trusted_url", "--metadata")
