"""Ridge regression in passes over spooled rows, by block coordinate descent on its dual.

The weights are a sum of the rows, with a *dual* for each row and class. A step solves for one
batch's duals, with the others held, and batches come in random order.

Alone that crawls, since each batch pulls the weights its own way along the few axes on which all
rows vary most. So along those, the weights take only a small part of each step, and the rest
stays at an *anchor*, which moves to the weights after each pass. That is the proximal point
method: it has the same solution, and the passes that it needs do not grow with the rows.

A row's residual is its target, less its score and the penalty times its dual. The training scores
lie no further from the exact solution's than |residuals| + √penalty · |lag| / 2, where the *lag*
is the sum of the rows less the weights. The descent ends when that bound is within the tolerance.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from v1circuits.errors import DataError
from v1circuits.learning.design import Design
from v1circuits.learning.passes import Passes
from v1circuits.learning.spool import Batch
from v1circuits.learning.strengths import Trial, judge
from v1circuits.runtime.checkpoints import Checkpoint

#: As a share of the targets' norm: for the weights, and for ranking the strengths.
TOLERANCE, _ROUGH = 2e-3, 2e-2
MAX_PASSES = 1_000
_PATIENCE = 60  # Passes, after which the search gives up a further strength
_AXES, _SAMPLED_BATCHES = 128, 4
#: An axis keeps this much variance in a batch, as a share of the penalty and a row's own.
_PULL = 0.25


@dataclass
class _State:
    strength: float
    duals: np.ndarray
    total: np.ndarray  # Of the rows, each times its duals
    along: np.ndarray  # The weights' coordinates on the axes
    passes: int = 0
    done: bool = False


class Descent:
    """It tries strengths without the spool's held-out batches, and finishes the best with them."""

    def __init__(self, design: Design, passes: Passes, checkpoint: Checkpoint | None) -> None:
        self._design, self._passes, self._checkpoint = design, passes, checkpoint
        self._all = range(len(passes.spool.batches))
        self._targets = design.signs - design.bias
        self._starts: list[_State] = []  # The first and the last: the search walks on from one.

        axes, self._grams = _leading_axes(passes), []
        places = np.empty((len(self._targets), axes.shape[2]), np.float32)
        square, products = 0.0, np.zeros((axes.shape[2],) * 2)
        for batch in passes.over(self._all):
            self._grams.append(passes.gram(batch))
            places[batch.rows] = own = passes.scores(batch, axes)
            products += own.T * design.share[batch.rows] @ own
            square += design.share[batch.rows] @ self._grams[-1].diagonal()
        self._variances, turn = np.linalg.eigh(products)
        self._axes, self._places = (part @ turn.astype(np.float32) for part in (axes, places))
        #: A row's mean square length, off the axes
        self._rest = max(square - self._variances.sum(), 0) / len(places)

    def attempt(self, strength: float) -> Trial:
        passes, spool = self._passes, self._passes.spool
        state = self._converged(self._start(strength), final=False)
        self._starts[1:] = [state]
        weights, held = self._weights(state), self._all[: spool.n_held]
        scores = np.vstack([passes.scores(batch, weights) for batch in passes.over(held)])
        rows = np.concatenate(spool.batches[: spool.n_held])
        order = np.argsort(rows)
        return judge(self._design, strength, rows[order], scores[order] + self._design.bias, state)

    def finish(self, trial: _State) -> tuple[np.ndarray, np.ndarray]:
        start = _State(trial.strength, trial.duals.copy(), trial.total.copy(), trial.along)
        weights = self._weights(self._converged(start, final=True))
        return weights.reshape(-1, weights.shape[2])[: len(self._design.mean)], self._design.bias

    def _start(self, strength: float) -> _State:
        if not self._starts:
            (n, k), tiles = self._targets.shape, self._passes.spool.tiles
            total, along = np.zeros((*tiles, k), np.float32), np.zeros((len(self._variances), k))
            return _State(strength, np.zeros((n, k)), total, along)
        near = min(self._starts, key=lambda state: abs(np.log(state.strength / strength)))
        scale = float((near.strength + self._rest) / (strength + self._rest))
        return _State(strength, near.duals * scale, near.total * scale, near.along)

    def _converged(self, state: _State, final: bool) -> _State:
        numbers = self._all if final else self._all[self._passes.spool.n_held :]
        name, checkpoint = f"{state.strength!r}-{len(numbers)}", self._checkpoint
        for piece in checkpoint.pieces(name) if checkpoint else ():
            saved: dict[str, Any] = {k: v if v.ndim else v.item() for k, v in piece.items()}
            state = _State(**saved)
        allowed = (TOLERANCE if final else _ROUGH) * np.linalg.norm(self._design.targets)
        while not state.done:
            if state.passes == _PATIENCE and self._starts and not final:
                raise np.linalg.LinAlgError
            if state.passes == MAX_PASSES:
                raise DataError(
                    f"the readout did not converge in {MAX_PASSES:,} passes at a strength of "
                    f"{state.strength:g}: give a larger strength, or none"
                )
            met = self._sweep(state, numbers)
            state.done = self._bound(state, met) <= allowed
            if state.done and final:  # Each step disturbed the batches before it.
                state.done = self._bound(state, self._residual(state)) <= allowed
            if checkpoint and (state.done or checkpoint.due):
                checkpoint.keep(name, vars(state))
        return state

    def _sweep(self, state: _State, numbers: range) -> float:
        """Step through the batches, and give the norm of the residuals as they were met."""
        share, square = self._design.share, 0.0
        ceiling = (state.strength + self._rest) * max(_PULL * len(numbers), 4)
        anchored = 1 - ceiling / np.maximum(self._variances, ceiling)[:, None]
        lag = self._lag(state)
        order = np.random.default_rng(state.passes).permutation(numbers).tolist()
        for number, batch in zip(order, self._passes.over(order), strict=True):
            places = self._places[batch.rows]
            left = self._residuals(state, batch, state.total) + places @ (anchored * lag)
            system = self._grams[number] - places @ (anchored * places.T)
            system += np.diag(state.strength / share[batch.rows])
            step = np.linalg.solve(system, left).astype(np.float32)
            self._passes.add(batch, state.total, step)
            state.duals[batch.rows] += step
            lag += places.T @ step
            square += share[batch.rows] @ (left**2).sum(axis=1)
        state.along = state.along + (1 - anchored) * lag
        state.passes += 1
        return square**0.5

    def _residuals(self, state: _State, batch: Batch, weights: np.ndarray) -> np.ndarray:
        penalty = state.strength / self._design.share[batch.rows, None] * state.duals[batch.rows]
        return self._targets[batch.rows] - self._passes.scores(batch, weights) - penalty

    def _residual(self, state: _State) -> float:
        """The norm of all the residuals, as they stand."""
        weights, root = self._weights(state), self._design.root
        batches = self._passes.over(self._all)
        parts = (self._residuals(state, batch, weights) * root[batch.rows] for batch in batches)
        return float(np.sqrt(sum((part**2).sum() for part in parts)))

    def _bound(self, state: _State, residual: float) -> float:
        return residual + state.strength**0.5 * float(np.linalg.norm(self._lag(state))) / 2

    def _lag(self, state: _State) -> np.ndarray:
        return self._places.T @ state.duals - state.along

    def _weights(self, state: _State) -> np.ndarray:
        return state.total - self._axes @ self._lag(state).astype(np.float32)


def _leading_axes(passes: Passes) -> np.ndarray:
    """The first principal axes of a few batches, on (tile, column, axis)."""
    last = len(passes.spool.batches) - 1  # The first are held out, and may be unlike the rest.
    numbers = np.unique(np.linspace(0, last, _SAMPLED_BATCHES).astype(int)).tolist()
    sample = [batch._replace(codes=batch.codes.copy()) for batch in passes.over(numbers)]
    variances, mixtures = np.linalg.eigh(passes.gram(*sample).astype(float))
    # Weaker ones would lose their right angles in rounding.
    kept = np.flatnonzero(variances > 1e-4 * variances[-1])[-_AXES:]
    mixtures = mixtures[:, kept] / np.sqrt(variances[kept])
    axes = np.zeros((*passes.spool.tiles, len(kept)), np.float32)
    for batch in sample:
        passes.add(batch, axes, mixtures[: len(batch.rows)])
        mixtures = mixtures[len(batch.rows) :]
    return axes
