"""`fit.boost` trains gradient-boosted trees with LightGBM, one ensemble for each inner fold.

Each ensemble uses one thread and they run side by side. That is quicker than threads within one,
and on macOS LightGBM's own threads crash beside torch's.
"""

import math
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor

from evogrove.engine.forest.dataset.samples import TrainingRows
from evogrove.engine.forest.runtime.boosted_trees import MAX_LEVELS, tree_columns
from evogrove.engine.forest.runtime.fit_apply import Learned, boosted_target

_MAX_STAGES = 100  # A stage is 1 / rate rounds.
_LEAST_GAIN = 5e-4  # of the loss, for a stage to count as progress
_PATIENCE = 2  # stages


def boost(
    training: TrainingRows,
    x: Tensor,
    categories: Tensor,
    depth: int,
    rate: float,
    seed: int,
    random_cuts: bool,
    loss: str,
) -> Learned:
    """Boost every ensemble for the same number of rounds, which their held-out rows choose."""
    if not 0.01 <= rate <= 1:
        raise ValueError(f"rate must be from 0.01 to 1, not {rate!r}")
    labels, objective = _objective(training, loss)
    lightgbm, levels = _lightgbm(), _commonest(categories)
    columns = tree_columns(x, categories, levels).numpy(force=True)
    # Trees that see fewer of the columns overfit less, which matters less on many rows.
    column_share, least_share = (
        3 / math.sqrt(columns.shape[1]) - 0.1,
        0.4 if len(x) < 35_000 else 0.8,
    )
    settings = objective | {
        "learning_rate": rate,
        "num_leaves": 2**depth if depth <= 3 else 3 << depth - 2,
        "max_depth": depth if depth <= 3 else 3 * depth,
        "min_data_in_leaf": int(np.clip(len(x) // 150, 2, 5 if random_cuts else 20)),
        "feature_fraction": 0.9 if random_cuts else float(np.clip(column_share, least_share, 1)),
        "extra_trees": bool(random_cuts),
        "lambda_l2": 1.0,
        "min_data_in_bin": 1,
        "min_data_per_group": 20,
        "feature_pre_filter": False,
        "force_col_wise": True,
        "deterministic": True,
        "num_threads": 1,
        "verbose": -1,
    }
    weights = training.weights.numpy(force=True)
    whole = lightgbm.Dataset(
        columns,
        labels,
        weight=None if np.ptp(weights) == 0 else weights,
        categorical_feature=list(range(x.shape[1], columns.shape[1])),
        params=settings,
    )
    member = training.member.numpy(force=True)
    held = [np.flatnonzero(member == index) for index in range(member.max() + 1)]
    boosters = []
    for index, rows in enumerate(held):
        own = whole.subset(np.flatnonzero(member != index).astype(np.int32))
        booster = lightgbm.Booster(settings | {"seed": (seed * 8 + index) % 2**31}, own)
        boosters.append(booster.add_valid(whole.subset(rows.astype(np.int32)), "held"))
    rounds = _train(training, boosters, [len(rows) for rows in held], math.ceil(1 / rate))
    ensembles = Ensembles([booster.free_dataset() for booster in boosters], rounds, training.cores)
    sums = np.empty(training.targets.shape)
    with _pool(training.cores) as pool:
        parts = pool.map(ensembles.raw, boosters, (columns[rows] for rows in held))
        for rows, part in zip(held, parts, strict=True):
            sums[rows] = part
    state: Learned = {"levels": levels, "classes": torch.tensor(training.classes, device="cpu")}
    if loss == "poisson":
        state["zero"] = x.new_tensor(training.zero, dtype=torch.float64)
    out_of_fold = boosted_target(torch.as_tensor(sums, device=x.device), state).float()
    return state | {"native": ensembles, "out_of_fold": out_of_fold}


def _lightgbm() -> Any:
    try:
        import lightgbm  # Only a graph that boosts should need its library.
    except OSError as error:
        raise ValueError(
            "LightGBM needs OpenMP: run `brew install libomp` on macOS, or install libgomp"
        ) from error
    return lightgbm


def _pool(threads: int) -> ThreadPoolExecutor:
    """LightGBM keeps a log level for each thread, which any call with parameters sets."""
    empty = partial(_lightgbm().Dataset, np.zeros((1, 1)), params={"verbose": -1, "num_threads": 1})
    return ThreadPoolExecutor(threads, initializer=lambda: empty().construct())


def _objective(training: TrainingRows, loss: str) -> tuple[np.ndarray, dict[str, Any]]:
    y = training.targets.numpy(force=True)
    if loss not in ("auto", "poisson"):
        raise ValueError(f"loss must be 'auto' or 'poisson', not {loss!r}")
    if loss == "poisson":
        if training.classes or y.min() < training.zero - 1e-9:
            raise ValueError("loss='poisson' needs a numeric target that is never negative")
        poisson = {"objective": "poisson", "metric": "l2", "poisson_max_delta_step": 0.1}
        return (y[:, 0] - training.zero).clip(min=0), poisson
    if not training.classes:
        return y[:, 0], {"objective": "l2"}
    if y.shape[1] == 1:
        return (y[:, 0] > 0).astype(float), {"objective": "binary"}
    return y.argmax(1), {"objective": "multiclass", "num_class": y.shape[1], "max_delta_step": 5}


def _commonest(categories: Tensor) -> Tensor:
    """Return each column's commonest values in rising order, padded with infinity."""
    levels = categories.new_full((categories.shape[1], MAX_LEVELS), torch.inf)
    for row, column in zip(levels, categories.unbind(1), strict=True):
        values, counts = column[column.isfinite()].unique(return_counts=True)
        common = values[counts.argsort(descending=True, stable=True)[:MAX_LEVELS]]
        row[: len(common)] = common.sort().values
    return levels


def _train(training: TrainingRows, boosters: list[Any], sizes: list[int], stage: int) -> int:
    """Train with early stopping on the loss of all held-out rows, and return the best round."""

    def advance(booster: Any) -> float:
        for _ in range(stage):
            training.check_time()
            booster.update()
        return float(booster.eval_valid()[0][2])

    best, best_stage, last_progress = math.inf, 1, 0
    with _pool(training.cores) as pool:
        for done in range(1, _MAX_STAGES + 1):
            loss = float(np.dot(list(pool.map(advance, boosters)), sizes))
            last_progress = done if loss < best * (1 - _LEAST_GAIN) else last_progress
            if loss < best:
                best, best_stage = loss, done
            if done - last_progress >= _PATIENCE:
                break
    return best_stage * stage


@dataclass(frozen=True)
class Ensembles:
    """The trained boosters. They predict during a search, and become arrays for an export."""

    boosters: list[Any]
    rounds: int
    cores: int

    @property
    def nbytes(self) -> int:
        return sum(
            booster.num_trees() * booster.params["num_leaves"] * 100 for booster in self.boosters
        )

    def raw(self, booster: Any, columns: np.ndarray) -> np.ndarray:
        sums = booster.predict(columns, num_iteration=self.rounds, raw_score=True, num_threads=1)
        return np.reshape(sums, (len(columns), -1))

    def __call__(self, columns: Tensor) -> Tensor:
        """Return what `runtime.boosted_trees.tree_sums` gives for `tensors()`."""
        rows = columns.numpy(force=True)
        with _pool(self.cores if len(rows) > 100 else 1) as pool:
            sums = list(pool.map(lambda booster: self.raw(booster, rows), self.boosters))
        return torch.as_tensor(np.stack(sums, 1), device=columns.device)

    def tensors(self) -> Learned:
        """Read the trees from LightGBM's text format, which `Tree::ToString` writes."""
        width, targets = self.boosters[0].num_feature(), self.boosters[0].num_model_per_iteration()
        trees, slots = [], []
        for index, booster in enumerate(self.boosters):
            text = booster.model_to_string(num_iteration=self.rounds).partition("end of trees")[0]
            for number, lines in enumerate(text.split("\nTree=")[1:]):
                trees.append(dict(line.split("=") for line in lines.split("\n") if "=" in line))
                slots.append(index * targets + number % targets)
        arrays = _node_arrays(trees, width)
        arrays |= {"slot": np.array(slots), "start": np.zeros((len(self.boosters), targets))}
        return {name: torch.from_numpy(array) for name, array in arrays.items()}


def _node_arrays(trees: list[dict[str, str]], width: int) -> dict[str, np.ndarray]:
    """Lay out the splits of all trees, and after them the leaves of all trees."""

    def joined(field: str, kind: type) -> np.ndarray:
        return np.array(" ".join(tree.get(field, "") for tree in trees).split(), kind)

    leaves = joined("num_leaves", np.int64)
    tree = np.repeat(np.arange(len(trees)), leaves - 1)
    first_split, first_leaf = (
        np.cumsum(leaves - 1) - (leaves - 1),
        len(tree) + np.cumsum(leaves) - leaves,
    )
    child = np.stack([joined(side, np.int64) for side in ("left_child", "right_child")], 1)
    child = np.where(child < 0, first_leaf[tree, None] + ~child, first_split[tree, None] + child)
    threshold, kind = joined("threshold", np.float64), joined("decision_type", np.int64)
    categorical = kind & 1 == 1
    # A column that had no gaps in training takes a missing value for 0.
    missing_right = categorical | np.where(kind >> 2 == 2, kind & 2 == 0, threshold < 0)
    cut = threshold.clip(-3e38, 3e38).astype(np.float32)
    cut = np.where(cut > threshold, np.nextafter(cut, np.float32(-np.inf)), cut)
    masks = [mask for each in trees for mask in _category_masks(each)]
    sets = joined("num_cat", np.int64)
    mask = np.zeros(len(tree), np.int64)
    own = (np.cumsum(sets) - sets)[tree[categorical]] + threshold[categorical].astype(int)
    mask[categorical] = np.array(masks, np.int64)[own]
    ends = len(tree) + np.arange(leaves.sum())
    return {
        "root": np.where(leaves > 1, first_split, first_leaf).astype(np.int32),
        "child": np.concatenate([child, np.stack([ends, ends], 1)]).astype(np.int32),
        "column": np.pad(
            joined("split_feature", np.int32) + width * missing_right, (0, len(ends))
        ).astype(np.int32),
        "cut": np.pad(np.where(categorical, np.float32(-1), cut), (0, len(ends))),
        "mask": np.pad(mask, (0, len(ends))),
        "value": np.pad(joined("leaf_value", np.float32), (len(tree), 0)),
    }


def _category_masks(tree: dict[str, str]) -> list[int]:
    """Join each categorical split's 32-bit words, whose bits mark the categories that go left."""
    words, bounds = (
        list(map(int, tree.get(f, "").split())) for f in ("cat_threshold", "cat_boundaries")
    )
    return [sum(word << 32 * at for at, word in enumerate(words[a:b])) for a, b in pairwise(bounds)]
