import pytest
import torch

from evogrove.engine.forest.execution.cache import Cache
from evogrove.engine.forest.scoring.columns import Block
from evogrove.engine.forest.scoring.readout import Readout


@pytest.mark.parametrize("rows", [96, 97, 250])
def test_a_kernel_made_in_strips_solves_the_normal_equations(rng, rows):
    z, y = torch.tensor(rng.standard_normal((300, rows))), torch.tensor(rng.random((rows, 1)))
    z = (z - z.mean(1, keepdim=True)).float() / 300**0.5
    block = Block("wide", z, z[:, :2], torch.tensor(0))
    (fitted,) = Readout(y, None, Cache(2**24), ("fold",)).fit([[block]])
    z, w = z.double(), fitted.coefficients
    torch.testing.assert_close(z @ (z.T @ w) + fitted.alpha * w, z @ (y - y.mean()))
