"""`momentap run --preset equalize`, and the equaliser through the service."""

import numpy as np
import pytest
from matplotlib.image import imread
from numpy.testing import assert_array_equal
from scipy.io import wavfile

import momentap as mt
import momentap_client
from momentap.tuning import source
from tests.filters.links import link, match

SENT, RECEIVED = link("qam16", 5000, samples=2, offset=1e-3)
FLAGS = "--preset equalize --constellation qam16 --samples-per-symbol 2"


@pytest.fixture(autouse=True)
def recordings(momentap, monkeypatch):
    monkeypatch.setattr(source, "BLOCK", 1401)
    for name, part in {"received": RECEIVED, "early": RECEIVED[:4000], "later": RECEIVED[4000:]}.items():
        part.astype(np.complex64).tofile(f"{name}.cf32")
    np.save("known.npy", SENT[:300])


@pytest.mark.parametrize("remote", [False, True])
def test_known_symbols_train_it(momentap, request, remote):
    server = f"--server {request.getfixturevalue('cli_server').url}" if remote else ""
    report = momentap(f"run received.cf32 known.npy {FLAGS} -o y.cf32 --plot c.png --json {server}").report
    found = match(np.fromfile("y.cf32", np.complex64), SENT, 300, 5000)
    assert found.db > 28
    assert (report["position"], report["delay"], found.rotation) == (5000, found.delay, 0)
    assert 20 * np.log10(report["evm"]) == pytest.approx(-found.db, abs=1)
    assert imread("c.png").std() > 0.01


def test_i_and_q_may_be_two_channels_and_the_symbols_unknown(momentap):
    wavfile.write("iq.wav", 48_000, np.c_[RECEIVED.real, RECEIVED.imag][:-1].astype(np.float32))
    out = momentap(f"run iq.wav {FLAGS} -o y.npy").out
    assert match(np.load("y.npy"), SENT, 2000, 4999).db > 28
    assert all(words in out for words in ("EVM", "Carrier offset", "ends inside a symbol"))
    assert float(out.split("Carrier offset")[1].split()[0]) == pytest.approx(24, abs=1)


def test_a_saved_equaliser_carries_on(momentap):
    momentap(f"run received.cf32 known.npy {FLAGS} -o whole.npy")
    momentap(f"run early.cf32 known.npy {FLAGS} --save-state s --save-response w.npy")
    momentap("run later.cf32 --load-state s -o rest.npy")
    assert_array_equal(np.load("rest.npy"), np.load("whole.npy")[2000:])


def test_a_remote_equaliser_is_a_local_one(cli_server):
    settings = {"preset": "equalize", "constellation": "qam16", "samples_per_symbol": 2}
    local = mt.Filter(**settings)
    with momentap_client.connect(cli_server.url, "equalizer", timeout=120, **settings) as remote:
        for signals in ((RECEIVED[:600], SENT[:300]), (RECEIVED[600:],)):
            assert_array_equal(remote.process(*signals), local.process(*signals))
        assert remote.report() == local.report()
