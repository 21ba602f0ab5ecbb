"""A teacher holds a random true concept tree, and stands in for both the model and the scorer."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from evogrove.engine.concepts import Directive
from evogrove.engine.concepts.models import contrastive
from evogrove.engine.lab.worlds import World

_OUTLIER = -1e6
_LONGEST_WALK = 2


class SimulatedProgram(NamedTuple):
    """A program is its concepts with their ancestors, and the fitness that they do not explain."""

    concepts: frozenset[int] = frozenset()
    craft: float = 0.0


class Teacher:
    """A teacher is one random instance of a world. Node 0 is the root, which is not a concept."""

    def __init__(self, world: World, rng: np.random.Generator) -> None:
        self.world = world
        self.parents = [0]
        while len(self.parents) < 3:
            self.parents = _branch(world, rng)
        size = len(self.parents)
        self.paths = [""]
        self.lineages: list[frozenset[int]] = [frozenset()]
        self._neighbours: list[list[int]] = [[] for _ in range(size)]
        for node, parent in enumerate(self.parents[1:], 1):
            self.paths.append(f"{self.paths[parent]}/c{node}".lstrip("/"))
            self.lineages.append(self.lineages[parent] | {node})
            self._neighbours[node].append(parent)
            self._neighbours[parent].append(node)
        self.nodes = {path: node for node, path in enumerate(self.paths)}

        # CCTS Eq. 26 and 29. Centring each depth cancels the mean of the logits.
        depths = np.array([len(lineage) for lineage in self.lineages])
        logits = rng.normal(0, world.spread, size)
        self.utilities = logits - (np.bincount(depths, logits) / np.bincount(depths))[depths]

        unrelated = (
            [(a, b) for b in range(1, size) for a in range(1, b) if a not in self.lineages[b]]
            if world.interactions
            else []
        )
        chosen = rng.permutation(len(unrelated))[: round(world.interactions * (size - 1))]
        self.pairs = {unrelated[i]: rng.normal(0, world.spread) for i in chosen}
        self.fragile = frozenset(np.flatnonzero(rng.random(size) < world.p_fragile).tolist())

    def mutate(
        self,
        parent: SimulatedProgram,
        rng: np.random.Generator,
        directives: Sequence[Directive] = (),
        second_parent: SimulatedProgram | None = None,
    ) -> SimulatedProgram:
        """Mutate as in CCTS A.4.2, then follow each directive with probability `p_follow`."""
        world = self.world
        inherited = sorted(parent.concepts)
        kept = _thin(inherited, world.p_keep, rng)
        for _ in range(rng.poisson(world.new_concepts)):
            local = rng.random() < world.p_local
            kept.append(
                self._walk(inherited, rng) if local else _pick(range(1, len(self.paths)), rng)
            )
        if second_parent is not None and world.p_cross:
            kept += _thin(sorted(second_parent.concepts - parent.concepts), world.p_cross, rng)
        concepts = self._close(kept)
        for directive in directives:
            if rng.random() < world.p_follow:
                node = self.nodes[directive.concept]
                if directive.action == "try":
                    concepts |= self.lineages[node]
                else:
                    concepts = frozenset(c for c in concepts if node not in self.lineages[c])
        return SimulatedProgram(concepts, parent.craft + rng.normal(0, world.drift))

    def worth(self, program: SimulatedProgram) -> float:
        """Return the program's fitness without noise."""
        active = program.concepts
        together = sum(value for (a, b), value in self.pairs.items() if a in active and b in active)
        return float(self.utilities[sorted(active)].sum() + together + program.craft)

    def score(self, program: SimulatedProgram, rng: np.random.Generator) -> float | None:
        """Return the program's noisy fitness (CCTS Eq. 28), or None if it fails."""
        if rng.random() >= 0.5 ** len(program.concepts & self.fragile):
            return None
        wild = bool(program.concepts) and rng.random() < self.world.p_outlier
        return self.worth(program) + rng.normal(0, self.world.noise) + wild * _OUTLIER

    def extract(self, program: SimulatedProgram, rng: np.random.Generator) -> list[str]:
        """Return the concepts reported to the learner, which adds the ancestors (CCTS Eq. 30)."""
        seen = _thin(sorted(program.concepts), self.world.p_extract, rng)
        return [self.paths[node] for node in seen]

    def log_odds(
        self, rng: np.random.Generator, good_fraction: float, samples: int = 2000
    ) -> np.ndarray:
        """Estimate each node's log odds (CCTS Eq. 35) from a chain of unselected mutations."""
        active = np.zeros((samples, len(self.paths)), bool)
        scores = np.empty(samples)
        program = SimulatedProgram()
        for row in range(samples):
            program = self.mutate(SimulatedProgram(program.concepts), rng)
            active[row, [0, *program.concepts]] = True
            score = self.score(program, rng)
            scores[row] = math.nan if score is None else score
        good = contrastive.good(scores, good_fraction)
        return _log_odds(active[good], self.parents) - _log_odds(active[~good], self.parents)

    def _close(self, nodes: Iterable[int]) -> frozenset[int]:
        return frozenset().union(*[self.lineages[node] for node in nodes])

    def _walk(self, starts: Sequence[int], rng: np.random.Generator) -> int:
        node = _pick(starts or [0], rng)
        for _ in range(_pick(range(1, _LONGEST_WALK + 1), rng)):
            node = _pick(self._neighbours[node], rng)
        return node


def _branch(world: World, rng: np.random.Generator) -> list[int]:
    """Grow a tree breadth first until it is full (CCTS Eq. 25), and return each node's parent."""
    parents, depths = [0], [0]
    for node, depth in enumerate(depths):
        if depth < world.max_depth:
            children = rng.poisson(world.branching * math.exp(-world.decay * depth))
            children = min(children, world.max_concepts + 1 - len(parents))
            parents += [node] * children
            depths += [depth + 1] * children
    return parents


def _log_odds(active: np.ndarray, parents: list[int]) -> np.ndarray:
    # Half a count on each side keeps the odds finite where a concept is always or never seen.
    counts = active.sum(0)
    return np.log((counts + 0.5) / (counts[parents] - counts + 0.5))


def _thin(nodes: Sequence[int], chance: float, rng: np.random.Generator) -> list[int]:
    return [node for node in nodes if rng.random() < chance]


def _pick(options: Sequence[int], rng: np.random.Generator) -> int:
    return options[int(rng.random() * len(options))]
