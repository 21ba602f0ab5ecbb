"""The facts that each tool gives to scripts, in its result's `_meta["evogrove"]`.

Scores here have the task's own sign.
"""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from evogrove.engine.directive import Directive as Directive

META_KEY = "evogrove"
SECTIONS_KEY = "evogrove_sections"


class Result(BaseModel):
    model_config = ConfigDict(frozen=True)


class TextSections(Result):
    """The sections of a result's text that a loop handles on their own, word for word.

    A brief, a parent, and a forest's outcome or report have them under `_meta[SECTIONS_KEY]`.
    """

    title: str = ""  # a brief's first line, which names the run
    notes: str = ""  # the lines of a brief that say what the data's reader decided
    tool_guide: str = ""  # the end of a brief, which says how to use the tools
    next_step: str = ""  # the last line of another result, which says what tool to call next
    memorandum: str = ""  # the section before that line in a forest's parent
    source_is_cut: bool = False  # the text lacks part of the parent program


class TaskEntry(Result):
    name: str
    kind: str
    description: str


class RunEntry(Result):
    run_id: str
    kind: str
    task: str
    steps: int
    best_score: float | None
    finished: bool


class Listing(Result):
    """What list_tasks gives."""

    tasks: list[TaskEntry]
    runs: list[RunEntry]
    files: list[str]


class CreatedTask(Result):
    """What create_task gives. `score` is None if the initial program had not ended in time."""

    task: str
    score: float | None


class Outcome(Result):
    """What a submission or auto_search gives. get_submission adds `source`."""

    role: Literal["seed", "step", "job", "finish"]
    run_id: str
    submission_id: str
    status: Literal["pending", "scored", "accepted", "salvaged", "rejected", "failed", "done"]
    score: float | None
    best_score: float | None
    steps: int
    repeat: bool  # this was sent before, as `submission_id`, and was not evaluated again
    concepts: list[str]
    matched: dict[str, str]  # a concept's name as given -> the existing one it was taken for
    error: str  # why it could not be judged at all
    detail: dict[str, Any]  # depends on the kind of run: see engine/runs/details.py
    source: str | None = None


class Brief(Outcome):
    """What start_run and get_brief give: the run, and the outcome of its seed."""

    kind: str
    metric: str
    minimise: bool
    islands: int
    finished: bool


class Finished(Outcome):
    """What finish_run gives."""

    holdout_score: float | None
    holdout_interval: list[float] = Field(
        default_factory=list,
        description="The 95% interval of the holdout score.",
    )
    baseline_score: float | None = Field(
        default=None,
        description="The same final test of the initial program, or of a constant prediction.",
    )
    confirmed: bool | None = Field(
        default=None, description="Whether the result beats that baseline beyond noise."
    )
    notes: list[str] = Field(
        default_factory=list, description="All that the user must know about this result."
    )
    split: str | None = Field(
        default=None,
        description="How a forest run's rows were split: `random`, `time: COLUMN`, "
        "`group: COLUMN`, or both with a comma between.",
    )
    files: list[str]


class Parent(Result):
    """What get_parent gives."""

    parent_id: str
    submission_id: str
    island: int
    score: float | None
    source: str
    directives: list[Directive]
    concepts: list[str] = []
    second_parent: str | None = None  # a submission_id, offered for crossover
    second_source: str | None = None
    memorandum: str


class Concept(Result):
    path: str
    utility: float  # higher is better, whatever the task's sign
    uncertainty: float
    count: int


class ConceptTree(Result):
    """What get_concept_tree gives. `total` counts the concepts that were left out too."""

    concepts: list[Concept]
    total: int


class Report(Result):
    """What get_toon_report gives."""

    report: dict[str, Any]


class Confirmation(Result):
    """What a tool gives if it has no facts to add to its text."""

    run_id: str
