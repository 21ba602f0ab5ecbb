"""What an agent reads of a forest run."""

import toon_format

from evogrove.engine.forest.dataset.layouts import layout_of
from evogrove.engine.forest.graph.annotation import annotate
from evogrove.engine.runs.details import ForestResult, ForestStep, JobOutcome
from evogrove.engine.runs.forest_search import ForestSearch
from evogrove.engine.runs.run import Run
from evogrove.engine.store import Draw, Settled
from evogrove.server import results
from evogrove.server.budget import MAX_TOKENS, tokens
from evogrove.server.text import Rendered, render, render_sections
from evogrove.server.views import forest_tables
from evogrove.server.views.interface import Reply, parent_facts

TREE_ROWS = 12
_LEAST_ROOM = 2_000  # tokens of the graph that nothing crowds out


class ForestView:
    submit_tool = "submit_yaml_mutation"

    def language(self, run: Run[ForestSearch]) -> str:
        return "yaml"

    def pictured(self, run: Run[ForestSearch]) -> str:
        return "the best graph's outputs, by their share of the prediction"

    async def brief(self, run: Run[ForestSearch], confined: bool) -> Rendered:
        search = run.search
        about = search.about.model_copy(
            update={"notes": (*search.start_notes, *search.about.notes)}
        )
        return render_sections(
            "forest_brief",
            run=run,
            search=search,
            about=about,
            layout=layout_of(about.data_schema),
            schema=about.data_schema,
            columns={column.name: column for column in about.data_schema.columns},
            opened=await run.store.times_opened(about.holdout_key),
        )

    async def parent(
        self, run: Run[ForestSearch], parent_id: str, draw: Draw
    ) -> Reply[results.Parent]:
        search, shown = run.search, run.record.shown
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
        text, sections = render_sections("forest_parent", **values, graph=graph, left_out=left_out)
        return Reply(text, facts, sections)

    async def outcome(self, run: Run[ForestSearch], submission: Settled) -> Rendered:
        if submission.proposal.role == "job":
            job, gains = JobOutcome.of(submission.outcome), run.search.job_gains[submission.number]
            return render_sections("forest_job", run=run, detail=job, gains=gains)
        step = ForestStep.of(submission.outcome)
        return render_sections("forest_outcome", run=run, submission=submission, detail=step)

    async def report(self, run: Run[ForestSearch], island: int) -> Reply[results.Report]:
        state, _ = await run.search.state(island)
        context = {"run_id": run.id, "island": island, "metric": run.record.setup.metric}
        report = forest_tables.report(state, run.record.shown, context)
        text, sections = render_sections(
            "forest_report",
            run=run,
            island=island,
            report=report,
            classes=bool(run.search.about.data_schema.classes),
            toon=toon_format.encode(report),
        )
        return Reply(text, results.Report(report=report), sections)

    async def result(self, run: Run[ForestSearch], submission: Settled) -> str:
        detail = ForestResult.of(submission.outcome)
        return render("forest_result", run=run, search=run.search, detail=detail)
