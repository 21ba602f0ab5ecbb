"""What a loop stores of its calls to models, and reads back."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from evogrove.server.results import Result

MAX_TEXT = 1_000_000  # characters of one prompt or reply
MAX_TOKENS = 10**9  # of one exchange
SUMMARY = "summary"  # the role, and the parent_id, of the task summary, which is no step

# A step `led` if it was a new best of the run, and `gained` if it beat its parent. A `level` one
# was judged and was no better. A `repeat` and an `unusable` step gave the server nothing new.
EndingName = Literal["led", "gained", "level", "failed", "repeat", "unusable"]


class _Entry(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    parent_id: str = Field(min_length=1, max_length=40)


class Exchange(_Entry):
    """One call to a model. The calls of one step share its `parent_id`."""

    role: str = Field(max_length=40)
    island: int = Field(default=0, ge=0)
    model: str = Field(max_length=400)
    system: str = Field(default="", max_length=MAX_TEXT)
    prompt: str = Field(max_length=MAX_TEXT)
    reply: str = Field(max_length=MAX_TEXT)
    problem: str = Field(default="", max_length=2_000)  # why the reply is not whole
    input_tokens: int = Field(default=0, ge=0, le=MAX_TOKENS)
    output_tokens: int = Field(default=0, ge=0, le=MAX_TOKENS)
    cost: float | None = Field(default=None, ge=0, le=1e9)  # US dollars
    seconds: float = Field(default=0, ge=0)


class Ending(_Entry):
    ending: EndingName
    score: float | None = None


class Entries(BaseModel):
    """What record_exchanges takes."""

    model_config = ConfigDict(extra="forbid")

    exchanges: list[Exchange] = []
    endings: list[Ending] = []


class Total(Result):
    """The steps of one model on one island that ended in one way, or are still open."""

    island: int
    model: str
    ending: EndingName | None
    steps: int
    input_tokens: int
    output_tokens: int
    cost: float
    priced: bool  # whether `cost` counts every exchange
    lowest: float | None
    highest: float | None


class Ledger(Result):
    """What get_exchanges gives: one step's exchanges, or the run's totals and its open steps."""

    exchanges: list[Exchange] = Field(default_factory=list)
    totals: list[Total] = Field(default_factory=list)
    open_steps: list[str] = Field(default_factory=list)
