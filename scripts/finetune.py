#!/usr/bin/env python
"""Tunes a LoRA adapter on one training set that `medtasks export --split train` wrote. See docs/training.md."""

import argparse
import os
import shutil
import sys
from pathlib import Path

from medtasks.core.errors import MedtasksError, OptionError, require
from medtasks.core.files import read_json_lines
from medtasks.core.messages import warn_once
from medtasks.exchange.exporting import ITEMS, VALIDATION_CHATS
from medtasks.media import load_image
from medtasks.protocol.manifest import MANIFEST, manifest_file, read_manifest


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("manifest", type=Path, help="a training set's manifest, or the export that holds just one")
    parser.add_argument("--model", required=True, help="the base model's name or folder")
    parser.add_argument("--out", type=Path, required=True, help="a new folder for the adapter")
    parser.add_argument("--validation", type=Path, help="the task's export with --split val; keeps the best epoch")
    parser.add_argument("--epochs", type=float, default=3)
    parser.add_argument("--batch_size", type=int, default=4, help="on each GPU")
    parser.add_argument("--learning_rate", type=float, default=2e-4)
    parser.add_argument("--rank", type=int, default=16)
    parser.add_argument("--seed", type=int, default=1234)
    arguments = parser.parse_args()
    if not all(
        value > 0 for value in (arguments.epochs, arguments.batch_size, arguments.learning_rate, arguments.rank)
    ):
        parser.error("--epochs, --batch_size, --learning_rate and --rank must be above 0")
    return arguments


def validation_chats(given, manifest):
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
        warn_once(f"{len(shared):,} validation patients are in the training set too, so the loss will look too good.")
    return found[0]


def keep_to_one_gpu(environment):
    """Hide all GPUs but the first, unless torchrun gives each a process. It must be done before torch looks.

    One process that sees several splits each batch by rows, which parts a row from its images.
    """
    if "LOCAL_RANK" not in environment:
        environment["CUDA_VISIBLE_DEVICES"] = environment.get("CUDA_VISIBLE_DEVICES", "0").partition(",")[0]


def conversations(path):
    """Return a file's rows as prompts and completions, so that only the answer is learnt. Images are decoded late."""
    from datasets import Dataset

    chats = [chat for _, chat in read_json_lines(path)]

    def as_completions(batch):
        rows = [chats[row] for row in batch["row"]]
        return {
            "prompt": [row["messages"][:-1] for row in rows],
            "completion": [row["messages"][-1:] for row in rows],
            "images": [[load_image(path.parent / name) for name in row["images"]] for row in rows],
        }

    return Dataset.from_dict({"row": range(len(chats))}).with_transform(as_completions)


def make_trainer(arguments, training, validation):
    peft, trl = require("peft", "train"), require("trl", "train")
    import torch
    from transformers import AutoModelForImageTextToText, AutoProcessor, set_seed

    if torch.cuda.is_available() and "LOCAL_RANK" not in os.environ:
        print("Using one GPU. To use N, run `torchrun --nproc_per_node N scripts/finetune.py` with these arguments.")
    set_seed(arguments.seed)  # before the adapter's weights are drawn
    bf16 = torch.cuda.is_available() and torch.cuda.is_bf16_supported()
    when = "epoch" if validation else "no"
    return trl.SFTTrainer(
        AutoModelForImageTextToText.from_pretrained(arguments.model, dtype=torch.bfloat16 if bf16 else torch.float32),
        trl.SFTConfig(
            output_dir=str(arguments.out),
            num_train_epochs=arguments.epochs,
            per_device_train_batch_size=arguments.batch_size,
            per_device_eval_batch_size=arguments.batch_size,
            learning_rate=arguments.learning_rate,
            seed=arguments.seed,
            bf16=bf16,
            use_cpu=not torch.accelerator.is_available(),
            ddp_find_unused_parameters=True,  # a batch of text alone leaves out the vision tower
            max_length=None,  # cutting a prompt would cut its image's tokens
            remove_unused_columns=False,
            logging_strategy="epoch",
            eval_strategy=when,
            save_strategy=when,
            save_only_model=True,
            save_total_limit=1,
            load_best_model_at_end=bool(validation),
            report_to="none",
        ),
        train_dataset=conversations(training),
        eval_dataset=validation and conversations(validation),
        processing_class=AutoProcessor.from_pretrained(arguments.model),
        peft_config=peft.LoraConfig(r=arguments.rank, lora_alpha=2 * arguments.rank, target_modules="all-linear"),
    )


def epochs_summary(trainer):
    """Return a line for each epoch's validation loss, and one for that of the weights that are kept."""
    epochs = [entry for entry in trainer.state.log_history if "eval_loss" in entry]
    best = next((entry for entry in epochs if entry["step"] == trainer.state.best_global_step), epochs[-1])
    kept = trainer.evaluate(metric_key_prefix="kept")["kept_loss"]
    lines = [f"Epoch {entry['epoch']:g}: validation loss {entry['eval_loss']:.4f}" for entry in epochs]
    return "\n".join([*lines, f"Kept epoch {best['epoch']:g}, with a validation loss of {kept:.4f}."])


def tune(arguments):
    path = manifest_file(arguments.manifest)
    manifest = read_manifest(path)
    if not (training := path.with_name(manifest.chat_file)).is_file():
        raise OptionError(f"{training} is missing. Give the manifest in the folder that `medtasks export` wrote.")
    validation = arguments.validation and validation_chats(arguments.validation, manifest)
    if arguments.out.exists() and (arguments.out.is_file() or any(arguments.out.iterdir())):
        raise OptionError(f"{arguments.out} is not empty. Give --out a new folder.")
    arguments.out.mkdir(parents=True, exist_ok=True)

    keep_to_one_gpu(os.environ)
    trainer = make_trainer(arguments, training, validation)
    trainer.train()
    trainer.save_model()
    summary = epochs_summary(trainer) if validation else "Kept the last epoch. With --validation, the best one is kept."
    trainer.save_state()
    if trainer.is_world_process_zero():
        for checkpoint in arguments.out.glob("checkpoint-*"):
            shutil.rmtree(checkpoint)
        shutil.copyfile(path, arguments.out / MANIFEST)  # last, so that it marks a finished adapter
        print(f"{summary}\nSaved the adapter in {arguments.out}, with its training set's {MANIFEST}.")


if __name__ == "__main__":
    try:
        tune(parse_arguments())
    except (MedtasksError, OSError) as error:
        sys.exit(f"finetune: {error}")
