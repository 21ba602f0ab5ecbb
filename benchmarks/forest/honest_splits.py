"""Whether the headline holds on the rows that come next, and how often a split is made stricter.

DATA holds messy/hotel-rates.csv, dated/bikes.csv and tables/*.csv, with the target last. Each FILES
is one more table whose rows are independent.
"""

import io
import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import click
import numpy as np
import pandas as pd
from sklearn.metrics import r2_score

from evogrove.engine.forest.dataset.split_choice import with_fitting_split
from evogrove.tasks.data.loading import dataset_from_memory


def evogrove(*arguments: object) -> str:
    command = [sys.executable, "-m", "evogrove.cli.main", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def panel(
    rng: np.random.Generator, entities: int, steps: int, own: float, drift: float
) -> pd.DataFrame:
    """Each entity has a trait, and an effect of size `own`. All share a random walk."""
    entity, step = np.repeat(np.arange(entities), steps), np.tile(np.arange(steps), entities)
    x, trait = rng.normal(size=(2, len(step))), rng.normal(size=entities)[entity]
    y = x[0] + x[1] ** 2 + trait + own * rng.normal(size=entities)[entity]
    y += drift * rng.normal(size=steps).cumsum()[step] + 0.3 * rng.normal(size=len(y))
    return pd.DataFrame({"c0": entity, "c1": step, "c2": trait, "c3": x[0], "c4": x[1], "y": y})


def next_rows(data: Path) -> Iterator[tuple[str, pd.DataFrame, pd.DataFrame]]:
    for name in ("messy/hotel-rates", "dated/bikes"):
        frame = pd.read_csv(data / f"{name}.csv")
        yield name, frame[: len(frame) * 5 // 6], frame[len(frame) * 5 // 6 :]
    rng = np.random.default_rng(0)
    frame = panel(rng, 300, 12, own=2, drift=0)
    yield "panel, new entities", frame[frame.c0 < 200], frame[frame.c0 >= 200]
    frame = panel(rng, 20, 240, own=1, drift=0.3).sort_values("c1", kind="stable")
    yield "panel, later rows", frame[frame.c1 < 200], frame[frame.c1 >= 200]


def independent(seed: int) -> pd.DataFrame:
    """A table with a store, a birth date, an order date and a customer, and independent rows."""
    rng = np.random.default_rng(seed)
    rows = int(rng.choice([200, 1000, 5000]))
    x, age, store = (
        rng.normal(size=(3, rows)),
        rng.uniform(18, 80, rows),
        rng.integers(40, size=rows),
    )
    y = (
        x[0]
        + x[1] * x[2]
        + age / 20
        + rng.normal(size=40)[store]
        + rng.normal(0, rng.uniform(0.1, 2), rows)
    )
    today = pd.Timestamp("2024-01-01")
    return pd.DataFrame(
        {
            **{f"x{index}": column for index, column in enumerate(x)},
            "store": [f"s{each}" for each in store],
            "born": (today - pd.to_timedelta(age * 365, "D")).normalize(),
            "order_date": today + pd.to_timedelta(np.sort(rng.integers(700, size=rows)), "D"),
            "customer_id": rng.integers(rows // 4, size=rows),
            "y": y if seed % 2 else np.where(y > np.median(y), "high", "low"),
        }
    )


def is_stricter(frame: pd.DataFrame) -> bool:
    y = frame.iloc[:, -1]
    classify = not pd.api.types.is_numeric_dtype(y)
    dataset = with_fitting_split(dataset_from_memory(frame.iloc[:, :-1], y, classify=classify))
    return dataset.times is not None or dataset.groups is not None


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("files", nargs=-1, type=click.Path(exists=True, path_type=Path))
@click.option("--generated", default=100, show_default=True, help="Independent tables to make.")
@click.option("--runs/--no-runs", default=True, help="Whether to compare headlines too.")
def main(data: Path, files: tuple[Path, ...], generated: int, runs: bool) -> None:
    stricter = sum(is_stricter(independent(seed)) for seed in range(generated))
    print(f"Generated independent tables with a stricter split: {stricter} of {generated}")
    paths = [*sorted(data.glob("tables/*.csv")), *files]
    names = [path.stem for path in paths if is_stricter(pd.read_csv(path))]
    print(f"Real tables with a stricter split: {len(names)} of {len(paths)} {names}")
    for name, past, future in next_rows(data) if runs else ():
        with tempfile.TemporaryDirectory() as folder:
            past.to_csv(f"{folder}/past.csv", index=False)
            future.to_csv(f"{folder}/future.csv", index=False)
            task = (f"{folder}/past.csv", "--target", past.columns[-1], "--workspace", folder)
            run = json.loads(evogrove("run", *task, "--json"))
            result = Path(run["files"][0]).parent
            predicted = pd.read_csv(
                io.StringIO(evogrove("predict", result, f"{folder}/future.csv"))
            )
            print(f"{name}: {(result / 'summary.md').read_text().splitlines()[2]}")
            print(f"  next rows: r2 {r2_score(future.iloc[:, -1], predicted['prediction']):.4f}")


if __name__ == "__main__":
    main()
