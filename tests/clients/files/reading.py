"""Opening files as the command line does."""

import argparse

import numpy as np

from momentap.tuning.source import joined
from momentap_client.cli.common.inputs import add_input_arguments, open_inputs


def pair_of(*arguments, reference=True):
    parser = argparse.ArgumentParser()
    add_input_arguments(parser)
    return open_inputs(parser.parse_args(list(map(str, arguments))), reference)


def whole(pair, shift=0):
    """x and d, in double precision."""
    return [signal.astype(np.result_type(signal, float)) for signal in joined(pair.blocks(shift))]


def read(*arguments):
    """x and d."""
    return whole(pair_of(*arguments))
