"""This module gathers what a run's report shows, and keeps it up to date."""

from base64 import b64encode
from datetime import UTC, datetime
from heapq import nlargest
from itertools import pairwise
from typing import Any

import anyio

from evogrove.engine.errors import UserError
from evogrove.engine.runs.forest_search import ForestSearch
from evogrove.engine.runs.program_search import ProgramSearch
from evogrove.engine.runs.run import Run
from evogrove.engine.sandbox import Sandbox
from evogrove.engine.store.exchanges import Exchanges
from evogrove.report.charts import figures, programs
from evogrove.report.charts.graph import graph_chart, in_force
from evogrove.report.charts.islands import island_charts
from evogrove.report.charts.model import model_charts, ranked_features
from evogrove.report.drawing import draw_best, has_drawing
from evogrove.report.headline import answer, score_format
from evogrove.report.journal import Journal, JournalStep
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
        self._journal = Journal(run)
        self._drawing: tuple[int | None, dict[str, str]] | None = None
        self._state: object = None
        self._report: ReportPage | None = None

    async def report(self) -> ReportPage:
        run, journal = self._run, self._journal
        await journal.catch_up()
        if (record := await run.store.run(run.id)) is None:
            raise UserError(f"Run {run.id} has been deleted.")
        usage = await Exchanges(run.store, run.id).totals()
        memoranda = {i: text for i in range(record.islands) if (text := await run.memorandum(i))}
        state = (len(journal.steps), run.guide.tree.moves, record.result, usage, memoranda)
        if self._report and state == self._state:
            return self._report

        ready = run.started and bool(journal.steps)
        opening = answer(journal, record, usage)
        values = await self._own_values() if ready else {"charts": {}}
        shown = {name: chart for name, chart in values.pop("charts").items() if chart}
        data, left_out = await anyio.to_thread.run_sync(pack, journal, journal.milestones(), shown)
        body = render_body(
            **values,
            run=run,
            ready=ready,
            answer=opening,
            charts=shown,
            score=score_format(record),
            started=f"{datetime.fromtimestamp(record.created, UTC):%Y-%m-%d %H:%M} UTC",
            milestones=self._milestones(),
            concepts=outline(run.guide, _CONCEPTS),
            memoranda=memoranda,
            left_out=left_out,
        )
        self._state, self._report = state, ReportPage(record.task, body, data)
        return self._report

    async def _own_values(self) -> dict[str, Any]:
        """What the template of this kind of run needs."""
        search, record = self._run.search, self._run.record
        if isinstance(search, ForestSearch):
            values = await self._forest(search)
        else:
            assert isinstance(search, ProgramSearch)
            values = await self._program(search)
        values["charts"]["growth"] = figures.concept_growth(self._journal)
        chosen = {name: value for name, value in record.setup.settings.items() if value is not None}
        settings = {"islands": record.islands, "seed": record.seed, **chosen}
        return values | {"settings": values.get("settings", {}) | settings}

    async def _program(self, search: ProgramSearch) -> dict[str, Any]:
        journal, task, steps = self._journal, search.task, self._journal.steps
        return {
            "drawing": await self._best_drawing() if has_drawing(self._run) else None,
            "charts": {
                "progress": figures.progress(journal, task.best_known),
                "lineage": programs.lineage(journal),
                "failures": programs.failures(steps),
                "time": figures.time_per_step(steps[1:]) if steps[1:] else None,
            },
            "failures": programs.common_failures(steps),
            "description": task.description,
            "settings": {**task.parameters, "timeout": task.timeout},
        }

    async def _forest(self, search: ForestSearch) -> dict[str, Any]:
        state, about = await search.best_state(), search.about
        schema, course = about.data_schema, island_charts(self._journal)
        inputs = [summary.name for summary in about.inputs]
        goal = f"Predict {schema.target} from: {', '.join(inputs)}."
        return {
            "charts": {
                "progress": figures.progress(self._journal),
                "graph": graph_chart(state, set(inputs)),
                **model_charts(state, schema),
                **course,
            },
            "course": list(course),
            "graph": state.graph,
            "chosen": in_force(state),
            "features": ranked_features(state),
            "classes": schema.classes,
            "description": "\n\n".join([goal, *about.notes]),
        }

    async def _best_drawing(self) -> dict[str, str]:
        if not self._drawing or self._drawing[0] != self._run.best:
            best, drawing = self._run.best, {"problem": ""}
            try:
                light, dark = await draw_best(self._run, self._sandbox, ("light", "dark"))
                drawing |= {"light": b64encode(light).decode(), "dark": b64encode(dark).decode()}
            except UserError as error:
                drawing["problem"] = str(error)
            self._drawing = best, drawing
        return self._drawing[1]

    def _milestones(self) -> list[tuple[JournalStep, float | None]]:
        """Return the latest and the largest improvements, each with its change, latest first."""
        records = self._journal.milestones()
        gains = [(b, (b.score or 0.0) - (a.score or 0.0)) for a, b in pairwise(records)]
        largest = nlargest(_MILESTONES, gains[:-_MILESTONES], key=lambda gain: abs(gain[1]))
        rows = [*((step, None) for step in records[:1]), *largest, *gains[-_MILESTONES:]]
        return sorted(rows, key=lambda row: -row[0].index)
