"""Where a loaded model takes its inputs."""

from collections.abc import Mapping
from typing import Any

import torch
from transformers import BatchFeature


def input_device(model: Any) -> Any:
    """Return the device of the model's first weights that are not offloaded. `model.device` may be `meta`."""
    return next((weight.device for weight in model.parameters() if not weight.is_meta), torch.device("cpu"))


def placed(inputs: Mapping[str, Any], model: Any) -> Any:
    """Return a processor's output on the model's device, with its pixels in the model's dtype."""
    return BatchFeature(dict(inputs)).to(input_device(model), model.dtype)
