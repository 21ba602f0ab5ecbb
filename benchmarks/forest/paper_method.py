"""The paper's evaluation, written plainly: a cache within one evaluation, and batched SVD."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from evogrove.engine.forest.dataset.samples import Split
from evogrove.engine.forest.execution.invocation import default_device
from evogrove.engine.forest.execution.scope import compiled
from evogrove.engine.forest.graph.configurations import Configuration
from evogrove.engine.forest.graph.structure import Alternative, Graph
from evogrove.engine.forest.runtime.fit_apply import Fit
from evogrove.engine.forest.scoring.ridge import ALPHAS


def features(
    graph: Graph, configurations: Sequence[Configuration], inputs: Mapping[str, Tensor]
) -> Tensor:
    """(configurations, rows, outputs). A value is cached under its ancestors' choices."""
    cache: dict[tuple, Any] = {}

    def evaluate(alternative: Alternative, chosen: Configuration) -> tuple[tuple, Any]:
        reads = {name: evaluate(graph.by_id[chosen[name]], chosen) for name in alternative.reads}
        key = (alternative.id, *(key for key, _ in reads.values()))
        if key not in cache:
            given = {"input": inputs} | {name: value for name, (_, value) in reads.items()}
            cache[key] = compiled(alternative.source)(Fit())(
                *map(given.get, alternative.code.parameters)
            )
        return key, cache[key]

    with default_device(next(iter(inputs.values())).device):
        matrices = [
            torch.stack([evaluate(output, chosen)[1].float() for output in graph.outputs], 1)
            for chosen in configurations
        ]
    cache.clear()
    return torch.stack(matrices)


def mean_auc(x: Tensor, y: Tensor, splits: Sequence[Split]) -> Tensor:
    """Each configuration's cross-validated AUC, with alpha by leave-one-out, in float32."""
    alphas, folds = x.new_tensor(ALPHAS)[:, None], []
    for split in splits:
        train, target = x[:, split.train], 2 * y[split.train].float() - 1
        mean, spread = train.mean(1, keepdim=True), train.std(1, keepdim=True) + 1e-12
        u, s, vh = torch.linalg.svd((train - mean) / spread, full_matrices=False)
        target = target - target.mean()
        projected = (target @ u)[:, None]
        shrink = s[:, None] ** 2 / (s[:, None] ** 2 + alphas)
        leverage = shrink @ u.square().mT + 1 / len(target)
        errors = ((target - (shrink * projected) @ u.mT) / (1 - leverage)).square().mean(2)
        weights = (projected[:, 0] * s / (s**2 + alphas[errors.argmin(1)]))[:, None] @ vh
        scores = ((x[:, split.test] - mean) / spread @ weights.mT)[..., 0]
        positive = y[split.test] > 0
        ranks = scores.argsort(1).argsort(1)[:, positive].float().mean(1)
        folds.append((ranks - (positive.sum() - 1) / 2) / (~positive).sum())
    return torch.stack(folds).mean(0)
