"""Tunes a LoRA adapter on an exported training set, with TRL and PEFT."""

import json
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from medtasks.api.arguments import Place, as_path
from medtasks.core.errors import OptionError, require, some
from medtasks.core.files import read_json, read_json_lines, read_text, write_text
from medtasks.core.hashing import file_digest
from medtasks.core.messages import say, silenced
from medtasks.core.notices import notify
from medtasks.exchange.exporting import VALIDATION_CHATS
from medtasks.exchange.rebuild import ITEMS
from medtasks.media import load_image
from medtasks.protocol.manifest import MANIFEST, Manifest, manifest_file, read_manifest

_SETTINGS = "tuning.json"  # what a second call must repeat to go on
_STATE = "trainer_state.json"  # the Trainer writes it last in a checkpoint


@dataclass(frozen=True)
class Tuned:
    """A finished adapter, as `finetune` returns it."""

    folder: Path
    validation: Sequence[Mapping[str, float]]  # the Trainer's entries, each with `epoch` and `eval_…` figures
    kept_epoch: float

    @classmethod
    def read(cls, folder: Path) -> "Tuned":
        state = read_json(folder / _STATE)
        history = state["log_history"]
        kept = next((each["epoch"] for each in history if each["step"] == state["best_global_step"]), state["epoch"])
        return cls(folder, [each for each in history if any(key.startswith("eval_") for key in each)], kept)


def finetune(
    export: Place,
    *,
    model: Place,
    out: Place,
    validation: Place | None = None,
    epochs: float = 3,
    batch_size: int = 4,
    learning_rate: float = 2e-4,
    rank: int = 16,
    seed: int = 1234,
    trainer_args: Mapping[str, Any] | None = None,
    callbacks: Sequence[Any] = (),
    quiet: bool = False,
) -> Tuned:
    """Tune LoRA on every linear layer, learning from the answers alone. The same call again resumes it.

    Parameters
    ----------
    export : path
        What `export(split="train")` wrote, or one of its manifests.
    model : str or path
        The base model.
    out : path
        A new folder for the adapter, which is run with `peft=`.
    validation : path, optional
        The task's export with `split="val"`. The best epoch is then kept, in place of the last.
    epochs, batch_size, learning_rate, rank, seed
        The batch is that of each GPU. One process uses one GPU, and torchrun starts several.
    trainer_args : dict, optional
        Other fields of TRL's `SFTConfig`, such as `gradient_accumulation_steps` or `metric_for_best_model`.
    callbacks : list of TrainerCallback, optional
        Such as an `EvaluationCallback`.
    """
    if not all(value > 0 for value in (epochs, batch_size, learning_rate, rank)):
        raise OptionError("epochs, batch_size, learning_rate and rank must be above 0.")
    path, folder = manifest_file(as_path(export)), as_path(out)
    manifest = read_manifest(path)
    if not (training := path.with_name(manifest.chat_file)).is_file():
        raise OptionError(f"{training} is missing. Give the manifest in the folder that `medtasks export` wrote.")
    held_out = _validation_chats(as_path(validation), manifest) if validation else None
    config = {"num_train_epochs": epochs, "learning_rate": learning_rate, "seed": seed}
    config |= dict.fromkeys(("per_device_train_batch_size", "per_device_eval_batch_size"), batch_size)
    config |= trainer_args or {}
    sets = {"export": manifest.chat_sha256, "validation": held_out and file_digest(held_out)}
    settings = json.dumps({"model": str(model), "rank": rank, **sets, **config}, default=str)
    _require_new_or_same(folder, json.loads(settings))
    if (folder / MANIFEST).exists():
        return Tuned.read(folder)
    with silenced(quiet):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)  # weights can give their training data away
        trainer = _trainer(str(as_path(model)), rank, config, training, held_out, folder, callbacks, quiet)
        write_text(folder / _SETTINGS, settings)
        last = max(folder.glob(f"checkpoint-*/{_STATE}"), key=lambda each: read_json(each)["global_step"], default=None)
        if last:
            say(f"Resuming from {last.parent}")
        trainer.train(resume_from_checkpoint=last and str(last.parent))
        trainer.save_model()
        trainer.save_state()
        if trainer.is_world_process_zero():
            write_text(folder / MANIFEST, read_text(path))  # it marks a finished adapter
            for checkpoint in folder.glob("checkpoint-*"):
                shutil.rmtree(checkpoint)
        trainer.accelerator.wait_for_everyone()
    return Tuned.read(folder)


def _require_new_or_same(folder: Path, settings: Mapping[str, Any]) -> None:
    if (folder / _SETTINGS).is_file():
        earlier = read_json(folder / _SETTINGS)
        if unlike := [name for name in earlier | settings if earlier.get(name) != settings.get(name)]:
            raise OptionError(f"{folder} was tuned with another {some(unlike)}. Give --out a new folder.")
    elif folder.is_file() or any(folder.glob("[!.]*")):  # another of torchrun's processes may have a scratch file there
        raise OptionError(f"{folder} is not empty. Give --out a new folder.")


def _validation_chats(given: Path, manifest: Manifest) -> Path:
    """Return the file that validates this training set. Another target's would choose the epoch on barred data."""
    folder = given.parent if given.is_file() else given
    prefixes = f"{manifest.task}.{manifest.target}.", f"{manifest.task}.", ""
    found = [path for prefix in prefixes if (path := folder / f"{prefix}{VALIDATION_CHATS}").is_file()]
    rows = [
        row
        for _, row in (read_json_lines(folder / ITEMS) if found else ())
        if row.get("task") == manifest.task and manifest.target in (None, row.get("meta", {}).get("target"))
    ]
    if not rows:
        target = f" --metadata target={manifest.target}" if manifest.target else ""
        raise OptionError(
            f"{folder} holds no validation set for this training set. Write one with "
            f"`medtasks export --tasks {manifest.task} --split val{target} --out DIR`."
        )
    if shared := {row["patient"] for row in rows}.intersection(manifest.patients):
        notify("patient_overlap", f"{len(shared):,} validation patients are in the training set too.")
    return found[0]


def conversations(path: Path) -> Any:
    """Return a file's rows as prompts and completions, so that only the answer is learnt. Images are decoded late."""
    from datasets import Dataset

    chats = [chat for _, chat in read_json_lines(path)]

    def as_completions(batch: Mapping[str, list[int]]) -> dict[str, Any]:
        rows = [chats[row] for row in batch["row"]]
        return {
            "prompt": [row["messages"][:-1] for row in rows],
            "completion": [row["messages"][-1:] for row in rows],
            "images": [[load_image(path.parent / name) for name in row["images"]] for row in rows],
        }

    return Dataset.from_dict({"row": range(len(chats))}).with_transform(as_completions)


def _trainer(
    model: str,
    rank: int,
    given: Mapping[str, Any],
    training: Path,
    validation: Path | None,
    out: Path,
    callbacks: Sequence[Any],
    quiet: bool,
) -> Any:
    peft, trl = require("peft", "train"), require("trl", "train")
    import torch
    from transformers import AutoModelForImageTextToText, AutoProcessor, PrinterCallback, ProgressCallback, set_seed

    defaults = {
        "bf16": torch.cuda.is_available() and torch.cuda.is_bf16_supported(),
        "use_cpu": not torch.accelerator.is_available(),
        "ddp_find_unused_parameters": True,  # a batch of text alone leaves out the vision tower
        "max_length": None,  # cutting a prompt would cut its image's tokens
        "remove_unused_columns": False,
        "logging_strategy": "epoch",
        "eval_strategy": "epoch" if validation else "no",
        "save_strategy": "epoch",
        "save_total_limit": 1,
        "load_best_model_at_end": bool(validation),
        "report_to": "none",
    }
    try:
        config = trl.SFTConfig(output_dir=str(out), **{**defaults, **given})
    except (TypeError, ValueError) as error:
        raise OptionError(f"TRL cannot use trainer_args: {error}") from error
    config._n_gpu = min(config.n_gpu, 1)  # one process would split a batch by rows, and so part a row from its images
    set_seed(config.seed)  # before the adapter's weights are drawn
    trainer = trl.SFTTrainer(
        AutoModelForImageTextToText.from_pretrained(model, dtype=torch.bfloat16 if config.bf16 else torch.float32),
        config,
        train_dataset=conversations(training),
        eval_dataset=validation and conversations(validation),
        processing_class=AutoProcessor.from_pretrained(model),
        callbacks=list(callbacks),
        peft_config=peft.LoraConfig(r=rank, lora_alpha=2 * rank, target_modules="all-linear"),
    )
    for printer in (PrinterCallback, ProgressCallback) if quiet else ():
        trainer.pop_callback(printer)
    return trainer
