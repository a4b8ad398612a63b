"""Echo scenes, speexdsp's canceller and the scores by which cancellers are compared."""

import ctypes
import ctypes.util

import numpy as np
import soundfile
from scipy.signal import butter, fftconvolve, sosfilt

import momentap as mt
from tests.filters.signals import db, errors, response, speech_like
from tests.support import DATA, missing

RATE = 16_000
_SET_SAMPLING_RATE = 24  # speex_echo.h
_SET_ECHO_STATE = 24  # speex_preprocess.h


def ours(x, d, rate=RATE):
    return errors(mt.Filter.preset("echo", rate=rate), x, d)


def voice(x, d, rate=RATE):
    return errors(mt.Filter.preset("voice", rate=rate), x, d)


def speex_run(x, d, rate=RATE, tail=0.256, preprocess=False):
    """A function that takes 16-bit samples through speexdsp's canceller, 10 ms at a time, and returns e.

    The preprocessor suppresses noise and residual echo, and delays e by 10 ms.
    """
    speex = ctypes.CDLL(ctypes.util.find_library("speexdsp") or missing("speexdsp"))
    speex.speex_echo_state_init.restype = speex.speex_preprocess_state_init.restype = ctypes.c_void_p
    speex.speex_preprocess_run.argtypes = [ctypes.c_void_p] * 2
    speex.speex_echo_cancellation.argtypes = [ctypes.c_void_p] * 4
    frame = rate // 100
    pcm = np.pad(np.rint(np.clip([d, x, 0 * d], -1, 0.9999) * 2**15), [(0, 0), (0, frame)]).astype(np.int16)
    calls = [[row.ctypes.data + 2 * start for row in pcm] for start in range(0, len(d), frame)]

    def run():
        state = ctypes.c_void_p(speex.speex_echo_state_init(frame, round(tail * rate)))
        speex.speex_echo_ctl(state, _SET_SAMPLING_RATE, ctypes.byref(ctypes.c_int(rate)))
        after = ctypes.c_void_p(speex.speex_preprocess_state_init(frame, rate))
        speex.speex_preprocess_ctl(after, _SET_ECHO_STATE, state)
        for addresses in calls:
            speex.speex_echo_cancellation(state, *addresses)
            if preprocess:
                speex.speex_preprocess_run(after, addresses[2])
        speex.speex_preprocess_state_destroy(after)
        speex.speex_echo_state_destroy(state)
        return np.roll(pcm[2], -frame * preprocess)[: len(d)] / 2**15

    return run


def speex(x, d):
    return speex_run(x, d)()


def voiced(signal):
    """What lies above 150 Hz."""
    return sosfilt(butter(4, 150, "highpass", fs=RATE, output="sos"), signal)


def scores(cancel, x, d, speech):
    """whole, late, double and talker, in dB, as docs/echo.md defines them."""
    half, entry, quiet = len(d) // 2, len(d) * 2 // 5, np.zeros(len(d))
    talker = np.pad(np.resize(speech, len(d) - entry), (entry, 0))
    talker *= np.std(voiced(d)[entry:]) / np.std(voiced(talker)[entry:])
    headroom = min(0.95 / np.abs(d + talker).max(), 1)
    before, after = voiced(cancel(quiet, d)), voiced(cancel(x, d))
    alone = voiced(cancel(quiet, headroom * talker)) / headroom
    both = voiced(cancel(x, headroom * (d + talker))) / headroom
    double = db(before[entry:], (both - alone)[entry:])
    return np.array([db(before, after), db(before[half:], after[half:]), double, db(alone, voiced(talker))])


def scene(seed, seconds=12, rate=RATE, delay=0.03):
    """Speech-like x, its echo through a room after a delay with noise 45 dB down, and a second talker."""
    rng, count = np.random.default_rng(seed), round(seconds * rate)
    x, talker = (0.1 * speech_like(rng, count, rate // 8) for _ in range(2))
    echo = 0.5 * fftconvolve(x, np.pad(response(rng, rate // 20), (round(delay * rate), 0)))[:count]
    return x, echo + 0.005 * echo.std() * rng.standard_normal(count), talker


#: What goes wrong in each kind of call that `turns` makes.
MISHAPS = ("nothing", "the delay wanders", "the room changes", "a turn is not played", "packets are lost")


def turns(mishap, sound, rooms, rng, count=4, rate=RATE):
    """x and d for an agent that speaks for 3 s in every 4, behind 0.1 s of delay. Both have a row to a turn."""
    x = np.pad(np.resize(0.08 * sound / sound.std(), (count, 3 * rate)), [(0, 0), (0, rate)])
    delays = 0.1 + (mishap == "the delay wanders") * rng.uniform(0, 0.03, count)
    spectra = np.fft.rfft(x) * np.exp(-2j * np.pi * np.outer(delays, np.fft.rfftfreq(4 * rate, 1 / rate)))
    heard_in = [rooms[mishap == "the room changes" and turn >= 2] for turn in range(count)]
    d = 0.7 * np.fft.irfft(spectra * [np.fft.rfft(room, 4 * rate) for room in heard_in])
    d[2] *= mishap != "a turn is not played"
    d += 2e-4 * rng.standard_normal(d.shape)
    if mishap == "packets are lost":
        d *= np.repeat(rng.random((count, 200)) > 0.02, rate // 50, axis=1)
    return x, d


def worst_turn(cancel, x, d, first=0, seconds=(0.1, 1.1)):
    """The least ERLE over this part of each turn that was played, from turn `first` on."""
    e, part = cancel(x.ravel(), d.ravel()).reshape(d.shape), slice(*(round(d.shape[1] / 4 * at) for at in seconds))
    return min(db(a[part], b[part]) for a, b in zip(d[first:], e[first:], strict=True) if a.std() > 1e-3)


def recording(name):
    x, d = (soundfile.read(DATA / "echo" / f"{name}_{side}.wav")[0] for side in ("far", "mic"))
    return x[: len(d)], d[: len(x)]


def recordings(prefix):
    return {path.name[:-8]: recording(path.name[:-8]) for path in sorted(DATA.glob(f"echo/{prefix}*_far.wav"))}


def speech(speaker="arctic"):
    return np.concatenate([soundfile.read(path)[0] for path in sorted(DATA.glob(f"speech/*{speaker}*.wav"))])


def g168_paths():
    return [np.loadtxt(path, delimiter=",", skiprows=1)[:, 2] for path in sorted(DATA.glob("g168/*.csv"))]


def loudest_second(d, e):
    """By how many dB e exceeds d in its worst second."""
    return max(db(e[start : start + RATE], d[start : start + RATE]) for start in range(0, len(d) - RATE, RATE // 10))
