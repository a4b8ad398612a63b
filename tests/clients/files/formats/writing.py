"""Small files in each format, from the libraries' own writers."""

import av
import edfio
import h5py
import nptdms
import numpy as np
import sigmf
import wfdb
import xlsxwriter

RATE = 500


def edf(path, values):
    signal, file = (edfio.BdfSignal, edfio.Bdf) if path.suffix == ".bdf" else (edfio.EdfSignal, edfio.Edf)
    common = {"physical_dimension": "mV", "physical_range": (-1, 1)}
    signals = [signal(each, RATE, label=label, **common) for label, each in zip("ab", values.T, strict=True)]
    file(signals, annotations=[edfio.EdfAnnotation(0.5, None, "eyes closed")]).write(path)


def record(path, values):
    scale = {"fmt": ["16"] * 2, "adc_gain": [30_000] * 2, "baseline": [7] * 2}
    wfdb.wrsamp(path.stem, RATE, ["mV"] * 2, ["a", "b"], values, write_dir=str(path.parent), **scale)


def tdms(path, values):
    properties = {"wf_increment": 1 / RATE, "unit_string": "mV"}
    with nptdms.TdmsWriter(path) as writer:
        for part in np.array_split(values, 3):
            channels = zip("ab", part.T.copy(), strict=True)
            writer.write_segment([nptdms.ChannelObject("rig", label, each, properties) for label, each in channels])


def lvm(path, values, times=False, mark="."):
    """LabVIEW's layout, with a header for each of two segments. No library writes it."""
    lines = ["LabVIEW Measurement\t", "Separator\tTab", f"Decimal_Separator\t{mark}"]
    lines += [f"X_Columns\t{'One' if times else 'No'}", "***End_of_Header***\t"]
    for part in np.array_split(values, 2):
        lines += ["\t", "Channels\t2\t\t", "Y_Unit_Label\tmV\tmV\t", "Delta_X\t0.002000\t0.002000\t"]
        lines += ["***End_of_Header***\t\t\t", "X_Value\ta\tb\tComment"]
        lines += [f"{index / RATE if times else ''}\t{a:f}\t{b:f}" for index, (a, b) in enumerate(part)]
    path.write_text("\n".join(lines).replace(".", mark) + "\n", newline="\r\n")


def radio(path, values, datatype="cf32_le"):
    values.tofile(data := path.with_suffix(".sigmf-data"))
    facts = {"core:datatype": datatype, "core:sample_rate": RATE, "core:num_channels": 2}
    file = sigmf.SigMFFile(data_file=data, global_info=facts)
    file.add_capture(0)
    file.tofile(path)


def workbook(path, values, sheets=("Data",)):
    with xlsxwriter.Workbook(path) as book:
        book.add_worksheet("About").write_row(0, 0, ["Rig", 4])
        for index, title in enumerate(sheets):
            sheet = book.add_worksheet(title)
            sheet.write_row(0, 1, ["Sample rate (Hz)", RATE])
            sheet.write_row(2, 1, ["a (mV)", "b (mV)"])
            for row, cells in enumerate((index + 1) * values, 3):
                sheet.write_row(row, 1, cells)


def matlab(path, values):
    with h5py.File(path, "w", userblock_size=512) as file:
        file["a"], file["b"] = values.T[:, None]


def media(path, values, codec, rate=48_000, container=None, **options):
    with av.open(str(path), "w", container, container_options=options) as file:
        track = file.add_stream(codec, rate, layout="stereo")
        frame = av.AudioFrame.from_ndarray(values.astype(np.float32).reshape(1, -1), "flt", "stereo")
        frame.sample_rate, frame.pts = rate, 0
        file.mux([*track.encode(frame), *track.encode(None)])
