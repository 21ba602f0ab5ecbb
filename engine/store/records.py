"""The values that the store holds. In all of them a higher score is better."""

from typing import Any, Literal, NamedTuple

from pydantic import BaseModel, ConfigDict, Field

from evogrove.engine.directive import Directive

# A step is a program or a mutation; a job is long work that may itself submit steps.
Role = Literal["seed", "step", "job", "finish"]
Status = Literal["scored", "accepted", "salvaged", "rejected", "failed", "done"]


class StoredValue(BaseModel):
    model_config = ConfigDict(frozen=True, ser_json_inf_nan="constants")


class Setup(StoredValue):
    """What a kind of search decides when it creates a run."""

    settings: dict[str, Any]  # with every default, so that a later version's defaults change no run
    metric: str = "score"
    minimise: bool = False
    holdout: str = ""  # equal for runs that share a holdout
    seed_key: str | None = None  # a step with this key repeats the seed
    detail: dict[str, Any] = {}


class RunRecord(StoredValue):
    id: str
    kind: str
    task: str
    islands: int
    seed: int
    setup: Setup
    created: float
    steps: int = 0
    best_score: float | None = None
    closed: bool = False
    result: dict[str, Any] | None = None

    def shown(self, score: float | None) -> float | None:
        """Convert a score, or a difference of scores, to the task's own sign."""
        return 0.0 - score if score is not None and self.setup.minimise else score

    def overview(self) -> dict[str, Any]:
        """Return the facts that a list of runs shows about this one."""
        return {
            "run_id": self.id,
            "kind": self.kind,
            "task": self.task,
            "steps": self.steps,
            "best_score": self.shown(self.best_score),
            "finished": self.result is not None,
        }


class Draw(StoredValue):
    """The parent and directives that one `parent_id` names. Parents are submission numbers."""

    island: int
    parent: int
    second_parent: int | None = None
    directives: tuple[Directive, ...] = ()


class Move(StoredValue):
    source: str
    destination: str


class Proposal(StoredValue):
    """A piece of work that has been submitted.

    Proposals in one `lane` of a run are evaluated one at a time, in order, across servers.
    One whose `key` an earlier one has is a repeat, and is not evaluated. A job holds its key only
    while it is pending, and so does work whose outcome has an `error` or `releases_key`.
    """

    role: Role = "step"
    text: str = ""
    island: int = 0
    draw: Draw | None = None
    concepts: tuple[str, ...] = ()
    matched: dict[str, str] = {}  # a concept's name as given -> the existing one it was taken for
    summary: str = ""
    detail: dict[str, Any] = {}
    lane: str | None = None
    key: str | None = None


class StoredOutcome(StoredValue):
    """What came of a proposal. A run's best is the top score among those that are `kept`."""

    status: Status
    score: float | None = None
    kept: bool = False
    source: str = ""
    detail: dict[str, Any] = {}
    error: str = ""  # why the search gave no outcome of its own; `detail` is then empty
    # The outcome may be the machine's doing, as a timeout or a lost worker may. Its proposal's key
    # is then released, so that the same work is evaluated anew if it is sent again.
    releases_key: bool = False
    # New estimates of noisy scores, by submission number. These submissions now count as kept.
    revised: dict[int, float] = {}

    # These are written with the outcome, but are not read back with it: see `Store.state`.
    state: bytes | None = Field(default=None, exclude=True)
    drop_states: tuple[int, ...] = Field(default=(), exclude=True)


class Submission(StoredValue):
    number: int
    proposal: Proposal
    outcome: StoredOutcome | None  # None while it is pending
    created: float
    settled: float | None

    @property
    def source(self) -> str:
        """The source that the search made of the proposal, or else its text as it was sent."""
        return (self.outcome.source if self.outcome else "") or self.proposal.text


class Settled(Submission):
    outcome: StoredOutcome
    settled: float


class Pending(NamedTuple):
    run: str
    number: int
    role: Role
    lane: str | None
    owner: str | None
    crashes: int


Event = Settled | Draw | Move
