"""Each kind of run has a view here, which holds all that its report does differently."""

from abc import ABC, abstractmethod
from base64 import b64encode
from collections import Counter
from typing import Any, Generic, TypeVar

from evogrove.engine.errors import UserError
from evogrove.engine.forest.graph.island_state import IslandState
from evogrove.engine.forest.settings import FOLDS
from evogrove.engine.runs.details import (
    ForestResult,
    ForestStep,
    ProgramResult,
    ProgramSetup,
    ProgramStep,
)
from evogrove.engine.runs.forest_search import ForestSearch
from evogrove.engine.runs.program_final import SHARED_PROCESS
from evogrove.engine.runs.program_search import ProgramSearch
from evogrove.engine.runs.run import Run, submission_id
from evogrove.engine.runs.search import Search
from evogrove.engine.sandbox import Sandbox
from evogrove.engine.store import RunRecord, Settled
from evogrove.report.charts import figures, programs
from evogrove.report.charts.graph import graph_chart, in_force
from evogrove.report.charts.islands import island_charts
from evogrove.report.charts.model import model_charts, ranked_features
from evogrove.report.drawing import draw_best, has_drawing
from evogrove.report.headline import Headline, Tile
from evogrove.report.journal import Journal, Shape, StepFacts

SearchT = TypeVar("SearchT", bound=Search)


class RunReport(ABC, Generic[SearchT]):
    def __init__(self, run: Run[SearchT]) -> None:
        self.run = run
        self.journal = Journal(run, self.read_step)

    @abstractmethod
    def read_step(self, submission: Settled) -> StepFacts:
        """Read the detail of the seed or a step. The journal does this once for each."""

    @abstractmethod
    def show(self, score: float) -> str:
        """Format a score. A construction's is exact to many digits, and a model's is not."""

    @abstractmethod
    def headline(self, record: RunRecord) -> Headline:
        """Compare the best result with the seed's. `record` is the run's latest record."""

    @abstractmethod
    async def values(self, sandbox: Sandbox) -> dict[str, Any]:
        """Return the values for the template of this kind of run."""

    async def best_graph(self) -> IslandState | None:
        """Return the state of the best graph, if this kind of run has graphs."""
        return None


class ProgramReport(RunReport[ProgramSearch]):
    _drawing: tuple[int | None, dict[str, str]] | None = None  # the last one, by submission

    def read_step(self, submission: Settled) -> StepFacts:
        step, draw = ProgramStep.of(submission.outcome), submission.proposal.draw
        notes = {name: getattr(step, name) for name in ("line", "feedback", "metrics", "output")}
        parent = draw.parent if draw else None
        return StepFacts(step.cause, step.seconds, notes, step.failure, parent)

    def show(self, score: float) -> str:
        return f"{score:.5g}" if self.run.search.referee.noisy else f"{score:.8g}"

    def headline(self, record: RunRecord) -> Headline:
        show, seed = self.show, self.journal.steps[0]
        notices = [SHARED_PROCESS] if ProgramSetup.of(record.setup).shared_process else []
        first, top = record.shown(self.run.seed_score), record.shown(self.run.best_score)
        start = "failed" if first is None else show(first)
        tiles = [Tile("Seed", start, "the initial program")]
        best = next(reversed(self.journal.milestones()), seed)
        if top is None:
            return Headline("No program has been scored.", tiles, notices)
        found = f"{submission_id(best.number)}, at step {best.index:,}"
        result = ProgramResult.of_run(record) or ProgramResult()
        search = self.run.search
        retested = bool(search.referee.noisy or search.task.declared.test_instances)
        retested |= bool(result.headline) and result.holdout_score != top
        tiles.insert(0, Tile("Search's own score" if retested else "Best score", show(top), found))
        if result.headline:
            text, notices = result.headline, result.notes
        elif best is seed:
            text = f"No program has beaten the initial one, which scores {start}."
        else:
            before = "failed" if first is None else f"scored {start}"
            text = f"The best program scores {show(top)}, where the initial one {before}."
            text += " That gain has had no final test." * retested
        if retested and result.holdout_score is not None:
            top, baseline = result.holdout_score, result.baseline_score
            interval = "95% interval {} to {}".format(*map(show, result.holdout_interval))
            verdict = "the gain is confirmed" if result.confirmed else "no gain is confirmed"
            tiles[1] = Tile("Seed", "failed" if baseline is None else show(baseline), verdict)
            tiles.insert(0, Tile("Final test", show(top), interval))
        if (known := search.best_known) is not None:
            lead = (known - top) if record.setup.minimise else (top - known)
            side = "ahead of" if lead > 0 else "behind"
            level = show(known) == show(top)
            standing = "level with it" if level else f"{abs(lead):.2g} {side} it"
            tiles.append(Tile("Best known", show(known), f"this run is {standing}"))
        return Headline(text, tiles, notices)

    async def values(self, sandbox: Sandbox) -> dict[str, Any]:
        task, steps = self.run.search.task, self.journal.steps
        return {
            "drawing": await self._best_drawing(sandbox) if has_drawing(self.run) else None,
            "charts": {
                "progress": figures.progress(self.journal),
                "lineage": programs.lineage(self.journal),
                "failures": programs.failures(steps),
                "time": figures.time_per_step(steps[1:]) if steps[1:] else None,
            },
            "failures": programs.common_failures(steps),
            "description": task.description,
            "settings": {**task.parameters, "timeout": task.timeout},
        }

    async def _best_drawing(self, sandbox: Sandbox) -> dict[str, str]:
        if not self._drawing or self._drawing[0] != self.run.best:
            best, drawing = self.run.best, {"problem": ""}
            try:
                light, dark = await draw_best(self.run, sandbox, ("light", "dark"))
                drawing |= {"light": b64encode(light).decode(), "dark": b64encode(dark).decode()}
            except UserError as error:
                drawing["problem"] = str(error)
            self._drawing = best, drawing
        return self._drawing[1]


class ForestReport(RunReport[ForestSearch]):
    def read_step(self, submission: Settled) -> StepFacts:
        outcome = submission.outcome
        if outcome.error:
            return StepFacts("", 0.0, {})
        step = ForestStep.of(outcome)
        verdict = step.verdict
        fates = Counter(fate.outcome for fate in verdict.fates if outcome.kept)
        shape = Shape(
            score=self.journal.shown(outcome.score if outcome.kept else step.before),
            nodes=step.nodes,
            alternatives=step.alternatives,
            outputs=step.outputs,
            added=fates["kept"] + fates["reserve"],
            removed=fates["removed"] + fates["pruned"],
            configurations=verdict.configurations,
        )
        notes = {"fates": [[fate.id, fate.outcome, fate.reason] for fate in verdict.fates]}
        return StepFacts(verdict.reason, step.seconds, notes, shape=shape)

    def show(self, score: float) -> str:
        return f"{score:,.0f}" if 1e3 <= abs(score) < 1e12 else f"{score:#.4g}"

    def headline(self, record: RunRecord) -> Headline:
        journal, about, metric = self.journal, self.run.search.about, record.setup.metric
        best, seed = (self.show(s.score or 0) for s in (journal.milestones()[-1], journal.steps[0]))
        own = (
            f"The search's own cross-validated {metric} is {best}, against the seed graph's {seed}."
        )
        tiles = [
            Tile(f"Search's own {metric}", best, f"{FOLDS}-fold, on {about.sampled_rows:,} rows"),
            Tile("Seed graph", seed, "on the same folds"),
        ]
        if not (result := ForestResult.of_run(record)):
            note = f"{about.holdout_rows:,} rows, scored when the run is finished"
            return Headline(own, [*tiles, Tile("Holdout", "sealed", note)])
        if result.holdout_score is not None:
            interval = "95% interval {} to {}".format(*map(self.show, result.holdout_interval))
            tiles.insert(0, Tile(f"Holdout {metric}", self.show(result.holdout_score), interval))
        return Headline(f"{result.headline} {own}", tiles, result.notes)

    async def values(self, sandbox: Sandbox) -> dict[str, Any]:
        state, about = await self.best_graph(), self.run.search.about
        schema, course = about.data_schema, island_charts(self.journal)
        inputs = [summary.name for summary in about.inputs]
        goal = f"Predict {schema.target} from: {', '.join(inputs)}."
        return {
            "charts": {
                "progress": figures.progress(self.journal),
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

    async def best_graph(self) -> IslandState:
        return await self.run.search.best_state()


_VIEWS: dict[str, type[RunReport]] = {"program": ProgramReport, "forest": ForestReport}


def view_of(run: Run) -> RunReport:
    return _VIEWS[run.record.kind](run)
