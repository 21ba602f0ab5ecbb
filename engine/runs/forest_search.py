"""The forest search: islands that each mutate a graph, with the best one migrating."""

import hashlib
import time
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import anyio
import msgpack
import numpy as np

from evogrove.engine.concepts import SelectionSettings
from evogrove.engine.errors import UserError
from evogrove.engine.forest.dataset.schema import Dataset
from evogrove.engine.forest.dataset.storage import DataSummary, copy_run_data, write_run_data
from evogrove.engine.forest.export.result import Findings, write_interim, write_result
from evogrove.engine.forest.graph.annotation import annotate
from evogrove.engine.forest.graph.island_state import IslandState, Verdict, from_plain, to_plain
from evogrove.engine.forest.graph.mutation import parse_mutation
from evogrove.engine.forest.proposer.seeds import seed_mutation
from evogrove.engine.forest.settings import MINIMISED_METRICS, ForestSettings
from evogrove.engine.forest.warm_start import graph_as_seed, graph_in_force, start_notes
from evogrove.engine.machines import IslandWorkers, Machines
from evogrove.engine.runs.auto_search import auto_search
from evogrove.engine.runs.forest_history import HistoryLine, IslandHistory
from evogrove.engine.runs.run import SEED, Run
from evogrove.engine.runs.search import Compute, Search
from evogrove.engine.store import Draw, Proposal, Settled, Setup, StoredOutcome, Submission
from evogrove.engine.text.options import check_options, pick_settings

_DATA = "data"
_INHERITED = "start.msgpack"


def _setup(about: DataSummary, settings: dict[str, Any], detail: dict[str, Any]) -> Setup:
    return Setup(
        settings=settings,
        metric=about.metric,
        minimise=about.metric in MINIMISED_METRICS,
        holdout=about.holdout_key,
        detail=detail,
    )


def check_seed(verdict: Verdict) -> None:
    if not verdict.kept:
        causes = [f"{fate.id} {fate.reason}." for fate in verdict.fates[:3]]
        raise UserError(" ".join(["The seed graph failed.", verdict.reason, *causes]))


def credit(verdict: Verdict, before: float) -> float | None:
    """What a mutation earns its concepts: nothing for a gain that did not pass as real."""
    if verdict.score is None:
        return None
    return verdict.score - before if verdict.kept else min(verdict.score - before, 0.0)


class ForestSearch(Search):
    """A step's `detail` holds its Verdict, and its `state` the island's IslandState after it."""

    guide_has_scores = False
    interim_caveat = ", fitted without the holdout, which only finishing the run scores"

    def __init__(self, run: Run) -> None:
        super().__init__(run)
        self.settings = run.settings(ForestSettings)
        self.islands: list[IslandHistory] = []
        self.seed_score = 0.0
        self.start_notes: list[str] = []
        self.job_statuses: dict[int, Counter[str]] = defaultdict(Counter)
        self.job_gains: dict[int, list[HistoryLine]] = defaultdict(list)
        self._workers: IslandWorkers | None = None
        self._states: dict[int, IslandState] = {}

    @staticmethod
    def create(dataset: Dataset, settings: dict[str, Any], seed: int, folder: Path) -> Setup:
        """Split `dataset` and copy it into a new run's `folder`."""
        metric = pick_settings(ForestSettings, settings).metric
        about = write_run_data(dataset, metric, seed, folder / _DATA)
        return _setup(about, settings, {})

    async def create_sequel(self, options: dict[str, Any], folder: Path) -> Setup:
        """A new run on this one's rows and folds, that starts from its best graph."""
        settings = check_options(options, [SelectionSettings, ForestSettings])
        metric = pick_settings(ForestSettings, settings).metric
        about = await anyio.to_thread.run_sync(
            copy_run_data, self.run.folder / _DATA, metric, folder / _DATA
        )
        if about.metric == self.about.metric:
            # The folds are the same, so its score and its trained globals still hold.
            state = replace(await self.best_state(), island=0, islands=1)
            await anyio.Path(folder / _INHERITED).write_bytes(msgpack.packb(to_plain(state)))
        earlier = self.run.record.setup.detail
        start = await self.as_start(about.holdout_key)
        return _setup(about, settings, earlier | {"start": start})

    async def as_start(self, holdout: str) -> dict[str, Any]:
        """The best graph, for the `Setup.detail["start"]` of a run whose holdout has this key."""
        inherited = self.run.record.setup.detail.get("start", {})
        return {
            "run_id": self.run.id,
            "source": graph_in_force(await self.best_state(), self.run.record.shown),
            "other_rows": holdout != self.about.holdout_key or inherited.get("other_rows", False),
        }

    @cached_property
    def about(self) -> DataSummary:
        return DataSummary.read(self.run.folder / _DATA)

    async def state(self, island: int) -> tuple[IslandState, int]:
        """What the island's next mutation will meet, and the submission that made its graph."""
        while True:
            where = self.islands[island]
            version, arrival = where.version, where.arrival
            state = await self.stored_state(where.head)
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
        """A state is missing: a later step must have replaced it."""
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
        """The states that may still be read, once island `without` has moved on."""
        others = [where for index, where in enumerate(self.islands) if index != without]
        return {self.run.best, *(w.head for w in others), *(w.arrival for w in self.islands)}

    async def propose(
        self, mutation: str, island: int, parent_id: str, concepts: Sequence[str], summary: str
    ) -> Proposal:
        """Check the form of what an agent sent. A `parent_id` brings its own island."""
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
    ) -> Proposal:
        mutation = parse_mutation(text)
        digest = hashlib.sha256(repr(mutation).encode()).hexdigest()[:32]
        where = self.islands[island]
        # Sent again after it changed the graph itself, a mutation is still the same submission.
        key = where.last_change[1] if where.last_change[0] == digest else None
        named = self.run.guide.resolve(concepts)
        added = sum(map(len, mutation.add.values()))
        return Proposal(
            text=text,
            island=island,
            draw=draw,
            concepts=named.paths,
            matched=named.matched,
            summary=summary.strip() or f"{added} added, {len(mutation.remove)} removed",
            detail={"digest": digest, "job": job},
            lane=f"island {island}",
            key=key or f"{island} {where.version} {digest}",
        )

    async def evaluate(self, submission: Submission, compute: Compute) -> StoredOutcome:
        proposal = submission.proposal
        if proposal.role == "job":
            return await auto_search(self, submission, compute)
        started = time.monotonic()
        if proposal.role == "seed":
            before, version = IslandState(), SEED
            after, verdict = await self._seeded(compute)
        else:
            before, version = await self.state(proposal.island)
            mutation = parse_mutation(proposal.text)
            after, verdict = await self._workers_on(compute.machines).step(before, mutation)
        old = (
            (self.islands[proposal.island].head, *list(self.run.bests)[-64:])
            if self.islands
            else ()
        )
        return StoredOutcome(
            status=verdict.status,
            score=verdict.score,
            kept=verdict.kept,
            source=annotate(after, self.run.record.shown) if verdict.kept else "",
            detail={
                "verdict": to_plain(verdict),
                "before": before.score,
                "met": version,
                "nodes": len(after.graph.nodes),
                "alternatives": len(after.graph.alternatives),
                "outputs": len(after.graph.outputs),
                "seconds": time.monotonic() - started,
            },
            state=msgpack.packb(to_plain(after)),
            drop_states=tuple(set(old) - self._needed(without=proposal.island)),
        )

    async def _seeded(self, compute: Compute) -> tuple[IslandState, Verdict]:
        if await (inherited := anyio.Path(self.run.folder / _INHERITED)).exists():
            state = from_plain(IslandState, msgpack.unpackb(await inherited.read_bytes()))
            return state, Verdict("accepted", state.score, ())
        if start := self.run.record.setup.detail.get("start"):
            mutation = graph_as_seed(start["source"])
        else:
            mutation = seed_mutation(self.about, self.settings.seed_graph == "linear")
        state, verdict = await self._workers_on(compute.machines).step(IslandState(), mutation)
        check_seed(verdict)
        return state, verdict

    def absorb(self, submission: Settled) -> None:
        number, proposal, outcome = submission.number, submission.proposal, submission.outcome
        if proposal.role == "seed":
            assert outcome.score is not None
            self.seed_score = outcome.score
            if start := self.run.record.setup.detail.get("start"):
                self.start_notes = start_notes(
                    start, from_plain(Verdict, outcome.detail["verdict"])
                )
            self.islands = [
                IslandHistory(SEED, SEED, outcome.score) for _ in range(self.run.record.islands)
            ]
            return
        where = self.islands[proposal.island]
        verdict = None if outcome.error else from_plain(Verdict, outcome.detail["verdict"])
        gain = None if outcome.score is None else outcome.score - outcome.detail["before"]
        entry = HistoryLine(number, outcome.status, outcome.score, gain, proposal.summary[:200])
        where.note(entry, verdict)
        if (job := proposal.detail["job"]) is not None:
            self.job_statuses[job][outcome.status] += 1
            self.job_gains[job] += [entry] if outcome.kept else []
        if verdict is None:
            return
        self.run.guide.observe_change(proposal.concepts, credit(verdict, outcome.detail["before"]))
        where.head = number
        where.score = outcome.detail["before"]
        if outcome.detail["met"] != where.changed:
            where.changed, where.last_change = outcome.detail["met"], ("", None)
        if outcome.kept and outcome.score is not None:
            where.score, where.changed = outcome.score, number
            where.last_change = (proposal.detail["digest"], proposal.key)
        if where.arrival == outcome.detail["met"] or where.arrival_score <= where.score:
            where.arrival = None
        if self.run.best == number and self.settings.migration and len(self.islands) > 1:
            weakest = min((w for w in self.islands if w is not where), key=lambda w: w.standing)
            weakest.arrival, weakest.arrival_score = number, where.score
            weakest.last_change = ("", None)

    def beats(self, score: float, best: float) -> bool:
        """A graph that was kept at an equal score fits better, or is smaller."""
        return score >= best

    def draw(self, rng: np.random.Generator, island: int) -> Draw:
        directives = self.run.guide.direct(rng)
        return Draw(island=island, parent=self.islands[island].version, directives=directives)

    async def finish(self, compute: Compute) -> StoredOutcome:
        state = await self.best_state()
        holdout, fitted = await self._workers_on(compute.machines).conclude(state)
        earlier = await self.run.store.times_opened(self.about.holdout_key)
        found = Findings(self.about, self.seed_score, state, fitted, tuple(self.start_notes))
        detail = await anyio.to_thread.run_sync(write_result, self.run, found, holdout, earlier)
        return StoredOutcome(status="done", score=self.run.best_score, detail=detail)

    async def write_interim(self, machines: Machines, folder: Path) -> list[str]:
        return await self.write_best(machines, folder)

    async def write_best(self, machines: Machines, folder: Path) -> list[str]:
        """Write the best graph so far, fitted to the search's rows. The holdout stays sealed."""
        state = await self.best_state()
        sealed, fitted = await self._workers_on(machines).conclude(state, with_holdout=False)
        notes = (*self.start_notes, *sealed.notes)
        found = Findings(self.about, self.seed_score, state, fitted, notes)
        return await anyio.to_thread.run_sync(write_interim, self.run, found, folder)

    async def rest(self) -> None:
        self._states.clear()
        if self._workers:
            await self._workers.close()

    def _workers_on(self, machines: Machines) -> IslandWorkers:
        if self._workers is None:
            record, data = self.run.record, self.run.folder / _DATA
            self._workers = machines.islands(data, self.settings, record.seed, record.islands)
        return self._workers
