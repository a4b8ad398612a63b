import argparse

import pytest

import momentap as mt
from momentap.presets import PRESETS
from momentap.rules import RULES
from momentap_client.cli.common.options import add_filter_arguments, filter_settings, with_rule

PARSER = argparse.ArgumentParser(allow_abbrev=False)
add_filter_arguments(PARSER)


def settings(line):
    return with_rule(filter_settings(PARSER.parse_args(line.split())))


def flag(name, field):
    """The flag with a value of its type, and that value."""
    name = name.replace("_", "-")
    return (f"--{name}", True) if "bool" in str(field.annotation) else (f"--{name} 2", 2)


@pytest.mark.parametrize("rule", RULES)
def test_every_parameter_of_every_rule_has_a_flag(rule):
    assert mt.Config.parse(settings(f"--taps 8 --rule {rule}")).rule == RULES[rule]()
    for name in RULES[rule].model_fields.keys() - {"name"}:
        text, value = flag(name, RULES[rule].model_fields[name])
        assert settings(f"--rule {rule} {text}") == {"rule": {"name": rule, name: value}}


@pytest.mark.parametrize("preset", PRESETS)
def test_every_preset_and_its_options_have_flags(preset):
    assert mt.Config.parse(settings(f"--preset {preset}") | {"rate": 16_000}).preset == preset
    options = getattr(PRESETS[preset], "Options", None)
    for name in options.model_fields.keys() - {"rate", "inputs"} if options else ():
        text, value = flag(name, options.model_fields[name])
        assert settings(f"--preset {preset} {text}") == {"preset": preset, name: value}


@pytest.mark.parametrize(
    ("line", "rule"),
    [
        ("--step 0.5", mt.NLMS(step=0.5)),
        ("--momentum 0.5", mt.Momentum(momentum=0.5)),
        ("--c 0.1 --step 1e-3", mt.Momentum(c=0.1, step=1e-3)),
        ("--step 2 --schedule annealed", mt.LMS(step=2, schedule="annealed")),
        ("--forgetting 0.99", mt.RLS(forgetting=0.99)),
        ("--rule Affine-Projection --order 3", mt.AffineProjection(order=3)),
    ],
)
def test_parameters_imply_the_plainest_rule_that_has_them(line, rule):
    assert mt.Config.parse(settings(f"--taps 4 {line}")).rule == rule


def test_parameters_that_fit_several_rules_or_none_are_refused():
    with pytest.raises(mt.InputError, match="give --rule block_lms or"):
        settings("--block 8")
    with pytest.raises(mt.InputError, match="no rule has"):
        settings("--forgetting 0.9 --momentum 0.9")
