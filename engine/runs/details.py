"""Typed models of the `detail` dicts, whose contents depend on the kind of run.

The store and `_meta["evogrove"]` hold each one as plain JSON. `ForestStep.of(submission.outcome)`
reads one, and `stored()` gives the dict to write. A finished run's record keeps the detail of its
finish, which `ForestResult.of_run(record)` reads.
"""

from typing import Any, Protocol, Self

from pydantic import BaseModel, ConfigDict

from evogrove.engine.forest.graph.island_state import Verdict
from evogrove.engine.programs.evaluation.verdict import Evaluation
from evogrove.engine.programs.noise.detection import Noise
from evogrove.engine.programs.noise.estimates import Reading


class _HasDetail(Protocol):
    @property
    def detail(self) -> dict[str, Any]: ...


class _HasResult(Protocol):
    @property
    def result(self) -> dict[str, Any] | None: ...


class Detail(BaseModel):
    model_config = ConfigDict(frozen=True)

    @classmethod
    def of(cls, holder: _HasDetail) -> Self:
        """Read the `detail` of a setup, a proposal, an outcome or a tool's facts."""
        return cls.model_validate(holder.detail)

    def stored(self) -> dict[str, Any]:
        """Return the dict to store, which has only the fields that were given."""
        return self.model_dump(exclude_unset=True)


class RunResult(Detail):
    """The outcome of finishing a run of any kind. Scores have the task's own sign."""

    holdout_score: float | None = None
    holdout_interval: list[float] = []  # the ends of the 95% interval, if there is a score
    baseline_score: float | None = None  # the same test of the initial program, or of a constant
    confirmed: bool | None = None  # whether the result beats that baseline beyond noise
    notes: list[str] = []  # all that the user must know about this result
    split: str | None = None  # how a forest run's rows were split, such as `time: date`
    files: list[str] = []

    @classmethod
    def of_run(cls, record: _HasResult) -> Self | None:
        """Read the result from a run's record, or return None if the run is not finished."""
        return None if record.result is None else cls.model_validate(record.result)


class ProgramOrigin(Detail):
    """The earlier run whose best program a run started from, and that program's concepts."""

    run_id: str
    concepts: tuple[str, ...]
    # The score of the earlier run's best construction, if this run would score it the same way.
    record: float | None = None
    tested: bool = False  # an earlier final test has scored this run's test instances


class ProgramSetup(Detail):
    """What a program run's record keeps of its task."""

    language: str = "python"
    best_known: float | None = None
    shared_process: bool = False  # the evaluator loads programs into its own process
    start: ProgramOrigin | None = None


class Scoring(Detail):
    """What a run has learnt of its scores."""

    noise: Noise = "exact"
    timed: bool = False  # the scorer measures time, so programs are run one at a time
    construction: bool = False  # the score is the construction's, however lucky the program was


class ProgramStep(Evaluation, Detail):
    """The outcome of the initial program or of a submitted one, without its construction.

    An outcome that has an `error` was never evaluated, and reads as the defaults. Under noise,
    `score` is an estimate, and the metrics and the feedback are those of the first evaluation.
    """

    evaluations: int = 1  # that the step cost, of any program
    scoring: Scoring | None = None  # if this step learnt it
    readings: list[Reading] = []  # of every program in this step's race; higher is better
    rival: int | None = None  # the best program, which this one raced
    won: bool = False
    deviation: float = 0.0  # of the noise in one evaluation, as far as it is known
    inherited: bool = False  # the score and the construction are an earlier run's record


class ProgramResult(RunResult):
    """The outcome of finishing a program run. Runs finished before the final test have no more."""

    headline: str = ""
    evaluations: int = 0  # of the play-off, the checks and the final test


class ForestOrigin(Detail):
    """The earlier run whose best graph a run started from."""

    run_id: str
    source: str  # the graph, as YAML
    other_rows: bool  # the line includes a run that did not record its ancestors' rows


class ForestSetup(Detail):
    """What a forest run's record keeps of the request that started it."""

    target: str = ""
    framing: dict[str, Any] = {}  # the data options that say what to predict, not how to parse
    start: ForestOrigin | None = None


class ForestProposal(Detail):
    """What is kept beside a submitted mutation."""

    digest: str  # identifies the mutation, whatever its comments and layout
    job: int | None  # the number of the auto_search job that proposed it
    seconds: float | None = None  # the time that the job allows it


class ForestStep(Detail):
    """The outcome of the seed graph or of a mutation. An outcome with an `error` has none."""

    verdict: Verdict
    before: float  # the island's score before the step; higher is better
    met: int  # the submission that made the graph to which the mutation was applied
    nodes: int  # this count and the next two are of the graph after the step
    alternatives: int
    outputs: int
    seconds: float


class JobLimits(Detail):
    """The proposal of an auto_search job. A limit of 0 means that there is none."""

    steps: int
    minutes: float
    finish_within: float = 0
    patience: int = 0


class JobOutcome(Detail):
    """The outcome of an auto_search job. An outcome with an `error` reads as the defaults."""

    statuses: dict[str, int] = {}  # how many of its steps ended in each status
    stopped: str = ""  # why it stopped before reaching a limit, if it did


class TopFeature(Detail):
    """One of the outputs that matter most to the final model."""

    importance: float
    source: str


class ForestResult(RunResult):
    """The outcome of finishing a forest run."""

    holdout_opened_before: int  # how many earlier runs had scored the same holdout
    headline: str
    top_features: list[TopFeature]
