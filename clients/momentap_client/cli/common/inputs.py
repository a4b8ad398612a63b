"""The arguments that name recordings, for every command that reads them."""

import argparse
from pathlib import Path

from momentap.errors import InputError
from momentap_client.cli.common.values import count, positive
from momentap_client.files import columns, pcm
from momentap_client.files.opening import STANDARD_STREAM, open_recording
from momentap_client.files.pair import Pair, Signal
from momentap_client.files.recording import Hints, Recording
from momentap_client.files.symbols import Symbols

MAX_CHANNELS = 1024


def add_input_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group(
        "input",
        "Sound (WAV, FLAC, OGG, MP3, ...), NPY, NPZ, MAT, a text table, raw I/Q, or - for standard input. With "
        "momentap[formats] also M4A, WebM, EDF, BDF, WFDB, TDMS, LVM, SigMF, MAT 7.3 and workbooks.",
    )
    add = group.add_argument
    add("x_file", metavar="X_FILE", type=Path, help="the reference x; if it is the only file, also d")
    add("d_file", metavar="D_FILE", type=Path, nargs="?", help="the desired signal d")
    add("--x", metavar="COLUMNS", help="columns or channels of x, by name or number from 1: u or 7,8,9 or 7-9")
    add("--d", metavar="COLUMN", help="the column or channel of d; several give several outputs")
    add("--rate", metavar="HZ", type=positive, help="the sample rate, for input that does not state it")
    add("--decimal", metavar="MARK", choices=(".", ","), help="a table's decimal mark, where it is ambiguous")
    add("--skip", metavar="LINES", type=count, default=0, help="lines to pass over at the top of a table")
    add("--sheet", metavar="NAME", help="a workbook's sheet, if several hold numbers")
    add("--format", choices=pcm.FORMATS, help="the samples of raw PCM, little-endian; those with c are I/Q")
    add("--channels", metavar="N", type=count, help="channels of raw PCM (default: one for each of x and d)")


def open_inputs(args: argparse.Namespace, reference: bool = True, gaps: bool = False) -> Pair:
    """Open what the arguments name. With no `reference`, the filter takes d alone. With `gaps`, NaN is allowed."""
    if not reference and (args.d_file or args.x):
        raise InputError("this filter makes its own reference: give one file, and choose its signal with --d")
    first, last = _open_files(args, 2 if reference and not args.d_file else 1, gaps)
    if reference and not args.d_file:
        x, d = columns.choose_both(first, args.x, args.d)
        return Pair(Signal(first, x), Signal(first, d), args.rate)
    d = columns.choose(last, args.d) if args.d else columns.choose_all(last, "--d", many=False)
    if not reference:
        return Pair(None, Signal(last, d), args.rate)
    x = columns.choose(first, args.x) if args.x else columns.choose_all(first, "--x", many=last is not first)
    return Pair(Signal(first, x), Signal(last, d), args.rate)


def open_symbols(args: argparse.Namespace, samples: int) -> Symbols:
    """Open an equaliser's received signal, at so many samples a symbol, and its known symbols if there are any."""
    first, last = _open_files(args, 1, gaps=False)
    d = columns.choose(last, args.d) if args.d else columns.choose_all(last, "--d", many=True) if args.d_file else []
    x = columns.choose(first, args.x) if args.x else columns.choose_all(first, "--x", many=True)
    if last is first and not (x := [index for index in x if index not in d]):
        raise InputError(f"{first.name} cannot be both the received signal and the known symbols")
    return Symbols(Signal(first, x), Signal(last, d) if d else None, samples, args.rate)


def _open_files(args: argparse.Namespace, signals: int, gaps: bool) -> tuple[Recording, Recording]:
    """The recordings of x and of d, which may be one."""
    if args.x_file == args.d_file == STANDARD_STREAM:
        raise InputError("standard input can be read only once: give - alone, with x and d as its channels")
    if args.channels is not None and not 1 <= args.channels <= MAX_CHANNELS:
        raise InputError(f"--channels must be from 1 to {MAX_CHANNELS}, not {args.channels}")
    hints = Hints(args.format, args.channels, signals, args.rate, args.decimal, args.skip, args.sheet, gaps)
    first = open_recording(args.x_file, hints)
    last = first if args.d_file in (None, args.x_file) else open_recording(args.d_file, hints)
    first.gaps = last.gaps = gaps
    return first, last
