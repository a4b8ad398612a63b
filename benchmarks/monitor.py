"""How often the monitor is right, on streams whose truth is known: `python -m benchmarks.monitor [PART ...]`."""

from itertools import product

import numpy as np

import momentap as mt
from benchmarks.measure import heading, row, run_parts
from tests.filters.monitor.scenarios import SCENARIOS, Setting
from tests.filters.monitor.streams import Case, advised, gliding, judged, late_db, response, syllables, through, walking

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


def scenes():
    heading("Scene", "Reports", "Measured / true", "Within a factor 1.4", "Interval holds the truth")
    kinds = {
        "bursts, fixed system": (syllables, lambda rng, x: through(response(rng, 128), x)),
        "noise, gliding system": (white, lambda rng, x: gliding(rng, x, 128, 0.3)),
        "noise, random walk": (white, lambda rng, x: walking(rng, x, 128, 2e-5)),
        "bursts, gliding system": (syllables, lambda rng, x: gliding(rng, x, 128, 0.1)),
    }
    for name, (source, system) in kinds.items():
        seen = []
        for seed, rule in enumerate((None, mt.NLMS(step=0.1, eps=1.28), mt.NLMS(step=0.4, eps=1.28))):
            x = source(rng := np.random.default_rng(seed), 320_000)
            seen += judged(mt.Filter(128, rule), x, system(rng, x), 0.03 * rng.standard_normal(len(x)))
        figures = [(report.misadjustment, truth) for report, truth in seen]
        ratios = np.array([(m.measured or 1e-9) / truth for m, truth in figures])
        near = np.mean(abs(np.log(ratios)) < np.log(1.4))
        covered = np.mean([m.measured is not None and m.low <= truth <= m.high for m, truth in figures])
        row(name, len(seen), span(np.percentile(ratios, [5, 95])), f"{near:.0%}", f"{covered:.0%}")


def advice():
    heading("Scene", "Behind the best fixed step, dB", "Ahead of ignoring it, dB")
    for source, reach in product((white, syllables), (0, 0.3)):
        x = source(rng := np.random.default_rng(0), 640_000)
        d = gliding(rng, x, 128, reach) + 0.03 * rng.standard_normal(len(x))
        rules = {step: mt.NLMS(step=step, eps=1.28) for step in (0.01, 0.03, 0.1, 0.2, 0.4, 0.8)}
        fixed = {step: late_db(mt.Filter(128, rule, monitor=False).process(x, d)[1]) for step, rule in rules.items()}
        got = {step: advised(mt.Filter(128, rules[step]), x, d) for step in (0.01, 0.2, 0.8)}
        behind = [each - min(fixed.values()) for each in got.values()]
        name = f"{'noise' if source is white else 'bursts'}, {'gliding' if reach else 'fixed'} system"
        row(name, span(behind), span([fixed[step] - each for step, each in got.items()]))


def white(rng, count):
    return rng.standard_normal(count)


if __name__ == "__main__":
    run_parts(__doc__, accuracy, verdicts, goals, scenes, advice)
