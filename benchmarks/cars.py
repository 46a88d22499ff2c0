"""Find the UIUC cars (Agarwal, Awan & Roth 2004), at one scale and at many.

    python benchmarks/cars.py CARDATA [--model NAME] [--found DIR]

CARDATA is the set's folder. The model learns from its 550 cars and 500 other crops. A box is
judged by the rule of the set's README, and the figure is the recall where it equals the precision.
--found writes the boxes above that point, in the form that the set's own evaluators read.
"""

import re
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import click
import numpy as np
from measure import row, table

import v1circuits as vc

WIDTH, ASPECT, REACH = 100, 0.4, 0.25
#: The suffix of each set's files, and the sizes that are searched, relative to the crops.
SETS = {"One scale": ("", (1, 1)), "Many scales": ("_Scale", (0.8, 2.1))}


class Window(NamedTuple):
    top: int
    left: int
    width: int = WIDTH

    @property
    def place(self) -> np.ndarray:
        """Its centre, rounded down as the set's evaluator does, and its width."""
        half = int(ASPECT * self.width / 2), self.width // 2
        return np.array([self.top + half[0], self.left + half[1], self.width])

    def accepts(self, found: "Window") -> bool:
        """Whether that lies in the ellipsoid whose axes are a quarter of this car's dimensions."""
        axes = REACH * np.array([ASPECT, 1, 1]) * self.width
        return bool(np.sum((found.place - self.place) ** 2 / axes**2) <= 1)


#: A score, the image's number, and the window
Detection = tuple[float, int, Window]


def true_windows(path: Path) -> list[list[Window]]:
    return [
        [Window(*map(int, numbers.split(","))) for numbers in re.findall(r"\((.*?)\)", line)]
        for line in path.read_text().splitlines()
        if line.strip()
    ]


def at_equal_point(detections: Sequence[Detection], cars: int) -> list[Detection]:
    """Recall equals precision where there are as many detections as cars."""
    return sorted(detections, key=lambda detection: -detection[0])[:cars]


def count_correct(detections: Sequence[Detection], truth: list[list[Window]]) -> int:
    """Each car is found once: a second box on it is false."""
    left = [list(cars) for cars in truth]
    for _, image, window in detections:
        if car := next((car for car in left[image] if car.accepts(window)), None):
            left[image].remove(car)
    return sum(map(len, truth)) - sum(map(len, left))


def found_text(detections: Sequence[Detection], images: int, scaled: bool) -> str:
    lines = [f"{number}:" for number in range(images)]
    for _, image, window in detections:
        lines[image] += f" ({','.join(map(str, window[: 2 + scaled]))})"
    return "\n".join(lines) + "\n"


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, path_type=Path))
@click.option("--model", default="multipath", show_default=True, help="Or a trained model's file.")
@click.option("--found", type=Path, metavar="DIR")
def main(data: Path, model: str, found: Path | None) -> None:
    if Path(model).suffix == ".npz":
        classifier = vc.load_model(model)
    else:
        crops = sorted(data.glob("TrainImages/*.pgm"))
        labels = ["car" if crop.name.startswith("pos") else "other" for crop in crops]
        classifier = vc.train(crops, labels, model)
    table("Test set", "Cars found", "Recall where it equals precision", "Seconds an image", "CPU")
    for name, (suffix, sizes) in SETS.items():
        truth = true_windows(data / f"trueLocations{suffix}.txt")
        images = [data / f"TestImages{suffix}" / f"test-{n}.pgm" for n in range(len(truth))]
        classifier.locate(images[0], "car", sizes=sizes)  # Loads the kernels.
        start, detections = np.array([time.perf_counter(), time.process_time()]), []
        for number, image in enumerate(images):
            for box in classifier.locate(image, "car", sizes=sizes, threshold=-np.inf):
                width = round(box.width) if suffix else WIDTH
                top = box.top + (box.height - ASPECT * width) / 2
                window = Window(round(top), round(box.left + (box.width - width) / 2), width)
                detections.append((box.score, number, window))
        wall, cpu = ([time.perf_counter(), time.process_time()] - start) / len(images)
        cars = sum(map(len, truth))
        best = at_equal_point(detections, cars)
        right = count_correct(best, truth)
        row(name, f"{right} of {cars}", f"{100 * right / cars:.1f}%", f"{wall:.2f}", f"{cpu:.2f}")
        if found:
            found.mkdir(parents=True, exist_ok=True)
            text = found_text(best, len(truth), bool(suffix))
            (found / f"foundLocations{suffix}.txt").write_text(text)


if __name__ == "__main__":
    main()
