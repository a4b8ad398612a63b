import h5py
import numpy as np
import pytest
from scipy.io import savemat

from momentap import InputError
from tests.clients.files.reading import pair_of, read, whole

VALUES = np.random.default_rng(0).standard_normal((100, 2))
X, D = VALUES.T


@pytest.mark.parametrize(
    "array", [VALUES, VALUES.T, VALUES.astype(">f8"), (1000 * VALUES).astype(np.int16), VALUES * (1 + 2j)]
)
def test_npy_is_taken_at_its_value_whichever_way_it_lies(tmp_path, array):
    np.save(tmp_path / "a.npy", array)
    np.testing.assert_array_equal(np.hstack(read(tmp_path / "a.npy")), array if len(array) > 2 else array.T)


def save_hdf5(path, variables):
    """Like MATLAB's -v7.3: HDF5 after a block of text, with the axes reversed."""
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, value in variables.items():
            file[name] = np.atleast_2d(value)


@pytest.mark.parametrize(
    ("name", "save"), [("a.mat", savemat), ("a.mat", save_hdf5), ("a.npz", lambda path, v: np.savez(path, **v))]
)
def test_variables_are_found_by_name_with_their_rate(tmp_path, name, save):
    save(tmp_path / name, {"mic": D, "t": np.arange(100) / 250, "ref": X, "Fs": 250.0})
    pair = pair_of(tmp_path / name)
    assert pair.rate == 250
    np.testing.assert_array_equal(np.hstack(whole(pair)), VALUES)


def test_a_struct_and_a_matrix_give_named_columns(tmp_path):
    savemat(tmp_path / "a.mat", {"log": {"sensors": VALUES, "probe": X + D, "remark": "calm"}})
    x, d = read(tmp_path / "a.mat", "--x", "log.sensors", "--d", "log.probe")
    np.testing.assert_array_equal(np.hstack([x, d]), np.c_[VALUES, X + D])


@pytest.mark.parametrize(
    ("array", "cause"),
    [(np.array([{}, {}]), "cannot be read"), (np.zeros((4, 4, 4)), r"shape \(4, 4, 4\)"), (np.zeros(0), "no vector")],
)
def test_arrays_that_are_no_signals_are_refused(tmp_path, array, cause):
    np.save(tmp_path / "a.npy", array)
    with pytest.raises(InputError, match=cause):
        read(tmp_path / "a.npy")


@pytest.mark.parametrize(("name", "save"), [("a.npy", np.save), ("a.mat", lambda path, v: savemat(path, {"v": v}))])
@pytest.mark.parametrize("kept", [5, 100, 500])
def test_a_cut_off_file_is_refused(tmp_path, name, save, kept):
    save(path := tmp_path / name, VALUES)
    path.write_bytes(path.read_bytes()[:kept])
    with pytest.raises(InputError, match="cannot be read"):
        read(path)


def test_matlab_objects_and_empty_matrices_are_not_taken_for_samples(tmp_path):
    save_hdf5(path := tmp_path / "a.mat", {"log": np.arange(6, dtype="u4"), "none": np.zeros(2, "u8")})
    with h5py.File(path, "r+") as file:
        file["log"].attrs["MATLAB_class"] = np.bytes_("timetable")
        file["none"].attrs.update(MATLAB_class=np.bytes_("double"), MATLAB_empty=1)
    with pytest.raises(InputError, match="the timetable log cannot be read"):
        read(path)
    with h5py.File(path, "r+") as file:
        file["x"], file["d"] = X[None], D[None]
    np.testing.assert_array_equal(np.hstack(read(path)), VALUES)
    assert "timetable" in pair_of(path).notes[0]
