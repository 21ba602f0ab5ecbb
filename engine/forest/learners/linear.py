"""`fit.linear` is a ridge regression whose prediction other learners can take as a column."""

import torch
from torch import Tensor

from evogrove.engine.forest.dataset.samples import TrainingRows, sample_of
from evogrove.engine.forest.dataset.splits import INNER_FOLDS
from evogrove.engine.forest.learners.scaling import learn_scaling
from evogrove.engine.forest.runtime.fit_apply import Learned, linear_prediction, scaled

MAX_COLUMNS = 4096
_MAX_ELEMENTS = 2**24
_PENALTIES = (1e-5, 1e-4, 1e-3, 1e-2, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0)  # for each row


def ridge(training: TrainingRows, x: Tensor) -> Learned:
    """Choose the penalty by the inner folds, which also give the `out_of_fold` values."""
    if x.shape[1] > MAX_COLUMNS:
        raise ValueError(f"fit.linear takes at most {MAX_COLUMNS:,} columns, not {x.shape[1]:,}")
    used = sample_of(x, _MAX_ELEMENTS // x.shape[1])
    state = learn_scaling(x[used])
    # Indicators and splines keep their own scale, so that a rare level is shrunk the most.
    bounded = (x[used].amin(0) >= 0) & (x[used].amax(0) <= 1)
    state["scale"] = torch.where(bounded, 2.0 * (state["scale"] > 0), state["scale"])
    root, start = training.weights[used, None].sqrt(), training.weights @ training.targets / len(x)
    z, y = scaled(x[used], state) * root, (training.targets[used] - start) * root
    folds = [training.inner[used] == fold for fold in range(INNER_FOLDS)]
    grams = torch.stack([z[rows].T @ z[rows] for rows in folds])
    crosses = torch.stack([z[rows].T @ y[rows] for rows in folds])
    eye = len(z) * torch.eye(z.shape[1], dtype=z.dtype, device=z.device)

    def solve(gram: Tensor, cross: Tensor, penalty: float) -> Tensor:
        return torch.cholesky_solve(cross, torch.linalg.cholesky_ex(gram + penalty * eye).L)

    def error(penalty: float) -> float:
        """Return the squared error of each half of the folds under the fit to the other half."""
        training.check_time()
        gram, cross = (a.unflatten(0, (2, -1)).sum(1) for a in (grams, crosses))
        w = solve(gram, cross, penalty).flip(0)
        return float((w * (gram @ w - 2 * cross)).sum())

    penalty = min(_PENALTIES, key=error)
    left_out = solve(grams.sum(0) - grams, crosses.sum(0) - crosses, penalty)
    state |= {"weights": solve(grams.sum(0), crosses.sum(0), penalty), "start": start}
    values = torch.empty_like(training.targets)
    for fold, weights in enumerate(left_out):
        rows = training.inner == fold
        values[rows] = linear_prediction(x[rows], state | {"weights": weights})
    return state | {"out_of_fold": values.float()}
