"""This module gathers what a run's report shows, and keeps it up to date."""

from datetime import UTC, datetime
from heapq import nlargest
from itertools import pairwise
from typing import Any

import anyio

from evogrove.engine.errors import UserError
from evogrove.engine.runs.run import Run
from evogrove.engine.sandbox import Sandbox
from evogrove.engine.store import RunRecord
from evogrove.engine.store.exchanges import Exchanges, Row
from evogrove.report.charts import figures
from evogrove.report.headline import Headline, cost_tiles
from evogrove.report.journal import JournalStep
from evogrove.report.kinds import view_of
from evogrove.report.outline import outline
from evogrove.report.page import ReportPage, render_body
from evogrove.report.payload import pack

_CONCEPTS = 200
_MILESTONES = 100


class Reporter:
    """A reporter builds one run's report. Asked again, it reads only what was logged since."""

    def __init__(self, run: Run, sandbox: Sandbox) -> None:
        self._run = run
        self._sandbox = sandbox
        self._view = view_of(run)
        self._state: object = None
        self._report: ReportPage | None = None

    async def report(self) -> ReportPage:
        run, journal = self._run, self._view.journal
        await journal.catch_up()
        if (record := await run.store.run(run.id)) is None:
            raise UserError(f"Run {run.id} has been deleted.")
        usage = await Exchanges(run.store, run.id).totals()
        memoranda = {i: text for i in range(record.islands) if (text := await run.memorandum(i))}
        state = (len(journal.steps), run.guide.tree.moves, record.result, usage, memoranda)
        if self._report and state == self._state:
            return self._report

        ready = run.started and bool(journal.steps)
        stage, headline = self._headline(record, usage)
        values = await self._body_values() if ready else {"charts": {}}
        shown = {name: chart for name, chart in values.pop("charts").items() if chart}
        data, left_out = await anyio.to_thread.run_sync(pack, journal, self._view.show, shown)
        body = render_body(
            **values,
            run=run,
            ready=ready,
            stage=stage,
            headline=headline,
            charts=shown,
            score=self._view.show,
            started=f"{datetime.fromtimestamp(record.created, UTC):%Y-%m-%d %H:%M} UTC",
            milestones=self._milestones(),
            concepts=outline(run.guide, _CONCEPTS),
            memoranda=memoranda,
            left_out=left_out,
        )
        self._state, self._report = state, ReportPage(record.task, body, data)
        return self._report

    def _headline(self, record: RunRecord, usage: list[Row]) -> tuple[str, Headline]:
        """Return the run's stage, and what the report opens with."""
        journal = self._view.journal
        if not journal.steps:
            return "starting", Headline("The seed is being evaluated.")
        if not self._run.started:
            return "failed", Headline(f"The run could not start. {journal.steps[0].cause}")
        text, tiles, notices = self._view.headline(record)
        stage = "open" if record.result is None else "finished"
        return stage, Headline(text, [*tiles, *cost_tiles(journal, record, usage)], notices)

    async def _body_values(self) -> dict[str, Any]:
        values, record = await self._view.values(self._sandbox), self._run.record
        values["charts"]["growth"] = figures.concept_growth(self._view.journal)
        chosen = {name: value for name, value in record.setup.settings.items() if value is not None}
        settings = {"islands": record.islands, "seed": record.seed, **chosen}
        return values | {"settings": values.get("settings", {}) | settings}

    def _milestones(self) -> list[tuple[JournalStep, float | None]]:
        """Return the latest and the largest improvements, each with its change, latest first."""
        records = self._view.journal.milestones()
        gains = [(b, (b.score or 0.0) - (a.score or 0.0)) for a, b in pairwise(records)]
        largest = nlargest(_MILESTONES, gains[:-_MILESTONES], key=lambda gain: abs(gain[1]))
        rows = [*((step, None) for step in records[:1]), *largest, *gains[-_MILESTONES:]]
        return sorted(rows, key=lambda row: -row[0].index)
