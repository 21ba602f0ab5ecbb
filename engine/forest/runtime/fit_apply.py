"""The `fit` helpers are applied here, from the states that `learners` found on training rows."""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from evogrove.engine.forest.runtime.boosted_trees import tree_columns, tree_sums
from evogrove.engine.forest.runtime.msrf import multi_space_features
from evogrove.engine.forest.runtime.signals import (
    as_series,
    ascending,
    competing_kernels,
    fixed_normal,
    interval_quantiles,
    pooled_responses,
    shapelet_matches,
    stretched,
)
from evogrove.engine.forest.runtime.text import Texts, count_matches, known_tf_idf, texts_of

Learned = dict[str, Any]
"""These tensors are what one call of a helper learned. During a search, `native` may stand for some
of them: a library's own model, whose `tensors()` gives them."""
Columns = Tensor | Sequence[Tensor]  # Each tensor has one row per sample.


def as_columns(x: Columns) -> Tensor:
    """Join a tensor, or a list of tensors with one row per sample, into (rows, k) floats."""
    parts = [x] if isinstance(x, Tensor) else x
    return torch.cat([part.reshape(len(part), -1).float() for part in parts], 1)


def input_tensor(values: Any, device: torch.device | None = None) -> Tensor:
    """Convert an input from numpy, with its strings if it has any."""
    return _carrying(torch.as_tensor(values, device=device), texts_of(values))


def input_rows(whole: Tensor, rows: slice | Tensor) -> Tensor:
    """Select rows of an input, with their strings if it has any."""
    if texts := texts_of(whole):
        texts = texts[rows if isinstance(rows, slice) else rows.numpy(force=True)]
    return _carrying(whole[rows], texts)


def _carrying(values: Any, texts: Texts | None) -> Tensor:
    if texts:
        values.texts = texts
    return values


def scaled(x: Tensor, state: Learned) -> Tensor:
    """Impute non-finite values, clip outliers, and then standardise, in float64."""
    x = torch.where(x.isfinite(), x.double(), state["median"]) if "median" in state else x.double()
    x = x.maximum(state["low"]).minimum(state["high"]) if "low" in state else x
    return (x - state["mean"]).mul_(state["scale"])


def combined_key(keys: Sequence[Tensor]) -> Tensor:
    """Hash each row's combination of values to one int64. Missing is a value like any other."""
    columns = as_columns(keys).detach()
    bits = (columns + 0.0).view(torch.int32).long().masked_fill(columns.isnan(), -1)
    key = torch.zeros_like(bits[:, 0])
    for column in bits.unbind(1):
        key = (key + column) * 6364136223846793005
        key = key ^ (key >> 29)
    return key


def leaf_of(x: Tensor, state: Learned) -> Tensor:
    """Return the leaf (rows, trees) that each row reaches. Splits are stored level by level."""
    trees, splits = state["column"].shape
    first = torch.arange(trees, device=x.device) * splits
    node = first.new_zeros(len(x), trees)
    for _ in range(splits.bit_length()):
        value = x.gather(1, state["column"].take(first + node))
        node = 2 * node + 1 + (value > state["cut"].take(first + node))
    return node - splits


def to_logits(scores: Tensor, slope: Tensor | float, bias: Tensor | float) -> Tensor:
    """Return one logit for each class. With two classes, `scores` has a single column."""
    if scores.shape[-1] == 1:
        scores = torch.cat([-scores, scores], -1)
    return scores * slope + bias


def log_shares(scores: Tensor) -> Tensor:
    """Return the logarithm of each class's probability, reading scores as 2p - 1, softly."""
    shares = to_logits(scores, 0.5, 0.5)
    floor = 0.02 / shares.shape[-1]
    return ((shares + (shares.square() + floor**2).sqrt()) / 2).log()


def linked_prediction(scores: Tensor, link: Learned) -> Tensor:
    """Turn the readout's scores into calibrated logits, or into a number in the target's units."""
    if "slope" in link:
        logits = to_logits(scores, link["slope"], link["bias"])
        return logits + link["log_slope"] * log_shares(scores) if "log_slope" in link else logits
    return (scores * link["spread"] + link["mean"]).clamp(link["low"], link["high"])


class Fit:
    """Lambdas call these helpers as `fit`. Each call takes the next learned state from `tape`."""

    def __init__(self, tape: Iterable[Learned] = ()) -> None:
        self._remaining = iter(tape)

    def _learned(self, helper: str, values: Tensor, /, **options: Any) -> Learned:
        if (state := next(self._remaining, None)) is None:
            raise ValueError("fit helpers must be called in the same order for all rows")
        return state

    def standardise(self, x: Columns) -> Tensor:
        columns = as_columns(x)
        z = scaled(columns, self._learned("standardise", columns)).float()
        return z.reshape(x.shape) if isinstance(x, Tensor) else z

    standardize = standardise

    def quantiles(self, x: Tensor, q: int | float | Sequence[float] = 8) -> Tensor:
        return self._learned("quantiles", x, q=q)["values"]

    def rank(self, x: Columns) -> Tensor:
        columns = as_columns(x)
        knots = self._learned("rank", columns)["knots"]
        values = columns.detach().T.contiguous()
        below = torch.searchsorted(knots, values) + torch.searchsorted(knots, values, right=True)
        ranks = torch.where(columns.isnan(), columns, below.T / (2 * knots.shape[1]))
        return ranks.reshape(x.shape) if isinstance(x, Tensor) else ranks

    def spline(self, x: Columns, knots: int = 6) -> Tensor:
        columns = as_columns(x)
        state = self._learned("spline", columns, knots=knots)
        ramps = (columns[:, :, None] - state["start"]) * state["slope"]
        return ramps.clamp(0, 1).flatten(1)

    def one_hot(self, *keys: Tensor, levels: int = 64) -> Tensor:
        key = combined_key(keys)
        return (key[:, None] == self._learned("one_hot", key, levels=levels)["keys"]).float()

    def count(self, *keys: Tensor) -> Tensor:
        return self._looked_up("count", keys)

    def group_mean(self, x: Tensor, *keys: Tensor) -> Tensor:
        return self._looked_up("group_mean", keys, x=as_columns(x))

    def target_encode(self, *keys: Tensor, smoothing: float = 10.0) -> Tensor:
        return self._looked_up("target_encode", keys, smoothing=smoothing)

    def _looked_up(self, helper: str, keys: Sequence[Tensor], **options: Any) -> Tensor:
        key = combined_key(keys)
        state = self._learned(helper, key, **options)
        if "out_of_fold" in state:
            return state["out_of_fold"].squeeze(1)
        at = torch.searchsorted(state["keys"], key).clamp(max=len(state["keys"]) - 1)
        seen = state["keys"][at] == key
        return torch.where(seen[:, None], state["values"][at], state["unseen"]).squeeze(1)

    def landmarks(self, x: Columns, count: int = 64, seed: int = 0) -> Tensor:
        return self._learned("landmarks", as_columns(x), count=count, seed=seed)["rows"]

    def rbf(self, x: Columns, count: int = 128, width: float = 1.0, seed: int = 0) -> Tensor:
        columns = as_columns(x)
        state = self._learned("rbf", columns, count=count, width=width, seed=seed)
        z, centres = scaled(columns, state), state["centres"]
        squared = z.square().sum(1, keepdim=True) - 2 * z @ centres.T + centres.square().sum(1)
        return (torch.exp(-state["gamma"] * squared) @ state["whitening"]).float()

    def leaves(self, x: Columns, trees: int = 16, depth: int = 3, seed: int = 0) -> Tensor:
        columns = as_columns(x)
        state = self._learned("leaves", columns, trees=trees, depth=depth, seed=seed)
        leaf = leaf_of(columns, state)
        return (leaf[:, :, None] == torch.arange(2**depth, device=leaf.device)).flatten(1).float()

    def boost(
        self,
        x: Columns,
        depth: int = 4,
        rate: float = 0.1,
        seed: int = 0,
        categories: Columns = (),
        random_cuts: bool = False,
        loss: str = "auto",
    ) -> Tensor:
        x = as_columns(x)
        codes = as_columns(categories).detach() if len(categories) else x.new_empty(len(x), 0)

        def predict(numbers: Tensor, state: Learned) -> Tensor:
            columns = tree_columns(numbers, codes, state["levels"])
            sums = state["native"](columns) if "native" in state else tree_sums(columns, state)
            return boosted_target(sums, state).mean(1)

        options = {"depth": depth, "rate": rate, "random_cuts": random_cuts, "loss": loss}
        return self._predicted("boost", x, predict, categories=codes, seed=seed, **options)

    def linear(self, x: Columns) -> Tensor:
        return self._predicted("linear", x, linear_prediction)

    def kernel(
        self, x: Columns, smoothness: float = 1.5, count: int = 1024, seed: int = 0
    ) -> Tensor:
        predict = partial(process_prediction, smoothness=smoothness)
        return self._predicted("kernel", x, predict, smoothness=smoothness, count=count, seed=seed)

    def network(self, x: Columns, width: int = 64, steps: int = 500, seed: int = 0) -> Tensor:
        return self._predicted(
            "network", x, network_prediction, width=width, steps=steps, seed=seed
        )

    def _predicted(
        self, helper: str, x: Columns, predict: Callable[[Tensor, Learned], Tensor], **options: Any
    ) -> Tensor:
        columns = as_columns(x).detach()
        state = self._learned(helper, columns, **options)
        values = state["out_of_fold"] if "out_of_fold" in state else predict(columns, state)
        return values.float().squeeze(1)

    def text_linear(self, *columns: Tensor, tokens: str = "words") -> Tensor:
        texts = strings_in(columns)
        state = self._learned("text_linear", columns[0], texts=texts, tokens=tokens)
        if "out_of_fold" in state:
            return state["out_of_fold"].squeeze(1)
        return text_target(text_product(texts, tokens, state) + state["bias"], state).squeeze(1)

    def text_components(self, *columns: Tensor, count: int = 16, tokens: str = "words") -> Tensor:
        texts = strings_in(columns)
        options = {"texts": texts, "count": count, "tokens": tokens}
        return text_product(texts, tokens, self._learned("text_components", columns[0], **options))

    def convolve(self, x: Tensor, count: int = 2000, seed: int = 0) -> Tensor:
        x = as_series(x)
        state = self._learned("convolve", x, count=count, seed=seed)
        groups = [
            pooled_responses(x, state[f"kernels {at}"], state[f"thresholds {at}"], *plan)
            for at, plan in enumerate(state["plan"].tolist())
        ]
        return torch.cat(groups, 2)

    def shapelets(self, x: Tensor, count: int = 1000, seed: int = 0) -> Tensor:
        x = as_series(x)
        state = self._learned("shapelets", x, count=count, seed=seed)
        groups = [
            shapelet_matches(x, state[f"shapelets {at}"], state[f"thresholds {at}"], dilation)
            for at, dilation in enumerate(state["plan"].tolist())
        ]
        return torch.cat(groups, 2)

    # The helpers below learn nothing.

    def text_matches(self, column: Tensor, pattern: str) -> Tensor:
        return column.new_tensor(count_matches(strings_in([column])[0], pattern))

    def text_length(self, column: Tensor) -> Tensor:
        return column.new_tensor(list(map(len, strings_in([column])[0].tolist())))

    def compete(self, x: Tensor, groups: int = 32, seed: int = 0) -> Tensor:
        return competing_kernels(as_series(x), groups, seed)

    def intervals(self, x: Tensor, levels: int = 6) -> Tensor:
        return interval_quantiles(as_series(x), levels)

    def msrf(self, x: Tensor, space: str = "all", seed: int = 0) -> Tensor:
        return multi_space_features(as_series(x), space, seed)

    def stretch(self, x: Tensor, length: Tensor, steps: int) -> Tensor:
        return stretched(as_series(x), length, steps)

    def sorted(self, x: Tensor) -> Tensor:
        return ascending(x)

    def normal(self, *shape: int, seed: int = 0) -> Tensor:
        return fixed_normal(shape, seed, torch.empty(0).device)


def strings_in(columns: Sequence[Tensor]) -> list[Texts]:
    found = [texts for texts in map(texts_of, columns) if texts]
    if not columns or len(found) < len(columns):
        raise ValueError(
            "a text helper takes input[name] itself, in the same lambda, and only for a column "
            "that was read as text or names"
        )
    return found


def text_product(texts: Sequence[Texts], tokens: str, state: Learned) -> Tensor:
    """Multiply the columns' sparse TF-IDF rows, side by side, by the learned weights."""
    weights, first = state["weights"], 0
    tensor = partial(torch.as_tensor, device=weights.device)
    total = weights.new_zeros(len(texts[0].index), weights.shape[1])
    for at, each in enumerate(texts):
        vocabulary, idf = (state[f"{n} {at}"].numpy(force=True) for n in ("vocabulary", "idf"))
        distinct, inverse = each.distinct()
        starts, columns, values = map(tensor, known_tf_idf(distinct, tokens, vocabulary, idf))
        total += torch.nn.functional.embedding_bag(
            columns + first, weights, starts[:-1], mode="sum", per_sample_weights=values
        )[tensor(inverse)]
        first += len(vocabulary)
    return total


def text_target(scores: Tensor, state: Learned) -> Tensor:
    return expected_target(scores, bool(state["classes"]), -1)


def matern(a: Tensor, b: Tensor, smoothness: float) -> Tensor:
    """Return the Matérn kernel between each row of `a` and each row of `b`."""
    squared = torch.addmm(a.square().sum(1, keepdim=True) + b.square().sum(1), a, b.T, alpha=-2)
    if smoothness == math.inf:
        return torch.exp(squared * -0.5)
    distance = (squared.clamp(min=1e-12) * (2 * smoothness)).sqrt()
    factor = 1 if smoothness == 0.5 else 1 + distance
    return torch.exp(-distance) * (factor + distance.square() / 3 if smoothness == 2.5 else factor)


def calibrated(scores: Tensor, state: Learned) -> Tensor:
    """Turn regression scores into expected targets, with Platt calibration for classes."""
    if "slope" not in state:
        return scores
    return (2 * linked_prediction(scores, state).softmax(1) - 1)[:, -scores.shape[1] :]


def process_prediction(x: Tensor, state: Learned, smoothness: float) -> Tensor:
    """Return a Gaussian process's prediction, with shape (rows, targets)."""
    scores = [
        matern(scaled(part, state), state["centres"], smoothness) @ state["weights"]
        for part in x.split(256)
    ]
    return calibrated(torch.cat(scores) + state["start"], state)


def network_outputs(z: Tensor, weights: Learned) -> Tensor:
    """Return outputs (networks, rows, targets) for scaled `z`, (rows, k) or (networks, rows, k)."""
    z = z * (1 + z.square() / 9).rsqrt() * weights["gate"]
    waves = torch.cos(z[..., None] * (math.tau * weights["frequency"]) + weights["phase"])
    hidden = torch.cat([z, 0.3 * waves.flatten(2)], 2)
    for layer in range(sum(name.startswith("weight") for name in weights)):
        hidden = torch.nn.functional.silu(hidden) if layer else hidden
        hidden = torch.baddbmm(weights[f"bias {layer}"], hidden, weights[f"weight {layer}"])
    return hidden


def network_prediction(x: Tensor, state: Learned) -> Tensor:
    """Return the networks' mean prediction, with shape (rows, targets)."""
    weights = {name: value.double() for name, value in state.items()}
    totals = [network_outputs(scaled(part, state), weights) for part in x.split(1024)]
    return expected_target(torch.cat(totals, 1), bool(state["classes"]), -1).mean(0)


def linear_prediction(x: Tensor, state: Learned) -> Tensor:
    parts = [scaled(part, state) @ state["weights"] for part in x.split(4096)]
    return torch.cat(parts) + state["start"]


def boosted_target(sums: Tensor, state: Learned) -> Tensor:
    """Turn sums of leaves into expected targets. Under the Poisson loss they are logarithms."""
    if "zero" in state:
        return sums.exp() + state["zero"]
    return expected_target(sums, bool(state["classes"]), -1)


def expected_target(total: Tensor, classes: bool, dim: int) -> Tensor:
    """Turn raw model outputs into expected targets, which for classes lie between -1 and 1."""
    if not classes:
        return total
    return torch.tanh(total / 2) if total.shape[dim] == 1 else 2 * total.softmax(dim) - 1
