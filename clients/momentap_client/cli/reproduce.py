"""`momentap reproduce`: redraw both papers' results with the product's own filters."""

import argparse
import json
import multiprocessing
import os
import signal
from dataclasses import asdict
from pathlib import Path

from rich.table import Table

from momentap.errors import InputError
from momentap_client.cli.common.summary import console, number
from momentap_client.files.atomic import replacing
from momentap_client.papers import annealing, convergence, covariance
from momentap_client.papers.lab import Finding, Lab
from momentap_client.plots.saving import FORMATS

FIGURES = {
    "leen-orr-1": annealing.figure_1,
    "leen-orr-2": annealing.figure_2,
    "leen-orr-3": annealing.figure_3,
    "theorems-1-2": convergence.theorems_1_and_2,
    "theorem-3": covariance.theorem_3,
    "lemma": covariance.lemma,
    "speed": convergence.speed,
}
MAX_SCALE = 100


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-o", "--output", type=Path, default=Path("figures"), metavar="FOLDER",
        help="where the figures and results.json go (default: figures)",
    )  # fmt: skip
    parser.add_argument(
        "--only", action="append", choices=FIGURES, metavar="FIGURE",
        help=f"draw this figure and not all; may be repeated: {', '.join(FIGURES)}",
    )  # fmt: skip
    parser.add_argument("--scale", type=float, default=1.0, help="multiply the number of runs (default: 1)")
    parser.add_argument("--seed", type=int, default=0, help="of the random signals (default: 0)")
    parser.add_argument("--format", choices=FORMATS, default="png", help="of the figures (default: png)")


def run(args: argparse.Namespace) -> int:
    if not 0 < args.scale <= MAX_SCALE:
        raise InputError(f"--scale must be above 0 and at most {MAX_SCALE}, not {args.scale:g}")
    if args.seed < 0:
        raise InputError(f"--seed must not be negative, as {args.seed} is")
    args.output.mkdir(parents=True, exist_ok=True)
    out, lab, results = console(), Lab(args.seed, args.scale), {}
    jobs = [(lab, args.output / f"{name}.{args.format}") for name in dict.fromkeys(args.only or FIGURES)]
    # Processes, since the many short calls hold the GIL. They leave Ctrl-C to this one, which ends them.
    workers, deaf = min(os.cpu_count() or 1, len(jobs)), (signal.SIGINT, signal.SIG_IGN)
    with multiprocessing.get_context("spawn").Pool(workers, signal.signal, deaf) as pool:
        for (_, path), findings in zip(jobs, pool.imap(_draw, jobs), strict=True):
            results[path.stem] = [asdict(finding) for finding in findings]
            out.print(str(path), style="bold", soft_wrap=True)
            out.print(_table(findings))
            out.print()
    with replacing(args.output / "results.json") as temporary:
        temporary.write_text(json.dumps(results, indent=1, ensure_ascii=False), encoding="utf-8")
    return 0


def _draw(job: tuple[Lab, Path]) -> list[Finding]:
    lab, path = job
    return FIGURES[path.stem](lab, path)


def _table(findings: list[Finding]) -> Table:
    table = Table("", "simulated", "theory", box=None, header_style="dim")
    for finding in findings:
        table.add_row(finding.quantity, number(finding.simulated), number(finding.theory))
    return table
