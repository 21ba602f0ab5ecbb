"""One code path serves the CPU and CUDA. Placement is checked everywhere, agreement on a GPU."""

import numpy as np
import pytest
import torch

from evogrove.engine.forest.scoring import ridge

_X = "list(input.values())"
_SERIES = f"torch.stack({_X} * 4, 1)"
BODIES = [
    "input['a'] * input['b'] + torch.ones(1)",
    f"(fit.standardise({_X}) @ globals['w']).tanh()",
    f"torch.cat([fit.rank({_X}), fit.spline({_X}), fit.rbf({_X}, 8), fit.leaves({_X}, 2)], 1)",
    "input['a'][:, None] > fit.quantiles(input['a'])",
    "torch.column_stack([fit.one_hot(k := input['a'].round()), fit.count(k)])",
    "fit.target_encode(input['a'].round())",
    "fit.group_mean(input['b'], input['a'].round())",
    f"torch.cdist(torch.stack({_X}, 1), fit.landmarks({_X}, 4) + fit.normal(4, 4))",
    f"fit.boost({_X}, 2, 0.3)",
    f"fit.kernel({_X})",
    f"fit.network({_X}, 8, 40)",
    f"torch.cat([fit.convolve(s := {_SERIES}, 84), fit.shapelets(s, 8)], 2).flatten(1)",
    f"torch.cat([fit.compete(s := {_SERIES}, 2), fit.intervals(s), fit.msrf(s)], 1)",
]
GRAPH = f"""
"@globals": {{w: "torch.randn(4, 2)"}}
ridge_w: ["lambda input, y: 1 + (y > 0)"]
ridge_g: ["lambda residual: 1 / (1 + residual.abs())"]
output: {[f"lambda input, globals: {body}" for body in BODIES]}
"""


def searched(forest, classes, device):
    """Through every part of a step: a wide seed, salvage, a narrow readout and the final fit."""
    x = np.random.default_rng(0).standard_normal((120, 4))
    y = x[:, 0] * x[:, 1] + x[:, 2]
    y = np.digitize(y, np.linspace(-1, 1, classes + 1)[1:-1]) if classes else y
    wide, narrow = forest(x, y, GRAPH, device=device), forest(x, y, device=device)
    assert len(wide.state.graph.outputs) == len(BODIES)
    ideas = [f"lambda input: input['a'] * input['{c}']" for c in "bcd"]
    assert narrow.mutate(*ideas).status == "salvaged"
    wide.fitted()
    return wide.state.score, narrow.state.score


@pytest.mark.parametrize("classes", [0, 3])
def test_no_tensor_is_left_on_the_default_device(forest, classes):
    """With the rows on the CPU and `meta` as the default, a stray tensor raises, as on a GPU."""
    with torch.device("meta"):
        assert min(searched(forest, classes, "cpu")) > 0.3


def test_that_check_catches_a_stray_tensor(forest, monkeypatch):
    monkeypatch.setattr(ridge, "alphas_like", lambda x: torch.tensor(ridge.ALPHAS, dtype=x.dtype))
    with torch.device("meta"), pytest.raises(RuntimeError, match="device"):
        searched(forest, 0, "cpu")


@pytest.mark.skipif(not torch.cuda.is_available(), reason="torch sees no GPU")
@pytest.mark.parametrize("classes", [0, 2, 3])
def test_a_gpu_gives_the_cpus_scores(forest, classes):
    assert searched(forest, classes, "cuda") == pytest.approx(
        searched(forest, classes, "cpu"), abs=1e-4
    )
