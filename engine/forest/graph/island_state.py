"""What an island carries from step to step, and what a step reports."""

from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any, Literal, TypeVar

from pydantic import TypeAdapter

from evogrove.engine.errors import UserError
from evogrove.engine.forest.graph.configurations import Configuration
from evogrove.engine.forest.graph.structure import Fate, Graph

T = TypeVar("T")


@dataclass(frozen=True)
class Trained:
    """A global's float32 values: one copy for each fold, along the first axis."""

    shape: tuple[int, ...]
    data: bytes


@dataclass(frozen=True)
class TrackRecord:
    """An alternative's history over the configurations that used it."""

    born: int
    trials: int = 0
    mean: float = 0.0
    best: float = 0.0
    idle: int = 0
    """For an output, the changes of the graph in a row after which it contributed nothing."""


@dataclass(frozen=True)
class FeatureRow:
    """One output in the best configuration. See `diagnostics` for the definitions."""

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
    uses: tuple[str, ...]
    """The ids of the alternatives that it depends on."""


@dataclass(frozen=True)
class Diagnostics:
    """The best configuration's readout, examined."""

    fold_scores: tuple[float, ...] = ()
    alphas: tuple[float, ...] = ()
    features: tuple[FeatureRow, ...] = ()
    correlated: tuple[str, ...] = ()
    """The ids of the most important outputs, whose correlations are the rows of `correlations`."""
    correlations: tuple[tuple[float, ...], ...] = ()
    truth: tuple[float, ...] = ()
    """For a sample of the search's rows: the target, or the class's index."""
    predicted: tuple[float, ...] = ()
    """Out of fold: the number, the second class's margin, or the index of one of many classes."""


@dataclass(frozen=True)
class IslandState:
    """Everything that a worker needs, beside the data, to take the island's next step."""

    graph: Graph = field(default_factory=Graph)
    population: tuple[Configuration, ...] = ()
    """The configurations last evaluated: the one in force, then the others by merit."""
    trained: dict[str, Trained] = field(default_factory=dict)
    score: float = 0.0
    """Cross-validated; higher is better."""
    steps: int = 0
    misses: int = 0
    """Mutations rejected since the last gain."""
    counters: dict[str, int] = field(default_factory=dict)
    records: dict[str, TrackRecord] = field(default_factory=dict)
    diagnostics: Diagnostics = field(default_factory=Diagnostics)
    island: int = 0
    islands: int = 1

    def adopting(self, migrant: "IslandState") -> "IslandState":
        """This island with another's graph and trained globals."""
        counters = {
            node: max(self.counters.get(node, 0), migrant.counters.get(node, 0))
            for node in sorted({*self.counters, *migrant.counters})
        }
        shift = self.steps - migrant.steps
        records = {id: replace(r, born=r.born + shift) for id, r in migrant.records.items()}
        return replace(
            migrant,
            island=self.island,
            islands=self.islands,
            steps=self.steps,
            counters=counters,
            records=records,
        )


@dataclass(frozen=True)
class Verdict:
    """The outcome of one mutation."""

    status: Literal["accepted", "salvaged", "rejected", "failed"]
    score: float | None
    """Of what was kept, or else of the best that was tried. Higher is better."""
    fates: tuple[Fate, ...]
    reason: str = ""
    evidence: float | None = None
    """For the gain, in nats, and beside it the `bar` that it had to pass."""
    bar: float | None = None
    configurations: int = 0
    notes: tuple[str, ...] = ()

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
    """With its 95% interval; higher is better. None where the holdout has only one outcome."""

    score: float | None
    low: float | None
    high: float | None
    notes: tuple[str, ...] = ()


@cache
def _adapter(kind: type) -> TypeAdapter[Any]:
    return TypeAdapter(kind)


def to_plain(value: Any) -> Any:
    """One of the forest's frozen values as data that can cross to another process."""
    return _adapter(value.__class__).dump_python(value)


def from_plain(kind: type[T], data: Any) -> T:
    """The reverse of `to_plain`, with every field's type checked."""
    value: T = _adapter(kind).validate_python(data)  # type: ignore[arg-type]
    return value
