"""Every speed benchmark in turn, or one with its own arguments: `python -m benchmarks [NAME [ARGUMENT ...]]`."""

import os
import subprocess
import sys

SPEED = ("kernels", "release", "family", "echo", "control", "equalizer", "service", "clients", "files")

if __name__ == "__main__":
    # Peers and the product alike get one thread.
    environment = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    status = 0
    for name, *arguments in [sys.argv[1:]] if sys.argv[1:] else [[name] for name in SPEED]:
        print(f"\n## {name}\n", flush=True)
        status |= subprocess.call([sys.executable, "-m", f"benchmarks.{name}", *arguments], env=environment)
    sys.exit(status)
