"""The methods that the accuracy benchmark compares. Each predicts a split's test rows."""

import io
import json
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import lightgbm
import numpy as np
import pandas as pd
from accuracy_sets import Split
from sklearn.impute import SimpleImputer
from sklearn.linear_model import RidgeClassifierCV, RidgeCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

# Is given the seconds that a search may take, and gives None where it does not run.
Method = Callable[[Split, float], np.ndarray | None]

_ALPHAS = np.logspace(-3, 4, 15)


def evogrove(*arguments: object) -> str:
    command = [sys.executable, "-m", "evogrove.cli.main", *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        raise RuntimeError(done.stderr)
    return done.stdout


def searched(split: Split, seconds: float) -> np.ndarray:
    """Through the command line, as a user would. With 0 seconds, the seed graph."""
    # A minute is the default, so it needs no option.
    limit = {0: ["--steps", 0], 60: []}.get(seconds, ["--minutes", seconds / 60])
    with tempfile.TemporaryDirectory() as folder:
        workspace = ("--workspace", f"{folder}/workspace")
        task = [
            split.train,
            "--test",
            split.test,
            *(["--target", split.target] * bool(split.target)),
        ]
        if split.target:
            task += ["--options", f"target_type: {'classes' if split.classify else 'number'}"]
        run = json.loads(evogrove("run", *task, *limit, "--json", *workspace))
        text = evogrove("predict", Path(run["files"][0]).parent, split.test)
    table = pd.read_csv(io.StringIO(text))
    if not (split.classify and split.target):
        return table["prediction"].to_numpy()
    labels = np.unique(split.read(split.train)[1])
    return table[[f"probability_{label}" for label in labels]].to_numpy()


def _frames(split: Split) -> tuple[pd.DataFrame, np.ndarray, pd.DataFrame]:
    """With text as pandas categories, and plain column names."""
    (train, y), (test, _) = split.read(split.train), split.read(split.test)
    both = pd.concat([train, test], ignore_index=True)
    both.columns = [f"x{index}" for index in range(both.shape[1])]
    both = both.astype(dict.fromkeys(both.select_dtypes(exclude="number"), "category"))
    return both[: len(y)], y, both[len(y) :]


def _readout(split: Split) -> Any:
    ridge = (RidgeClassifierCV if split.classify else RidgeCV)(alphas=_ALPHAS)
    return make_pipeline(SimpleImputer(strategy="median"), StandardScaler(), ridge)


def default_lightgbm(split: Split, seconds: float) -> np.ndarray:
    train, y, test = _frames(split)
    if split.classify:
        return lightgbm.LGBMClassifier(verbose=-1).fit(train, y).predict_proba(test)
    return lightgbm.LGBMRegressor(verbose=-1).fit(train, y).predict(test)


def autogluon(split: Split, seconds: float) -> np.ndarray:
    """Its default preset, with LightGBM, CatBoost, XGBoost and torch, told the error's metric."""
    from autogluon.tabular import TabularPredictor

    train, test = pd.read_csv(split.train), split.read(split.test)[0]
    classes = train[split.target].nunique() if split.classify else 0
    kind, metric = {0: ("regression", "rmse"), 2: ("binary", "roc_auc")}.get(
        classes, ("multiclass", "log_loss")
    )
    with tempfile.TemporaryDirectory() as folder:
        model = TabularPredictor(split.target, kind, metric, path=folder, verbosity=0)
        model.fit(train, time_limit=seconds)
        if not classes:
            return model.predict(test).to_numpy()
        return model.predict_proba(test).sort_index(axis=1).to_numpy()


def _classified(make: Callable[[Split], Any], split: Split, seconds: float) -> np.ndarray:
    return make(split).fit(*split.read(split.train)).predict(split.read(split.test)[0])


def _aeon(module: str, name: str, split: Split) -> Any:
    from importlib import import_module

    return getattr(import_module(f"aeon.classification.{module}"), name)(random_state=split.index)


def _msrf(split: Split) -> Any:
    from evogrove.estimators import MSRFTransformer

    return make_pipeline(MSRFTransformer(), _readout(split))


def _series_peer(module: str, name: str) -> Method:
    return partial(_classified, partial(_aeon, module, name))


_OURS: dict[str, Method] = {"evogrove": searched, "seed": lambda split, _: searched(split, 0)}
# Ratios are to the first of each kind.
METHODS: dict[str, dict[str, Method]] = {
    "tables": {
        "autogluon": autogluon,
        "lightgbm": default_lightgbm,
        "quarter": lambda split, seconds: searched(split, seconds / 4),
        **_OURS,
    },
    "series": {
        "minirocket": _series_peer("convolution_based", "MiniRocketClassifier"),
        "mr-hydra": _series_peer("convolution_based", "MultiRocketHydraClassifier"),
        "catch22": _series_peer("feature_based", "Catch22Classifier"),
        "msrf": partial(_classified, _msrf),
        **_OURS,
    },
}
