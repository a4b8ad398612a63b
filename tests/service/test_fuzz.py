"""The short form of benchmarks/fuzz.py."""

import random

import pytest

from benchmarks.fuzz import fuzz_http, fuzz_stream, run_schemathesis


@pytest.mark.parametrize("fuzz", [fuzz_stream, fuzz_http])
def test_malformed_input_is_refused_and_changes_nothing(shared_server, fuzz):
    assert 30 < fuzz(shared_server, 120, random.Random(0)) < 120


def test_schemathesis_finds_nothing(shared_server, tmp_path):
    assert "passed" in run_schemathesis(shared_server, 3, tmp_path)
