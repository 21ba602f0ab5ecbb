import random
from collections import Counter

import pytest

from evogrove.client.unattended.ensemble import Bandit


def play(bandit, rng, models, steps):
    """`models` gives each one's chance of a gain and its cost a step."""
    chosen = Counter()
    for _ in range(steps):
        chosen[model := bandit.choose()] += 1
        chance, cost = models[model]
        bandit.observe(model, 1, rng.random() < chance, cost)
    return chosen


@pytest.mark.parametrize(
    "models",
    [
        {"loser": (0.1, 1), "winner": (0.4, 1)},
        {"loser": (0.4, 8), "winner": (0.2, 1)},
        {"loser": (0.0, 0), "winner": (0.4, 1)},
    ],
    ids=["gains more", "gains more for its cost", "beats a free model that never gains"],
)
def test_the_better_buy_gets_most_steps_but_not_all(models):
    rng = random.Random(0)
    chosen = play(Bandit(models, rng), rng, models, 400)
    assert 280 < chosen["winner"] < 397


def test_the_choice_follows_a_change():
    rng = random.Random(0)
    bandit = Bandit("ab", rng)
    play(bandit, rng, {"a": (0.5, 1), "b": (0.05, 1)}, 2000)
    assert play(bandit, rng, {"a": (0.02, 1), "b": (0.3, 1)}, 600)["b"] > 300
