"""`fit.network` is an ensemble of small multilayer perceptrons, one for each inner fold."""

import math
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from evogrove.engine.forest.dataset.samples import TrainingRows, sample_of
from evogrove.engine.forest.learners.scaling import learn_scaling
from evogrove.engine.forest.runtime.fit_apply import (
    Learned,
    expected_target,
    network_outputs,
    scaled,
)

_LAYERS = 3
_FREQUENCIES = 8
_MAX_EMBEDDED_COLUMNS = 32
_PEAK_RATE = 0.01
_CHECKS = 20
_CHECK_ROWS = 2048


def train_networks(training: TrainingRows, x: Tensor, width: int, steps: int, seed: int) -> Learned:
    """Train all the networks at once, each on the rows outside its own inner fold.

    The rows of that fold serve for early stopping, and get their `out_of_fold` values from it.
    """
    targets, classes, inner = training.targets, training.classes, training.member
    members = int(inner.max()) + 1
    rng = np.random.default_rng(seed)
    scaling = learn_scaling(x[sample_of(x, 100_000)])
    z, y = scaled(x, scaling).float(), targets.float()
    counts = training.weights.float()[:, None]
    weights = _starting_weights(members, z.shape[1], width, y.shape[1], rng, x.device)
    folds = inner.numpy(force=True)
    fold_rows = [np.flatnonzero(folds == fold) for fold in range(members)]
    batch = min(256, max(32, len(x) // 16))

    def draw_rows(held_out: bool, count: int) -> Tensor:
        pools = (np.flatnonzero((folds == fold) == held_out) for fold in range(members))
        drawn = [np.resize(rng.permutation(pool), count) for pool in pools]
        return torch.as_tensor(np.stack(drawn), device=x.device)

    held = draw_rows(True, min(_CHECK_ROWS, max(map(len, fold_rows))))
    optimiser = torch.optim.AdamW(
        weights.values(), betas=(0.9, 0.95), weight_decay=0.05, fused=True
    )
    best, best_loss = {name: w.detach().clone() for name, w in weights.items()}, math.inf
    for step, taken in enumerate(draw_rows(False, steps * batch).split(batch, 1), 1):
        optimiser.param_groups[0]["lr"] = _PEAK_RATE * min(
            10 * step / steps, 1.1 * (1 - step / steps)
        )
        with torch.enable_grad():
            total = network_outputs(z[taken], weights)
            optimiser.zero_grad()
            # This difference is the gradient of the squared error, or of the log loss.
            error = expected_target(total.detach(), classes, -1) - y[taken]
            total.backward(error * counts[taken] / batch)
        optimiser.step()
        training.check_time()
        if step * _CHECKS % steps < _CHECKS:
            predicted = expected_target(network_outputs(z[held], weights), classes, -1)
            if (loss := float(((predicted - y[held]).square() * counts[held]).sum())) < best_loss:
                best, best_loss = {name: w.detach().clone() for name, w in weights.items()}, loss

    values = torch.empty_like(y)
    for fold, rows in enumerate(fold_rows):
        network = {name: w[fold : fold + 1] for name, w in best.items()}
        for part in torch.as_tensor(rows, device=x.device).split(8192):
            values[part] = expected_target(network_outputs(z[part], network)[0], classes, -1)
    return scaling | best | {"classes": torch.tensor(classes, device="cpu"), "out_of_fold": values}


def _starting_weights(
    members: int,
    columns: int,
    width: int,
    outputs: int,
    rng: np.random.Generator,
    device: torch.device,
) -> Learned:
    """Draw the initial weights, including periodic embeddings (Gorishniy et al., 2022)."""
    waves = _FREQUENCIES if columns <= _MAX_EMBEDDED_COLUMNS else 0
    sizes = [columns * (1 + waves), *[width] * _LAYERS, outputs]
    weights = {
        "gate": np.ones((members, 1, columns)),
        "frequency": rng.normal(0, 0.25, (members, 1, columns, waves)),
        "phase": rng.uniform(0, math.tau, (members, 1, columns, waves)),
    }
    for layer, shape in enumerate(pairwise(sizes)):
        spread = math.sqrt((2 if layer < _LAYERS else 0.1) / shape[0])
        weights[f"weight {layer}"] = rng.normal(0, spread, (members, *shape))
        weights[f"bias {layer}"] = np.zeros((members, 1, shape[1]))
    return {
        name: torch.tensor(value, dtype=torch.float32, device=device, requires_grad=True)
        for name, value in weights.items()
    }
