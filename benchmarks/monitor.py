"""How often the monitor is right, on streams whose truth is known: `python -m benchmarks.monitor [PART ...]`."""

from itertools import product

import numpy as np

import momentap as mt
from benchmarks.measure import heading, row, run_parts
from tests.filters.monitor.scenarios import SCENARIOS, Setting
from tests.filters.monitor.streams import Case

#: The poles of x and of the noise.
COLOURS = ((0, 0), (0.8, 0), (0, 0.8), (0.6, 0.6), (0.6, -0.6))
SEEDS = {8: 12, 32: 6, 128: 2, 512: 1}
SETTINGS = (
    Setting(8),
    Setting(32, pole=0.8),
    Setting(64, momentum=0.9),
    Setting(64, load=None),
    Setting(128, pole=0.5, momentum=0.9, load=None),
    Setting(512, load=0.1),
)


def span(ratios):
    return f"{min(ratios):.2f} to {max(ratios):.2f}"


def accuracy():
    heading("Taps", "Runs", "Predicted / analytic", "Measured / true", "Within 15%", "Interval holds the truth")
    for taps, seeds in SEEDS.items():
        runs = []
        for index, (poles, momentum, _) in enumerate(product(COLOURS, (0, 0.9, 0.99), range(seeds))):
            case = Case(taps, *poles, momentum)
            f, true, _ = case.run(index, 100 * case.time_constant)
            m = f.report().misadjustment
            runs.append((m.predicted / case.misadjustment, m.measured / true, m.low <= true <= m.high))
        predicted, measured, covered = np.transpose(runs)
        near = np.mean(abs(measured - 1) <= 0.15)
        row(taps, len(runs), span(predicted), span(measured), f"{near:.0%}", f"{covered.mean():.0%}")


def verdicts():
    heading("Scenario", "Runs", "Right")
    for scenario in SCENARIOS:
        right = [scenario(setting, np.random.default_rng(seed)) for setting in SETTINGS for seed in range(20)]
        row(scenario.__name__.replace("_", " "), len(right), f"{np.mean(right):.0%}")


def goals():
    heading("Rule", "Runs", "True / requested misadjustment")
    for rule in (mt.NLMS, mt.LMS, mt.Momentum):
        ratios = []
        for seed, (taps, poles, goal) in enumerate(product((16, 64, 256), COLOURS, (0.005, 0.05))):
            case = Case(taps, *poles, misadjustment=goal)
            ratios.append(case.run(seed, max(100 * case.time_constant, 200_000), rule(misadjustment=goal))[1] / goal)
        row(f"`{rule.__name__}`", len(ratios), span(ratios))


if __name__ == "__main__":
    run_parts(__doc__, accuracy, verdicts, goals)
