"""The forest search: islands that each mutate a graph, with the best one migrating."""

import hashlib
import math
import time
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import anyio
import msgpack
import numpy as np

from evogrove.engine.concepts import SelectionSettings
from evogrove.engine.concepts.islands import migrate, to_weakest
from evogrove.engine.errors import UserError
from evogrove.engine.forest.dataset.schema import Dataset
from evogrove.engine.forest.dataset.storage import (
    DataSummary,
    copy_run_data,
    searched_rows,
    write_run_data,
)
from evogrove.engine.forest.export import result
from evogrove.engine.forest.export.model_files import FittedGraph
from evogrove.engine.forest.graph.annotation import annotate
from evogrove.engine.forest.graph.island_state import IslandState, Verdict, from_plain, to_plain
from evogrove.engine.forest.graph.mutation import parse_mutation
from evogrove.engine.forest.proposer.choice import Suggestion
from evogrove.engine.forest.proposer.loop import ProposerLoop, SearchLimits
from evogrove.engine.forest.proposer.seeds import seed_mutation
from evogrove.engine.forest.settings import MINIMISED_METRICS, SAME_SCORE, ForestSettings
from evogrove.engine.forest.warm_start import graph_as_seed, graph_in_force, start_notes
from evogrove.engine.machines import IslandWorkers, Machines
from evogrove.engine.runs.details import (
    ForestOrigin,
    ForestProposal,
    ForestResult,
    ForestSetup,
    ForestStep,
    JobLimits,
    JobOutcome,
    TopFeature,
)
from evogrove.engine.runs.forest_history import HistoryLine, IslandHistory
from evogrove.engine.runs.run import SEED, Run
from evogrove.engine.runs.search import Compute, Search
from evogrove.engine.store import Draw, Proposal, Settled, Setup, StoredOutcome, Submission
from evogrove.engine.text.options import check_options, pick_settings

_DATA = "data"
_INHERITED = "start.msgpack"


def _setup(about: DataSummary, settings: dict[str, Any], detail: ForestSetup) -> Setup:
    return Setup(
        settings=settings,
        metric=about.metric,
        minimise=about.metric in MINIMISED_METRICS,
        holdout=about.holdout_key,
        detail=detail.stored(),
    )


def job_proposal(limits: JobLimits) -> Proposal:
    """Return the job behind auto_search."""
    if not (limits.steps or limits.minutes or limits.finish_within):
        raise UserError("steps and minutes are both 0, so the search would never end. Set one.")
    key = " ".join(["auto", *map(str, dict(limits).values())])
    return Proposal(role="job", detail=limits.stored(), lane="auto_search", key=key)


class ForestSearch(Search):
    """A step's `detail` is a ForestStep, and its `state` is the IslandState that it left."""

    guide_has_scores = False
    interim_caveat = ", fitted without the holdout, which only finishing the run scores"

    def __init__(self, run: Run) -> None:
        super().__init__(run)
        self.settings = run.settings(ForestSettings)
        self.setup = ForestSetup.of(run.record.setup)
        self.islands: list[IslandHistory] = []
        self.start_notes: list[str] = []
        self.job_statuses: dict[int, Counter[str]] = defaultdict(Counter)
        self.job_gains: dict[int, list[HistoryLine]] = defaultdict(list)
        self._workers: IslandWorkers | None = None
        self._states: dict[int, IslandState] = {}

    @staticmethod
    def create(
        dataset: Dataset,
        settings: dict[str, Any],
        seed: int,
        folder: Path,
        request: ForestSetup,
        earlier: "ForestSearch | None" = None,
    ) -> Setup:
        """Split `dataset` and copy it into a new run's `folder`.

        Its holdout avoids the rows that were searched by the `earlier` run that it starts from.
        """
        metric = pick_settings(ForestSettings, settings).metric
        ancestors = searched_rows(earlier.run.folder / _DATA) if earlier else []
        about = write_run_data(dataset, metric, seed, folder / _DATA, ancestors)
        return _setup(about, settings, request)

    async def create_sequel(self, options: dict[str, Any], folder: Path) -> Setup:
        """Set up a run that has this one's rows and folds, and starts from its best graph."""
        settings = check_options(options, [SelectionSettings, ForestSettings])
        metric = pick_settings(ForestSettings, settings).metric
        about = await anyio.to_thread.run_sync(
            copy_run_data, self.run.folder / _DATA, metric, folder / _DATA
        )
        if about.metric == self.about.metric:
            # The folds are the same, so its score and its trained globals still hold.
            state = replace(await self.best_state(), island=0, islands=1)
            await anyio.Path(folder / _INHERITED).write_bytes(msgpack.packb(to_plain(state)))
        return await self.as_start_of(_setup(about, settings, self.setup))

    async def as_start_of(self, setup: Setup) -> Setup:
        """Return another run's `setup`, changed so that it starts from this run's best graph."""
        inherited = self.setup.start is not None and self.setup.start.other_rows
        origin = ForestOrigin(
            run_id=self.run.id,
            source=graph_in_force(await self.best_state(), self.run.record.shown),
            other_rows=inherited,
        )
        detail = setup.detail | ForestSetup(start=origin).stored()
        return setup.model_copy(update={"detail": detail})

    @property
    def seed_score(self) -> float:
        return self.run.seed_score or 0.0

    @cached_property
    def about(self) -> DataSummary:
        return DataSummary.read(self.run.folder / _DATA)

    async def state(self, island: int) -> tuple[IslandState, int]:
        """Return the state that the island's next mutation will meet, and its graph's version."""
        while True:
            history = self.islands[island]
            version, arrival = history.version, history.arrival
            state = await self.stored_state(history.head)
            migrant = state if arrival is None else await self.stored_state(arrival)
            if state and migrant:
                state = replace(state, island=island, islands=len(self.islands))
                return state if arrival is None else state.adopting(migrant), version
            await self._follow_log()

    async def best_state(self) -> IslandState:
        while not (state := await self.stored_state(self.run.best or SEED)):
            await self._follow_log()
        return state

    async def _follow_log(self) -> None:
        """Catch up after finding a state missing, since a later step must have replaced it."""
        steps = self.run.steps
        await self.run.catch_up()
        if self.run.steps == steps:
            raise UserError(f"Run {self.run.id} is damaged: the store lacks one of its graphs.")

    async def stored_state(self, number: int) -> IslandState | None:
        if number not in self._states:
            blob = await self.run.store.state(self.run.id, number)
            if blob is None:
                return None
            self._states = {n: s for n, s in self._states.items() if n in self._needed()}
            self._states[number] = from_plain(IslandState, msgpack.unpackb(blob))
        return self._states[number]

    def _needed(self, without: int | None = None) -> set[int | None]:
        """Return the states that may still be read, once island `without` has moved on."""
        others = [history for index, history in enumerate(self.islands) if index != without]
        return {self.run.best, *(w.head for w in others), *(w.arrival for w in self.islands)}

    async def propose(
        self, mutation: str, island: int, parent_id: str, concepts: Sequence[str], summary: str
    ) -> Proposal:
        """Check the form of an agent's mutation. A drawn `parent_id` decides the island."""
        await self.run.check_started()
        self.run.check_island(island)
        draw = await self.run.find_draw(parent_id) if parent_id.strip() else None
        if draw and parent_id.strip().lower().startswith("p"):
            if island not in (0, draw.island):
                raise UserError(
                    f"parent_id {parent_id.strip()} was drawn on island {draw.island}, not on "
                    f"island {island}. Leave `island` out, or call get_parent for that island."
                )
            island = draw.island
        return self.proposal(mutation, island, draw, concepts, summary)

    def proposal(
        self,
        text: str,
        island: int,
        draw: Draw | None,
        concepts: Sequence[str],
        summary: str,
        job: int | None = None,
        seconds: float | None = None,
    ) -> Proposal:
        mutation = parse_mutation(text)
        digest = hashlib.sha256(repr(mutation).encode()).hexdigest()[:32]
        history = self.islands[island]
        # Sent again after it changed the graph itself, a mutation is still the same submission.
        key = history.last_change[1] if history.last_change[0] == digest else None
        named = self.run.guide.resolve(concepts)
        added = sum(map(len, mutation.add.values()))
        return Proposal(
            text=text,
            island=island,
            draw=draw,
            concepts=named.paths,
            matched=named.matched,
            summary=summary.strip() or f"{added} added, {len(mutation.remove)} removed",
            detail=ForestProposal(digest=digest, job=job, seconds=seconds).stored(),
            lane=f"island {island}",
            key=key or f"{island} {history.version} {digest}",
        )

    async def evaluate(self, submission: Submission, compute: Compute) -> StoredOutcome:
        proposal = submission.proposal
        if proposal.role == "job":
            return await self._auto_search(submission, compute)
        started = time.monotonic()
        if proposal.role == "seed":
            before, version = IslandState(), SEED
            after, verdict = await self._seeded(compute)
        else:
            before, version = await self.state(proposal.island)
            before = replace(before, seconds_allowed=ForestProposal.of(proposal).seconds)
            mutation = parse_mutation(proposal.text)
            after, verdict = await self._workers_on(compute.machines).step(before, mutation)
        heads = [self.islands[proposal.island].head] if self.islands else []
        superseded = {*heads, *list(self.run.bests)[-64:]} - self._needed(without=proposal.island)
        step = ForestStep(
            verdict=verdict,
            before=before.score,
            met=version,
            nodes=len(after.graph.nodes),
            alternatives=len(after.graph.alternatives),
            outputs=len(after.graph.outputs),
            seconds=time.monotonic() - started,
        )
        return StoredOutcome(
            status=verdict.status,
            score=verdict.score,
            kept=verdict.kept,
            source=annotate(after, self.run.record.shown) if verdict.kept else "",
            detail=step.stored(),
            releases_key=verdict.interrupted and not verdict.kept,
            state=msgpack.packb(to_plain(after)),
            drop_states=tuple(superseded),
        )

    async def _auto_search(self, job: Submission, compute: Compute) -> StoredOutcome:
        """Run the built-in proposer on every island.

        After a crash, the job goes on with the steps that are left, and its time starts again.
        """
        run, limits = self.run, JobLimits.of(job.proposal)
        statuses, gains = self.job_statuses[job.number], self.job_gains[job.number]
        given = SearchLimits(**{name: value or math.inf for name, value in limits})
        left = replace(given, steps=given.steps - statuses.total())
        loop = ProposerLoop(self.about, run.guide, run.record.seed, left)

        async def submit(
            island: int, idea: Suggestion, version: int, seconds: float | None
        ) -> bool:
            draw = Draw(island=island, parent=version)
            proposal = self.proposal(
                idea.mutation, island, draw, [idea.concept], idea.summary, job.number, seconds
            )
            number, repeat = await compute.submit(run, proposal)
            if not repeat and (error := (await run.settled(number)).outcome.error):
                raise UserError(error)
            return not repeat

        async with anyio.create_task_group() as tasks:
            for island in range(run.record.islands):
                tasks.start_soon(loop.work, partial(self.state, island), partial(submit, island))
        return StoredOutcome(
            status="accepted" if gains else "rejected",
            score=run.best_score,
            detail=JobOutcome(statuses=statuses, stopped=loop.stopped).stored(),
        )

    async def _seeded(self, compute: Compute) -> tuple[IslandState, Verdict]:
        """Evaluate the seed graph, unless an earlier run on the same folds has done so."""
        if await (inherited := anyio.Path(self.run.folder / _INHERITED)).exists():
            state = from_plain(IslandState, msgpack.unpackb(await inherited.read_bytes()))
            return state, Verdict("accepted", state.score, ())
        if self.setup.start:
            mutation = graph_as_seed(self.setup.start.source)
        else:
            mutation = seed_mutation(self.about, self.settings.seed_graph == "linear")
        state, verdict = await self._workers_on(compute.machines).step(IslandState(), mutation)
        verdict.check_seed()
        return state, verdict

    def absorb(self, submission: Settled) -> None:
        number, proposal, outcome = submission.number, submission.proposal, submission.outcome
        if proposal.role == "seed":
            if start := self.setup.start:
                verdict = ForestStep.of(outcome).verdict
                self.start_notes = start_notes(start.run_id, start.other_rows, verdict)
            self.islands = [
                IslandHistory(SEED, SEED, self.seed_score) for _ in range(self.run.record.islands)
            ]
            return
        history = self.islands[proposal.island]
        step = None if outcome.error else ForestStep.of(outcome)
        gain = outcome.score - step.before if step and outcome.score is not None else None
        entry = HistoryLine(number, outcome.status, outcome.score, gain, proposal.summary[:200])
        history.note(entry, step.verdict if step else None)
        if (job := ForestProposal.of(proposal).job) is not None:
            self.job_statuses[job][outcome.status] += 1
            self.job_gains[job] += [entry] if outcome.kept else []
        if step:
            self.run.guide.observe_change(proposal.concepts, step.verdict.credit(step.before))
            history.advance(submission, step)
            if self.run.best == number and self.settings.migration:
                migrate(self.islands, proposal.island, to_weakest)

    def beats(self, score: float, best: float) -> bool:
        """Let a tie lead, since a graph kept at an equal score fits better or is smaller."""
        return score >= best - SAME_SCORE

    def draw(self, rng: np.random.Generator, island: int) -> Draw:
        directives = self.run.guide.direct(rng)
        return Draw(island=island, parent=self.islands[island].version, directives=directives)

    async def finish(self, compute: Compute) -> StoredOutcome:
        state = await self.best_state()
        holdout, fitted = await self._workers_on(compute.machines).conclude(state)
        opened = await self.run.store.times_opened(self.about.holdout_key)
        found = self._findings(state, fitted, [*holdout.notes, *result.reuse_notes(opened)])
        interval, headline = result.describe_holdout(found, holdout)
        folder = self.run.folder / "result"
        detail = ForestResult(
            holdout_score=found.shown(holdout.score),
            holdout_interval=interval,
            holdout_opened_before=opened,
            baseline_score=found.shown(holdout.baseline),
            confirmed=holdout.confirmed,
            split=self.about.split,
            headline=headline,
            notes=found.notes,
            top_features=[TopFeature(importance=i, source=s) for i, s in found.top_features()],
            files=await anyio.to_thread.run_sync(result.write_final, found, headline, folder),
        )
        return StoredOutcome(status="done", score=self.run.best_score, detail=detail.stored())

    async def write_interim(self, machines: Machines, folder: Path) -> list[str]:
        """Write the best graph so far, fitted to the search's rows. The holdout stays sealed."""
        state = await self.best_state()
        sealed, fitted = await self._workers_on(machines).conclude(state, with_holdout=False)
        found = self._findings(state, fitted, sealed.notes)
        return await anyio.to_thread.run_sync(result.write_interim, found, folder)

    def _findings(
        self, state: IslandState, fitted: FittedGraph, notes: Sequence[str]
    ) -> result.Findings:
        run, notes = self.run, [*self.start_notes, *notes, *self.about.notes]
        # Describe what is exported, which lacks any output that failed on the new rows.
        lost = {output.id for output in state.graph.outputs} - {a.id for a in fitted.outputs}
        features = tuple(row for row in state.diagnostics.features if row.id not in lost)
        diagnostics = replace(state.diagnostics, features=features)
        state = replace(state, graph=state.graph.without(lost), diagnostics=diagnostics)
        return result.Findings(
            run.id, run.steps, run.record.shown, self.about, self.seed_score, state, fitted, notes
        )

    async def rest(self) -> None:
        self._states.clear()
        if self._workers:
            await self._workers.close()

    def _workers_on(self, machines: Machines) -> IslandWorkers:
        if self._workers is None:
            record, data = self.run.record, self.run.folder / _DATA
            self._workers = machines.islands(data, self.settings, record.seed, record.islands)
        return self._workers
