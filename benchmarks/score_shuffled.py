"""What `score` gives for responses that have nothing to do with their stimuli.

python benchmarks/score_shuffled.py henaff2021_v1.npz --model v1 --size 64
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np

import v1circuits as vc
from v1circuits.analysis.recordings import read_recordings
from v1circuits.analysis.reporting.tables import markdown_row
from v1circuits.analysis.scoring import Estimate


def by_image(groups: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return rng.permutation(len(groups))


def by_group(groups: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Each group gets another's responses. Their order goes too: it follows zoom and contrast."""
    order = np.arange(len(groups))
    members = [np.flatnonzero(groups == name) for name in np.unique(groups)]
    for rows, other in zip(members, rng.permutation(len(members)), strict=True):
        order[rows] = np.resize(rng.permutation(members[other]), len(rows))
    return order


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recordings", type=Path)
    parser.add_argument("--model", default="v1")
    parser.add_argument("--size", type=int)
    given = parser.parse_args()
    recordings, rng = read_recordings(given.recordings), np.random.default_rng(0)
    for shuffle in by_image, by_group:
        counts = [own[shuffle(recordings.groups, rng)] for own in recordings.counts]
        score = vc.score(given.model, replace(recordings, counts=counts), size=given.size)
        median = Estimate(score.median_r, *score.in_these_sessions.interval)
        plain = np.median(score.plain_r)
        print(markdown_row([shuffle.__name__, median, f"{plain:.3f}"]), flush=True)


if __name__ == "__main__":
    main()
