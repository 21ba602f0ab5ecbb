"""This forest search runs in the caller's process, on one island with no store or holdout."""

import math
import tempfile
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from evogrove.engine.concepts import Guide, SelectionSettings
from evogrove.engine.errors import UserError
from evogrove.engine.forest.dataset.schema import Dataset
from evogrove.engine.forest.dataset.splits import INNER_FOLDS, Splits, split_rows
from evogrove.engine.forest.dataset.storage import write_split_data
from evogrove.engine.forest.export.final_fit import FinalFit
from evogrove.engine.forest.export.model_files import FittedGraph
from evogrove.engine.forest.graph.island_state import (
    IslandState,
    TrackRecord,
    Verdict,
    from_plain,
    to_plain,
)
from evogrove.engine.forest.graph.mutation import Mutation, apply_mutation, parse_mutation
from evogrove.engine.forest.graph.structure import Graph
from evogrove.engine.forest.proposer.choice import Suggestion
from evogrove.engine.forest.proposer.loop import ProposerLoop, SearchLimits
from evogrove.engine.forest.proposer.seeds import seed_mutation
from evogrove.engine.forest.service import ForestService
from evogrove.engine.forest.settings import FOLDS, MINIMISED_METRICS, ForestSettings
from evogrove.engine.forest.warm_start import graph_as_seed, lost_parts


class InProcessSearch:
    """Lambdas must pass the allow-list but are not sandboxed, so `graph` must be trusted.

    If the rows cannot be split into folds, the seed graph is used as it is, and `unsplit` says why.
    """

    def __init__(
        self, dataset: Dataset, settings: ForestSettings, seed: int, graph: str = ""
    ) -> None:
        self._seed, self._guide = seed, Guide(SelectionSettings())
        self.unsplit = ""
        try:
            splits = split_rows(dataset, seed, sealed=False)
        except UserError as error:
            if graph:
                raise
            rows = np.arange(len(dataset.target))
            splits = Splits(rows < 0, rows, rows % FOLDS, rows % INNER_FOLDS, ())
            self.unsplit = str(error).partition(". ")[0]
        self._service = ForestService()
        device = settings.device
        if device == "auto":
            device = "cuda" if self._service.has_gpu() else "cpu"
        with tempfile.TemporaryDirectory(prefix="evogrove-") as scratch:
            folder = Path(scratch, "data")
            self.about = write_split_data(dataset, settings.metric, splits, folder)
            self._service.load(
                str(folder), settings.model_dump(), seed, device, cores=torch.get_num_threads()
            )

        self.state, self.notes = IslandState(), list[str]()
        linear = settings.seed_graph == "linear"
        start = graph_as_seed(graph) if graph else seed_mutation(self.about, linear)
        if self.unsplit:
            seeded = apply_mutation(Graph(), start, {}, dataset.inputs).graph
            records = dict.fromkeys(seeded.by_id, TrackRecord(0))
            self.state = IslandState(seeded, ({},), score=math.nan, records=records)
        else:
            verdict = self.step(start)
            verdict.check_seed()
            self.notes = lost_parts(verdict)

    def shown(self, score: float) -> float:
        """Return `score` with the metric's own sign."""
        return -score if self.about.metric in MINIMISED_METRICS else score

    def step(self, mutation: Mutation) -> Verdict:
        with torch.enable_grad():
            state, verdict = self._service.step(to_plain(self.state), to_plain(mutation), {})
        self.state = from_plain(IslandState, state)
        return from_plain(Verdict, verdict)

    def search(self, steps: float = math.inf, minutes: float = math.inf) -> None:
        """Try the built-in proposer's mutations until a limit is reached or it has no more."""
        tried: set[str] = set()  # These were tried on the graph as it is now.

        async def view() -> tuple[IslandState, int]:
            return self.state, 0

        async def submit(suggestion: Suggestion, version: int, seconds: float | None) -> bool:
            if suggestion.mutation in tried:
                return False
            tried.add(suggestion.mutation)
            before, self.state = self.state.score, replace(self.state, seconds_allowed=seconds)
            verdict = self.step(parse_mutation(suggestion.mutation))
            self._guide.observe_change([suggestion.concept], verdict.credit(before))
            if verdict.kept:
                tried.clear()
            return True

        limits = SearchLimits(0 if self.unsplit else steps, finish_within=minutes)
        loop = ProposerLoop(self.about, self._guide, self._seed, limits)
        # Nothing here waits, so the coroutine ends in one go. It needs no event loop, which
        # could not be started in a notebook.
        with suppress(StopIteration):
            loop.work(view, submit).send(None)

    def fitted(self) -> tuple[FittedGraph, list[torch.Tensor]]:
        """Fit on all rows, and return the model and each output's (rows, k) readout features."""
        with torch.enable_grad():
            self._service.executor.begin()
            fit = FinalFit(self._service.executor, self.about.metric, self.state, self.notes)
            return fit.graph(), fit.features()
