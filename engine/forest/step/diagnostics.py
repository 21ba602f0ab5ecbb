"""The diagnostics describe the best configuration output by output (EvoForest section 3).

Everything is measured on rows that the readout was not fitted to. An output's *contribution* is
its columns times their coefficients, which for a linear model is its exact SHAP value. Its
*signal* is its value if it has one column, and else its contribution. With more than two classes,
each output is judged on the class whose score it moves most.
"""

from typing import Any

import torch
from torch import Tensor

from evogrove.engine.forest.dataset.samples import sample_of
from evogrove.engine.forest.graph.island_state import Diagnostics, FeatureRow
from evogrove.engine.forest.scoring.ranking import tied_order
from evogrove.engine.forest.scoring.validation import CrossValidation, Trial

HIGH_CORRELATION = 0.9
_JITTER = 1e-3
_MAX_CORRELATED = 16
_SAMPLE_ROWS = 600
_MAX_ROWS = 20_000
_MAX_ELEMENTS = 2**24


def diagnose(validation: CrossValidation, trial: Trial) -> Diagnostics:
    samples, outputs = validation.samples, trial.plan.outputs
    columns = validation.targets.shape[1]
    limit = max(2, min(_MAX_ROWS, _MAX_ELEMENTS // (columns * len(outputs))) // len(trial.results))
    designs = [validation.design(outputs, split) for split in validation.splits]
    widths = [max(block.width for block in blocks) for blocks in zip(*designs, strict=True)]
    values, contributions, weights, targets, scores = [], [], [], [], []
    for split, design, result in zip(validation.splits, designs, trial.results, strict=True):
        coefs = result.fitted.coefficients.split([block.width for block in design])
        picked = sample_of(split.test, limit) if len(split.test) > limit else slice(None)
        tests = [block.test[:, picked].double() for block in design]
        values.append(torch.stack([test[0] for test in tests]))
        if samples.in_time:
            # Each fold standardises by its own training rows. Under drift those units differ so
            # much that all would seem correlated, so the outputs' own values stand in.
            singles = [index for index, width in enumerate(widths) if width == 1]
            own = validation.executor.values((outputs[index] for index in singles), split)
            for index in singles:
                x = own[outputs[index].key].flatten()[split.test[picked]].double()
                values[-1][index] = torch.where(x.isfinite(), x, x.nanmedian().nan_to_num(0, 0, 0))
        contributions.append(
            torch.stack([w.T @ test for w, test in zip(coefs, tests, strict=True)])
        )
        per_output = [w[0] if k == 1 else w.norm(dim=0) for w, k in zip(coefs, widths, strict=True)]
        weights.append(torch.stack(per_output))
        known = samples.y[split.train]
        mean, spread = (0, 1) if samples.classes else (known.mean(), known.std())
        targets.append(samples.targets(split, split.test[picked]) * spread + mean)
        scores.append(result.fitted.scores[picked] * spread + mean)
    table, correlation = feature_table(
        torch.cat(values, 1),
        torch.cat(contributions, 2),
        torch.stack(weights),
        torch.tensor(widths, device=samples.device) == 1,
        torch.cat(targets).T,
        torch.cat(scores).T,
        bool(samples.classes),
        [len(part) for part in targets] if samples.in_time else None,
    )
    flat = [(part.amax(2) == part.amin(2)).all(1) for part in contributions]
    table["untested"] = torch.stack(flat).any(0).double()
    if not samples.classes:
        table["shap"] *= samples.y.std()
    table["nonfinite"] = torch.stack([block.nonfinite for block in designs[0]]).double()
    folds = [torch.stack([result.figures[0], result.fitted.alpha]) for result in trial.results]
    top = table["importance"].argsort(descending=True, stable=True)[:_MAX_CORRELATED]
    figures, (fold_scores, alphas), leaders, correlations, (truth, predicted) = _to_host(
        torch.stack(list(table.values()), 1),
        torch.stack(folds, 1),
        top,
        correlation[top][:, top],
        _plot_sample(validation, trial),
    )
    features, untested = [], []
    for index, term in enumerate(outputs):
        row = dict(zip(table, figures[index], strict=True))
        untested += [term.alternative.id] * int(row.pop("untested"))
        closest = outputs[int(row.pop("closest"))].alternative.id
        counts = {name: int(row.pop(name)) for name in ("sign", "high_corrs", "nonfinite")}
        features.append(
            FeatureRow(
                id=term.alternative.id,
                depth=term.depth,
                width=widths[index],
                max_corr_with=closest if row["max_corr"] else "",
                uses=tuple(sorted(term.ancestry - {term.alternative.id})),
                **counts,
                **row,
            )
        )
    return Diagnostics(
        fold_scores=tuple(fold_scores),
        alphas=tuple(alphas),
        features=tuple(features),
        correlated=tuple(outputs[int(index)].alternative.id for index in leaders),
        correlations=tuple(map(tuple, correlations)),
        untested=tuple(untested),
        truth=tuple(truth),
        predicted=tuple(predicted),
    )


def _to_host(*tensors: Tensor) -> list[Any]:
    """Return the tensors as nested lists, moving them off the device in one transfer."""
    flat = torch.cat([tensor.flatten().double() for tensor in tensors]).cpu()
    parts = flat.split([tensor.numel() for tensor in tensors])
    return [part.view(t.shape).tolist() for part, t in zip(parts, tensors, strict=True)]


def _plot_sample(validation: CrossValidation, trial: Trial) -> Tensor:
    """Return the truth and the out-of-fold prediction of some rows as (2, rows), for plots."""
    picked = sample_of(validation.rows, _SAMPLE_ROWS)
    logits = torch.cat([result.predicted for result in trial.results])[picked]
    if validation.samples.classes > 2:
        predicted = logits.argmax(1).double()
    else:
        predicted = logits[:, -1] - (logits[:, 0] if validation.samples.classes else 0)
    return torch.stack([validation.samples.y[validation.rows[picked]], predicted])


def feature_table(
    values: Tensor,
    contributions: Tensor,
    weights: Tensor,
    single: Tensor,
    targets: Tensor,
    scores: Tensor,
    classes: bool,
    periods: list[int] | None = None,
) -> tuple[dict[str, Tensor], Tensor]:
    """Return each named statistic for every output, and the correlations of the outputs' signals.

    `values` is (outputs, rows), `contributions` is (outputs, T, rows), and `weights` is (folds,
    outputs, T). `single` marks the outputs of one column. `targets` and `scores` are (T, rows).
    In time order, `periods` gives the number of rows in each fold.
    """
    energy = contributions.square().mean(2)
    focus = energy.argmax(1)
    each = torch.arange(len(values), device=values.device)
    signal = contributions[each, focus]
    if periods:
        signal = torch.cat(
            [part - part.mean(1, keepdim=True) for part in signal.split(periods, 1)], 1
        )
    signal = torch.where(single[:, None], values, signal)
    weight = weights[:, each, focus]
    target, residual = targets[focus], (targets - scores)[focus]

    unit = _normalised(signal)
    signed = unit @ unit.T
    correlation = signed.abs() * (each[:, None] != each)
    largest, closest = correlation.max(1)
    upper = target > (0 if classes else targets[0].sort().values[(targets.shape[1] - 1) // 2])
    ranks = _ranks(signal)
    if classes:
        standalone = 0.5 + _contrast(ranks, upper)[0].abs() / signal.shape[1]
    else:
        standalone = (unit * _normalised(target)).sum(1).square()
    difference, within = _contrast(signal, upper)
    # Dividing by the variance inflation factor leaves the part that no other output can replace.
    # Otherwise two nearly equal outputs would both look vital by cancelling each other.
    inflation = torch.linalg.inv_ex(signed + _JITTER * (each[:, None] == each)).inverse.diagonal()
    size = (energy.sum(1) / inflation).sqrt()
    table = {
        "importance": size / size.sum(),
        "shap": contributions.abs().mean((1, 2)),
        "standalone": standalone,
        "sign": weight.mean(0).sign() * single,
        "max_corr": largest,
        "closest": closest.double(),
        "high_corrs": (correlation > HIGH_CORRELATION).sum(1).double(),
        "residual_corr": (unit * _normalised(residual)).sum(1),
        "residual_corr_sq": (_normalised(unit.square()) * _normalised(residual)).sum(1),
        "rank_corr": (_normalised(ranks) * _normalised(_ranks(targets))[focus]).sum(1),
        "effect_size": difference / within,
        "stability": weight.mean(0).abs() / weight.square().mean(0).sqrt(),
    }
    return {name: figure.nan_to_num(0, 0, 0) for name, figure in table.items()}, signed


def _normalised(x: Tensor) -> Tensor:
    """Centre each row and scale it to length 1, so that inner products are correlations."""
    centred = x - x.mean(1, keepdim=True)
    length = centred.norm(dim=1, keepdim=True)
    return torch.where(length > 1e-9 * x.norm(dim=1, keepdim=True), centred / length, 0)


def _ranks(x: Tensor) -> Tensor:
    """Rank the values within each row, giving ties their mean rank."""
    order, start, end = tied_order(x := x.contiguous())
    return torch.empty_like(x).scatter_(1, order, (start + end).double() / 2)


def _contrast(x: Tensor, upper: Tensor) -> tuple[Tensor, Tensor]:
    """Return the `upper` samples' mean minus the others', and the pooled standard deviation."""
    high, low = (
        (x * side).sum(1, keepdim=True) / side.sum(1, keepdim=True) for side in (upper, ~upper)
    )
    within = (x - torch.where(upper, high, low)).square().sum(1) / (x.shape[1] - 2)
    return (high - low)[:, 0], within.sqrt()
