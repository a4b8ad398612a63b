import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from momentap_client.audio.duplex import BACKLOG, FADE_IN, FADE_OUT, Duplex

RATE = 1000


def exchange(duplex, count, xrun=False):
    """Play `count` samples; what is heard is their number."""
    play = np.zeros(count, np.float32)
    duplex.exchange(duplex.frames + np.arange(count), play, xrun)
    return play


@given(st.lists(st.tuples(st.integers(1, 6000), st.integers(0, 6000)), min_size=1, max_size=12))
def test_what_is_taken_is_paired_and_in_order_and_the_rest_is_counted(turns):
    duplex, played, taken = Duplex(np.sin(np.arange(777)), RATE), [], []
    for count, most in turns:
        played.append(exchange(duplex, count))
        taken.append(duplex.take(most))
        assert duplex.waiting <= BACKLOG * RATE
    sound, numbers = np.concatenate(taken, axis=1)
    assert (np.diff(numbers) > 0).all()
    np.testing.assert_array_equal(sound, np.concatenate(played)[numbers.astype(int)])
    assert len(numbers) + duplex.waiting + duplex.dropped == duplex.frames


def test_the_sound_fades_in_and_out_and_xruns_are_counted():
    duplex = Duplex(np.ones(100), RATE)
    rising = np.concatenate([exchange(duplex, 50, xrun=index in (2, 5)) for index in range(8)])
    duplex.fade_out()
    falling = exchange(duplex, 100)
    assert rising[0] < 1e-4
    assert (np.diff(rising) >= 0).all()
    assert (rising[round(FADE_IN * RATE) :] == 1).all()
    assert falling[0] > 0.9
    assert not falling[round(FADE_OUT * RATE) :].any()
    assert duplex.xruns == 2
