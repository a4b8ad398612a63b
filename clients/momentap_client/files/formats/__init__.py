"""The formats whose readers come with the extra `formats`, and how each is recognised.

Each module here wraps one library, and has `open_file(path, name, hints)`. It is imported only when it is needed.
"""

import importlib
import re
from pathlib import Path
from typing import NamedTuple

from momentap_client.files.formats.base import not_installed, reading
from momentap_client.files.recording import Hints, Recording


class Format(NamedTuple):
    title: str
    module: str
    suffixes: str
    signature: bytes | None = None
    """A pattern for the file's first bytes. It counts for more than the name, which browsers often get wrong."""

    def open(self, path: Path, name: str, hints: Hints) -> Recording:
        try:
            module = importlib.import_module(f"{__name__}.{self.module}")
        except ModuleNotFoundError:
            raise not_installed(name, self.title) from None
        warned: list[str] = []
        with reading(name, self.title, warned):
            recording: Recording = module.open_file(path, name, hints)
        recording.notes += warned
        return recording


MEDIA = Format(
    "compressed sound or video",
    "media",
    ".m4a .mp4 .mov .3gp .aac .webm .weba .mka .mkv .wma .amr .ac3",
    rb"\0...ftyp|\x1aE\xdf\xa3",
)
WFDB = Format("a WFDB record", "wfdb", ".hea")
FORMATS = (
    MEDIA,
    WFDB,
    Format("EDF or BDF", "edf", ".edf .bdf", rb"\xffBIOSEMI"),
    Format("TDMS", "tdms", ".tdms", rb"TDSm"),
    Format("a LabVIEW measurement", "lvm", ".lvm", rb"LabVIEW Measurement"),
    Format("SigMF", "sigmf", ".sigmf .sigmf-meta .sigmf-data"),
    Format("a workbook", "workbook", ".xlsx .xlsm .xlsb .xls .ods"),
)


def by_signature(start: bytes) -> Format | None:
    return next((each for each in FORMATS if each.signature and re.match(each.signature, start, re.DOTALL)), None)


def by_name(path: Path) -> Format | None:
    suffix = path.suffix.lower()
    if suffix == ".dat" and path.with_suffix(".hea").is_file():
        return WFDB
    return next((each for each in FORMATS if suffix in each.suffixes.split()), None)
