"""Do the article's NLL and LLR cells predict V1 better than energy, or than a tuned pool?

    python benchmarks/score_article.py henaff2021_v1.npz scores/

Every rival reads the same filters. Each fold chooses beta and the pool's extent for itself.
"""

import argparse
from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import product
from pathlib import Path

import numpy as np

import v1circuits as vc
from v1circuits.analysis.recordings import read_recordings
from v1circuits.analysis.reporting.tables import markdown_row
from v1circuits.analysis.scoring import Estimate, load_score, save_score
from v1circuits.geometry import AcrossChannels, FilterBank, Repeat, Window
from v1circuits.models.cells import add_magnitude
from v1circuits.recognition.layers import LayerReader

SIZE, STRIDE, GRID = 96, 2, 24
FILTERS = vc.gabor_bank(6, frequency=[0.05, 0.1, 0.2, 0.33], phase=[0, 90])
BETAS = 0.5, 1, 2
#: A pool's side, in cells of a sheet that has 48.
EXTENTS = 5, 15, 45


def filtered(images: list) -> np.ndarray:
    wiring = vc.Wiring("filters", vc.Input(size=SIZE))
    wiring.add("filter", "x", x=vc.excite("image", FilterBank(FILTERS, STRIDE, "mirror")))
    rows = vc.extract(wiring.circuit(), images, grid="native")
    return rows.reshape(len(images), len(FILTERS), SIZE // STRIDE, -1)


def square(side: int) -> Window:
    return Window(side, padding="same")


def magnitude(beta: float) -> vc.Wiring:
    wiring = vc.Wiring("rival", vc.Input("x", "signal", channels=len(FILTERS)))
    add_magnitude(wiring, "x", beta)
    return wiring


def tuned_pool(x: np.ndarray, beta: float, side: int) -> vc.Circuit:
    """|x|^beta over a constant and its mean at that orientation and frequency, nearby."""
    wiring = magnitude(beta)
    wiring.add("pair", "u", u=vc.excite("magnitude", AcrossChannels(2), "mean"))
    wiring.add("nearby", "u", u=vc.excite("pair", square(side), "mean"))
    typical = np.mean(np.abs(x[:, :, ::4, ::4]) ** beta, axis=(0, 2, 3), dtype=float)
    wiring.add("pool", "u + c", u=vc.excite("nearby", Repeat(2)), c=typical)
    wiring.add("cells", "u", u=[vc.excite("magnitude"), vc.divide("pool")])
    return wiring.circuit()


def rivals(x: np.ndarray) -> dict[str, dict[str, vc.Circuit]]:
    """Each one's circuits, by their settings."""
    signal = {"filters": None, "channels": len(FILTERS)}
    pairs = [(centre, wider) for centre, wider in product(EXTENTS, EXTENTS) if centre < wider]
    return {
        "energy": {f"beta {b}": magnitude(b).circuit() for b in BETAS},
        "nll": {
            f"beta {b}, pool {n}": vc.cell("nll", beta=b, alpha=square(n), **signal)
            for b, n in product(BETAS, EXTENTS)
        },
        "tuned pool": {
            f"beta {b}, pool {n}": tuned_pool(x, b, n) for b, n in product(BETAS, EXTENTS)
        },
        "llr": {
            f"beta {b}, pools {m} and {n}": vc.cell(
                "llr", beta=b, alpha_target=square(m), alpha_null=square(n), **signal
            )
            for b, (m, n) in product(BETAS, pairs)
        },
    }


class Responses(Mapping):
    """Each circuit's maps, made when `score` asks for them."""

    def __init__(self, circuits: dict[str, vc.Circuit], x: np.ndarray) -> None:
        self.circuits, self.x = circuits, x

    def __getitem__(self, name: str) -> np.ndarray:
        reader = LayerReader(self.circuits[name], grid="native")
        return np.reshape([reader(own)[0] for own in self.x], self.x.shape).astype(np.float32)

    def __contains__(self, name: object) -> bool:
        return name in self.circuits

    def __iter__(self) -> Iterator[str]:
        return iter(self.circuits)

    def __len__(self) -> int:
        return len(self.circuits)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recordings", type=Path)
    parser.add_argument("out", type=Path, help="A folder for the scores. Those in it are reused.")
    given = parser.parse_args()
    recordings, scores = read_recordings(given.recordings), {}
    x = filtered(recordings.images)
    for name, circuits in rivals(x).items():
        if not (path := given.out / f"{name}.npz").exists():
            score = vc.score(Responses(circuits, x), recordings, grid=GRID)
            print(name, {key: round(own.median_r, 3) for key, own in score.layers.items()})
            save_score(score, path)
        scores[name] = load_score(path)
        own = scores[name].in_these_sessions
        chosen = Counter(own.chosen).most_common()
        print(markdown_row([name, Estimate(own.median_r, *own.interval), chosen]), flush=True)
    for one, other in (
        *product(("nll", "llr"), ("energy", "tuned pool")),
        ("tuned pool", "energy"),
    ):
        gap = scores[one].in_these_sessions.compare(scores[other])
        wide = scores[one].compare(scores[other])
        gaps = [f"{own:+.3f}" for own in (gap.median_r, wide.median_r)]
        print(markdown_row([f"{one} less {other}", *gaps, f"{gap.better} of {gap.units}"]))


if __name__ == "__main__":
    main()
