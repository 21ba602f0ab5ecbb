"""A report opens with its headline: the best result against the seed's, and what it cost."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from evogrove.engine.store import RunRecord
from evogrove.engine.store.exchanges import Row
from evogrove.engine.text.wording import counted
from evogrove.report.journal import Journal, shorten

_BREAK_SECONDS = 1800  # a longer silence between two steps is not counted as searching


class Tile(NamedTuple):
    name: str
    value: str
    note: str


class Headline(NamedTuple):
    text: str
    tiles: Sequence[Tile] = ()
    notices: Sequence[str] = ()


def duration(seconds: float) -> str:
    if seconds >= 3600:
        return f"{seconds / 3600:,.1f} h"
    return f"{seconds / 60:.1f} min" if seconds >= 99.5 else f"{seconds:.2g} s"


def cost_tiles(journal: Journal, record: RunRecord, usage: list[Row]) -> Iterator[Tile]:
    """Yield tiles for the time and money spent. `usage` holds the totals of the model calls."""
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
