import numpy as np
import pytest
from scipy.io import wavfile
from scipy.signal import welch

from momentap import InputError
from momentap_client.audio.stimulus import stimulus


@pytest.mark.parametrize(("colour", "slope"), [("white", 0), ("pink", -1)])
def test_noise_has_its_level_and_colour(colour, slope):
    noise = stimulus(colour, 16_000, -26, [])
    hertz, power = (values[4:-4] for values in welch(noise, 16_000, nperseg=512))
    assert 20 * np.log10(noise.std()) == pytest.approx(-26, abs=0.01)
    assert np.polyfit(np.log(hertz), np.log(power), 1)[0] == pytest.approx(slope, abs=0.05)


def test_a_level_that_would_clip_is_lowered():
    assert np.abs(stimulus("white", 8000, 0, notes := [])).max() < 1
    assert "lowered" in notes[0]


def test_a_file_keeps_its_pitch_at_the_rate_of_the_device(tmp_path):
    wavfile.write(path := tmp_path / "tone.wav", 44_100, np.sin(2 * np.pi * 1000 * np.arange(3 * 44_100) / 44_100))
    hertz, power = welch(stimulus(str(path), 16_000, -20, []), 16_000)
    assert hertz[power.argmax()] == 1000
    wavfile.write(path, 8000, np.zeros(8000))
    with pytest.raises(InputError, match="silent"):
        stimulus(str(path), 16_000, -20, [])
