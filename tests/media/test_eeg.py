import numpy as np
import pytest

from medtasks.core.errors import DataError
from medtasks.media.eeg import read_events, read_trial, trial_chart, trial_panels
from tests.support.signals import write_edf


@pytest.mark.parametrize(("rate", "unit"), [(160, ("uV", 1)), (128, ("mV", 1000))])
def test_a_wave_has_its_power_on_its_channel_before_the_cue(tmp_path, rate, unit):
    trial = read_trial(write_edf(tmp_path, "S001R04.edf", rate=rate, unit=unit), 4)
    assert (trial.channels, trial.rate, trial.signal.shape) == (("Cz", "C4", "C3", "Oz"), rate, (4, 6 * rate))
    assert trial.band_power(8, 13) == pytest.approx(np.array([[20**2 / 2, 0], [0, 0], [0, 0]]), abs=0.5)
    assert trial.band_power(13, 30).max() < 0.5


@pytest.mark.parametrize("chart", [trial_chart, trial_panels])
def test_the_chart_shows_the_wave_where_it_is(tmp_path, chart):
    pixels = np.asarray(chart(write_edf(tmp_path, "S001R04.edf"), 4)).astype(int)[:, :670]
    rows, columns = np.nonzero((pixels[..., 0] > 200) & (pixels[..., 1] > 200) & (pixels[..., 2] < 80))
    assert 185 < rows.min() < rows.max() < 245  # the lower half of C3's spectrogram
    assert columns.max() < 270  # left of the cue


@pytest.mark.parametrize("cut", [1, 1000, "a record", -100, -1000])
def test_a_truncated_file_is_named(tmp_path, cut):
    path = write_edf(tmp_path, "S001R04.edf")
    whole = path.read_bytes()
    path.write_bytes(whole[: -((len(whole) - 6 * 256) // 20 if cut == "a record" else cut)])
    with pytest.raises(DataError, match=r"S001R04\.edf is truncated"):
        read_events(path)


def test_a_missing_channel_is_named(tmp_path):
    with pytest.raises(DataError, match="has no channel C4, only Cz, F4"):
        read_events(write_edf(tmp_path, "S001R04.edf", channels=("Cz", "F4", "C3", "Oz")))
