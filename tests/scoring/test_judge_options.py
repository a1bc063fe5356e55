import pytest

from medtasks.core.errors import OptionError
from medtasks.scoring.judge_client import JudgeOptions


def judge(url, **more):
    return JudgeOptions.pick({"judge_url": url, "judge_model": "m", **more})


@pytest.mark.parametrize("host", ["127.0.0.1", "127.0.0.2:8000", "LOCALHOST:1", "[::1]:8000"])
def test_loopback_is_told_from_the_address(host):
    assert judge(f"http://{host}/v1").is_loopback


@pytest.mark.parametrize("host", ["judge.invalid", "localhost.invalid", "127.0.0.1.invalid", "judge.invalid/127.0.0.1"])
def test_any_other_judge_needs_an_opt_in_for_its_own_address(host):
    url = f"https://{host}/v1"
    for options in (judge(url), judge(url, judge_trusted_url="https://other.invalid/v1")):
        with pytest.raises(OptionError, match=rf"PhysioNet's terms.*judge_trusted_url={url}"):
            options.require_trust()
    judge(url, judge_trusted_url=f"{url}/").require_trust()


@pytest.mark.parametrize("name", ["judge_url", "judge_trusted_url"])
@pytest.mark.parametrize("url", ["http://me:s3cret@localhost/v1", "http://localhost/v1?key=s3cret", "s3cret"])
def test_an_address_with_credentials_is_refused_and_not_repeated(name, url):
    with pytest.raises(OptionError, match=f"{name} must look like") as error:
        judge("http://localhost/v1", **{name: url})
    assert "s3cret" not in str(error.value)


def test_a_judge_needs_both_its_address_and_its_name():
    with pytest.raises(OptionError, match="both judge_url and judge_model"):
        JudgeOptions.pick({"judge_model": "m"})
