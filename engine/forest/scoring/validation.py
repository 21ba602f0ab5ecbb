"""Plans are scored by cross-validation. Whatever learns sees only a fold's training rows."""

import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor

from evogrove.engine.forest.dataset.samples import Split
from evogrove.engine.forest.execution.executor import Executor
from evogrove.engine.forest.execution.terms import Plan, Term
from evogrove.engine.forest.learners.calibration import learn_link
from evogrove.engine.forest.runtime.fit_apply import Learned, linked_prediction, to_logits
from evogrove.engine.forest.scoring import metrics
from evogrove.engine.forest.scoring.columns import Block, make_blocks
from evogrove.engine.forest.scoring.readout import Design, FittedReadout, Readout
from evogrove.engine.forest.scoring.ridge import Spectrum

REWEIGHTINGS = 2
PREDICTION_SCALE = 4
"""A prediction of the target enters the readout this much larger than other outputs. It is then
hardly shrunk by the penalty that keeps weak outputs quiet."""
_GROUP_ELEMENTS = 2**22


@dataclass(frozen=True)
class FoldResult:
    """This is the result of one plan on one split."""

    fitted: FittedReadout
    predicted: Tensor  # These are the test rows' logits, or their predicted numbers.
    figures: Tensor  # It holds the metric's score, then the readout's sum of squared errors.


@dataclass(frozen=True, eq=False)
class Trial:
    """A trial is a plan with its result on every fold, and their mean score and squared error."""

    plan: Plan
    results: tuple[FoldResult, ...]
    score: float
    loss: float


class CrossValidation:
    """This class fits and scores plans on the folds of one set of samples, with caching."""

    def __init__(self, executor: Executor, splits: Sequence[Split], metric: str) -> None:
        self.executor = executor
        self.samples = executor.samples
        self.cache = executor.cache
        self.splits = splits
        self.metric = metric

    @cached_property
    def rows(self) -> Tensor:
        """These are all the folds' test rows, in the order in which their results are joined."""
        return torch.cat([split.test for split in self.splits])

    @cached_property
    def targets(self) -> Tensor:
        return torch.cat([self.samples.targets(split, split.test) for split in self.splits])

    @cached_property
    def _scorable(self) -> list[int]:
        """These folds have a score, which some metrics lack where all rows have one target."""
        needs_two = self.metric in ("roc_auc", "average_precision", "f1", "r2")
        ys = [self.samples.y[split.test] for split in self.splits]
        return [index for index, y in enumerate(ys) if not needs_two or y.min() < y.max()]

    def trials(self, plans: Sequence[Plan]) -> list[Trial]:
        """Cross-validate the plans. Those that fail get no trial, and the executor notes why."""
        by_split = [self.results(plans, split) for split in self.splits]
        working = [
            (plan, tuple(filter(None, results)))
            for plan, *results in zip(plans, *by_split, strict=True)
            if all(results)
        ]
        if not working:
            return []
        figures = torch.stack([result.figures for _, results in working for result in results])
        # A fold with no score is left out of the mean. If none has one, all plans tie at chance.
        chance = 0.5 if self.metric == "roc_auc" else 0.0
        means = figures.view(len(working), -1, 2)
        scores = means[:, self._scorable, 0].mean(1) if self._scorable else chance
        means = means.mean(1)
        means[:, 0] = scores
        return [Trial(*trial, *mean) for trial, mean in zip(working, means.tolist(), strict=True)]

    def results(self, plans: Sequence[Plan], split: Split) -> list[FoldResult | None]:
        keys = [_key(plan, split) for plan in plans]
        found: dict[object, FoldResult | None] = {key: self.cache.get(key) for key in keys}
        missing = {key: plan for key, plan in zip(keys, plans, strict=True) if not found[key]}
        waiting = list(missing.values())
        for group in [[plan] for plan in waiting] if self.executor.frugal else [waiting]:
            found |= {_key(plan, split): result for plan, result in self._compute(group, split)}
        return [found[key] for key in keys]

    def blocks(self, terms: Iterable[Term], split: Split) -> dict[str, Block]:
        """Return the block of each output that can be computed, by its term's key."""
        unique = {term.key: term for term in terms}
        blocks = {key: self.cache.get(("block", key, split.name)) for key in unique}
        missing = [unique[key] for key, block in blocks.items() if block is None]
        values = self.executor.values(missing, split)
        started = time.perf_counter()
        for made in make_blocks(values, split):
            seconds = (time.perf_counter() - started) / len(made)
            for block in made:
                if unique[block.key].predicts:
                    block.train.mul_(PREDICTION_SCALE)
                    block.test.mul_(PREDICTION_SCALE)
                blocks[key := block.key] = block
                self.cache.put(("block", key, split.name), block, block.size, seconds, [key])
            self.executor.beat()
            started = time.perf_counter()
        return {key: block for key, block in blocks.items() if block is not None}

    def design(self, terms: Sequence[Term], split: Split) -> list[Block]:
        blocks = self.blocks(terms, split)
        return [blocks[term.key] for term in terms]

    def remainder(self, plan: Plan, split: Split, picked: Tensor) -> "Remainder":
        """Return what `plan` leaves unexplained on the training rows at the positions `picked`."""
        targets = self.samples.targets(split, split.train[picked]).T
        if not plan.outputs:
            return Remainder(None, 0.0, targets)
        (result,) = self.results([replace(plan, weight=None, reweight=None)], split)
        assert result is not None
        design = torch.cat([block.train[:, picked] for block in self.design(plan.outputs, split)])
        return Remainder(Spectrum.of(_centred(design.double())), result.fitted.alpha, targets)

    def _compute(self, plans: list[Plan], split: Split) -> list[tuple[Plan, FoldResult]]:
        blocks = self.blocks((term for plan in plans for term in plan.outputs), split)
        by_weight: dict[Term | None, list[Plan]] = defaultdict(list)
        for plan in plans:
            if all(term.key in blocks for term in plan.outputs):
                by_weight[plan.weight].append(plan)
        started = time.perf_counter()
        targets = self.samples.targets(split, split.train)
        fits: list[tuple[Plan, FittedReadout]] = []
        for weight, group in by_weight.items():
            weights = self.executor.weights(weight, split) if weight else None
            if weight and weights is None:
                continue
            if self.samples.weights is not None:
                weights = self.samples.weights_of(split.train) * (1 if weights is None else weights)
                weights = weights / weights.mean()
            key = (split.name, weight.key) if weight else (split.name,)
            readout = Readout(targets, weights, self.cache, key, self.executor.beat)
            designs = [[blocks[term.key] for term in plan.outputs] for plan in group]
            for plan, design, first in zip(group, designs, readout.fit(designs), strict=True):
                if fitted := self._reweighted(plan, design, first, targets, weights, split):
                    fits.append((plan, fitted))

        computed: list[tuple[Plan, FoldResult]] = []
        step = max(1, _GROUP_ELEMENTS // (4 * targets.numel()))
        for start in range(0, len(fits), step):
            done, fitted_group = zip(*fits[start : start + step], strict=True)
            computed += zip(done, self._scored(fitted_group, split), strict=True)
        seconds = (time.perf_counter() - started) / max(1, len(computed))
        for plan, result in computed:
            size = result.fitted.size + result.predicted.nbytes
            self.cache.put(_key(plan, split), result, size, seconds, (t.key for t in plan.roots))
        return computed

    def _reweighted(
        self,
        plan: Plan,
        design: Design,
        fitted: FittedReadout,
        targets: Tensor,
        weights: Tensor | None,
        split: Split,
    ) -> FittedReadout | None:
        """Refit by iteratively reweighted least squares with `ridge_g` (EvoForest section 3).

        The residuals are leave-one-out, since a wide readout fits its own rows almost exactly.
        """
        if plan.reweight is None:
            return fitted
        for _ in range(REWEIGHTINGS):
            errors = targets - fitted.left_out
            residual = errors[:, 0] if errors.shape[1] == 1 else errors.norm(dim=1)
            factors = self.executor.weights(plan.reweight, split, residual=residual.float())
            if factors is None:
                return None
            both = factors if weights is None else (factors * weights).clamp(min=1e-12)
            readout = Readout(targets, both / both.mean(), self.cache, (), self.executor.beat)
            (fitted,) = readout.fit([design])
        return fitted

    def link(self, left_out: Tensor, split: Split) -> Learned:
        """Learn how scores become predictions, from the training rows' leave-one-out scores."""
        y, weights = self.samples.y[split.train], self.samples.weights_of(split.train)
        return learn_link(left_out, y, self.samples.classes, self.metric, weights)

    def _scored(self, fits: Sequence[FittedReadout], split: Split) -> list[FoldResult]:
        samples = self.samples
        scores = torch.stack([fitted.scores for fitted in fits])
        if samples.classes == 2 and self.metric in ("roc_auc", "average_precision"):
            # Calibration keeps the order of the rows, which is all that these metrics see.
            predicted = to_logits(scores, scores.new_ones(()), scores.new_zeros(()))
        else:
            left_out = torch.stack([fitted.left_out for fitted in fits])
            link = self.link(left_out, split)
            predicted = linked_prediction(scores, link) + link.get("lean", 0)
        weights = samples.weights_of(split.test)
        loss = (scores - samples.targets(split, split.test)).square().sum(2) @ weights
        score = metrics.score(self.metric, predicted, samples.y[split.test], weights)
        figures = torch.stack([score, loss], 1)
        # These are copied so that the cache does not hold a whole batch for one result's sake.
        return [
            FoldResult(
                replace(fitted, left_out=fitted.left_out.clone()), prediction.clone(), figure
            )
            for fitted, prediction, figure in zip(fits, predicted, figures, strict=True)
        ]


class Remainder:
    """A remainder partials a fitted design out of the targets, and out of further columns."""

    def __init__(self, spectrum: Spectrum | None, alpha: Tensor | float, targets: Tensor) -> None:
        self._spectrum, self._alpha = spectrum, alpha
        self.targets = self.of(targets)

    def of(self, columns: Tensor) -> Tensor:
        """Centre float64 `columns` (k, rows), and partial the design out of them."""
        columns = _centred(columns)
        return self._spectrum.partial_out(columns, self._alpha) if self._spectrum else columns


def joined_scores(results: Iterable[FoldResult]) -> Tensor:
    """Return the readout's out-of-fold scores for all rows, with shape (rows, T)."""
    return torch.cat([result.fitted.scores for result in results])


def _centred(columns: Tensor) -> Tensor:
    return columns - columns.mean(1, keepdim=True)


def _key(plan: Plan, split: Split) -> tuple[object, ...]:
    fitting = (term and term.key for term in (plan.weight, plan.reweight))
    return "result", split.name, *fitting, *(term.key for term in plan.outputs)
