"""Opening files as the command line does."""

import argparse

from momentap_client.cli.common.inputs import add_input_arguments, open_inputs


def pair_of(*arguments, reference=True):
    parser = argparse.ArgumentParser()
    add_input_arguments(parser)
    return open_inputs(parser.parse_args(list(map(str, arguments))), reference)


def read(*arguments):
    """x and d."""
    return pair_of(*arguments).read()
