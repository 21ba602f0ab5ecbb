"""A bandit gives more steps to the model that gains the most for its cost."""

import random
from collections.abc import Iterable
from dataclasses import dataclass

# Gains shrink as a search goes on, so a step is rewarded for what it beat, not for by how much.
REWARDS = {"led": 1.0, "gained": 0.3}
MEMORY = 100  # a model's latest steps count most, since which is best changes along a run
EXPLORATION = 0.05  # the share of steps handed out evenly
_PRIOR = 0.5  # both parameters of the Jeffreys prior, Beta(0.5, 0.5)
# A model costs at least this share of the dearest, or a useless free one would take every step.
_LEAST_COST = 0.1


@dataclass
class _Arm:
    steps: float = 0
    reward: float = 0
    spent: float = 0
    begun: int = 0


class Bandit:
    """This Thompson sampler ranks models by reward per step, divided by mean cost per step."""

    def __init__(self, models: Iterable[str], rng: random.Random) -> None:
        self._arms = {model: _Arm() for model in models}
        self._rng = rng

    def observe(self, model: str, steps: int, reward: float, spent: float) -> None:
        """Record `steps` steps of a model. `reward` and `spent` are totals over those steps."""
        if arm := self._arms.get(model):
            fade = min(1, MEMORY / max(arm.steps + steps, 1))
            arm.steps = fade * (arm.steps + steps)
            arm.reward = fade * (arm.reward + reward)
            arm.spent = fade * (arm.spent + spent)

    def choose(self) -> str:
        arms = self._arms
        if untried := [model for model, arm in arms.items() if not arm.steps and not arm.begun]:
            model = untried[0]
        elif self._rng.random() < EXPLORATION:
            model = self._rng.choice(list(arms))
        else:
            costs = {model: arm.spent / arm.steps for model, arm in arms.items() if arm.steps}
            dearest = max(costs.values(), default=0) or 1

            def worth(model: str) -> float:
                arm = arms[model]
                misses = max(arm.steps - arm.reward, 0)
                rate = self._rng.betavariate(_PRIOR + arm.reward, _PRIOR + misses)
                return rate / max(costs.get(model, dearest), _LEAST_COST * dearest)

            model = max(arms, key=worth)
        arms[model].begun += 1
        return model
