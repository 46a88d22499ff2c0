"""A score as text, as a table of units, as JSON, and as a file that can be read again."""

import json
import math
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from v1circuits.analysis.recordings.archives import read_arrays
from v1circuits.analysis.reporting.tables import csv_table, terminal_table
from v1circuits.analysis.reporting.text import printable
from v1circuits.analysis.scoring.intervals import Estimate
from v1circuits.analysis.scoring.rdms import Agreement
from v1circuits.analysis.scoring.scores import BY_UNIT, Difference, Score
from v1circuits.errors import DataError
from v1circuits.runtime.files import PathLike, atomic_write

FORMAT, FORMAT_VERSION = "v1circuits-score", 1
_UNIT = "unit", "session", "r", "r_low", "r_high", "plain_r", "ceiling", "y", "x", "sigma"


def summary(score: Score, against: Score | None = None) -> dict[str, Any]:
    """Give what ``--json`` writes.

    Parameters
    ----------
    score : Score
        What to describe.
    against : Score, optional
        Another, to compare it with.

    Returns
    -------
    dict
        With None for what is not known.
    """
    found = {
        **_headline(score),
        "median_ceiling": score.median_ceiling,
        "median_share_of_ceiling": score.median_share,
        "n_units": len(score.units),
        "n_images": len(score.groups),
        "n_groups": int(score.groups.max()) + 1,
        "n_folds": len(score.chosen),
        "chosen": score.chosen,
        "layers": {name: _headline(own) for name, own in score.layers.items()},
        "sessions": {name: _headline(own) for name, own in _sessions(score).items()},
        "left_out": score.left_out,
        "units": [dict(zip(_UNIT, row, strict=True)) for row in _unit_rows(score)],
    }
    if against is not None:
        gaps = score.compare(against)._asdict()
        gaps = {
            key: own._asdict() if isinstance(own, Estimate) else own for key, own in gaps.items()
        }
        found["against"] = _headline(against) | {"difference": gaps}
    return _plain(found)


def describe(score: Score, against: Score | None = None) -> str:
    """Give what the command prints.

    Parameters
    ----------
    score : Score
        What to describe.
    against : Score, optional
        Another, to compare it with.

    Returns
    -------
    str
        A few lines, and a table if there are several layers or sessions.
    """
    groups, chosen = score.groups.max() + 1, Counter(score.chosen)
    held = "with no groups" if groups == len(score.groups) else f"in {groups:,} groups"
    layers = "" if score.layers or set(chosen) == {"maps"} else " " + " or ".join(chosen)
    lines = [
        f"{score.model}{layers}: median r {Estimate(score.median_r, *score.interval)}",
        f"{len(score.units):,} units, {len(score.groups):,} stimuli {held}, "
        f"held out in {len(score.chosen)} folds",
        f"Median noise ceiling {score.median_ceiling:.3f}, and r / ceiling {score.median_share:.3f}"
        if math.isfinite(score.median_ceiling)
        else "No noise ceiling, since the recordings hold no repeated trials",
    ]
    if sessions := _sessions(score):
        narrow = Estimate(score.median_r, *score.in_these_sessions.interval)
        lines.append(f"That interval is for new sessions. In these {len(sessions)} alone, {narrow}")
    for reason in dict.fromkeys(score.left_out.values()):
        names = [name for name, own in score.left_out.items() if own == reason]
        listed = f"unit{'s' * (len(names) > 1)} {', '.join(names[:5])}"
        more = f" and {len(names) - 5} more" * (len(names) > 5)
        lines.append(f"Left out, as each {reason}: {listed}{more}")
    if against is not None:
        lines += _against(score.compare(against), against)
    text = "".join(printable(line) + "\n" for line in lines)
    for header, parts, counts in (
        (("layer", "chosen by folds"), score.layers, chosen),
        (("session", "units"), sessions, Counter(np.asarray(score.sessions).flat)),
    ):
        rows = [(n, counts[n], Estimate(own.median_r, *own.interval)) for n, own in parts.items()]
        text += f"\n{terminal_table([(*header, 'median r (95%)'), *rows], right=(1,))}" * bool(rows)
    return text


def units_table(score: Score) -> str:
    """Give CSV with a row for each unit.

    Parameters
    ----------
    score : Score
        What to list.

    Returns
    -------
    str
        Its r, interval, ceiling and field. What is not known is left empty.
    """
    rows = [["" if cell != cell or cell is None else cell for cell in r] for r in _unit_rows(score)]
    return csv_table([_UNIT, *rows])


def save_score(score: Score, path: PathLike) -> None:
    """Write a score with its predictions, so that others can be compared with it later.

    Parameters
    ----------
    score : Score
        The scores of its single layers are not kept.
    path : path
        A ``.npz`` file.
    """
    if Path(path).suffix.lower() != ".npz":
        raise DataError(f"{path}: give a name that ends in .npz")
    names = "model", "sessions", "groups", "chosen", "aspect", *BY_UNIT
    arrays = {name: own for name in names if (own := getattr(score, name)) is not None}
    left_out = np.array(list(score.left_out.items()), str).reshape(-1, 2)
    with atomic_write(path) as file:
        np.savez_compressed(
            file, format=FORMAT, version=FORMAT_VERSION, left_out=left_out, **arrays
        )


def is_saved_score(path: Any) -> bool:
    file = Path(path).expanduser()
    if file.suffix.lower() != ".npz" or not file.is_file():
        return False
    return str(read_arrays(file, ["format"]).get("format")) == FORMAT


def load_score(path: PathLike) -> Score:
    """Read what `save_score` wrote.

    Parameters
    ----------
    path : path
        The file.

    Returns
    -------
    Score
    """
    stored = read_arrays(Path(path).expanduser())
    if str(stored.get("format")) != FORMAT or stored["version"] > FORMAT_VERSION:
        raise DataError(f"{path} is no saved score, or needs a later v1circuits")
    return Score(
        str(stored["model"]),
        sessions=stored.get("sessions"),
        groups=stored["groups"],
        chosen=tuple(stored["chosen"].tolist()),
        left_out=dict(stored["left_out"].tolist()),
        aspect=float(stored.get("aspect", 1)),
        **{name: stored[name] for name in BY_UNIT},
    )


def _headline(score: Score) -> dict[str, Any]:
    return {
        "model": score.model,
        "median_r": score.median_r,
        "interval": score.interval,
        "interval_in_these_sessions": score.in_these_sessions.interval,
        "median_plain_r": float(np.median(score.plain_r)),
    }


def _sessions(score: Score) -> dict[str, Score]:
    names = [] if score.sessions is None else list(dict.fromkeys(score.sessions.tolist()))
    return {name: score.select(score.sessions == name) for name in names if len(names) > 1}


def _unit_rows(score: Score) -> list[list[Any]]:
    numbers = np.column_stack(
        [score.r, score.intervals, score.plain_r, score.ceilings, score.fields]
    )
    sessions = [None] * len(numbers) if score.sessions is None else score.sessions.tolist()
    rows = zip(score.units.tolist(), sessions, numbers.round(6).tolist(), strict=True)
    return [[unit, session, *own] for unit, session, own in rows]


def _against(gap: Difference, other: Score) -> list[str]:
    return [
        f"{other.model}: median r {Estimate(other.median_r, *other.interval)}",
        f"Difference {gap.median_r:+.3f}, and better on {gap.better} of {gap.units} units",
        f"On these stimuli and sessions alone {gap.on_these_stimuli:+.3f}",
    ]


def rdm_summary(found: Sequence[Agreement], against: Sequence[Agreement] = ()) -> dict[str, Any]:
    """What ``--json`` writes of RDMs."""
    rows = [
        {
            **{key: getattr(own, key) for key in ("model", "layer", "rdm", "ceiling")},
            "mean_rho": own.mean_rho.value,
            "interval": own.mean_rho[1:],
            "rho": own.rho.tolist(),
        }
        for own in (*found, *against)
    ]
    gaps = [
        {"rdm": own.rdm, "layers": (own.layer, other.layer), **own.compare(other)._asdict()}
        for own, other in _rivals(found, against)
    ]
    return _plain({"rdms": rows, "differences": gaps})


def describe_rdms(found: Sequence[Agreement], against: Sequence[Agreement] = ()) -> str:
    """What the command prints of RDMs."""
    rows: list[Any] = [("RDM", "subjects", "ceiling", "layer", "mean rho (95%)")]
    for name in dict.fromkeys(own.rdm for own in found):
        for own in (own for own in (*found, *against) if own.rdm == name):
            ceiling = "{:.3f} to {:.3f}".format(*own.ceiling) * (len(own.rho) > 1)
            rows.append((name, len(own.rho), ceiling, f"{own.model} {own.layer}", own.mean_rho))
        for own, other in _rivals(found, against):
            gap = f"{own.compare(other):+.3f}"
            rows += [(name, "", "", f"{own.layer} less {other.layer}", gap)] * (own.rdm == name)
    return terminal_table(rows, right=(1,))


def _rivals(found: Sequence[Agreement], against: Sequence[Agreement]) -> list[tuple]:
    return [(own, other) for own in found for other in against if own.rdm == other.rdm]


def _plain(found: dict[str, Any]) -> dict[str, Any]:
    """With lists for tuples, and None for NaN, which JSON lacks."""
    whole = {"format": FORMAT, "version": FORMAT_VERSION, **found}
    return json.loads(json.dumps(whole), parse_constant=lambda _: None)
