"""What an agent reads of a forest run."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import anyio
import toon_format

from evogrove.engine.concepts import SelectionSettings
from evogrove.engine.forest.dataset.schema import Schema
from evogrove.engine.forest.graph.annotation import annotate
from evogrove.engine.forest.graph.island_state import Verdict, from_plain
from evogrove.engine.forest.settings import ForestSettings
from evogrove.engine.forest.warm_start import coded_like
from evogrove.engine.runs.forest_search import ForestSearch
from evogrove.engine.runs.run import Run
from evogrove.engine.store import Draw, Settled, Setup
from evogrove.engine.text.options import check_options, pick_settings
from evogrove.server import results
from evogrove.server.budget import MAX_TOKENS, tokens
from evogrove.server.text import render
from evogrove.server.views import forest_tables
from evogrove.server.views.interface import Reply, parent_facts
from evogrove.tasks.catalog import Located
from evogrove.tasks.data.loading import load_dataset
from evogrove.tasks.data.settings import READING_OPTIONS, DataSettings

TREE_ROWS = 12
_LEAST_ROOM = 2_000


def _search(run: Run) -> ForestSearch:
    assert isinstance(run.search, ForestSearch)
    return run.search


def _create(
    task: Located, options: dict[str, Any], seed: int, folder: Path, like: Schema | None = None
) -> Setup:
    others = [*DataSettings.model_fields, "start_from"]
    settings = check_options(options, [SelectionSettings, ForestSettings], others)
    reading = pick_settings(DataSettings, options)
    dataset = load_dataset(task.source, task.target, task.test, reading, permit=task.permit)
    setup = ForestSearch.create(
        coded_like(dataset, like) if like else dataset, settings, seed, folder
    )
    # What says how to predict, as against how one file is written.
    framing = {k: v for k, v in reading.given().items() if k not in {*READING_OPTIONS, "rows"}}
    return setup.model_copy(update={"detail": {"target": task.target, "framing": framing}})


async def create_from_graph(
    earlier: ForestSearch, task: Located, options: dict[str, Any], seed: int, folder: Path
) -> Setup:
    """With no target, a file is taken for more data of the earlier run's task."""
    if not task.target.strip() and isinstance(task.source, Path):
        asked = earlier.run.record.setup.detail
        task = replace(task, target=asked["target"])
        options = asked["framing"] | {"metric": earlier.settings.metric} | options
    like = earlier.about.data_schema
    setup = await anyio.to_thread.run_sync(_create, task, options, seed, folder, like)
    detail = setup.detail | {"start": await earlier.as_start(setup.holdout)}
    return setup.model_copy(update={"detail": detail})


class ForestView:
    language = "yaml"
    submit_tool = "submit_yaml_mutation"

    async def create(
        self, task: Located, options: dict[str, Any], seed: int, folder: Path
    ) -> Setup:
        return await anyio.to_thread.run_sync(_create, task, options, seed, folder)

    async def brief(self, run: Run, confined: bool) -> str:
        search = _search(run)
        about = search.about.model_copy(
            update={"notes": (*search.start_notes, *search.about.notes)}
        )
        return render(
            "forest_brief",
            run=run,
            search=search,
            about=about,
            schema=about.data_schema,
            columns={column.name: column for column in about.data_schema.columns},
            opened=await run.store.times_opened(about.holdout_key),
        )

    async def parent(self, run: Run, parent_id: str, draw: Draw) -> Reply[results.Parent]:
        search, shown = _search(run), run.record.shown
        state, version = await search.state(draw.island)
        facts = await parent_facts(run, parent_id, draw, state.score, annotate(state, shown))
        values = {
            "run": run,
            "facts": facts,
            "state": state,
            "version": version,
            "island": search.islands[draw.island],
            "tree": run.guide.table(TREE_ROWS),
        }
        room = MAX_TOKENS - 150 - tokens(render("forest_parent", **values, graph="", left_out=1))
        graph, left_out = forest_tables.graph_within(state, shown, max(room, _LEAST_ROOM))
        return Reply(render("forest_parent", **values, graph=graph, left_out=left_out), facts)

    async def outcome(self, run: Run, submission: Settled) -> str:
        detail = submission.outcome.detail
        if submission.proposal.role == "job":
            gains = _search(run).job_gains[submission.number]
            return render("forest_job", run=run, detail=detail, gains=gains)
        verdict = from_plain(Verdict, detail["verdict"])
        return render("forest_outcome", run=run, submission=submission, verdict=verdict)

    async def report(self, run: Run, island: int) -> Reply[results.Report]:
        state, _ = await _search(run).state(island)
        context = {"run_id": run.id, "island": island, "metric": run.record.setup.metric}
        report = forest_tables.report(state, run.record.shown, context)
        text = render(
            "forest_report",
            run=run,
            island=island,
            report=report,
            classes=bool(_search(run).about.data_schema.classes),
            toon=toon_format.encode(report),
        )
        return Reply(text, results.Report(report=report))

    async def result(self, run: Run, submission: Settled) -> str:
        detail = submission.outcome.detail
        return render("forest_result", run=run, search=_search(run), detail=detail)
