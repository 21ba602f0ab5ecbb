"""How long `evogrove run --minutes` really takes, on generated tables of several shapes."""

import json
import subprocess
import sys
import tempfile
import time

import click
import pandas as pd
from sklearn.datasets import make_classification, make_friedman1

SHAPES = "100x2,5000x100,14000x0,30000x10,100000x2,100000x100"


def table(rows: int, classes: int) -> pd.DataFrame:
    if not classes:
        x, y = make_friedman1(rows, 20, noise=1, random_state=0)
        return pd.DataFrame(x).add_prefix("x").assign(y=y)
    x, y = make_classification(
        rows, 20, n_informative=12, n_classes=classes, class_sep=2, random_state=0
    )
    return pd.DataFrame(x).add_prefix("x").assign(y=[f"class {label}" for label in y])


@click.command(help=__doc__)
@click.option("--shapes", default=SHAPES, show_default=True, help="ROWSxCLASSES; 0 is a number.")
@click.option("--seconds", default=15.0, show_default=True)
def main(shapes: str, seconds: float) -> None:
    for shape in shapes.split(","):
        with tempfile.TemporaryDirectory() as folder:
            table(*map(int, shape.split("x"))).round(4).to_csv(f"{folder}/table.csv", index=False)
            words = ["run", f"{folder}/table.csv", "--target", "y", "--minutes", str(seconds / 60)]
            command = [
                sys.executable,
                "-m",
                "evogrove.cli.main",
                *words,
                "--json",
                "--workspace",
                folder,
            ]
            started = time.perf_counter()
            run = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
            print(
                f"{shape:11} {time.perf_counter() - started:5.1f} s of {seconds:g}, {run['steps']} "
                f"steps, holdout {run['metric']} {run['holdout_score']:.4f}",
                flush=True,
            )


if __name__ == "__main__":
    main()
