"""Time `verify` warm and the demo cold, as whole commands: python benchmarks/verification.py"""

import os
import subprocess
import sys
import tempfile
import time

from measure import row, table

COMMAND = [sys.executable, "-c", "from v1circuits.analysis.cli import main; main()"]


def main() -> None:
    table("Command", "Compiled kernels", "Time (s)", "Target (s)")
    with tempfile.TemporaryDirectory() as folder:
        # The demo fills empty caches, which `verify` then finds warm.
        caches = ("NUMBA_CACHE_DIR", "V1CIRCUITS_CACHE", "MPLCONFIGDIR")
        environment = {**os.environ, **{name: f"{folder}/{name}" for name in caches}}
        for arguments, state, target in [
            (["demo", "--out", folder], "none yet", 90),
            (["verify"], "cached", 30),
        ]:
            start = time.perf_counter()
            subprocess.run([*COMMAND, *arguments], env=environment, check=True, capture_output=True)
            seconds = time.perf_counter() - start
            row(f"`v1circuits {arguments[0]}`", state, f"{seconds:.1f}", target)


if __name__ == "__main__":
    main()
