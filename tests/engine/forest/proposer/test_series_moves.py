import numpy as np
import pytest

from evogrove.engine.forest.proposer import series
from evogrove.engine.forest.proposer.ideas import MoveContext

LEARNERS = {"kernel/process", "rule/boosted", "learned/network"}
BANKS = set(series.MOVES) - LEARNERS


@pytest.mark.parametrize(
    ("rows", "classes", "seed_graph", "offered"),
    [
        (60, 2, "default", set()),
        (60, 2, "linear", BANKS),
        (210, 7, "default", BANKS),
        (210, 2, "default", BANKS | LEARNERS),
    ],
)
def test_a_move_is_offered_only_with_enough_rows(forest, rng, rows, classes, seed_graph, offered):
    y = np.arange(rows) % classes
    search = forest(rng.standard_normal((rows, 1, 12)) + y[:, None, None], y, seed_graph=seed_graph)
    context = MoveContext(search.about, search.state, rng)
    assert {concept for concept, move in series.MOVES.items() if move(context)} == offered
