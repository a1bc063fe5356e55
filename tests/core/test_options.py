import inspect

import pytest

from medtasks.core.errors import OptionError
from medtasks.core.options import refuse_near_misses, refuse_unknown
from medtasks.protocol.catalog import declared_options
from medtasks.protocol.spec import CommonOptions


@pytest.mark.parametrize(
    ("typed", "meant"),
    [("datadir", "data_dir"), ("DATA_DIR", "data_dir"), ("skip-missing", "skip_missing"), ("seeds", "seed")],
)
def test_a_misspelt_option_is_refused_even_among_model_arguments(typed, meant):
    with pytest.raises(OptionError, match=f"{typed}.*Did you mean '{meant}'"):
        refuse_near_misses(["pretrained", typed], declared_options())


def test_our_commands_refuse_any_unknown_option():
    with pytest.raises(OptionError, match=r"'zzz'.*The options are: .*data_dir"):
        refuse_unknown(["zzz"], declared_options())


@pytest.mark.slow
def test_no_argument_of_an_image_back_end_is_taken_for_an_option():
    from lm_eval.api.registry import get_model

    kinds = map(get_model, ["hf-multimodal", "local-chat-completions", "medtasks-hf", "medtasks-clip"])
    names = {name for kind in kinds for base in kind.__mro__ for name in inspect.signature(base.__init__).parameters}
    names |= {"tensor_parallel_size", "data_parallel_size", "gpu_memory_utilization", "max_model_len", "quantization"}
    names |= {"attn_implementation", "load_in_4bit", "token", "cache_dir", "device_map", "limit_mm_per_prompt"}
    names |= {"api_version", "concurrency", "extra_body", "chat_template_kwargs", "reasoning_effort"}
    refuse_near_misses(names, declared_options())
    assert names & declared_options() == {"seed"}


@pytest.mark.parametrize("option", [{"control": "blnd"}, {"seed": "x"}, {"shard": "4/4"}, {"shard": 1}])
def test_a_bad_value_is_named(option):
    [(name, value)] = option.items()
    with pytest.raises(OptionError, match=f"{name}={value!r}"):
        CommonOptions.pick(option)
