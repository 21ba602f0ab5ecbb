"""Plans a parent and its directives together, under one posterior draw of the utilities."""

import numpy as np

from evogrove.engine.concepts.elites import draw_elite
from evogrove.engine.concepts.history import History, top
from evogrove.engine.concepts.models import contrastive
from evogrove.engine.concepts.models.proposer_rates import ProposerRates
from evogrove.engine.concepts.models.utility_model import UtilityModel
from evogrove.engine.concepts.policies.interface import Choice, Policy
from evogrove.engine.concepts.settings import SelectionSettings
from evogrove.engine.directive import Directive

_CANDIDATES = 16
_TEMPERATURE = 0.7  # a full-width draw explores too much for runs of tens of steps
_CAUTION = 1.0  # standard deviations by which a concept must be harmful to be avoided
_LUCK = 0.6  # the share of a score's unexplained part that a child does not inherit
# Seldom-targeted concepts get a bonus, in standard deviations of the score. They share one total,
# so that in a large tree novelty does not drown the evidence.
_NOVELTY_BONUS = 2.0
_MAX_NOVELTY_BONUS = 0.3
_LEAST_ROOM = 0.12  # a directive must be at least this likely to change the child
_LEAST_COMPLEMENT = 0.25  # what a second parent must bring, in standard deviations of the score


class Thompson(Policy):
    """This policy regresses score on concepts, and picks directives by Thompson sampling."""

    def __init__(self, settings: SelectionSettings) -> None:
        super().__init__(settings)
        self._fitted: tuple[object, UtilityModel] | None = None

    def choose(
        self, history: History, rows: np.ndarray, targeted: np.ndarray, rng: np.random.Generator
    ) -> Choice:
        if np.isnan(history.scores[rows[0]]):
            return Choice(int(rng.choice(rows)), None, ())
        model = self._model(history)
        sample = model.sample
        leaders = rows[top(history.scores[rows], _CANDIDATES)]
        exploits = rng.random() < self.settings.p_exploit
        candidates = leaders if exploits else np.array([draw_elite(history, rows, rng)])

        active = sample.design(candidates)
        sampled, upper = (model.effects(weights, active) for weights in _draw_weights(model, rng))
        bonus = self._novelty_bonus(targeted[sample.nodes])
        rates = ProposerRates(sample)
        expected = rates.unprompted(active)
        most = self.settings.directives
        plans, planned = _plan(
            active, expected, sampled + bonus, upper + bonus, rates, sample.lineage, most
        )

        scores = sample.scaled(candidates)
        luck = _LUCK * (1 - model.carry) * (scores - model.predict(active))
        best = (scores - luck + ((planned - active) * sampled).sum(1)).argmax()
        parent = int(candidates[best])

        paths, width = history.tree.paths, model.width
        directives = [
            Directive(
                action="try" if move < width else "avoid", concept=paths[sample.nodes[move % width]]
            )
            for move in plans[best]
            if move >= 0
        ]
        second = None
        if rng.random() < self.settings.p_crossover:
            second = _complement(model, active[best], leaders)
        present = history.nodes_of(parent)
        return Choice(
            parent, second, self._with_novelty(directives, history, present, targeted, rng)
        )

    def direct(
        self, history: History, targeted: np.ndarray, rng: np.random.Generator
    ) -> tuple[Directive, ...]:
        model = self._model(history)
        sample, paths = model.sample, history.tree.paths
        lineage = sample.lineage
        # Naming a concept brings its ancestors with it.
        sampled, upper = (lineage @ weights[: model.width] for weights in _draw_weights(model, rng))
        gains = np.concatenate([sampled, -upper])
        related = lineage + lineage.T > 0
        directives: list[Directive] = []
        while len(directives) < self.settings.directives and gains.max(initial=0) > 0:
            avoids, column = divmod(int(gains.argmax()), model.width)
            concept = paths[sample.nodes[column]]
            directives.append(Directive(action="avoid" if avoids else "try", concept=concept))
            gains[np.tile(related[column], 2)] = 0
            if avoids:
                gains[model.width :] = 0  # one is enough: the rest should say what to do
        return self._with_novelty(directives, history, np.zeros(0, np.intp), targeted, rng)

    def utilities(self, history: History) -> tuple[np.ndarray, np.ndarray]:
        return self._model(history).utilities()

    def _model(self, history: History) -> UtilityModel:
        """Return the fitted model. It depends on the history alone, so the last fit is cached."""
        version = (history, len(history), history.tree.size, history.tree.moves)
        if self._fitted is None or self._fitted[0] != version:
            self._fitted = version, UtilityModel(history)
        return self._fitted[1]

    def _novelty_bonus(self, targeted: np.ndarray) -> np.ndarray:
        if not len(targeted):
            return targeted
        shares = contrastive.novelty(targeted, self.settings.novelty_decay)
        return np.minimum(_NOVELTY_BONUS * shares, _MAX_NOVELTY_BONUS)

    def _with_novelty(
        self,
        directives: list[Directive],
        history: History,
        present: np.ndarray,
        targeted: np.ndarray,
        rng: np.random.Generator,
    ) -> tuple[Directive, ...]:
        """Sometimes make the last directive a seldom-targeted leaf (CCTS Eq. 22).

        This also reaches the concepts that are too rare for the model.
        """
        settings, tree = self.settings, history.tree
        if not settings.directives or rng.random() >= settings.novelty_weight:
            return tuple(directives)
        leaves = np.setdiff1d(tree.leaves(), present, assume_unique=True)
        if not len(leaves):
            return tuple(directives)
        leaf = rng.choice(leaves, p=contrastive.novelty(targeted[leaves], settings.novelty_decay))
        others = [each for each in directives if tree.find(each.concept) not in tree.lineages[leaf]]
        return (
            *others[: settings.directives - 1],
            Directive(action="try", concept=tree.paths[leaf]),
        )


def _draw_weights(model: UtilityModel, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Return a posterior draw of the weights, to try by, and an upper bound, to avoid by.

    Trying a concept on a hunch yields evidence. Avoiding one hides it and all beneath it, so that
    takes evidence.
    """
    posterior = model.posterior
    return (
        posterior.mean + _TEMPERATURE * posterior.error(rng),
        posterior.mean + _CAUTION * posterior.deviation,
    )


def _plan(
    active: np.ndarray,
    expected: np.ndarray,
    sampled: np.ndarray,
    upper: np.ndarray,
    rates: ProposerRates,
    lineage: np.ndarray,
    count: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Choose, for each candidate parent, the directives that most raise its child's mean score.

    Return (candidates, count) moves: j tries column j, width + j avoids it, and -1 is none. Also
    return each concept's chance to be in the child then.
    """
    height, width = active.shape
    plans = np.full((height, count), -1)
    if not width:
        return plans, expected
    # Trying a concept also switches on its ancestors, and avoiding it switches off its descendants.
    reach = np.vstack([lineage, lineage.T])
    follow = np.tile(rates.follow, 2)
    allowed = np.hstack([1 - expected, expected * active]) >= _LEAST_ROOM
    for turn in range(count):
        gains = np.hstack([((1 - expected) * sampled) @ lineage.T, -(expected * upper) @ lineage])
        gains *= follow * allowed
        moves, worthwhile = gains.argmax(1), gains.max(1) > 0
        plans[worthwhile, turn] = moves[worthwhile]
        switched = reach[moves] * worthwhile[:, None]
        expected = expected + switched * follow[moves, None] * ((moves < width)[:, None] - expected)
        # No directive may repeat or undo an earlier one.
        undone = (switched @ reach.T > 0) & (
            (np.arange(2 * width) < width) != (moves < width)[:, None]
        )
        allowed &= ~undone & (np.tile(switched, 2) == 0)
    return plans, expected


def _complement(model: UtilityModel, active: np.ndarray, leaders: np.ndarray) -> int | None:
    """Return the leader whose concepts would add most to this parent's, if they add enough."""
    lacking = model.sample.design(leaders) * (1 - active)
    brings = model.predict(active + lacking) - model.predict(active[None])
    return int(leaders[brings.argmax()]) if brings.max() >= _LEAST_COMPLEMENT else None
