"""The readout of 64 configurations x 53 features x 10,001 rows, against the paper's batched SVD.

Both start from raw feature values with nothing cached, and end with each configuration's AUC.
"""

import time
from statistics import median

import click
import numpy as np
import paper_method
import torch

from evogrove.engine.forest.dataset.samples import Samples
from evogrove.engine.forest.dataset.splits import fold_rows
from evogrove.engine.forest.execution.cache import Cache
from evogrove.engine.forest.execution.executor import Executor
from evogrove.engine.forest.execution.terms import Plan, Planner
from evogrove.engine.forest.graph.structure import Alternative, Graph
from evogrove.engine.forest.scoring.validation import CrossValidation

CONFIGURATIONS, FEATURES = 64, 53


def measure(rows: int, shared: int, device: torch.device) -> tuple[float, float, float]:
    """Seconds for the paper's way and for ours, and the largest difference in AUC."""
    rng, own = np.random.default_rng(0), FEATURES - shared
    values = rng.standard_normal((shared + CONFIGURATIONS * own, rows), dtype=np.float32)
    y = values[:FEATURES].sum(0) + 8 * rng.standard_normal(rows) > 6
    chosen = [
        [*range(shared), *range(shared + index * own, shared + (index + 1) * own)]
        for index in range(CONFIGURATIONS)
    ]
    every = np.arange(rows)
    inputs = {f"x{index}": column for index, column in enumerate(values)}
    tensors = {name: torch.as_tensor(column, device=device) for name, column in inputs.items()}
    labels, units = torch.as_tensor(y, device=device).double(), torch.arange(rows, device=device)
    samples = Samples(tensors, labels, 2, units, None, every % 4, in_time=False)
    splits = [samples.split(str(i), i, *fold_rows(every % 3, i, False)) for i in range(3)]
    graph = Graph(tuple(Alternative(n, "output", f"lambda input: input[{n!r}]") for n in inputs))
    outputs = Planner(graph, {}, device).plan({}).outputs
    plans = [Plan({}, tuple(outputs[index] for index in indices)) for indices in chosen]
    executor = Executor(samples, Cache(2**31), 60, lambda ids: None)
    executor.values(outputs, splits[0])
    matrices = torch.as_tensor(values[chosen], device=device).mT.contiguous()

    started = time.perf_counter()
    theirs = paper_method.mean_auc(matrices, samples.y, splits).tolist()
    middle = time.perf_counter()
    ours = [trial.score for trial in CrossValidation(executor, splits, "roc_auc").trials(plans)]
    return middle - started, time.perf_counter() - middle, np.abs(np.subtract(theirs, ours)).max()


@click.command(help=__doc__)
@click.option("--rows", default=10_001, show_default=True)
@click.option("--repeats", default=3, show_default=True, help="The median of this many is shown.")
@click.option("--device", default="cpu", show_default=True)
def main(rows: int, repeats: int, device: str) -> None:
    for shared in (50, 26, 0):
        runs = [measure(rows, shared, torch.device(device)) for _ in range(repeats)]
        theirs, ours, gap = map(median, zip(*runs, strict=True))
        print(
            f"{shared} of {FEATURES} columns shared: SVD {theirs:.2f} s, evogrove {ours:.2f} s, "
            f"{theirs / ours:.1f}x; AUCs differ by at most {gap:.0e}"
        )


if __name__ == "__main__":
    main()
