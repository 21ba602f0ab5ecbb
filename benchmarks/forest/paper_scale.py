"""A cold evaluation and later steps at the paper's final size, against the paper's method.

That method evaluates the whole graph at every step. It is timed last, so that the memory figures
are the engine's own.
"""

import resource
import tempfile
import time
from itertools import islice
from pathlib import Path
from statistics import median

import click
import paper_graph
import paper_method
import psutil

from evogrove.engine.forest.dataset.splits import split_rows
from evogrove.engine.forest.dataset.storage import write_split_data
from evogrove.engine.forest.graph.island_state import IslandState, from_plain, to_plain
from evogrove.engine.forest.graph.mutation import Mutation
from evogrove.engine.forest.service import ForestService
from evogrove.engine.forest.settings import ForestSettings
from evogrove.tasks.data.builtin.structural_break import ROWS, structural_break


def load(rows: int, device: str) -> ForestService:
    service, data = ForestService(), structural_break(rows)
    with tempfile.TemporaryDirectory() as scratch:
        write_split_data(data, None, split_rows(data, 0, sealed=False), Path(scratch, "data"))
        del data
        service.load(f"{scratch}/data", ForestSettings().model_dump(), 0, device)
    return service


def step(service: ForestService, state: IslandState, change: Mutation) -> tuple[IslandState, float]:
    started = time.perf_counter()
    after, verdict = service.step(to_plain(state), to_plain(change), {})
    if verdict["status"] == "failed":
        raise click.ClickException(f"A mutation failed: {verdict}")
    return from_plain(IslandState, after), time.perf_counter() - started


def papers_way(service: ForestService, state: IslandState) -> tuple[float, float]:
    """Seconds, and the score of the configuration in force."""
    samples, started = service.validation.samples, time.perf_counter()
    matrices = paper_method.features(state.graph, state.population[:64], samples.inputs)
    scores = paper_method.mean_auc(matrices, samples.y, service.validation.splits).tolist()
    return time.perf_counter() - started, scores[0]


@click.command(help=__doc__)
@click.option("--rows", default=ROWS, show_default=True)
@click.option("--steps", default=24, show_default=True)
@click.option("--device", default="cpu", show_default=True)
def main(rows: int, steps: int, device: str) -> None:
    service = load(rows, device)
    step(load(60, device), IslandState(), paper_graph.graph())  # Loads the libraries' kernels.
    first, cold = step(service, IslandState(), paper_graph.graph())
    graph, state = first.graph, first
    print(
        f"{len(graph.nodes)} nodes, {len(graph.alternatives)} alternatives, "
        f"{len(graph.outputs)} outputs, {len(first.population)} configurations, {rows:,} rows"
    )
    seconds: dict[str, list[float]] = {"leaf": [], "deep": []}
    memory = []
    for kind, mutation in islice(paper_graph.mutations(0), steps):
        state, taken = step(service, state, mutation)
        seconds[kind].append(taken)
        memory.append(psutil.Process().memory_info().rss / 2**30)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    sixths = (max(memory[i * steps // 6 : (i + 1) * steps // 6 + 1]) for i in range(6))
    print(f"peak memory {peak:.2f} GB; by sixth of the run", *(f"{gb:.2f}" for gb in sixths))

    cached = service.executor.cache.size / 2**30
    print(f"at the end: {len(state.graph.alternatives)} alternatives, {cached:.2f} GB cached")

    service.executor.cache.clear()
    (baseline, score), (again, _) = papers_way(service, first), papers_way(service, first)
    baseline = min(baseline, again)
    print(f"the paper's method  {baseline:6.2f} s  AUC {score:.4f}")
    print(f"cold evaluation     {cold:6.2f} s  AUC {first.score:.4f}  {baseline / cold:.1f}x")
    for kind, taken in {**seconds, "any": [*seconds["leaf"], *seconds["deep"]]}.items():
        print(f"median step, {kind:6} {median(taken):6.2f} s  {baseline / median(taken):.1f}x")


if __name__ == "__main__":
    main()
