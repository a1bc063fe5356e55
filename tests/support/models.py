"""Models for tests: SmolVLM, a tiny random one, and one that replies as it is told."""

from lm_eval.api.model import LM

from medtasks.api.running import SMOLVLM


def save_one_tile_model(folder):
    """SmolVLM with a processor that makes one tile of an image, not 17. Not every back end has such an option."""
    from transformers import AutoModelForImageTextToText, AutoProcessor

    AutoModelForImageTextToText.from_pretrained(SMOLVLM).save_pretrained(folder)
    AutoProcessor.from_pretrained(SMOLVLM, do_image_splitting=False).save_pretrained(folder)
    return folder


def save_tiny_model(folder):
    """One random layer behind SmolVLM's own processor, at one small tile."""
    import torch
    from transformers import AutoConfig, AutoModelForImageTextToText, AutoProcessor

    config = AutoConfig.from_pretrained(SMOLVLM)
    small = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 1, "num_attention_heads": 2}
    config.text_config.update(small | {"num_key_value_heads": 2, "head_dim": 16, "initializer_range": 0.5})
    config.vision_config.update(small | {"image_size": 128})
    torch.manual_seed(0)
    AutoModelForImageTextToText.from_config(config, dtype=torch.float32).save_pretrained(folder)
    processor = AutoProcessor.from_pretrained(SMOLVLM, do_image_splitting=False, image_seq_len=4)
    processor.image_processor.size = processor.image_processor.max_image_size = {"longest_edge": 128}
    processor.save_pretrained(folder)
    return folder


class Scripted(LM):
    """Replies with `reply(doc)`, and keeps the requests that it saw."""

    MULTIMODAL = True
    tokenizer_name = "scripted"

    def __init__(self, reply):
        super().__init__()
        self.reply = reply
        self.seen = []

    def generate_until(self, requests):
        self.seen += [request.args for request in requests]
        return [self.reply(request.doc) for request in requests]

    def apply_chat_template(self, chat_history, add_generation_prompt=True):
        return "".join(f"[{turn['role']}] {turn['content']}\n" for turn in chat_history)

    def loglikelihood(self, requests):
        raise NotImplementedError

    loglikelihood_rolling = loglikelihood


def oracle():
    return Scripted(lambda doc: doc["target"])
