"""Time and peak memory to start a run on a table and take steps, at a tenth of a size and at it."""

import tempfile
import time
from contextlib import suppress
from pathlib import Path

import anyio
import click
import numpy as np
import psutil
import pyarrow as pa
from pyarrow import csv

from evogrove.client.session import connect


def write_table(path: Path, rows: int, columns: int) -> None:
    """A tenth of the columns are categories. The target has a curve, a product and a step."""
    rng, kinds = np.random.default_rng(0), max(1, columns // 10)
    names = pa.array([f"kind {code}" for code in range(13)])
    k = rng.integers(len(names), size=(kinds, rows))
    x = rng.uniform(-2, 2, (columns - kinds, rows)).round(4)
    cells = {f"k{place}": names.take(codes) for place, codes in enumerate(k)}
    cells |= {f"x{place}": values for place, values in enumerate(x)}
    cells["y"] = np.sin(2 * x[0]) + x[1] * x[2] + (x[3] > 1) + (k[0] == 3) + rng.random(rows)
    csv.write_csv(pa.table(cells), path, csv.WriteOptions(quoting_style="none"))


def server_memory() -> int:
    """Bytes held by the server and its workers. Where the system can, shared pages count once."""
    total = 0
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            try:
                total += process.memory_full_info().pss
            except (psutil.AccessDenied, AttributeError):
                total += process.memory_info().rss
    return total


async def measure(path: Path, steps: int) -> tuple[float, float, int, float, float]:
    """Seconds to start, seconds for the steps, the steps taken, the score, and peak GB."""
    peak = 0

    async def watch() -> None:
        nonlocal peak
        while True:
            peak = max(peak, server_memory())
            await anyio.sleep(0.25)

    workspace = path.with_suffix(".workspace")
    async with connect(workspace, allow=[path]) as session, anyio.create_task_group() as tasks:
        tasks.start_soon(watch)
        began = time.perf_counter()
        run = (await session.start_run(path, target="y")).facts.run_id
        started = time.perf_counter()
        facts = (await session.auto_search(run, steps=steps, minutes=0)).facts
        ended = time.perf_counter()
        tasks.cancel_scope.cancel()
    if failed := facts.detail["statuses"].get("failed"):
        click.echo(f"{failed} of the steps on {path.name} failed.", err=True)
    return started - began, ended - started, facts.steps, facts.best_score or 0, peak / 1e9


@click.command(help=__doc__)
@click.option("--rows", default=1_000_000, show_default=True)
@click.option("--columns", default=50, show_default=True, type=click.IntRange(5))
@click.option("--steps", default=10, show_default=True, type=click.IntRange(1))
def main(rows: int, columns: int, steps: int) -> None:
    click.echo("| Rows | Start, s | Search, s | Steps | R² | Peak memory, GB |")
    click.echo("|---|---|---|---|---|---|")
    totals = []
    for count in (rows // 10, rows):
        with tempfile.TemporaryDirectory() as folder:
            write_table(path := Path(folder) / f"rows-{count}.csv", count, columns)
            start, search, taken, score, peak = anyio.run(measure, path, steps)
        click.echo(
            f"| {count:,} | {start:.1f} | {search:.1f} | {taken} | {score:.3f} | {peak:.2f} |"
        )
        totals.append(start + search)
    click.echo(f"\nTen times the rows took {totals[1] / totals[0]:.1f} times as long.")


if __name__ == "__main__":
    main()
