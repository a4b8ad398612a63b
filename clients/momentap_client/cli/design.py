"""`momentap design`: recommend taps, step and momentum for a recording, and try them on it."""

import argparse
import shlex
from pathlib import Path

from rich.table import Table

from momentap.config import Config
from momentap.tuning.design.result import Design
from momentap.tuning.design.study import study
from momentap_client.cli.common.inputs import add_input_arguments, open_inputs
from momentap_client.cli.common.options import describe
from momentap_client.cli.common.summary import console, duration, grid, number, print_notes
from momentap_client.cli.common.values import count, positive
from momentap_client.files.atomic import check_targets
from momentap_client.plots.saving import check_format, save


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s X_FILE [D_FILE] [--x COLUMNS] [--d COLUMN] [options]"
    add_input_arguments(parser)
    add = parser.add_argument_group("design").add_argument
    add("--taps", metavar="N", type=count, help="design for this length (default: what the recording calls for)")
    add(
        "--misadjustment", metavar="M", type=positive,
        help="the excess error to accept, as a share of the noise (default: about 0.05)",
    )  # fmt: skip
    add = parser.add_argument_group("output").add_argument
    add("--plot", "-o", metavar="FILE", type=Path, help="draw convergence time against misadjustment over c, and more")
    add("--json", action="store_true", help="print the design alone, as JSON")


def run(args: argparse.Namespace) -> int:
    if args.plot:
        check_format(args.plot)
        check_targets([args.plot], [args.x_file, args.d_file])
    pair = open_inputs(args)
    with console(stderr=True).status("Fitting filters to the recording"):
        design = study(pair, args.taps, args.misadjustment)
        design = design.model_copy(update={"notes": [*pair.notes, *design.notes]})
        if args.plot:
            save(args.plot, design.plot(f"{Path(pair.d_label).name}: {describe(Config.parse(design.config))}"))
    if args.json:
        print(design.model_dump_json())
        return 0
    out = console()
    print_notes(out, design.notes)
    out.print(_summary(design, pair.rate))
    out.print("\nTo run it:", style="bold")
    out.print(shlex.join([*_run_command(args), *_filter_flags(design)]), soft_wrap=True)
    if better := design.alternative:
        name = describe(Config.parse(better.config))
        out.print(f"\nA filter that tunes itself does better, {better.reduction_db:.1f} dB ({name}):", style="bold")
        out.print(shlex.join(_run_command(args)), soft_wrap=True)
    return 0


def _summary(design: Design, rate: float | None) -> Table:
    predicted, measured = design.predicted, design.measured
    checked = "" if measured.misadjustment is None else f", measured {number(measured.misadjustment)}"
    time = "never" if predicted.convergence_time is None else duration(predicted.convergence_time, rate)
    rows = {
        "Taps": str(design.taps),
        "Step": str(design.step),
        "Momentum": f"{design.momentum} (c = {number(design.c)})" if design.momentum else "0 (plain LMS)",
        "Misadjustment": f"predicted {number(predicted.misadjustment)}{checked}",
        **({"Lag": f"predicted {number(predicted.lag)}, from the system's movement"} if predicted.lag else {}),
        "Converges in": f"{time}, to a reduction of {predicted.final_reduction_db:.1f} dB",
        "Second half": f"reduction predicted {predicted.reduction_db:.1f} dB, measured {measured.reduction_db:.1f} dB",
    }
    return grid(rows)


def _run_command(args: argparse.Namespace) -> list[str]:
    """`momentap run` with the same files, read in the same way."""
    parser = argparse.ArgumentParser()
    add_input_arguments(parser)
    usual = vars(parser.parse_args(["-"]))
    del usual["x_file"], usual["d_file"]
    given = {name: getattr(args, name) for name in usual if getattr(args, name) != usual[name]}
    files = [str(path) for path in (args.x_file, args.d_file) if path]
    return ["momentap", "run", *files, *(word for name in given for word in (f"--{name}", str(given[name])))]


def _filter_flags(design: Design) -> list[str]:
    rule = dict(design.config["rule"])
    values = {"taps": design.taps, "rule": rule.pop("name")} | rule | ({"shift": design.shift} if design.shift else {})
    switches = [f"--{name}" for name in ("center", "align") if name in design.config]
    return [word for name, value in values.items() for word in (f"--{name}", str(value))] + switches
