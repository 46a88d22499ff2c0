"""Set a variant of multipath beside ResNet-50 on one session of V4. Each fold chooses each layer.

python benchmarks/score_resnet.py images_210325/ resnet/ --sizes 112 --grid 8 \
    --layers block2.4 block3.3
python benchmarks/score_v4.py images_210325/ responses_210325.npy resnet/ CALTECH101
"""

import argparse
from pathlib import Path

import numpy as np

import v1circuits as vc
from v1circuits import divide, excite, inhibit
from v1circuits.analysis.scoring import describe
from v1circuits.geometry import (
    AcrossChannels,
    ChannelSlot,
    FilterBank,
    GaussianWindow,
    Pyramid,
    SoftGrid,
    WeightMatrix,
)
from v1circuits.imaging.gabor import gabor_bank
from v1circuits.learning import LearnPathways, Pathway, fit
from v1circuits.models.contours import add_c1
from v1circuits.models.multipath import multipath

PROTOTYPES = 160  # For each pathway. Past 1,310 in all, the readout cuts a field into fewer tiles.
TUNING = {"depth": 96, "whitening": 0.3, "contrast": 2, "saturation": 3}
GRIDS = 4, 8


def network() -> vc.Circuit:
    """Eight pathways as far as C1: multipath's two of contours, five of polarity, one of hue."""
    base = multipath(size=112)
    wiring = vc.Wiring("multipath-v4", base.replace(learning=()).up_to("contour_s1"))
    add_c1(wiring, "texture", "contour_s1", 2)
    add_c1(wiring, "shape", "contour_s1", 4)
    full, half = _add_signed_s1(wiring, "full", 1), _add_signed_s1(wiring, "half", 2)
    dense, middle = _add_c1(wiring, full, 2), _add_c1(wiring, full, 4)
    wide = _add_c1(wiring, half, 4)
    # Signed edges and bars mirror as the contour channels do, and a colour is its own twin.
    contour = base.learning[0].pathways[0].partners
    signed = (*contour, *range(16, 22))
    axes = np.array([[0, 1, 0], [0, 0, 1], [0, 0.7, 0.7], [0, 0.7, -0.7]])
    hues = WeightMatrix(_on_and_off(axes))
    wiring.add("hue_s1", "rectify(x)", x=excite("full_image", hues))
    hue = wiring.add("hue_c1", "x", x=excite("hue_s1", GaussianWindow(1.8, 4), weight=3))
    pathways = [
        Pathway("texture", "texture_c1", contour, size=2, spacing=2, **TUNING),
        Pathway("shape", "shape_c1", contour, size=3, spacing=2, **TUNING),
        Pathway("grain", dense, signed, size=3, spacing=2, **TUNING),
        Pathway("corner", middle, signed, size=2, spacing=1, **TUNING),
        Pathway("form", middle, signed, size=3, spacing=2, **TUNING),
        Pathway("part", wide, signed, size=2, spacing=1, **TUNING),
        Pathway("whole", wide, signed, size=3, spacing=2, **TUNING),
        Pathway("hue", hue, tuple(range(8)), size=2, spacing=2, **TUNING),
    ]
    rule = LearnPathways(pathways, PROTOTYPES * len(pathways))
    return wiring.circuit(outputs=[hue], learning=rule)


def _on_and_off(weights: np.ndarray) -> np.ndarray:
    return np.concatenate([weights, -weights])


def _add_signed_s1(wiring: vc.Wiring, name: str, reduction: int) -> str:
    """Edges and bars of luminance, and brightness and colour, each with ON and OFF kept apart."""
    smaller = excite("opponent", Pyramid(1, first=reduction))
    image = wiring.add(f"{name}_image", "x - grey", x=smaller, grey=np.array([0.5, 0, 0]))
    edges, bars = (gabor_bank(4, 5, 5, 0.8, 1, phase, balance="envelope") for phase in (90, 0))
    filters = np.concatenate([edges, -edges, bars, -bars])
    bank = FilterBank(filters * np.eye(3)[0, :, None, None], padding="mirror")
    drive = wiring.add(f"{name}_drive", "rectify(x)", x=excite(image, bank))
    rivals = inhibit(drive, AcrossChannels(), "mean")
    wiring.add(f"{name}_energy", "rectify(x)**2", x=[excite(drive), rivals])
    wiring.add(f"{name}_level", "rectify(x)", x=excite(image, WeightMatrix(_on_and_off(np.eye(3)))))
    return name


def _add_c1(wiring: vc.Wiring, s1: str, stride: int) -> str:
    name, window = f"{s1}{stride}", GaussianWindow(0.6 * stride, stride)
    edges = wiring.add(f"{name}_edges", "sqrt(sqrt(x))", x=excite(f"{s1}_energy", window))
    levels = wiring.add(f"{name}_levels", "0.7 * x", x=excite(f"{s1}_level", window))
    joined = [excite(edges, ChannelSlot(0, 22)), excite(levels, ChannelSlot(16, 22))]
    return wiring.add(f"{name}_c1", "x", x=joined)


def learned(pictures: list) -> vc.Circuit:
    """With prototypes from these pictures, and a C2 whose 8-norm is nearly a maximum."""
    circuit = network()
    wiring = vc.Wiring(circuit.name, fit(circuit, pictures, None))
    outputs = []
    for name in (pathway.name for pathway in circuit.learning[0].pathways):
        length = wiring.add(f"{name}_length", "sqrt(x)", x=excite(f"{name}_pool"))
        drive = [excite(f"{name}_match"), divide(length)]
        # The gain keeps an eighth power well within the range of float32.
        tuned = wiring.add(f"{name}_tuned", "rectify(10 * x)**8", x=drive)
        for side in GRIDS:
            pool = excite(tuned, SoftGrid(side))
            outputs.append(wiring.add(f"{name}_peak{side}", "sqrt(sqrt(sqrt(x)))", x=pool))
    return wiring.circuit(outputs=outputs)


def maps(circuit: vc.Circuit, images: Path, stage: str, side: int) -> np.ndarray:
    rows = vc.extract(circuit, images, [name for name in circuit.names if name.endswith(stage)])
    return rows.reshape(len(rows), -1, side, side)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images", type=Path)
    parser.add_argument("responses", type=Path, help="On (unit, image).")
    parser.add_argument("resnet", type=Path, help="A folder of its maps.")
    parser.add_argument("pictures", type=Path, help="Caltech101. Every 30th teaches prototypes.")
    given = parser.parse_args()
    means = np.load(given.responses)
    # With no groups, each model's own maps would decide which images are near copies.
    groups = np.arange(means.shape[1])
    recordings = {"counts": means, "session": np.zeros(len(means)), "groups": groups}
    theirs = vc.score(given.resnet, recordings, folds=5)
    print(describe(theirs), f"Mean r {theirs.r.mean():.3f}", sep="\n", flush=True)

    def report(layers: dict[str, np.ndarray]) -> None:
        ours = vc.score(layers, recordings, folds=5)
        print(describe(ours, theirs))
        gap = ours.compare(theirs).mean_r
        print(f"Mean r {ours.r.mean():.3f}, and mean difference {gap:+.3f}", flush=True)

    circuit = learned(vc.find_images(given.pictures)[::30])
    report({f"{n} × {n}": maps(circuit, given.images, f"_peak{n}", n) for n in GRIDS})
    report({"multipath@1": maps(vc.get_circuit("multipath@1"), given.images, "_c2", 3)})


if __name__ == "__main__":
    main()
