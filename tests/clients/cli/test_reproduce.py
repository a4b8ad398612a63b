import json

import pytest

from momentap_client.cli import main


def test_it_writes_the_figures_asked_for_and_their_numbers(tmp_path, capsys):
    folder = tmp_path / "new" / "figures"
    assert main(["reproduce", "-o", str(folder), "--only", "speed", "--scale", "0.1"]) == 0
    assert sorted(path.name for path in folder.iterdir()) == ["results.json", "speed.png"]
    assert (folder / "speed.png").read_bytes().startswith(b"\x89PNG")
    first = json.loads((folder / "results.json").read_text("utf-8"))["speed"][0]
    assert first["simulated"] == pytest.approx(first["theory"], rel=0.1)
    assert first["quantity"] in capsys.readouterr().out


@pytest.mark.parametrize("flag", ["--scale=0", "--scale=nan", "--scale=1e9", "--seed=-1"])
def test_bad_values_are_named_before_any_work(tmp_path, capsys, flag):
    assert main(["reproduce", "-o", str(tmp_path / "figures"), flag]) == 1
    assert flag.split("=")[0] in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


def test_a_file_in_place_of_the_folder_is_left_alone(tmp_path, capsys):
    (taken := tmp_path / "taken").write_text("mine")
    assert main(["reproduce", "-o", str(taken)]) == 1
    assert "taken" in capsys.readouterr().err
    assert taken.read_text() == "mine"
