"""Attaching to a filter with the arguments that created it, whatever the defaults have become."""

from dataclasses import replace

import numpy as np

import momentap as mt
from momentap.wire import ServiceError
from momentap_client import connect
from momentap_service.live.creation import check_same
from momentap_service.live.replay import ReplayState

HUM = {"preset": "hum", "rate": 500}


def stored(config, arguments):
    """The description of a filter that was created as `config`."""
    meta = ReplayState.begin(mt.Filter(8, "lms")).meta()
    return replace(meta, created=mt.Config(**config).model_dump(mode="json"), arguments=arguments)


def fits(meta, arguments):
    try:
        check_same(meta, arguments, keep=True)
    except ServiceError as error:
        return error.code != "config_conflict"
    return True


def test_a_later_default_does_not_part_a_filter_from_its_arguments():
    meta = stored({"taps": 8, "rule": "sign_error"}, {"taps": 8})
    assert fits(meta, {"taps": 8}) and fits(meta, {"taps": 8, "rule": "sign_error"})
    assert not fits(meta, {"taps": 9})
    assert not fits(stored(arguments := {"taps": 8, "rule": "sign_error"}, arguments), {"taps": 8})


def test_the_first_release_s_filters_are_matched_with_its_defaults():
    nlms = {"taps": 8, "rule": "nlms"}
    assert fits(stored(nlms, None), {"taps": 8})
    assert fits(stored(nlms | {"misadjustment": 0.1}, None), {"taps": 8, "misadjustment": 0.1})
    assert not fits(stored(nlms, None), {"taps": 8, "rule": "lms"})
    assert not fits(stored({"taps": 8, "rule": "lms"}, None), {"taps": 8})
    hum = stored(HUM | {"mains": 50, "rule": "sign_error"}, None)
    assert fits(hum, HUM | {"mains": 50})
    assert not fits(hum, HUM | {"mains": 60}) and not fits(hum, HUM | {"mains": 50, "rate": 250})


def test_a_client_sends_what_it_was_given_and_learns_whether_the_filter_is_new(serve, monkeypatch):
    server, seen = serve(), []
    monkeypatch.setattr("momentap_service.live.creation.check_same", lambda meta, *_: seen.append(meta.arguments))
    for is_new in (True, False):
        with connect(server.url, "a", taps=np.int64(8), dtype=np.float64) as f:
            assert f.is_new is is_new
    assert seen == [{"taps": 8, "dtype": "float64"}]
