"""`momentap run`: filter recordings or tables, and write what is left."""

import argparse
import math
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from momentap.config import Config
from momentap.errors import InputError
from momentap_client.cli.inputs import add_input_arguments, open_inputs
from momentap_client.cli.options import add_filter_arguments, describe, filter_settings
from momentap_client.cli.session import add_session_arguments, earlier_filter, on_signals, running_filter
from momentap_client.cli.summary import console, duration, number, print_notes, print_report
from momentap_client.files.atomic import check_targets, replacing
from momentap_client.files.filtering import filter_pair
from momentap_client.files.opening import STANDARD_STREAM
from momentap_client.files.output import Shape, check_output, open_output, save_response
from momentap_client.files.pair import Pair
from momentap_client.files.planning import plan_continued, plan_new
from momentap_client.files.recording import Samples
from momentap_client.plots.overview import Overview
from momentap_client.plots.result import draw_result
from momentap_client.plots.style import check_format


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s X_FILE [D_FILE] [--x COLUMNS] [--d COLUMN] [-o OUT] [options]"
    add_input_arguments(parser)
    results = parser.add_argument_group("output")
    add = results.add_argument
    add("-o", "--output", metavar="OUT", type=Path, help="a .wav, .flac, .csv, .npy, .mat or .raw file, or -")
    add("--write", choices=("e", "y", "ye"), default="e", help="the error e (default), the estimate y, or both")
    add("--subtype", metavar="NAME", help="a sound file's samples, such as PCM_16 (default: FLOAT or PCM_24)")
    add("--save-response", metavar="FILE", type=Path, help="save the final weights, as .npy, .wav or .csv")
    add_session_arguments(parser, results)
    add = parser.add_argument_group("state and timing").add_argument
    add("--save-state", metavar="FILE", type=Path, help="save the filter, to go on with it later")
    add("--load-state", metavar="FILE", type=Path, help="go on with a saved filter")
    add("--hold", action="store_true", help="filter with the saved weights, without adapting")
    add("--shift", metavar="SAMPLES", type=int, help="delay x by so much, or take it early if negative")
    add_filter_arguments(parser)


def run(args: argparse.Namespace) -> int:
    with on_signals(_interrupt):
        _run(args)
    return 0


def _interrupt() -> None:
    """Unwind, which removes unfinished files and a temporary filter on the service."""
    raise KeyboardInterrupt


def _run(args: argparse.Namespace) -> None:
    _check_paths(args)
    given = filter_settings(args)
    earlier = earlier_filter(args, given, args.load_state)
    if args.hold and not earlier:
        raise InputError("--hold needs weights to hold: give --load-state, or the --name of a filter on a service")
    pair = open_inputs(args, reference=bool(earlier.config.x_channels) if earlier else _takes_x(given))
    if abs(args.shift or 0) >= (pair.frames or 1 << 24):
        raise InputError(f"--shift {args.shift} is longer than the recording")
    errors = console(stderr=True)
    with errors.status("Trying settings on an excerpt"):
        plan = plan_continued(pair, earlier, args.shift) if earlier else plan_new(pair, given, args.shift)
    start = earlier or Config.parse(plan.settings)
    config = start if isinstance(start, Config) else start.config
    rate = pair.rate or config.rate or pair.clock_rate
    shape = _shape(args, pair, config, rate)
    notes, tally = list(plan.notes), _Tally(bool(args.plot))

    with ExitStack() as stack:
        f = stack.enter_context(running_filter(args, start, upload=bool(args.load_state)))
        write = stack.enter_context(open_output(args.output, shape, notes)) if args.output else None

        def sink(x: Samples, d: Samples, y: Samples, e: Samples) -> None:
            if write:
                write(np.hstack([y, e]) if args.write == "ye" else y if args.write == "y" else e)
            tally.add(d, e)
            advance(len(d))

        began = time.perf_counter()
        with _progress(pair.frames) as advance:
            filter_pair(f, pair, sink, -plan.shift, adapt=not args.hold)
        seconds = time.perf_counter() - began
        if not tally.samples:
            raise InputError(f"{pair.d.recording.name} has no samples")
        report, weights, state = f.report(), f.weights, f.snapshot() if args.save_state else b""
        config = f.config

    if args.save_state:
        with replacing(args.save_state) as temporary:
            temporary.write_bytes(state)
    if args.save_response:
        save_response(args.save_response, weights, rate)
    if tally.overview:
        response = weights.reshape(config.taps, config.inputs, -1)[:, :, 0]
        draw_result(args.plot, f"{Path(pair.d_label).name}: {describe(config)}", tally.overview, response, rate)

    if plan.shift:
        report = report.model_copy(update={"delay": float((report.delay or 0) + plan.shift)})
    out = errors if args.json or args.output == STANDARD_STREAM else console()
    print_notes(out, [*pair.notes, *notes])
    if args.json:
        print(report.model_copy(update={"advice": [*report.advice, *plan.notes]}).model_dump_json())
    else:
        print_report(out, report, rate, _facts(args, pair, config, rate, tally, seconds))


def _takes_x(given: dict[str, Any]) -> bool:
    """Whether the filter needs a reference. The files' rate is not known yet, and any will do to find out."""
    return "preset" not in given or bool(Config.parse({"rate": 16_000} | given).x_channels)


def _check_paths(args: argparse.Namespace) -> None:
    to_stream = args.output == STANDARD_STREAM
    if to_stream and args.json:
        raise InputError("--json and -o - both want standard output; write the samples to a file")
    results = [None if to_stream else args.output, args.plot, args.save_response]
    sources = [Path("/dev/stdin") if path == STANDARD_STREAM else path for path in (args.x_file, args.d_file)]
    check_targets(results, [*sources, args.load_state])
    check_targets([*results, args.save_state], sources)  # A state may be saved where it was loaded from.
    if args.plot:
        check_format(args.plot)


def _shape(args: argparse.Namespace, pair: Pair, config: Config, rate: float | None) -> Shape:
    numbers = [str(index + 1) for index in range(config.outputs)] if config.outputs > 1 else [""]
    names = [signal + index for signal in args.write for index in numbers]
    format = args.format or ("f32" if args.output == STANDARD_STREAM and pair.is_sound else None)
    shape = Shape(names, np.dtype(config.dtype), rate, pair.frames, format, args.subtype)
    if args.output:
        check_output(args.output, shape)
    if args.save_response:
        check_output(args.save_response, Shape(["w"], shape.dtype, rate))
    return shape


class _Tally:
    """The power of d and e over the whole run, and their course for the plot."""

    def __init__(self, plot: bool) -> None:
        self.samples, self.overview = 0, Overview(2) if plot else None
        self._energies = np.zeros(2)

    def add(self, d: Samples, e: Samples) -> None:
        self.samples += len(d)
        self._energies += [np.einsum("ij,ij->", s, s.conj()).real for s in (d, e)]
        if self.overview:
            self.overview.add(d[:, 0], e[:, 0])

    @property
    def reduction_db(self) -> float | None:
        desired, error = self._energies
        return 10 * math.log10(desired / error) if 0 < desired < math.inf and error > 0 else None


@contextmanager
def _progress(total: int | None) -> Iterator[Callable[[int], object]]:
    errors = console(stderr=True)
    if not errors.is_terminal:
        yield lambda samples: None
        return
    from rich.progress import Progress

    with Progress(console=errors, transient=True, refresh_per_second=5, redirect_stdout=False) as bar:
        task = bar.add_task("Filtering", total=total)
        yield lambda samples: bar.advance(task, samples)


def _facts(
    args: argparse.Namespace, pair: Pair, config: Config, rate: float | None, tally: _Tally, seconds: float
) -> dict[str, str]:
    facts = {"x": pair.x_label, "d": pair.d_label, "Filter": describe(config)}
    if args.server and args.name:
        facts["Kept as"] = args.name
    facts["Length"] = f"{duration(tally.samples, rate)}, filtered in {number(seconds)} s"
    if args.output:
        facts["Output"] = (
            f"{' and '.join(args.write)} in {'standard output' if args.output == STANDARD_STREAM else args.output}"
        )
    if tally.reduction_db is not None and not config.center:  # An offset would flatter the figure.
        facts["Whole run"] = (
            f"e is {abs(tally.reduction_db):.1f} dB {'below' if tally.reduction_db >= 0 else 'above'} d"
        )
    return {label: fact for label, fact in facts.items() if fact}
