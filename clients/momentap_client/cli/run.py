"""`momentap run`: filter recordings or tables, and write what is left."""

import argparse
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

import numpy as np

import momentap as mt
from momentap import monitor
from momentap.config import Config
from momentap.errors import InputError
from momentap.plots.result import draw_result
from momentap.tuning.filtering import AnyFilter, Filtered, filter_source
from momentap.tuning.response.estimate import estimate_response, last_response
from momentap.tuning.source import Samples
from momentap_client.cli.common.inputs import add_input_arguments, open_inputs, open_symbols
from momentap_client.cli.common.options import add_filter_arguments, describe, filter_settings, with_rule
from momentap_client.cli.common.session import add_session_arguments, earlier_filter, on_signals, running_filter
from momentap_client.cli.common.summary import console, duration, number, print_notes, report_table
from momentap_client.files.atomic import check_targets, replacing
from momentap_client.files.opening import STANDARD_STREAM
from momentap_client.files.output import Shape, Write, check_output, open_output, save_response
from momentap_client.files.pair import Pair
from momentap_client.files.tally import Tally
from momentap_client.plots.saving import check_format, save


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s X_FILE [D_FILE] [--x COLUMNS] [--d COLUMN] [-o OUT] [options]"
    add_input_arguments(parser)
    results = parser.add_argument_group("output")
    add = results.add_argument
    add("-o", "--output", metavar="OUT", type=Path, help="a .wav, .flac, .csv, .npy, .mat or .raw file, or -")
    add("--write", choices=("e", "y", "ye"), help="the error e (default), y (an equaliser's default), or both")
    add("--subtype", metavar="NAME", help="a sound file's samples, such as PCM_16 (default: FLOAT or PCM_24)")
    add("--save-response", metavar="FILE", type=Path, help="save the estimated response, as .npy, .wav or .csv")
    add_session_arguments(parser, results)
    add = parser.add_argument_group("state and timing").add_argument
    add("--save-state", metavar="FILE", type=Path, help="save the filter, to go on with it later")
    add("--load-state", metavar="FILE", type=Path, help="go on with a saved filter")
    add("--hold", action="store_true", help="filter with the saved weights, without adapting")
    add("--shift", metavar="SAMPLES", type=int, help="delay x by so much, or take it early if negative")
    add_filter_arguments(parser)


def _interrupt() -> None:
    """Unwind, which removes unfinished files and a temporary filter on the service."""
    raise KeyboardInterrupt


@on_signals(_interrupt)
def run(args: argparse.Namespace) -> int:
    _check_paths(args)
    given = filter_settings(args)
    earlier = earlier_filter(args, given, args.load_state)
    pair, start, shift, choices = _prepare(args, given, earlier)
    config, began = (start, 0) if isinstance(start, Config) else (start.config, start.position)
    rate = pair.rate or config.rate or pair.clock_rate
    args.write = args.write or ("y" if config.constellation else "e")
    shape = _shape(args, pair, config, rate)
    notes, tally = list(choices), Tally(plotted=bool(args.plot) and not config.constellation, centred=config.center)

    with running_filter(args, start, upload=bool(args.load_state) or not earlier) as f:
        with open_output(args.output, shape, notes) if args.output else nullcontext() as write:
            _filter(args, f, pair, shift, write, tally)
        if args.save_state:
            with replacing(args.save_state) as temporary:
                temporary.write_bytes(f.snapshot())
        report = f.report()
        if args.plot and config.constellation:
            save(args.plot, mt.Filter.restore(f.snapshot()).plot())
        response = last_response(f, shift) if args.save_response or args.plot else None
        bars = f.response() if args.plot and config.monitor else None

    if response:
        # An earlier filter knows more than this recording tells, and least squares needs all of d.
        if not (earlier or config.constellation or config.missing == "skip"):
            with console(stderr=True).status("Estimating the response"):
                response = estimate_response(pair, config, given, response, report)
        _save_response(args, config, response.weights, bars, pair, tally, rate)
        notes, choices = ([*each, *filter(None, [response.note])] for each in (notes, choices))

    shifted = {"delay": float((report.delay or 0) + shift)} if shift else {}
    report = report.model_copy(update={"position": began + tally.samples} | shifted)
    if tally.gaps:
        notes.append(f"d has gaps in {tally.gaps:,} of {tally.samples:,} samples. e is NaN there, or silent in sound.")
    if config.preset == "enhance" and args.output and args.write == "e":
        notes.append("e is the noise that the enhancer took out; --write y gives the enhanced signal.")
    out = console(stderr=args.json or args.output == STANDARD_STREAM)
    print_notes(out, [*pair.notes, *notes])
    if args.json:
        print(report.model_copy(update={"advice": [*report.advice, *choices]}).model_dump_json())
    else:
        out.print(report_table(report, rate, _facts(args, pair, config, rate, tally)))
    return 0


def _prepare(
    args: argparse.Namespace, given: dict[str, Any], earlier: "mt.Filter | None"
) -> "tuple[Pair, Config | mt.Filter, int, list[str]]":
    """Open the input, and settle the filter to start from, the shift of x, and the notes on those choices."""
    from momentap.tuning.planning import plan_continued, plan_new, takes_x  # Loads numba, which --help need not.

    if args.hold and not earlier:
        raise InputError("--hold needs weights to hold: give --load-state, or the --name of a filter on a service")
    if earlier.config.constellation if earlier else given.get("preset") == "equalize" or "constellation" in given:
        if args.shift:
            raise InputError("an equaliser finds its own delay: leave --shift out")
        config = earlier.config if earlier else Config.parse({"preset": "equalize"} | given)
        return open_symbols(args, config.inputs), earlier or config, 0, []
    gaps = (earlier.config.missing if earlier else given.get("missing")) == "skip"
    pair = open_inputs(args, bool(earlier.config.x_channels) if earlier else takes_x(given), gaps)
    with console(stderr=True).status("Looking at the signals"):
        plan = plan_continued(pair, earlier, args.shift) if earlier else plan_new(pair, with_rule(given), args.shift)
    start = earlier or (plan.config if plan.weights is None else plan.new_filter())
    return pair, start, plan.shift, plan.notes(args.shift)


def _filter(args: argparse.Namespace, f: AnyFilter, pair: Pair, shift: int, write: Write | None, tally: Tally) -> None:
    def sink(part: Filtered) -> None:
        d, y, e = part
        if write:
            write(np.hstack([y, e]) if args.write == "ye" else y if args.write == "y" else e)
        tally.add(y + e if f.config.constellation else d, e)
        advance(len(d))

    began = time.perf_counter()
    with _progress(pair.frames) as advance:
        filter_source(f, pair.with_gaps(), sink, shift, adapt=not args.hold)
    tally.seconds = time.perf_counter() - began
    if not tally.samples:
        raise InputError(f"{pair.d.recording.name} has no samples")


def _save_response(
    args: argparse.Namespace,
    config: Config,
    weights: Samples,
    bars: monitor.Response | None,
    pair: Pair,
    tally: Tally,
    rate: float | None,
) -> None:
    if args.save_response:
        save_response(args.save_response, weights, rate)
    if tally.overview:
        response = weights.reshape(len(weights), config.inputs, -1)[:, :, 0]
        save(
            args.plot,
            draw_result(f"{Path(pair.d_label).name}: {describe(config)}", tally.overview, response, rate, bars),
        )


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
    if format and args.output == STANDARD_STREAM and sys.stdout.isatty():
        raise InputError("raw samples would garble the terminal: pipe them to a program, or give -o a file's name")
    if args.output:
        check_output(args.output, shape)
    if args.save_response:
        check_output(args.save_response, Shape(["w"], shape.dtype, rate))
    return shape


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


def _facts(args: argparse.Namespace, pair: Pair, config: Config, rate: float | None, tally: Tally) -> dict[str, str]:
    facts = {"x": pair.x_label, "d": pair.d_label, "Filter": describe(config), "Kept as": args.name}
    facts["Length"] = f"{duration(tally.samples, rate)}, filtered in {number(tally.seconds)} s"
    if args.output:
        place = "standard output" if args.output == STANDARD_STREAM else args.output
        facts["Output"] = f"{' and '.join(args.write)} in {place}"
    if (reduction := tally.reduction_db) is not None:
        facts["Whole run"] = f"e is {abs(reduction):.1f} dB {'below' if reduction >= 0 else 'above'} d"
    return {label: fact for label, fact in facts.items() if fact}
