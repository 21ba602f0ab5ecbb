"""This module packs the data that the page's scripts read, within a limit on its size."""

import gzip
import json
from base64 import b64encode
from collections.abc import Callable
from heapq import nlargest
from typing import Any

from evogrove.engine.runs.run import SEED
from evogrove.report.charts.figures import Chart
from evogrove.report.headline import duration
from evogrove.report.journal import Journal, JournalStep

MOST_BYTES = 6_500_000  # compressed; base64 adds a third
_LEAST_SOURCE_BYTES = 1_000_000
_LEADERS = 100
_STEP_FIELDS = ("number", "index", "parent", "island", "status", "summary")


def pack(
    journal: Journal, show: Callable[[float], str], charts: dict[str, Chart]
) -> tuple[str, int]:
    """Return the data as gzipped JSON in base64, and how many submissions' code did not fit."""
    milestones = journal.milestones()
    data = {
        "best": milestones[-1].number if milestones else SEED,
        "charts": {name: vars(chart) for name, chart in charts.items()},
        "steps": [
            {
                **{name: getattr(step, name) for name in _STEP_FIELDS},
                "score": "" if step.score is None else show(step.score),
                "seconds": duration(step.seconds),
            }
            for step in journal.steps
        ],
    }
    room = max(MOST_BYTES - len(_zipped(data)), _LEAST_SOURCE_BYTES)
    sources = journal.sources.pack(_most_wanted(journal, milestones[::-1]), room)
    packed = b64encode(_zipped(data | {"sources": sources})).decode()
    return packed, len(journal.steps) - len(sources)


def _zipped(data: dict[str, Any]) -> bytes:
    text = json.dumps(data, allow_nan=False, separators=(",", ":"))
    return gzip.compress(text.encode(), 6, mtime=0)


def _most_wanted(journal: Journal, latest_bests: list[JournalStep]) -> list[int]:
    """Return the submissions whose code to keep first, if not all of it fits."""
    sign = -1 if journal.run.record.setup.minimise else 1
    path = [step for best in latest_bests[:1] for step in journal.ancestry(best)]
    scored = (step for step in journal.steps if step.score is not None)
    leaders = nlargest(_LEADERS, scored, key=lambda step: sign * (step.score or 0.0))
    wanted = [*path[:2], *journal.steps[:1], *latest_bests[:_LEADERS], *leaders, *path[::-1]]
    return [step.number for step in wanted]
