"""Rebuild wiring_*.svg: python figures/wiring.py"""

from pathlib import Path

import v1circuits as vc
from v1circuits.analysis.plots.style import save_figure
from v1circuits.analysis.plots.wiring import plot_wiring
from v1circuits.analysis.stimuli.shapes import shapes

if __name__ == "__main__":
    images, labels = shapes(2)
    circuits = {name: vc.get_circuit(name) for name in ("posterior", "v1")}
    for name in ("ec-llr", "multipath"):
        circuits[name] = vc.HMAX(name).fit(images, labels).circuit_
    for name, circuit in circuits.items():
        save_figure(plot_wiring(circuit).figure, Path(__file__).with_name(f"wiring_{name}.svg"))
