"""Does a voice agent hear itself, and does it hear its user? `python -m benchmarks.agents [PART ...]`.

It needs the frameworks that .ci/voice installs, and the recordings that docs/voice.md names, in the folder
MOMENTAP_TEST_DATA. Every canceller runs inside the same adapter, on the same microphone signal.
"""

import asyncio
from collections import Counter
from functools import partial

import numpy as np
import soundfile
from livekit import rtc
from scipy.signal import resample_poly

import momentap as mt
from benchmarks.measure import heading, race, row, run_parts
from tests.clients.agents import livekit_agent, pipecat_agent
from tests.clients.agents.room import PLAY_RATE, Room, from_pcm, stopped_clock, to_pcm
from tests.filters import echoes
from tests.support import DATA

CALLS = {
    "living room": ("living_room", {}),
    "seminar room": ("seminar_room", {"delay": 0.1}),
    "400 ms away": ("living_room", {"delay": 0.4}),
    "telephone": ("living_room", {"line": True, "delay": 0.25}),
    "clipping": ("living_room", {"drive": 3.0}),
}
TURNS = "..b.b..b.b.."
"""Of each call: the agent speaks alone, or the user barges in."""
LEVEL = 0.05
"""The RMS of the agent's speech, and of its echo."""
VERDICT_SECONDS = 0.032


class Uncancelled:
    def __init__(self, rate):
        self.config = mt.Config.parse({"taps": 1, "rate": rate})

    def process(self, x, d, adapt=True):
        return 0 * d, d


class AEC3(Uncancelled):
    def __init__(self, rate):
        super().__init__(rate)
        self.rate, self.module = rate, rtc.AudioProcessingModule(echo_cancellation=True)

    def process(self, x, d, adapt=True):
        clean = []
        for pair in zip(x.reshape(-1, self.rate // 100), d.reshape(-1, self.rate // 100), strict=True):
            played, heard = (livekit_agent.frame_of(sound, self.rate) for sound in pair)
            self.module.process_reverse_stream(played)
            self.module.set_stream_delay_ms(0)
            self.module.process_stream(heard)
            clean.append(from_pcm(bytes(heard.data)))
        return d - np.concatenate(clean), np.concatenate(clean)


CANCELLERS = {"momentap": lambda rate: None, "AEC3": AEC3, "none": Uncancelled}


class Recorded:
    """In place of a room: what a real device's microphone heard."""

    playing = False

    def __init__(self, heard):
        self.heard = heard

    def play(self, pcm):
        """It was played when the recording was made."""

    def stop(self):
        """The recording has ended by then."""

    def listen(self, seconds, rate):
        return resample_poly(self.heard, rate, echoes.RATE)[: round(seconds * rate)]


def read(path):
    sound, rate = soundfile.read(path, always_2d=True)
    return resample_poly(sound[:, 0], PLAY_RATE, rate)


def sentences(speaker):
    """Each from its first sound on, at unit power."""
    each = [read(path) for path in sorted(DATA.glob(f"speech/*{speaker}*.wav"))]
    return [sound[np.argmax(abs(sound) > 0.1 * abs(sound).max()) :] / sound.std() for sound in each]


def tenths(seconds):
    return np.floor(10 * seconds) / 10


async def converse(framework, canceller, seed, response, options):
    """Count the turns in which the detector fires on echo, and the barge-ins that it misses for a second."""
    rng, voices = np.random.default_rng(seed), [sentences("aew"), sentences("axb")]
    own, users = voices[seed % 2], voices[1 - seed % 2]
    response = read(DATA / "rooms" / f"{response}.wav")[: PLAY_RATE * 3 // 4]
    response /= np.convolve(own[0][:PLAY_RATE], response).std()
    room, clean, turns = Room(rng, response, **options), [], []

    async def listen(seconds):
        clean.append((await agent.listen(seconds))[1])
        return sum(map(len, clean)) / framework.RATE

    async with framework.running(room, canceller(framework.RATE)) as agent:
        start = await listen(0.5)
        for kind in TURNS:
            said = LEVEL * np.concatenate([own[k] for k in rng.permutation(len(own))])[: 4 * PLAY_RATE]
            await agent.say(said)
            if kind == "b":
                turns.append((".", start, start := await listen(tenths(rng.uniform(0.7, 2.5)))))
                room.talk(LEVEL * 10 ** rng.uniform(-0.5, 0.25) * users[rng.integers(len(users))][: 2 * PLAY_RATE])
                turns.append((kind, start, await listen(1)))
                await agent.interrupt()
                start = await listen(2.5)
            else:
                turns.append((kind, start, start := await listen(5)))
    speaking, counts = await framework.speaking(np.concatenate(clean)), Counter()
    for kind, *span in turns:
        fired = speaking[slice(*(round(time / VERDICT_SECONDS) for time in span))].any()
        counts["missed" if kind == "b" else "interrupted"] += int(fired != (kind == "b"))
    return counts


async def replay(framework, canceller, played, heard):
    """Whether the detector fires on a real device's echo."""
    async with framework.running(Recorded(heard), canceller(framework.RATE)) as agent:
        await agent.say(resample_poly(played, PLAY_RATE, echoes.RATE))
        _, clean = await agent.listen(tenths(len(heard) / echoes.RATE))
    return (await framework.speaking(clean)).any()


def compare(title, framework):
    heading(f"{title}: self-interrupted turns; missed barge-ins", *CANCELLERS)
    totals = [Counter() for _ in CANCELLERS]
    for seed, (name, call) in enumerate(CALLS.items()):
        each = [asyncio.run(converse(framework, canceller, seed, *call)) for canceller in CANCELLERS.values()]
        row(name, *(f"{counts['interrupted']}; {counts['missed']}" for counts in each))
        totals = [total + counts for total, counts in zip(totals, each, strict=True)]
    name = f"In {len(CALLS) * len(TURNS)} turns; {len(CALLS) * TURNS.count('b')} barge-ins"
    row(name, *(f"{total['interrupted']}; {total['missed']}" for total in totals))
    devices = echoes.recordings("st_ms").values()
    row(
        f"In {len(devices)} recordings of real devices",
        *(
            sum(asyncio.run(replay(framework, canceller, *pair)) for pair in devices)
            for canceller in CANCELLERS.values()
        ),
    )


def pipecat():
    compare("Pipecat", pipecat_agent)


def livekit():
    compare("LiveKit", livekit_agent)


def speed():
    """What `Duplex` adds to the filter, while the agent speaks all the time."""
    heading("Rates out and in", "Frame, ms", "Duplex, ms a second", "The filter alone", "Ratio")
    for play_rate, rate, frame in ((24_000, 16_000, 20), (24_000, 24_000, 50), (44_100, 16_000, 10)):
        x, d, _ = echoes.scene(0, seconds := 10, rate)
        floats = [sound.astype(np.float32).reshape(-1, rate * frame // 1000) for sound in (x, d)]
        played = resample_poly(x, play_rate, rate).reshape(len(floats[0]), -1)
        pcm = [[to_pcm(sound) for sound in each] for each in (played, floats[1])]
        whole, alone = race(partial(through_duplex, play_rate, rate, pcm), partial(through_filter, rate, floats))
        times = (f"{1000 * time / seconds:.1f}" for time in (whole, alone))
        row(f"{play_rate:,}; {rate:,}", frame, *times, f"{whole / alone:.1f}")


def through_duplex(play_rate, rate, frames):
    call = mt.Duplex(mt.Filter.preset("voice", rate=rate), play_rate)
    for played, heard in zip(*frames, strict=True):
        call.play(played)
        call.capture(heard)


def through_filter(rate, frames):
    f = mt.Filter.preset("voice", rate=rate)
    for x, d in zip(*frames, strict=True):
        f.process(x, d)


if __name__ == "__main__":
    with stopped_clock():
        run_parts(__doc__, pipecat, livekit, speed)
