"""`momentap live`: identify a loudspeaker-to-microphone path while a test signal plays."""

import argparse
import math
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import momentap as mt
from momentap.config import Config
from momentap.errors import InputError, MomentapError
from momentap.monitor import Response
from momentap.plots.result import draw_result
from momentap_client.audio.device import Device
from momentap_client.audio.duplex import FADE_OUT, Duplex
from momentap_client.audio.measurement import Measurement
from momentap_client.audio.simulated import SimulatedRoom
from momentap_client.audio.stimulus import NOISES, stimulus
from momentap_client.cli.common.live_view import accuracy, device_table, glitches, view, watching
from momentap_client.cli.common.options import add_filter_arguments, describe, filter_settings, with_rule
from momentap_client.cli.common.session import add_session_arguments, earlier_filter, on_signals, running_filter
from momentap_client.cli.common.summary import console, print_notes
from momentap_client.cli.common.values import count, positive
from momentap_client.files.atomic import check_targets
from momentap_client.files.output import Shape, check_output, save_response
from momentap_client.plots.saving import check_format, save

RATES = (1000, 384_000)
_LONGEST = 10**9  # Seconds.
_RESPONSE_SECONDS, _LEAST_TAPS = 0.128, 1024
_POLL, _STALL = 0.1, 5.0  # Seconds between two readings of the buffer, and without sound before giving up.
_DRAIN = 0.1  # Seconds for the device to fetch the end of the sound.


class _Stop:
    """Ctrl-C silences the sound and asks for an end. Pressed again, it gives up on a service that does not answer."""

    def __init__(self, duplex: Duplex) -> None:
        self._duplex, self.asked = duplex, 0.0

    def __call__(self) -> None:
        self._duplex.fade_out()
        self.asked = self.asked or time.monotonic()
        if time.monotonic() > self.asked + 1:  # A wrapper such as make may deliver one press twice.
            raise KeyboardInterrupt


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [--device NAME] [--rate HZ] [--seconds N] [--save-response FILE] [options]"
    add = parser.add_argument_group("sound").add_argument
    add("--list-devices", action="store_true", help="list the sound devices and exit")
    add("--device", metavar="NAME", help="a part of the device's name, or its number (default: the system's)")
    for side, what in (("input", "microphone"), ("output", "loudspeaker")):
        add(f"--{side}-device", metavar="NAME", help=f"the {what}'s device, if it is another")
        add(f"--{side}-channel", metavar="N", type=count, default=1, help=f"the {what}'s channel (default: 1)")
    add("--simulate", action="store_true", help="use a simulated room, and no device")
    add("--rate", metavar="HZ", type=positive, help="the sample rate (default: the device's)")
    add("--signal", metavar="SOURCE", default="white", help="white (default), pink, or a file to play in a loop")
    add("--level", metavar="DB", type=float, default=-26.0, help="RMS level re full scale (default: -26)")
    add("--seconds", metavar="N", type=positive, help="stop after this long (default: at Ctrl-C)")
    results = parser.add_argument_group("output")
    results.add_argument("--save-response", metavar="FILE", type=Path, help="save it as .wav, .npy or .csv")
    add_session_arguments(parser, results)
    add_filter_arguments(parser)


def run(args: argparse.Namespace) -> int:
    if args.list_devices:
        console().print(device_table())
        return 0
    _check(args)
    names = args.input_device or args.device, args.output_device or args.device
    channels = args.input_channel, args.output_channel
    device = SimulatedRoom(args.rate) if args.simulate else Device(names, channels, args.rate)
    given = filter_settings(args) | {"rate": device.rate}
    start = earlier_filter(args, given) or _config(with_rule(given), args.signal)
    config = start if isinstance(start, Config) else start.config
    if (config.x_channels, config.outputs, config.is_complex) != (1, 1, False):
        raise InputError("live needs a real-valued filter with one input, the test signal, and one output")
    notes: list[str] = []
    duplex = Duplex(stimulus(args.signal, device.rate, args.level, notes), device.rate)
    facts = {"Device": f"{device.name} at {device.rate:g} Hz", "Filter": describe(config)}
    errors, stop = console(stderr=True), _Stop(duplex)
    print_notes(errors, notes)

    with running_filter(args, start) as f, on_signals(stop):
        if not args.server and isinstance(f, mt.Filter):
            f.warm_up()  # Compiling later would stall the stream.
        measurement, bars = Measurement(f, device.rate), None
        try:
            with device.running(duplex):
                errors.print(f"Playing {args.signal}{' noise' * (args.signal in NOISES)}. Ctrl-C stops and saves.")
                with watching(errors, measurement, duplex, facts) as show:
                    _listen(duplex, measurement, args.seconds, stop, show)
            bars = f.response() if config.monitor else None
        finally:
            if measurement.samples:  # What was measured is kept even if the device or the service fails.
                _save(args, measurement, facts, bars)

    if not measurement.samples:
        raise InputError("stopped before any sound was recorded")
    if args.json:
        errors.print(f"Measured {measurement.samples / device.rate:.1f} s, {glitches(duplex)}.", soft_wrap=True)
        print(measurement.report.model_dump_json())
    else:
        console().print(view(measurement, duplex, facts))
    return 0


def _check(args: argparse.Namespace) -> None:
    if args.rate and not RATES[0] <= args.rate <= RATES[1]:
        raise InputError(f"--rate must be from {RATES[0]} to {RATES[1]} Hz, not {args.rate:g}")
    if (args.seconds or 0) > _LONGEST:
        raise InputError(f"--seconds can be at most {_LONGEST:,}; leave it out to measure until Ctrl-C")
    if not -100 <= args.level <= 0:
        raise InputError(f"--level is in dB relative to full scale, from -100 to 0, not {args.level:g}")
    check_targets([args.save_response, args.plot], [] if args.signal in NOISES else [Path(args.signal)])
    if args.save_response:
        check_output(args.save_response, Shape(["w"], np.dtype(float), args.rate or RATES[0]))
    if args.plot:
        check_format(args.plot)


def _config(given: dict[str, Any], signal: str) -> Config:
    usual: dict[str, Any] = {"align": True}
    if given.get("preset") != "echo":
        usual["taps"] = max(round(_RESPONSE_SECONDS * given["rate"]), _LEAST_TAPS)
    if signal != "white" and "preset" not in given:
        usual["rule"] = "affine_projection"  # NLMS learns the weak bands of a coloured signal slowly.
    return Config.parse(usual | given)


def _listen(
    duplex: Duplex, measurement: Measurement, seconds: float | None, stop: _Stop, show: Callable[[], None]
) -> None:
    """Feed the filter until the time is up or the user stops it. The sound fades out, whatever happens."""
    total = math.ceil(seconds * duplex.rate) if seconds else sys.maxsize
    most, last_heard = round(duplex.rate / 4), time.monotonic()
    try:
        while not stop.asked and (left := total - measurement.samples - duplex.dropped) > 0:
            if duplex.waiting < min(most, left):
                time.sleep(_POLL)
            if duplex.waiting:
                measurement.feed(*duplex.take(min(most, left)))
                show()
                last_heard = time.monotonic()
            elif time.monotonic() - last_heard > _STALL:
                raise MomentapError(f"the sound device has given nothing for {_STALL:g} s; is it connected?")
    finally:
        duplex.fade_out()
        time.sleep(FADE_OUT + _DRAIN)
    measurement.finish()


def _save(args: argparse.Namespace, measurement: Measurement, facts: dict[str, str], bars: Response | None) -> None:
    response = measurement.response()
    if args.save_response:
        save_response(args.save_response, response, measurement.rate)
    if args.plot:
        save(args.plot, draw_result(facts["Device"], measurement.overview, response[:, None], measurement.rate, bars))
    if bars is not None:
        facts["Accuracy"] = accuracy(bars)
    if paths := [str(path) for path in (args.save_response, args.plot) if path]:
        facts["Saved"] = ", ".join(paths)
