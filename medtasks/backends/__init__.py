"""The back ends: what answers a task's requests."""

STOCK, HF, CLIP = "hf-multimodal", "medtasks-hf", "medtasks-clip"
