"""The back ends: what answers a task's requests."""

STOCK, HF, CLIP, VLLM = "hf-multimodal", "medtasks-hf", "medtasks-clip", "medtasks-vllm"
