"""The echo and voice presets beside speexdsp and WebRTC's AEC3: `python -m benchmarks.echo [PART ...]`.

All parts but the two of speed need the recordings that docs/echo.md names, in the folder MOMENTAP_TEST_DATA.
The parts that begin with `voice` need the packages livekit, for AEC3, and pystoi.
"""

from functools import partial
from importlib.util import find_spec
from itertools import product

import numpy as np
import soundfile
import soxr
from scipy.signal import fftconvolve

import momentap as mt
from benchmarks.measure import heading, race, row, run_parts
from tests.filters import echoes
from tests.filters.echoes import RATE, ours, recordings, scores, speech, speex, voiced
from tests.filters.signals import db
from tests.support import DATA

AEC3_LATENCY = 128  # samples, at 16 kHz
SCORES = ("whole", "late", "double", "talker")


def compare(title, x, d, talker):
    both = np.array([scores(cancel, x, d, talker) for cancel in (ours, speex)])
    show(title, both)
    return both


def show(title, both):
    row(title, *(f"{mine:z.1f} ({theirs:z.1f})" for mine, theirs in both.T))


def clips():
    heading("Clip: momentap (speexdsp), dB", *SCORES)
    show("Mean", np.mean([compare(name[6:], *pair, speech()) for name, pair in recordings("st_ms").items()], axis=0))
    for name, pair in recordings("st_room").items():
        compare(name[3:], *pair, speech())


def rooms():
    read = {path.stem: soundfile.read(path, always_2d=True) for path in sorted(DATA.glob("rooms/*.wav"))}
    return {name.replace("_", " "): soxr.resample(room[:, 0], rate, RATE) for name, (room, rate) in read.items()}


def mixes():
    """Read speech through measured rooms, with noise 40 dB down, a delay and a drift."""
    heading("Mix: momentap (speexdsp), dB", *SCORES)
    rng, x = np.random.default_rng(0), 0.5 * np.resize(speech("aew"), 20 * RATE)
    for (name, room), (delay, ppm) in product(rooms().items(), ((0.02, 0), (0.09, -60), (0.7, 400))):
        echo = fftconvolve(x, np.pad(room, (round(delay * RATE), 0)))
        d = soxr.resample(echo, RATE, RATE * (1 + 1e-6 * ppm), "VHQ")[: len(x)]
        d = 0.03 * (d / d.std() + 0.01 * rng.standard_normal(len(d)))
        compare(f"{name}, {1000 * delay:.0f} ms, {ppm} ppm", x, d, speech("axb"))


def robustness():
    heading("Case", "dB")
    for title, (of_x, of_d) in {
        "as recorded": (1, 1),
        "x 30 dB down": (0.0316, 1),
        "d 30 dB down": (1, 0.0316),
    }.items():
        each = [scores(ours, of_x * x, of_d * d, speech()) for x, d in recordings("st_ms").values()]
        row(f"Mean whole, late and double, {title}", ", ".join(f"{score:.1f}" for score in np.mean(each, axis=0)[:3]))
    worst = max(echoes.loudest_second(d, ours(x, d)) for x, d in recordings("dt_").values())
    row("e over d in the worst second of real double talk", f"{worst:z.2f}")
    rng, x, late = np.random.default_rng(0), soxr.resample(speech(), RATE, 8000), []
    for path in echoes.g168_paths():
        echo = np.convolve(x, path)[: len(x)]
        d = 0.03 * (echo / echo.std() + 0.01 * rng.standard_normal(len(x)))
        late.append(db(d[len(d) // 2 :], ours(x, d, 8000)[len(d) // 2 :]))
    row("G.168 paths at 8 kHz, noise at -40 dB, second half", f"{min(late):.1f} to {max(late):.1f}")


def frames(x, d, rate):
    return list(zip(*(signal.astype(np.float32).reshape(-1, rate // 100) for signal in (x, d)), strict=True))


def stream(calls, preset, **options):
    f = mt.Filter.preset(preset, **options)
    for x, d in calls:
        f.process(x, d)


def speed():
    heading("Rate", "Tail, ms", "momentap, ms a second", "speexdsp", "Ratio")
    for rate, tail in ((8000, 0.256), (16_000, 0.128), (16_000, 0.256), (16_000, 0.512), (48_000, 0.256)):
        x, d, _ = echoes.scene(0, seconds := 30, rate)
        echo = partial(stream, frames(x, d, rate), "echo", rate=rate, tail=tail)
        mine, theirs = 1000 / seconds * race(echo, echoes.speex_run(x, d, rate, tail), rounds=5)
        row(f"{rate:,}", round(1000 * tail), f"{mine:.1f}", f"{theirs:.1f}", f"{mine / theirs:.2f}")


def aec3_run(x, d, rate=RATE):
    """A function that takes 16-bit samples through AEC3 alone, 10 ms at a time, and returns the frames of e."""
    from livekit import rtc

    frame = rate // 100
    pcm = np.rint(2**15 * np.clip(np.pad([x, d], [(0, 0), (0, 2 * frame - len(d) % frame)]), -1, 0.9999))
    calls = [
        (played.tobytes(), heard.tobytes())
        for played, heard in zip(*pcm.astype("<i2").reshape(2, -1, frame), strict=True)
    ]

    def run():
        module, cleaned = rtc.AudioProcessingModule(echo_cancellation=True), []
        for call in calls:
            played, heard = (rtc.AudioFrame(bytearray(side), rate, 1, frame) for side in call)
            module.process_reverse_stream(played)
            module.set_stream_delay_ms(0)
            module.process_stream(heard)
            cleaned.append(heard.data)
        return cleaned

    return run


SUPPRESSORS = {
    "voice": echoes.voice,
    "AEC3": lambda x, d: np.concatenate(aec3_run(x, d)())[AEC3_LATENCY:][: len(d)] / 2**15,
    "speexdsp with preprocessor": lambda x, d: echoes.speex_run(x, d, preprocess=True)(),
    "echo": ours,
}


def echo_removed(cancel):
    return np.mean([min(db(voiced(d), voiced(cancel(x, d))), 40) for x, d in recordings("st_ms").values()])


def talker_kept(cancel):
    """The mean SI-SDR and STOI of a talker who speaks over echo. The SI-SDR is against that talker passed alone."""
    from pystoi import stoi

    each = []
    for x, d, talker in (soundfile.read(path)[0].T for path in sorted(DATA.glob("double_talk/*"))):
        loud = np.flatnonzero(np.abs(talker) > 0.02 * np.abs(talker).max())
        part = slice(loud[0], loud[-1])
        e, alone = cancel(x, d)[part], voiced(cancel(0 * x, talker)[part])
        kept = alone * np.dot(voiced(e), alone) / np.dot(alone, alone)
        each.append((db(kept, voiced(e) - kept), stoi(talker[part], e, RATE)))
    return np.mean(each, axis=0)


def voice_scores():
    heading("Score", *SUPPRESSORS)
    cancellers = SUPPRESSORS.values()
    row("Echo removed on real devices, dB", *(f"{echo_removed(cancel):.1f}" for cancel in cancellers))
    sdr, clarity = np.transpose([talker_kept(cancel) for cancel in cancellers])
    row("Talker in double talk, SI-SDR, dB", *(f"{score:.1f}" for score in sdr))
    row("The same, STOI", *(f"{score:.2f}" for score in clarity))
    starts = [room[max(np.abs(room).argmax() - 16, 0) :][:2000] for room in rooms().values()]
    for mishap in echoes.MISHAPS:
        x, d = echoes.turns(mishap, speech("aew"), [h / np.linalg.norm(h) for h in starts], np.random.default_rng(0), 6)
        row(f"Worst turn, dB: {mishap}", *(f"{echoes.worst_turn(cancel, x, d):z.0f}" for cancel in cancellers))


def voice_speed():
    heading("Rate", "voice, ms a second", "AEC3", "speexdsp with preprocessor")
    for rate in (16_000, 48_000):
        x, d, talker = echoes.scene(0, seconds := 30, rate)
        d[-len(d) // 5 :] += talker[-len(d) // 5 :]
        voice = partial(stream, frames(x, d, rate), "voice", rate=rate)
        times = race(voice, aec3_run(x, d, rate), echoes.speex_run(x, d, rate, preprocess=True), rounds=5)
        row(f"{rate:,}", *(f"{1000 * time / seconds:.1f}" for time in times))


if __name__ == "__main__":
    parts = [speed, clips, mixes, robustness] if DATA.is_dir() else [speed]
    if find_spec("livekit") and find_spec("pystoi"):
        parts += [voice_speed, voice_scores] if DATA.is_dir() else [voice_speed]
    run_parts(__doc__, *parts)
