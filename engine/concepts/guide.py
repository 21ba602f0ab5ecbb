"""Offers selection through an ask-and-tell interface, which the server and the lab both drive."""

from array import array
from collections.abc import Mapping, Sequence

import numpy as np
from threadpoolctl import ThreadpoolController

from evogrove.engine.concepts.history import NO_PARENT, History
from evogrove.engine.concepts.islands import IslandRing
from evogrove.engine.concepts.models.utility_model import UtilityModel
from evogrove.engine.concepts.policies import baselines
from evogrove.engine.concepts.policies.interface import Policy
from evogrove.engine.concepts.policies.thompson import Thompson
from evogrove.engine.concepts.settings import SelectionSettings
from evogrove.engine.concepts.tree import GrowingTree
from evogrove.engine.concepts.values import ConceptPair, ConceptRow, Resolution, Selection
from evogrove.engine.directive import Directive

_POLICIES: dict[str, type[Policy]] = {
    "thompson": Thompson,
    "ccts": baselines.Contrastive,
    "greedy": baselines.Greedy,
    "k-elite": baselines.KElite,
    "uniform": baselines.Uniform,
}

# These matrices are small: BLAS threads only spin, on cores that the candidates need.
_on_one_thread = ThreadpoolController().wrap(limits=1, user_api="blas")


class Guide:
    """A guide is told what was tried and how it scored, and says what to try next.

    Only `observe`, `revise`, `observe_change`, `targeted` and `move` change it, so replaying those
    calls in order rebuilds it exactly. A higher score is better.
    """

    def __init__(self, settings: SelectionSettings, islands: int = 1) -> None:
        self.settings = settings
        self.tree = GrowingTree()
        self._policy = _POLICIES[settings.resolved_policy](settings)
        self._islands = IslandRing(islands, settings.migration_interval)
        self._programs = History(self.tree)
        self._changes = History(self.tree, differences=True)
        self._ids = array("i")  # by row
        self._rows = array("i")  # by id, as ids count up from 0; NO_PARENT where there is none
        self._targeted: dict[int, int] = {}

    @property
    def history(self) -> History:
        """Return what the utilities rest on: a forest run's mutations, or else the programs."""
        return self._changes or self._programs

    def resolve(self, names: Sequence[str]) -> Resolution:
        """Check outside names and match them against the tree. Pass the `paths` to `observe`."""
        return self.tree.resolve(names)

    def observe(
        self,
        id: int,
        concepts: Sequence[str],
        score: float | None,
        *,
        parent: int | None = None,
        island: int | None = 0,
        metrics: Mapping[str, float] | None = None,
        directives: Sequence[Directive] = (),
    ) -> None:
        """Record a program. A score of None is a failure, and island None is every island."""
        if self._row(id) != NO_PARENT:
            raise ValueError(f"Program {id} has been observed already.")
        if island is not None:
            self._islands.check(island)
        parent_row = NO_PARENT if parent is None else self._row(parent)
        row = self._programs.add(concepts, score, parent_row, self._asked(directives), metrics)
        self._ids.append(id)
        self._rows.extend([NO_PARENT] * (id + 1 - len(self._rows)))
        self._rows[id] = row
        self._islands.add(row, float(self._programs.scores[row]), island)

    def revise(self, id: int, score: float) -> None:
        """Replace an observed program's score with a better estimate of it."""
        if (row := self._row(id)) == NO_PARENT:
            raise KeyError(id)
        self._programs.scores[row] = score
        self._islands.revise(row, self._programs.scores)

    def observe_change(self, concepts: Sequence[str], gain: float | None) -> None:
        """Credit a mutation's concepts with its change in score. None is a failure."""
        self._changes.add(concepts, gain)

    def targeted(self, directives: Sequence[Directive]) -> None:
        """Count the directives of a draw that was handed out, for novelty (CCTS Eq. 22)."""
        for node, present in self._asked(directives):
            self._targeted[node] = self._targeted.get(node, 0) + present

    @_on_one_thread
    def draw(self, rng: np.random.Generator, island: int = 0) -> Selection:
        """Choose what to build on next, on this island."""
        rows = self._islands.candidates(island)
        parent, second, directives = self._policy.choose(self._programs, rows, self._tried(), rng)
        return Selection(
            parent=self._ids[parent],
            second_parent=None if second is None else self._ids[second],
            directives=directives,
        )

    @_on_one_thread
    def direct(self, rng: np.random.Generator) -> tuple[Directive, ...]:
        """Choose directives for a forest run's next mutation."""
        return self._policy.direct(self._changes, self._tried(), rng)

    def check_move(self, source: str, destination: str) -> None:
        """Raise the UserError that `move` would, and change nothing."""
        self.tree.check_move(source, destination)

    def move(self, source: str, destination: str) -> None:
        """Move a concept with its subtree, or merge it into a destination that exists."""
        self.tree.move(source, destination)
        for node in list(self._targeted):
            if (current := self.tree.current(node)) != node:
                self._targeted[current] = self._targeted.get(current, 0) + self._targeted.pop(node)

    def concepts_of(self, id: int) -> tuple[str, ...]:
        """Return a program's most specific concepts, under their present names."""
        if (row := self._row(id)) == NO_PARENT:
            raise KeyError(id)
        return self.tree.most_specific(self._programs.named(row))

    def _row(self, id: int) -> int:
        return self._rows[id] if id < len(self._rows) else NO_PARENT

    @_on_one_thread
    def table(self, limit: int | None = None) -> list[ConceptRow]:
        """List the concepts in tree order. A limit keeps the most informative, with ancestors."""
        utility, uncertainty = self._policy.utilities(self.history)
        counts = self.history.counts()
        nodes = np.flatnonzero(self.tree.live())
        if limit is not None and len(nodes) > limit:
            priority = np.abs(utility) / uncertainty + 0.25 * np.log1p(counts)
            nodes = self._with_ancestors(nodes[np.argsort(-priority[nodes], kind="stable")], limit)
        rows = [
            ConceptRow(
                path=self.tree.paths[node],
                utility=float(utility[node]),
                uncertainty=float(uncertainty[node]),
                count=int(counts[node]),
            )
            for node in nodes
        ]
        return sorted(rows, key=lambda row: row.path.split("/"))

    @_on_one_thread
    def pairs(self, limit: int = 5) -> list[ConceptPair]:
        """Return the pairs of concepts that most surely give more together than apart."""
        return UtilityModel(self.history).synergies()[:limit]

    def _with_ancestors(self, ranked: np.ndarray, limit: int) -> np.ndarray:
        kept: set[int] = set()
        for node in ranked:
            if len(kept) >= limit:
                break
            if len(wider := kept.union(self.tree.lineages[node][1:])) <= limit:
                kept = wider
        return np.array(list(kept), np.intp)

    def _asked(self, directives: Sequence[Directive]) -> tuple[tuple[int, bool], ...]:
        found = ((self.tree.find(each.concept), each.action == "try") for each in directives)
        return tuple((node, present) for node, present in found if node is not None)

    def _tried(self) -> np.ndarray:
        counts = np.zeros(self.tree.size)
        counts[list(self._targeted)] = list(self._targeted.values())
        return counts
