"""Scores the rows of Tables 2 and 3, and writes them beside the article's figures."""

import json
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from v1circuits.analysis.article.rows import MAX, QUOTED, SUM, UNPOOLED, Row
from v1circuits.analysis.datasets import Dataset
from v1circuits.analysis.protocol import Split, score_splits
from v1circuits.analysis.reporting.tables import markdown_table
from v1circuits.backends.fast.sharing import SharedWork
from v1circuits.learning import configure
from v1circuits.recognition.trainer import versions
from v1circuits.runtime.memory import available_memory

FORMAT_VERSION = 1
#: Each row's accuracy on each split, in percent.
Results = dict[Row, np.ndarray]


def score_rows(
    rows: Sequence[Row],
    data: Dataset,
    runs: int = 5,
    seed: int = 0,
    n_prototypes: int | None = None,
    device: str | None = None,
    **options: Any,
) -> Results:
    """Score every row on the same splits. `options` are those of `score_splits`.

    A split that any earlier run finished is not computed again. Images are decoded once, and a
    first layer that learns nothing runs once an image.
    """
    from tqdm import tqdm

    circuits = [configure(row.circuit(), n_prototypes) for row in rows]
    shared = SharedWork(available_memory() // 4)
    if not options.get("scheduler") and device is None:
        data = replace(data, images=shared.images(data.images))
    splits = [
        [
            Split(circuit, data, row.n_train, seed=seed, run=run, device=device)
            for run in range(runs)
        ]
        for row, circuit in zip(rows, circuits, strict=True)
    ]
    if options.get("scheduler"):
        scores = score_splits([split for own in splits for split in own], **options)
    else:
        scores = []
        for own in tqdm(splits, "Rows", disable=not options.get("progress")):
            shared.share_front_end(own[0].circuit)
            scores += score_splits(own, **options)
    accuracies = np.reshape([score.accuracy for score in scores], (len(rows), runs))
    return dict(zip(rows, accuracies, strict=True))


def mean_and_spread(accuracies: np.ndarray) -> str:
    spread = f" ± {accuracies.std(ddof=1):.1f}" if len(accuracies) > 1 else ""
    return f"{accuracies.mean():.1f}{spread}"


def _theirs(figure: float | None) -> str:
    return "" if figure is None else f"{figure:g}"


def _lines(results: Results, columns: Sequence[Sequence[str]]) -> list[list[str]]:
    lines: dict[str, list[str]] = {}
    for row, accuracies in results.items():
        at = 1 + 2 * next(i for i, names in enumerate(columns) if row.column in names)
        line = lines.setdefault(row.label, [row.label, "", "", "", ""])
        line[at : at + 2] = mean_and_spread(accuracies), _theirs(row.article)
    return list(lines.values())


def table_2(results: Results) -> str:
    header = "First layer", "Sum pooling", "The article's", "Max pooling", "The article's"
    return markdown_table(header, _lines(results, [(SUM, UNPOOLED), (MAX,)]))


def table_3(results: Results) -> str:
    header = "Model", "15 images", "The article's", "30 images", "The article's"
    quoted = [[label, "", _theirs(few), "", _theirs(many)] for label, (few, many) in QUOTED.items()]
    return markdown_table(header, _lines(results, [("15",), ("30",)]) + quoted)


def caption(data: Dataset, runs: int, seed: int, n_prototypes: int | None) -> str:
    splits = f"± the standard deviation over {runs} splits" if runs > 1 else "on one split"
    return (
        f"Mean per-class accuracy in percent, {splits} of {len(data.classes)} classes, with seed "
        f"{seed} and {n_prototypes or 4075:,} prototypes. The article's figures are for Caltech101."
    )


def as_json(results: Results, data: Dataset, seed: int, n_prototypes: int | None) -> str:
    """Every split's score, and what it depends on."""
    entries = [
        {
            "label": row.label,
            "column": row.column,
            "train": row.n_train,
            "wiring": configure(row.circuit(), n_prototypes).fingerprint(),
            "runs": accuracies.round(3).tolist(),
            "article": row.article,
        }
        for row, accuracies in results.items()
    ]
    head = {"format": "v1circuits-table", "version": FORMAT_VERSION, "seed": seed}
    facts = {"n_classes": len(data.classes), "data": data.fingerprint, "versions": versions()}
    return json.dumps({**head, **facts, "rows": entries}, indent=1) + "\n"
