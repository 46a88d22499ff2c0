"""Each shipped network's speed beside another install's, on the same saved models and images.

python benchmarks/beside.py CALTECH101 OTHER_PYTHON [MODEL ...]
"""

import subprocess
import sys
import tempfile

from measure import row, table

from v1circuits.models.catalogue import MODELS

# Both use public names only, so that any release runs them. The other install makes the model.
_FIT = """
import sys, v1circuits as vc
from v1circuits.analysis.datasets import load_dataset
data = load_dataset(sys.argv[1])
vc.train(*data.take(data.split(2, 1)[0]), sys.argv[3], attention=False).save(sys.argv[2])
"""
_TIME = """
import sys, time, numpy as np, v1circuits as vc
images = vc.find_images(sys.argv[1])
images = [images[i] for i in np.random.default_rng(0).permutation(len(images))[:500]]
vc.extract(vc.load_wiring(sys.argv[2]), images[:3])
circuit, start = vc.load_wiring(sys.argv[2]), time.perf_counter()
vc.extract(circuit, images)
print(1000 * (time.perf_counter() - start) / len(images))
"""
_TURNS = 3


def main(data: str, other: str, *names: str) -> None:
    table("Network", "The other (ms an image)", "This (ms an image)", "This against the other")
    with tempfile.TemporaryDirectory() as folder:
        model = f"{folder}/model.npz"

        def output(python: str, code: str, name: str = "") -> bytes:
            return subprocess.check_output([python, "-I", "-c", code, data, model, name])

        for name in names or MODELS:
            output(other, _FIT, name)
            turns = [
                [float(output(p, _TIME)) for p in (other, sys.executable)] for _ in range(_TURNS)
            ]
            theirs, ours = map(min, zip(*turns, strict=True))
            row(f"`{name}`", f"{theirs:.1f}", f"{ours:.1f}", f"{ours / theirs:.2f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
