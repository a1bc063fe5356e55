"""A quick copy of SmolVLM, for the demo and the benchmarks."""

from pathlib import Path

SMOLVLM = "HuggingFaceTB/SmolVLM-256M-Instruct"


def save_one_tile_model(folder: Path) -> Path:
    """Save the model with a processor that makes one tile of an image, not 17. `hf-multimodal` has no such option."""
    from transformers import AutoModelForImageTextToText, AutoProcessor

    AutoModelForImageTextToText.from_pretrained(SMOLVLM).save_pretrained(folder)
    AutoProcessor.from_pretrained(SMOLVLM, do_image_splitting=False).save_pretrained(folder)
    return folder
