import pytest

from medtasks.core.options import hide_keys, without_keys


@pytest.mark.parametrize("name", ["api_key", "API_KEY", "token", "auth_token", "use_auth_token", "hf_token", "header"])
def test_keys_are_hidden(name):
    settings = {"model_args": {name: "s3cret", "model": "m"}}
    assert without_keys(settings) == {"model_args": {name: "<hidden>", "model": "m"}}
    assert hide_keys(f"model=m,{name}=s3cret", settings) == f"model=m,{name}=<hidden>"


def test_arguments_about_tokens_are_no_keys():
    settings = {"think_end_token": "</think>", "tokenizer": "t", "max_gen_toks": 9, "token": True, "prefix_token_id": 1}
    assert without_keys(settings) == settings


def test_a_headers_values_are_hidden():
    settings = {"header": {"Authorization": "Bearer s3cret"}}
    assert hide_keys('{"header": {"Authorization": "Bearer s3cret"}}', settings).endswith('"<hidden>"}}')
