"""Time and peak memory to load a table, at a tenth of a size and at that size."""

import multiprocessing
import resource
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import click
import numpy as np
import pyarrow as pa
from pyarrow import csv, parquet

from evogrove.tasks.data.loading import load_dataset


def write_table(path: Path, rows: int, columns: int) -> None:
    """One date, a tenth categories, the rest numbers with 1% missing, and a target `y`."""
    rng, kinds = np.random.default_rng(0), pa.array([f"kind {n}" for n in range(30)])
    cells = [pa.array(np.datetime64("2020-01-01") + rng.integers(1500, size=rows))]
    cells += [kinds.take(rng.integers(30, size=rows)) for _ in range(columns // 10)]
    while len(cells) < columns:
        cells.append(pa.array((100 * rng.random(rows)).round(4), mask=rng.random(rows) < 0.01))
    table = pa.table({f"c{n}": column for n, column in enumerate(cells)} | {"y": rng.random(rows)})
    (csv.write_csv if path.suffix == ".csv" else parquet.write_table)(table, path)


def measure(path: Path, rows: int) -> tuple[float, float]:
    """Seconds, imports included, and the peak resident memory in MB."""
    start = time.perf_counter()
    dataset = load_dataset(path, "y")
    seconds = time.perf_counter() - start
    assert len(dataset.target) == rows
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return seconds, peak / (1e6 if sys.platform == "darwin" else 1e3)


def in_fresh_process(function: Callable[..., Any], *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


@click.command(help=__doc__)
@click.option("--rows", default=1_000_000, show_default=True)
@click.option("--columns", default=50, show_default=True)
def main(rows: int, columns: int) -> None:
    click.echo("| File | Rows | Size, MB | Seconds | Peak memory, MB |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        for name in ("table.csv", "table.parquet"):
            for count in (rows // 10, rows):
                path = Path(folder) / name
                in_fresh_process(write_table, path, count, columns)
                seconds, peak = in_fresh_process(measure, path, count)
                size = path.stat().st_size / 1e6
                click.echo(f"| {name} | {count:,} | {size:.0f} | {seconds:.2f} | {peak:.0f} |")
                path.unlink()


if __name__ == "__main__":
    main()
