import csv
import io

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from momentap import InputError
from tests.clients.files.reading import pair_of, read
from tests.support import DATA, needs_data

VALUES = np.random.default_rng(0).normal(0, 3, (40, 2)).round(5)
ROWS = [f"{x},{d}" for x, d in VALUES]
CLEAN = "\n".join(["u,y", *ROWS]) + "\n"


def each(change, header="u,y"):
    return "\n".join([header, *(change(index, row) for index, row in enumerate(ROWS))]) + "\n"


SAME = {
    "clean": CLEAN,
    "no header": "\n".join(ROWS),
    "tabs": CLEAN.replace(",", "\t"),
    "spaces": CLEAN.replace(",", "    "),
    "space after commas": CLEAN.replace(",", ", "),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "tabs and decimal commas": CLEAN.replace(",", "\t").replace(".", ","),
    "quoted decimal commas": each(lambda _, row: ",".join(f'"{c.replace(".", ",")}"' for c in row.split(","))),
    "title": "Rig 4, run 12 of 2024\n\n" + CLEAN,
    "title as wide as the table": "Shaker test,\n" + CLEAN,
    "settings above": "Rate,250\nOperator,AB\n\n" + CLEAN,
    "comments": "# logged at 250 Hz\n" + CLEAN + "# end\n",
    "commented header": "# " + CLEAN.replace(",", " "),
    "units row": each(lambda _, row: row, "u,y\nV,mV"),
    "empty rows": each(lambda index, row: row + "\n" * (index % 7 == 0)),
    "rows of commas": each(lambda index, row: row + "\n," * (index % 7 == 0)),
    "trailing commas": CLEAN.replace("\n", ",\n"),
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "time": each(lambda index, row: f"{index / 250},{row}", "Time (s),u,y"),
    "unnamed time": "\n".join(f"{index / 250},{row}" for index, row in enumerate(ROWS)),
    "dates": each(lambda index, row: f"2024-03-01 10:00:{index:02},{row}", "when,u,y"),
    "pandas index": each(lambda index, row: f"{index},{row}", ",u,y"),
    "totals": CLEAN + "Total,12.5\n",
    "typographic minus": CLEAN.replace("-", "−"),
    "other order": each(lambda _, row: ",".join(row.split(",")[::-1]), "y,u"),
    "signals in rows": "\n".join(",".join(map(str, signal)) for signal in VALUES.T),
    "all at once": "\ufeffRig 4\r\n\r\n"
    + each(lambda index, row: f"{index / 4},{row},", "t,u,y,")
    .replace(",", ";")
    .replace(".", ",")
    .replace("\n", "\r\n"),
}


@pytest.fixture
def table(tmp_path):
    def write(text, encoding="utf-8"):
        (tmp_path / "table.csv").write_bytes(text.encode(encoding))
        return tmp_path / "table.csv"

    return write


@pytest.mark.parametrize("form", SAME)
def test_a_table_as_people_save_it_reads_like_the_clean_one(table, form):
    np.testing.assert_array_equal(np.hstack(read(table(SAME[form]))), VALUES)


def test_a_header_in_another_encoding_does_not_spoil_the_numbers(table):
    np.testing.assert_array_equal(np.hstack(read(table(each(lambda _, row: row, "u (µV),y (°C)"), "cp1252"))), VALUES)


@pytest.mark.parametrize("row", [0, 20, 39])
@pytest.mark.parametrize("cell", ["", "NaN", "n/a", "#DIV/0!", "1.5 V"])
def test_a_bad_cell_is_named_by_row_and_column(table, row, cell):
    text = each(lambda index, line: f"{line.split(',')[0]},{cell}" if index == row else line)
    with pytest.raises(InputError, match=rf"row {row + 2}, column 2 \(y\)"):
        read(table(text))


def test_a_bad_cell_in_an_unused_column_does_no_harm(table):
    path = table(each(lambda index, row: f"{row},{'' if index == 9 else index % 3}", "a,b,c"))
    np.testing.assert_array_equal(np.hstack(read(path, "--x", "a", "--d", "b")), VALUES)


def test_a_gap_in_one_column_is_a_missing_sample_when_the_other_signal_is_longer(tmp_path):
    (tmp_path / "x.csv").write_text("\n".join("" if i == 5 else str(x) for i, x in enumerate(VALUES[:, 0])))
    np.savetxt(tmp_path / "d.csv", VALUES[:, 1])
    with pytest.raises(InputError, match="row 6, column 1 is empty"):
        read(tmp_path / "x.csv", tmp_path / "d.csv")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "is empty"),
        ("u,y\n", "no column of numbers"),
        (CLEAN + "1.5,2.5,3.5\n", "row 42 has 3 cells"),
        (CLEAN + "1.5\n", "row 42 has 1 of 2 cells"),
        (CLEAN + "u,y\n" + "\n".join(ROWS), "row 42: 'u,y' stands amid the numbers"),
        (CLEAN.replace("\n", "\n(1.5),(2.5)\n", 1), "row 2, column 1"),
        ("u;y\n1.234;987\n2.345;12\n654;3.456\n", "--decimal"),
        ("u,y\n" + "0,25,1,05\n" * 9, "2 names|commas"),
    ],
)
def test_what_is_ambiguous_or_broken_is_refused_with_its_cause(table, text, cause):
    with pytest.raises(InputError, match=cause):
        read(table(text))


def test_utf16_is_refused_by_name(table):
    with pytest.raises(InputError, match="UTF-16"):
        read(table(CLEAN, "utf-16"))


@pytest.mark.parametrize(("mark", "first"), [(".", 1.234), (",", 1234)])
def test_the_decimal_flag_settles_a_doubt(table, mark, first):
    x, _ = read(table("u;y\n1.234;987\n2.345;12\n654;3.456\n"), "--decimal", mark)
    assert x[0, 0] == first


def test_columns_are_chosen_by_name_number_or_range(table):
    values = np.random.default_rng(1).standard_normal((20, 4))
    path = table("Left (V),Right (V),Top,Mic\n" + "\n".join(",".join(map(str, row)) for row in values))
    for wanted in ("left,right", "1,2", "1-2", "Left (V), 2"):
        x, d = read(path, "--x", wanted, "--d", "mic")
        np.testing.assert_array_equal(np.hstack([x, d]), values[:, [0, 1, 3]])
    with pytest.raises(InputError, match=r"no column '0'; it has 1 'Left \(V\)'"):
        read(path, "--x", "0", "--d", "4")
    with pytest.raises(InputError, match="choose with --x and --d"):
        read(path)


def test_columns_taken_by_position_are_stated(table):
    assert "x is column 1 (q) and d is column 2 (th)" in pair_of(table(each(lambda _, row: row, "q,th"))).notes[0]


def test_a_time_column_gives_a_rate_and_shows_a_gap(table):
    assert pair_of(table(each(lambda index, row: f"{4 * index},{row}", "time [ms],u,y"))).clock_rate == 250
    gapped = each(lambda index, row: f"{index + 5 * (index > 9)},{row}", "time,u,y")
    assert "uneven" in pair_of(table(gapped)).notes[0]


def test_a_fault_far_down_a_long_table_is_found(table):
    rows = ROWS * 1000
    assert len(read(table("\n".join(["u,y", *rows])))[1]) == len(rows)
    rows[34_567] = ",1.5"
    with pytest.raises(InputError, match=r"row 34569, column 1 \(u\) is empty"):
        read(table("\n".join(["u,y", *rows])))


@settings(max_examples=60)
@given(
    rows=st.lists(st.tuples(*[st.floats(-1e30, 1e30)] * 2), min_size=2, max_size=12),
    delimiter=st.sampled_from(",;\t |"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    mark=st.sampled_from(".,"),
)
def test_what_the_csv_module_writes_comes_back_exactly(tmp_path_factory, rows, delimiter, quoting, mark):
    text = io.StringIO()
    cells = [[f"{value:.17e}".replace(".", mark) for value in row] for row in rows]
    csv.writer(text, delimiter=delimiter, quoting=quoting).writerows([["u", "y"], *cells])
    path = tmp_path_factory.getbasetemp() / "written.csv"
    path.write_text(text.getvalue(), newline="")
    np.testing.assert_array_equal(np.hstack(read(path)), rows)


@needs_data
@pytest.mark.parametrize(
    ("name", "flags", "oracle"),
    [
        ("exchanger.csv", [], {"delimiter": ",", "skiprows": 1, "usecols": (1, 2)}),
        ("robot-arm.csv", [], {"delimiter": ",", "skiprows": 1}),
        ("silverbox.csv", [], {"delimiter": ",", "skiprows": 1, "usecols": (0, 1)}),
        ("foetal_ecg.dat", ["--x", "7-9", "--d", "2"], {"usecols": (6, 7, 8, 1)}),
    ],
)
def test_real_tables_agree_with_numpy(name, flags, oracle):
    path = DATA / "tables" / name
    np.testing.assert_array_equal(np.hstack(read(path, *flags)), np.loadtxt(path, **oracle))
