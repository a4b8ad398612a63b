"""Timing contestants side by side, and printing Markdown tables."""

import argparse
import time

import numpy as np


def timed(call, count=1):
    started = time.perf_counter()
    for _ in range(count):
        call()
    return time.perf_counter() - started


def race(*calls, rounds=9):
    """The best time of each call. They take turns, so that a busy moment of the machine hits them alike."""
    return np.min([[timed(call) for call in calls] for _ in range(rounds)], axis=0)


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def heading(*cells):
    print()
    row(*cells)
    print("|---" * len(cells) + "|")


def run_parts(description, *parts):
    """Run the parts that the command line names, or all."""
    names = [part.__name__ for part in parts]
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(names))
    chosen = parser.parse_args().parts or names
    if unknown := set(chosen) - set(names):
        parser.error(f"no part is called {min(unknown)}: choose from {', '.join(names)}")
    for name in chosen:
        parts[names.index(name)]()
