"""Time, peak memory and error of `evogrove run` on a large table, beside default LightGBM."""

import json
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import click
import lightgbm
import numpy as np
import psutil
import pyarrow as pa
from pyarrow import csv


def write_table(path: Path, rows: int, columns: int, seed: int) -> None:
    """A tenth of the columns are categories. The target has a curve, a product and a step."""
    rng, kinds = np.random.default_rng(seed), max(1, columns // 10)
    names = pa.array([f"kind {code}" for code in range(13)])
    k = rng.integers(len(names), size=(kinds, rows))
    x = rng.uniform(-2, 2, (columns - kinds, rows)).round(4)
    cells = {f"k{place}": names.take(codes) for place, codes in enumerate(k)}
    cells |= {f"x{place}": values for place, values in enumerate(x)}
    cells["y"] = np.sin(2 * x[0]) + x[1] * x[2] + (x[3] > 1) + (k[0] == 3) + rng.random(rows)
    csv.write_csv(pa.table(cells), path, csv.WriteOptions(quoting_style="none"))


def held_memory() -> int:
    """Return the bytes that all child processes hold. Shared pages count once, if possible."""
    total = 0
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            try:
                total += process.memory_full_info().pss
            except (psutil.AccessDenied, AttributeError):
                total += process.memory_info().rss
    return total


def evogrove(train: Path, test: Path, minutes: float) -> tuple[float, float, int, float]:
    """Return the seconds, the peak GB, the steps and the RMSE on `test`."""
    options = ["--target", "y", "--test", test, "--minutes", minutes, "--options", "metric: rmse"]
    words = ["run", train, *options, "--json", "--workspace", train.with_suffix(".workspace")]
    began, peak = time.perf_counter(), 0
    with subprocess.Popen(
        [sys.executable, "-m", "evogrove.cli.main", *map(str, words)], stdout=subprocess.PIPE
    ) as process:
        while process.poll() is None:
            peak = max(peak, held_memory())
            time.sleep(0.5)
        run = json.loads(process.communicate()[0])
    return time.perf_counter() - began, peak / 1e9, run["steps"], run["holdout_score"]


def default_lightgbm(train: Path, test: Path) -> tuple[float, float]:
    """Return the seconds, with reading, and the RMSE on `test`."""
    began = time.perf_counter()
    x, new = (csv.read_csv(path).to_pandas(strings_to_categorical=True) for path in (train, test))
    y, truth = x.pop("y"), new.pop("y")
    errors = lightgbm.LGBMRegressor(verbose=-1).fit(x, y).predict(new) - truth
    return time.perf_counter() - began, float(np.sqrt(np.mean(errors**2)))


@click.command(help=__doc__)
@click.option("--rows", default=1_000_000, show_default=True)
@click.option("--columns", default=50, show_default=True, type=click.IntRange(5))
@click.option("--minutes", default=2.75, show_default=True)
def main(rows: int, columns: int, minutes: float) -> None:
    with tempfile.TemporaryDirectory() as folder:
        write_table(train := Path(folder, "train.csv"), rows, columns, seed=0)
        write_table(test := Path(folder, "test.csv"), 50_000, columns, seed=1)
        click.echo(
            "evogrove: {:.0f} s, {:.2f} GB, {} steps, RMSE {:.4f}".format(
                *evogrove(train, test, minutes)
            )
        )
        click.echo("LightGBM: {:.0f} s, RMSE {:.4f}".format(*default_lightgbm(train, test)))


if __name__ == "__main__":
    main()
