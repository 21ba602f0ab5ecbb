"""A report opens with its headline: the best result against the seed's, and what it cost."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import pairwise

from evogrove.engine.forest.settings import FOLDS
from evogrove.engine.runs.forest_search import ForestSearch
from evogrove.engine.runs.program_search import ProgramSearch
from evogrove.engine.runs.run import submission_id
from evogrove.engine.store import RunRecord
from evogrove.engine.store.exchanges import Row
from evogrove.engine.text.wording import counted
from evogrove.report.journal import Journal, shorten

_BREAK_SECONDS = 1800  # a longer silence between two steps is not counted as searching
_SHARED_PROCESS = (
    "This task's evaluator loads each program itself, so the two were not kept apart and a "
    "program could have faked its score. Read the best program before you trust it."
)


@dataclass(frozen=True)
class Tile:
    name: str
    value: str
    note: str


@dataclass(frozen=True)
class Headline:
    stage: str
    headline: str
    tiles: list[Tile] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)


def score_format(record: RunRecord) -> Callable[[float], str]:
    """A construction's score is exact to many digits, and a model's is not."""
    return lambda score: f"{score:.8g}" if record.kind == "program" else _four_digits(score)


def _four_digits(score: float) -> str:
    return f"{score:,.0f}" if 1e3 <= abs(score) < 1e12 else f"{score:#.4g}"


def duration(seconds: float) -> str:
    if seconds >= 3600:
        return f"{seconds / 3600:,.1f} h"
    return f"{seconds / 60:.1f} min" if seconds >= 99.5 else f"{seconds:.2g} s"


def answer(journal: Journal, record: RunRecord, usage: list[Row]) -> Headline:
    """`record` is the run's as it is now, and `usage` the totals of its calls to models."""
    search = journal.run.search
    if not journal.steps:
        return Headline("starting", "The seed is being evaluated.")
    if not journal.run.started:
        return Headline("failed", f"The run could not start. {journal.steps[0].cause}")
    if isinstance(search, ForestSearch):
        headline, tiles, notices = _forest(journal, record, search)
    else:
        assert isinstance(search, ProgramSearch)
        headline, tiles = _program(journal, record, search.task.best_known)
        notices = [_SHARED_PROCESS] if record.setup.detail.get("shared_process") else []
    stage = "open" if record.result is None else "finished"
    return Headline(stage, headline, [*tiles, *_costs(journal, record, usage)], notices)


def _program(journal: Journal, record: RunRecord, known: float | None) -> tuple[str, list[Tile]]:
    show, seed = score_format(record), journal.steps[0]
    start = "failed" if seed.score is None else show(seed.score)
    tiles = [Tile("Seed", start, "the initial program")]
    best = next(reversed(journal.milestones()), seed)
    if best.score is None:
        return "No program has been scored.", tiles
    found = f"{submission_id(best.number)}, at step {best.index:,}"
    tiles.insert(0, Tile("Best score", show(best.score), found))
    if best is seed:
        headline = f"No program has beaten the initial one, which scores {start}."
    else:
        before = "failed" if seed.score is None else f"scored {start}"
        headline = f"The best program scores {show(best.score)}, where the initial one {before}."
    if known is not None:
        lead = (known - best.score) if record.setup.minimise else (best.score - known)
        side = "ahead of" if lead > 0 else "behind"
        level = show(known) == show(best.score)
        standing = "level with it" if level else f"{abs(lead):.2g} {side} it"
        tiles.append(Tile("Best known", show(known), f"this run is {standing}"))
    return headline, tiles


def _forest(
    journal: Journal, record: RunRecord, search: ForestSearch
) -> tuple[str, list[Tile], list[str]]:
    show, metric, result = score_format(record), record.setup.metric, record.result
    best, seed = (show(s.score or 0.0) for s in (journal.milestones()[-1], journal.steps[0]))
    own = f"The search's own cross-validated {metric} is {best}, against the seed graph's {seed}."
    rows = f"{search.about.holdout_rows:,} rows"
    tiles = [
        Tile(f"Search's own {metric}", best, f"{FOLDS}-fold, on {search.about.rows:,} rows"),
        Tile("Seed graph", seed, "on the same folds"),
    ]
    if result is None:
        sealed = Tile("Holdout", "sealed", f"{rows}, scored when the run is finished")
        return own, [*tiles, sealed], []
    if result["holdout_score"] is not None:
        interval = "95% interval {} to {}".format(*map(show, result["holdout_interval"]))
        tiles.insert(0, Tile(f"Holdout {metric}", show(result["holdout_score"]), interval))
    return f"{result['headline']} {own}", tiles, result["notes"]


def _costs(journal: Journal, record: RunRecord, usage: list[Row]) -> Iterator[Tile]:
    steps = journal.steps
    waits = pairwise([record.created, *(step.settled for step in steps)])
    spent = sum(
        end - start if end - start < _BREAK_SECONDS + step.seconds else step.seconds
        for step, (start, end) in zip(steps, waits, strict=True)
    )
    evaluating = duration(sum(step.seconds for step in steps))
    note = f"{counted(len(steps) - 1, 'step')}; {evaluating} of evaluation"
    yield Tile("Time", duration(max(spent, 0)), note)
    if usage:
        read, written, cost = (
            sum(row[name] for row in usage) for name in ("input_tokens", "output_tokens", "cost")
        )
        models = shorten(", ".join(sorted({row["model"] for row in usage})), 60)
        price = f"${cost:,.2f}" if cost >= 0.1 else f"${cost:.4f}"
        if not all(row["priced"] for row in usage):
            price = f"over {price}" if cost else "unpriced"
        yield Tile("Model cost", price, f"{models}: {read:,} tokens in, {written:,} out")
