"""The methods that the accuracy benchmark compares. Each predicts a split's test rows."""

import io
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import chdir, suppress
from functools import partial
from typing import Any

import lightgbm
import numpy as np
import pandas as pd
from accuracy_sets import SMALL_ROWS, Split
from scipy import stats
from sklearn.impute import SimpleImputer
from sklearn.linear_model import RidgeClassifierCV, RidgeCV
from sklearn.model_selection import KFold, ParameterSampler, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from evogrove.engine.hardware import cores_present

# Is given the seconds that a search may take, and gives None where it does not run.
Method = Callable[[Split, float], np.ndarray | None]

_ALPHAS = np.logspace(-3, 4, 15)
_LIGHTGBM_SPACE = {
    "n_estimators": [100, 200, 400, 800],
    "learning_rate": stats.loguniform(0.01, 0.2),
    "num_leaves": [4, 8, 16, 31, 64, 128],
    "min_child_samples": [2, 5, 10, 20, 40],
    "colsample_bytree": stats.uniform(0.4, 0.6),
    "subsample": stats.uniform(0.6, 0.4),
    "subsample_freq": [1],
    "reg_lambda": stats.loguniform(1e-3, 30),
}


def evogrove(*arguments: object) -> str:
    command = [sys.executable, "-m", "evogrove.cli.main", *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        raise RuntimeError(done.stderr)
    return done.stdout


def searched(split: Split, seconds: float) -> np.ndarray:
    """Through the command line, as a user would. With 0 seconds, the seed graph."""
    limit = ["--minutes", seconds / 60] if seconds else ["--steps", 0]
    with tempfile.TemporaryDirectory() as folder:
        workspace = ("--workspace", f"{folder}/workspace")
        task = [
            split.train,
            "--test",
            split.test,
            *(["--target", split.target] * bool(split.target)),
        ]
        run = json.loads(evogrove("run", *task, *limit, "--json", *workspace))
        evogrove("export", run["run_id"], f"{folder}/model", *workspace)
        text = evogrove("predict", f"{folder}/model", split.test)
    return pd.read_csv(io.StringIO(text))["prediction"].to_numpy()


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


def ridge(split: Split, seconds: float) -> np.ndarray:
    train, y, test = _frames(split)
    return _readout(split).fit(pd.get_dummies(train), y).predict(pd.get_dummies(test))


def _booster(split: Split, **settings: Any) -> Any:
    kind = lightgbm.LGBMClassifier if split.classify else lightgbm.LGBMRegressor
    return kind(verbose=-1, n_jobs=1, **settings)


def default_lightgbm(split: Split, seconds: float) -> np.ndarray:
    train, y, test = _frames(split)
    return _booster(split).fit(train, y).predict(test)


def tuned_lightgbm(split: Split, seconds: float) -> np.ndarray:
    """Random search from the defaults, for as much processor time as all cores give."""
    train, y, test = _frames(split)
    deadline = time.process_time() + seconds * cores_present()
    folds = KFold(5 if len(y) < SMALL_ROWS else 3, shuffle=True, random_state=0)
    scoring = "accuracy" if split.classify else "neg_root_mean_squared_error"
    tried = []
    for settings in [{}, *ParameterSampler(_LIGHTGBM_SPACE, 2000, random_state=0)]:
        scores = cross_val_score(_booster(split, **settings), train, y, cv=folds, scoring=scoring)
        tried.append((scores.mean(), settings))
        if time.process_time() > deadline:
            break
    _, best = max(tried, key=lambda trial: trial[0])
    return _booster(split, **best).fit(train, y).predict(test)


def openfe_lightgbm(split: Split, seconds: float) -> np.ndarray | None:
    """With OpenFE's ten best features. Its regression needs an older scikit-learn."""
    import openfe

    train, y, test = _frames(split)
    if not split.classify or len(y) >= SMALL_ROWS or train.shape[1] > 20:
        return None
    label = pd.DataFrame({"y": pd.factorize(y)[0]})
    # It fails with a KeyError on a category that a sample of the rows lacks.
    with tempfile.TemporaryDirectory() as folder, chdir(folder), suppress(KeyError):
        found = openfe.OpenFE().fit(train, label, task="classification", n_jobs=1, verbose=False)
        train, test = openfe.transform(train, test, found[:10], n_jobs=1)
        return _booster(split).fit(train, y).predict(test)
    return None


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
        "lightgbm": default_lightgbm,
        "tuned": tuned_lightgbm,
        "openfe": openfe_lightgbm,
        "ridge": ridge,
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
