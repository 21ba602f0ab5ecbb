"""Holdout AUC on structural-break, beside LightGBM on tsfresh's features of both segments.

The peer runs in one process. Its time is shown as if all cores had shared the work perfectly.
"""

import json
import tempfile
import time
import warnings

import click
import lightgbm
import numpy as np
import pandas as pd
import tsfresh
from accuracy_methods import evogrove
from sklearn.metrics import roc_auc_score
from tsfresh.feature_extraction import EfficientFCParameters

from evogrove.engine.forest.dataset.splits import split_rows
from evogrove.engine.hardware import cores_present
from evogrove.tasks.data.builtin.structural_break import structural_break


def features(values: np.ndarray, mask: np.ndarray) -> np.ndarray:
    series, _ = mask.nonzero()
    long = pd.DataFrame({"id": series, "value": values[mask > 0].astype(float)})
    return tsfresh.extract_features(
        long,
        column_id="id",
        default_fc_parameters=EfficientFCParameters(),
        n_jobs=0,
        disable_progressbar=True,
    ).to_numpy()


def peer(rows: int) -> tuple[float, float]:
    """It also gets the features' differences, without which trees can hardly compare segments."""
    data = structural_break(rows)
    held = split_rows(data, 0).holdout
    started = time.process_time()
    pre, post = (features(data.inputs[p], data.inputs[f"{p}_mask"]) for p in ("pre", "post"))
    scores = []
    for x in (np.hstack([pre, post]), np.hstack([pre, post, post - pre])):
        model = lightgbm.LGBMClassifier(verbose=-1, n_jobs=1).fit(x[~held], data.target[~held])
        scores.append(roc_auc_score(data.target[held], model.predict_proba(x[held])[:, 1]))
    return max(scores), (time.process_time() - started) / cores_present()


def ours(rows: int, seconds: float) -> tuple[float, float]:
    started = time.perf_counter()
    with tempfile.TemporaryDirectory() as workspace:
        limits = ("--options", f"rows: {rows}", "--minutes", seconds / 60)
        printed = evogrove("run", "structural-break", *limits, "--json", "--workspace", workspace)
    return json.loads(printed)["holdout_score"], time.perf_counter() - started


@click.command(help=__doc__)
@click.option("--rows", default=3000, show_default=True)
@click.option("--seconds", default=20.0, show_default=True, help="For the search.")
@click.option("--only", type=click.Choice(["evogrove", "tsfresh"]))
def main(rows: int, seconds: float, only: str | None) -> None:
    warnings.simplefilter("ignore")
    methods = {"evogrove": lambda: ours(rows, seconds), "tsfresh": lambda: peer(rows)}
    results = {name: method() for name, method in methods.items() if only in (None, name)}
    for name, (auc, taken) in results.items():
        print(f"{name:9} holdout AUC {auc:.3f} in {taken:.0f} s")
    if not only:
        print(
            f"time as a share of the peer's: {results['evogrove'][1] / results['tsfresh'][1]:.3f}"
        )


if __name__ == "__main__":
    main()
