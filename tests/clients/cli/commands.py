"""Running the command, in this process or as a program."""

import json
import subprocess
import sys
from types import SimpleNamespace

from momentap_client.cli import COMPILING, main

PROGRAM = [sys.executable, "-m", "momentap_client.cli"]


def launch(*arguments, **options):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen([*PROGRAM, *map(str, arguments)], **pipes | options)


def in_process(capsys, line, status=0):
    """What the command printed, with a `report` if it was asked for one."""
    assert main(line.split()) == status, capsys.readouterr().err
    out, err = capsys.readouterr()
    err = err.replace(f"{COMPILING}\n", "")  # Whether it is said depends on the tests that ran before.
    return SimpleNamespace(out=out, err=err, report=json.loads(out) if "--json" in line and not status else None)
