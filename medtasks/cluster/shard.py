"""One job's work, and the files that it leaves."""

import shutil
import uuid
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel, TypeAdapter

from medtasks.core.files import read_json, validated, write_text
from medtasks.harness.command_line import run_lm_eval
from medtasks.runs.storage import read_run


class Job(BaseModel):
    id: str
    log: Path


@dataclass(frozen=True)
class Shard:
    name: str  # for people
    arguments: tuple[str, ...]
    folder: Path  # exists only once it holds a whole run

    @property
    def finished(self) -> bool:
        return self.folder.is_dir()

    @property
    def job(self) -> Job | None:
        """The last job that was started for it."""
        note = self.folder.with_suffix(".job")
        return validated(TypeAdapter(Job), read_json(note), str(note)) if note.exists() else None

    def started(self, job_id: str, log: Path) -> None:
        write_text(self.folder.with_suffix(".job"), Job(id=job_id, log=log).model_dump_json())

    def run(self) -> None:
        """Run the shard in the job's own process, so that Slurm's signals reach submitit's handlers alone."""
        if self.finished:
            return
        scratch = self.folder.with_name(f".{uuid.uuid4().hex}")
        try:
            run_lm_eval([*self.arguments, "--output_path", str(scratch / "results.json")])
            read_run(scratch)  # the harness only warns when it cannot save
            scratch.rename(self.folder)
        finally:
            shutil.rmtree(scratch, ignore_errors=True)
