"""These values describe an island between steps, and the result of a step."""

from collections import Counter
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any, Literal, TypeVar

from pydantic import TypeAdapter

from evogrove.engine.errors import UserError
from evogrove.engine.forest.graph.configurations import Configuration
from evogrove.engine.forest.graph.structure import Fate, Graph

T = TypeVar("T")
_adapter = cache(TypeAdapter[Any])


@dataclass(frozen=True)
class Trained:
    """These are a global's float32 values, with one copy for each fold along the first axis."""

    shape: tuple[int, ...]
    data: bytes


@dataclass(frozen=True)
class TrackRecord:
    """These are the scores of the configurations that used an alternative (EvoForest section 3)."""

    born: int
    trials: int = 0
    mean: float = 0.0
    best: float = 0.0
    idle: int = 0
    """This counts the graph changes in a row after which an output contributed nothing."""


@dataclass(frozen=True)
class FeatureRow:
    """This describes one output of the best configuration. `step.diagnostics` defines it."""

    id: str
    depth: int
    width: int
    importance: float
    shap: float
    standalone: float
    sign: int
    max_corr: float
    max_corr_with: str
    high_corrs: int
    residual_corr: float
    residual_corr_sq: float
    rank_corr: float
    effect_size: float
    stability: float
    nonfinite: int
    uses: tuple[str, ...]  # These are the ids of the alternatives that it depends on.


@dataclass(frozen=True)
class Diagnostics:
    """These are the diagnostics of the best configuration's readout (EvoForest App. G)."""

    fold_scores: tuple[float, ...] = ()
    alphas: tuple[float, ...] = ()
    features: tuple[FeatureRow, ...] = ()
    correlated: tuple[str, ...] = ()
    """These are the ids of the most important outputs, in the order of `correlations`."""
    correlations: tuple[tuple[float, ...], ...] = ()
    untested: tuple[str, ...] = ()
    """These outputs, such as a rare holiday, did not vary in some fold. They are never idle."""
    truth: tuple[float, ...] = ()
    """This is the target, or the class index, for a sample of the search's rows."""
    predicted: tuple[float, ...] = ()
    """Each is out of fold: a number, the second of two classes' margin, or else a class index."""


@dataclass(frozen=True)
class IslandState:
    """This is all that a worker needs, besides the data, to take the island's next step."""

    graph: Graph = field(default_factory=Graph)
    population: tuple[Configuration, ...] = ()
    """These configurations were evaluated last. The current one is first, then the best others."""
    trained: dict[str, Trained] = field(default_factory=dict)
    score: float = 0.0  # The score is cross-validated, and higher is better.
    steps: int = 0
    misses: int = 0  # This counts the mutations rejected since the last gain.
    counters: dict[str, int] = field(default_factory=dict)
    records: dict[str, TrackRecord] = field(default_factory=dict)
    diagnostics: Diagnostics = field(default_factory=Diagnostics)
    island: int = 0
    islands: int = 1
    finishing_seconds: float = 0.0  # The final fit of this graph should take about this long.
    seconds_allowed: float | None = None  # The next step is abandoned once it has taken this long.

    def adopting(self, migrant: "IslandState") -> "IslandState":
        """Return this island with the migrant's graph and trained globals (EvoForest section 3)."""
        counters = dict(sorted((Counter(self.counters) | Counter(migrant.counters)).items()))
        shift = self.steps - migrant.steps
        records = {id: replace(r, born=r.born + shift) for id, r in migrant.records.items()}
        moved = replace(migrant, island=self.island, islands=self.islands, steps=self.steps)
        return replace(moved, counters=counters, records=records)


@dataclass(frozen=True)
class Verdict:
    """A verdict is the outcome of one mutation."""

    status: Literal["accepted", "salvaged", "rejected", "failed"]
    score: float | None
    """This is the score of the graph that was kept, or else of the best tried. Higher is better."""
    fates: tuple[Fate, ...]
    reason: str = ""
    evidence: float | None = None
    """This is the evidence for the gain, in nats. It had to exceed `bar`."""
    bar: float | None = None
    configurations: int = 0
    notes: tuple[str, ...] = ()
    interrupted: bool = False  # Time ran out or a worker was lost, so another try may differ.

    @property
    def kept(self) -> bool:
        return self.status in ("accepted", "salvaged")

    def check_seed(self) -> None:
        """Raise a UserError unless the seed graph, whose verdict this is, was kept."""
        if not self.kept:
            causes = [f"{fate.id} {fate.reason}." for fate in self.fates[:3]]
            raise UserError(" ".join(["The seed graph failed.", self.reason, *causes]))

    def credit(self, before: float) -> float | None:
        """Return what the mutation earns its concepts. A gain that was not kept earns nothing."""
        if self.score is None:
            return None
        return self.score - before if self.kept else min(self.score - before, 0.0)


@dataclass(frozen=True)
class HoldoutScore:
    """This is a score (higher is better) with its 95% interval, or None for a constant target."""

    score: float | None = None
    low: float | None = None
    high: float | None = None
    notes: tuple[str, ...] = ()
    baseline: float | None = None  # This is the score of the best constant of the training rows.
    confirmed: bool = False  # The model beats that constant beyond noise.
    random_split: float | None = None  # The graph scores this if a stricter split is ignored.


def to_plain(value: Any) -> Any:
    """Convert one of the forest's dataclasses to plain data that another process can receive."""
    return _adapter(value.__class__).dump_python(value)


def from_plain(kind: type[T], data: Any) -> T:
    """Rebuild a dataclass from the result of `to_plain`, and check the type of every field."""
    return _adapter(kind).validate_python(data)  # type: ignore[arg-type]
