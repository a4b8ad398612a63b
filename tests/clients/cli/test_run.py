import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile
from matplotlib.image import imread
from scipy.io import wavfile

import momentap as mt
from momentap.tuning import source
from tests.clients.cli.commands import PROGRAM, launch
from tests.filters.signals import db, errors, system
from tests.servers import wait_for

X, D, H = system(6000, 8)
X, D = np.float32(X / 8), np.float32(D / 8)


@pytest.fixture(autouse=True)
def recordings(momentap, monkeypatch):
    monkeypatch.setattr(source, "BLOCK", 1400)
    for name, signal_ in {"x": X, "d": D, "early": np.c_[X, D][:2500], "later": np.c_[X, D][2500:]}.items():
        wavfile.write(f"{name}.wav", 8000, signal_)


@pytest.fixture(params=["here", "service"])
def where(request):
    return "" if request.param == "here" else f"--server {request.getfixturevalue('cli_server').url}"


def names(server):
    return [each["name"] for each in server.http.get("/v1/filters").json()["filters"]]


@pytest.mark.parametrize(
    ("flags", "rule"),
    [("", None), ("--step 0.01 --momentum 0.5", mt.Momentum(step=0.01, momentum=0.5))],
)
def test_the_output_and_the_report_are_the_librarys(momentap, where, flags, rule):
    f = mt.Filter(8, rule, rate=8000)
    y, e = f.process(X, D)
    done = momentap(f"run x.wav d.wav --taps 8 {flags} -o out.npy --write ye --save-response w.npy --json {where}")
    np.testing.assert_allclose(np.load("out.npy"), np.c_[y, e], atol=1e-12)
    np.testing.assert_allclose(np.load("w.npy"), f.weights if rule else H, atol=1e-12 if rule else 1e-3)
    assert done.report["position"] == len(D)
    assert done.report["reduction_db"] == pytest.approx(f.report().reduction_db)


@pytest.mark.parametrize("flags", ["--rule nlms", "--rule pbfdaf --block 32"])
def test_two_runs_joined_by_a_state_equal_one_and_latency_is_taken_out(momentap, where, flags):
    momentap(f"run early.wav --taps 64 {flags} -o a.npy --save-state state {where}")
    f = mt.Filter.restore(Path("state").read_bytes())
    assert f.position == 2500
    momentap(f"run later.wav -o b.npy --load-state state --save-state state {where}")
    f.reset()
    np.testing.assert_allclose(np.r_[np.load("a.npy"), np.load("b.npy")], errors(f, X, D), atol=1e-10)


def test_a_saved_filter_can_be_held_or_retuned_but_not_reshaped(momentap):
    momentap("run early.wav --taps 8 --momentum 0.5 --save-state state")
    momentap("run later.wav --load-state state --hold --save-response after.npy")
    np.testing.assert_array_equal(np.load("after.npy"), mt.Filter.restore(Path("state").read_bytes()).weights)
    momentap("run later.wav --load-state state --step 0.01 --save-state retuned")
    assert mt.Filter.restore(Path("retuned").read_bytes()).config.rule == mt.Momentum(step=0.01, momentum=0.5)
    assert "has taps 8, not 9" in momentap("run later.wav --load-state state --taps 9", status=1).err


def test_only_a_named_filter_stays_in_the_service_and_is_continued(momentap, cli_server):
    there = f"--server {cli_server.url}"
    momentap(f"run early.wav --taps 8 {there} --save-state state")
    momentap(f"run early.wav --taps 8 --rule momentum --step 1000 {there}", status=1)
    assert names(cli_server) == []
    momentap(f"run early.wav --taps 8 {there} --name rig")
    assert "would replace" in momentap(f"run later.wav {there} --name rig --load-state state", status=1).err
    momentap(f"run later.wav {there} --name rig -o b.npy")
    np.testing.assert_allclose(np.load("b.npy"), mt.Filter(8).process(X, D)[1][2500:], atol=1e-12)
    cli_server.http.delete("/v1/filters/rig").raise_for_status()


def test_the_summary_states_the_true_reduction_and_names_stay_text(momentap):
    Path("d.wav").rename("[red]$d$.wav")
    out = momentap("run x.wav [red]$d$.wav --taps 8 -o e.wav --plot e.png").out
    e, rate = soundfile.read("e.wav")
    assert rate == 8000
    assert f"e is {db(D, e):.1f} dB below d" in out
    assert "[red]$d$.wav" in out
    assert imread("e.png").std() > 0.05


def test_complex_columns_and_several_outputs_keep_their_shape(momentap):
    x, d, h = system(3000, 4, dtype="complex128", noise_level=1e-4)
    np.save("iq.npy", np.c_[x, d, 2j * d])
    momentap("run iq.npy --x 1 --d 2,3 --taps 4 --save-response w.npy --plot w.svg")
    np.testing.assert_allclose(np.load("w.npy"), np.c_[h, 2j * h], atol=1e-3)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("x.wav d.wav -o d.wav", "also an input"),
        ("x.wav d.wav --save-state ./x.wav", "also an input"),
        ("x.wav d.wav -o e.npy --plot e.doc", "cannot draw"),
        ("x.wav d.wav -o - --json", "both want standard output"),
        ("x.wav", "x and d are needed"),
        ("x.wav d.wav --taps 0", "taps: "),
        ("x.wav d.wav --taps 8 --step nan", "step: "),
        ("x.wav d.wav --rule lms --eps 1", "lms has no --eps"),
        ("x.wav d.wav --mains 50", "belongs to --preset hum"),
        ("x.wav d.wav --preset hum", "makes its own reference"),
        ("x.wav d.wav --load-state x.wav", "x.wav: "),
        ("x.wav d.wav --hold", "needs weights"),
        ("x.wav d.wav --name rig", "needs --server"),
        ("x.wav d.wav --shift 6000", "longer than the recording"),
        ("x.wav d.wav --taps 8 --rule momentum --step 1000 -o later.wav", "step"),
    ],
)
def test_a_mistake_is_one_line_and_touches_no_file(momentap, line, cause):
    before = {path: path.read_bytes() for path in Path().iterdir()}
    (message,) = momentap(f"run {line}", status=1).err.splitlines()
    assert cause in message
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_a_pipe_is_answered_as_it_arrives():
    frames = np.rint(np.c_[X, D] * 32768).astype("<i2")
    with launch("run", "-", "--format", "s16", "--taps", 8, "-o", "-", stdin=subprocess.PIPE) as process:
        answer = b""
        for part in np.split(frames, 6):
            process.stdin.write(part.tobytes())
            process.stdin.flush()
            answer += process.stdout.read(2 * len(part))
        assert process.communicate()[0] == b""
    assert process.returncode == 0
    np.testing.assert_array_equal(np.frombuffer(answer, "<i2"), np.rint(mt.Filter(8).process(*frames.T)[1]))


def test_a_piped_sound_file_needs_no_format():
    with Path("early.wav").open("rb") as file:
        line = [*PROGRAM, "run", "-", "--taps", "8", "-o", "-"]
        answer = subprocess.run(line, input=file.read(), capture_output=True, check=True).stdout
    np.testing.assert_allclose(np.frombuffer(answer, "<f4"), mt.Filter(8).process(X, D)[1][:2500], atol=1e-7)


def test_being_killed_leaves_the_old_output_and_no_part():
    Path("e.npy").write_text("earlier")
    with launch("run", "-", "--format", "f32", "--taps", 8, "-o", "e.npy", stdin=subprocess.PIPE) as process:
        process.stdin.write(np.c_[X, D].tobytes())
        process.stdin.flush()
        wait_for(lambda: any(path.stat().st_size for path in Path().glob(".*.part") if path.exists()), 120)
        process.send_signal(signal.SIGTERM)
        assert process.wait() == 130
    assert Path("e.npy").read_text() == "earlier"
    assert not list(Path().glob(".*"))


@pytest.mark.parametrize("line", [["--help"], ["run", "--help"], ["live", "--help"]])
def test_help_loads_nothing_heavy(line):
    done = subprocess.run([sys.executable, "-X", "importtime", *PROGRAM[1:], *line], capture_output=True, text=True)
    assert done.stdout.startswith("usage: momentap")
    loaded = {row.rpartition("|")[2].strip() for row in done.stderr.splitlines()}
    assert not loaded & {"numba", "scipy", "matplotlib", "sounddevice", "fastapi", "httpx"}


@pytest.mark.skipif(sys.platform != "linux", reason="other systems do not enforce a limit on address space")
def test_a_filter_beyond_a_memory_cap_is_one_line():
    line = ["sh", "-c", 'ulimit -v 3000000 && exec "$@"', "-", *PROGRAM, "run", "x.wav", "d.wav"]
    done = subprocess.run([*line, "--rule", "rls", "--taps", "20000"], capture_output=True, text=True)
    (message,) = done.stderr.splitlines()
    assert done.returncode == 1
    assert "not enough memory" in message
