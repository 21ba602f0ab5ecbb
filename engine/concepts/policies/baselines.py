"""Holds the four policies of CCTS section 3.3, which differ only in the parent they exploit."""

from abc import abstractmethod

import numpy as np

from evogrove.engine.concepts.history import History, top
from evogrove.engine.concepts.models import contrastive
from evogrove.engine.concepts.policies.interface import Choice, Policy
from evogrove.engine.directive import Directive


class _Mixture(Policy):
    """A baseline exploits with chance `p_exploit`, else draws uniformly. It directs to one leaf."""

    @abstractmethod
    def exploit(self, history: History, rows: np.ndarray, rng: np.random.Generator) -> int: ...

    def choose(
        self, history: History, rows: np.ndarray, targeted: np.ndarray, rng: np.random.Generator
    ) -> Choice:
        exploits = rng.random() < self.settings.p_exploit and not np.isnan(history.scores[rows[0]])
        parent = self.exploit(history, rows, rng) if exploits else rng.choice(rows)
        return Choice(int(parent), None, self.direct(history, targeted, rng))

    def direct(
        self, history: History, targeted: np.ndarray, rng: np.random.Generator
    ) -> tuple[Directive, ...]:
        leaves = history.tree.leaves()
        if not len(leaves) or not self.settings.directives:
            return ()
        chances = contrastive.directive_chances(
            contrastive.utility(*self._counts(history))[leaves],
            targeted[leaves],
            self.settings.novelty_weight,
            self.settings.novelty_decay,
        )
        return (Directive(action="try", concept=history.tree.paths[rng.choice(leaves, p=chances)]),)

    def utilities(self, history: History) -> tuple[np.ndarray, np.ndarray]:
        counts = self._counts(history)
        return contrastive.utility(*counts), contrastive.uncertainty(*counts)

    def _counts(self, history: History) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return each node's count in good and in bad programs (CCTS Eq. 18), and its parent."""
        good = contrastive.good(history.scores, self.settings.good_fraction)
        in_good = history.counts(np.flatnonzero(good))
        return in_good, history.counts() - in_good, history.tree.parents


class Uniform(_Mixture):
    """This policy draws any program with equal chance."""

    def exploit(self, history: History, rows: np.ndarray, rng: np.random.Generator) -> int:
        return rng.choice(rows)


class Greedy(_Mixture):
    """This policy takes the best program."""

    def exploit(self, history: History, rows: np.ndarray, rng: np.random.Generator) -> int:
        return rows[top(history.scores[rows], 1)[0]]


class KElite(_Mixture):
    """This policy draws any of the best `elites` programs with equal chance."""

    def exploit(self, history: History, rows: np.ndarray, rng: np.random.Generator) -> int:
        return rng.choice(rows[top(history.scores[rows], self.settings.elites)])


class Contrastive(_Mixture):
    """This policy draws a program in proportion to its likelihood ratio w(b) (CCTS Eq. 9)."""

    def exploit(self, history: History, rows: np.ndarray, rng: np.random.Generator) -> int:
        terms = contrastive.log_weight_terms(*self._counts(history), history.tree.live())
        return rng.choice(rows, p=contrastive.softmax(history.totals(terms)[rows]))
