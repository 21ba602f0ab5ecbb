"""A mutation is accepted or rejected here, in such a way that the score does not climb on noise.

A change is judged by its *evidence*: the log likelihood ratio of the new and the old predictions
on rows that neither was fitted to. If the change is worthless, that ratio has an expectation of
at most about 1, so it passes a bar of b nats with probability under exp(-b). The bar rises with
the logarithm of the mutations tried since the last gain, and of the choices made on the rows that
judge this one, which keeps a long run of them from finding a winner by luck. The paper's rule
(EvoForest section 3), which accepts any score that is no worse, is called *lenient* here.
"""

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from evogrove.engine.forest.execution.terms import Term
from evogrove.engine.forest.graph.structure import FITTING
from evogrove.engine.forest.scoring import metrics
from evogrove.engine.forest.scoring.validation import CrossValidation, Trial, joined_scores
from evogrove.engine.forest.settings import SAME_SCORE
from evogrove.engine.forest.step.screening import output_cost, price, screen

BASE_BAR = 1.0

_MIN_VARIANCE = 1e-6
_RESAMPLES = 64


@dataclass(frozen=True)
class Option:
    """An option is one way to accept a mutation, with its evidence and the bar that it faced."""

    trial: Trial
    evidence: float
    bar: float
    passes: bool


def evidence(new: Tensor, old: Tensor, targets: Tensor, unit: Tensor) -> Tensor:
    """Return the log likelihood ratio, in nats, of scores `new` (..., rows, T) over `old`.

    The noise's variance is measured where the two differ, and over whole units of rows, so a few
    outliers or repeated rows cannot pass for much evidence.
    """
    change = new - old
    agreement = (change * (targets - old)).sum(-1)
    size = change.square().sum((-2, -1))
    by_unit = torch.zeros_like(agreement).index_add_(-1, unit, agreement)
    variance = by_unit.square().sum(-1) / size.clamp(min=1e-300)
    return (2 * agreement.sum(-1) - size) / (2 * variance.clamp(min=_MIN_VARIANCE))


def bar(misses: int, choices: int) -> float:
    """Return the evidence that the best of `choices` needs after `misses` rejections in a row."""
    return BASE_BAR + math.log((1 + misses) * max(1, choices))


@dataclass
class Judge:
    """A judge compares a mutated graph's trials with the incumbent, the old graph's best trial."""

    validation: CrossValidation
    incumbent: Trial
    new: frozenset[str]  # These are the ids of the added alternatives.
    removals: int
    misses: int
    lenient: bool
    nested: Tensor | None = None  # This is `Screened.nested`, if the outputs are screened already.

    def __post_init__(self) -> None:
        validation = self.validation
        self._output_cost = output_cost(validation.targets.numel())
        self._unit = validation.samples.unit[validation.rows].unique(return_inverse=True)[1]
        self._root_weights = validation.samples.weights_of(validation.rows).sqrt()[:, None]

    def ranked(self, trials: Sequence[Trial]) -> list[tuple[Trial, float]]:
        """Sort trials best first, with each one's merit over `trials[0]`, which changes least."""
        if self.lenient:
            merits = [trial.score - trials[0].score for trial in trials]
        else:
            fresh = self.new & {id for t in trials for id in t.plan.configuration.values()}
            merits = [
                gain - math.log(len(fresh) + 1 if self._added(trial) & fresh else len(trials))
                for trial, gain in zip(trials, self._evidence(trials, trials[0]), strict=True)
            ]
            merits[0] = 0
        return sorted(zip(trials, merits, strict=True), key=lambda pair: -pair[1])

    def decide(self, ranked: Sequence[Trial], useless: Collection[Term]) -> Option:
        """Return the first option that passes, or else the one that came closest.

        `useless` lists new outputs of the first trial that need not even be tried.
        """
        tried = []
        for option in self._options(ranked, useless):
            if option.passes:
                return option
            tried.append(option)
        changed = [o for o in tried if o.trial.loss != self.incumbent.loss] or tried
        return max(changed, key=lambda option: option.evidence - option.bar)

    def _options(self, ranked: Sequence[Trial], useless: Collection[Term]) -> Iterator[Option]:
        """Yield the ways to take the mutation, in order of preference.

        | Option                           | It is offered                                   |
        | those of `_output_options`       | always, for the configuration of most merit     |
        | the top-scoring configuration    | if it gains, and at most one output is new      |
        | the best with a new alternative  | if anything other than an output is new         |

        The last is there so that a rejection reports on what was sent, not on the old graph.
        """
        whole = self._without(ranked[0], useless) or ranked[0]
        choices = len(self.new) - len(self._new_outputs(ranked[0]))
        yield from self._output_options(whole, choices)
        rivals = [trial for trial in ranked[1:] if trial.score > self.incumbent.score]
        if rivals and len(self._new_outputs(whole)) <= 1:
            yield self._weigh(max(rivals, key=lambda trial: trial.score), len(ranked))
        if choices and len(ranked) > 1:
            yield self._weigh(next((t for t in ranked if self._added(t)), ranked[0]), len(ranked))

    def _output_options(self, whole: Trial, choices: int) -> list[Option]:
        """Return the ways to take a trial's new outputs: all together, or after screening."""
        if self.nested is not None:
            return [self._weigh(whole, choices + 1)]
        candidates, together = self._new_outputs(whole), self._weigh(whole, choices)
        same_nodes = whole.plan.configuration == self.incumbent.plan.configuration
        nothing_to_screen = len(candidates) <= (1 if same_nodes and not self.removals else 0)
        if (self.lenient and together.passes) or nothing_to_screen:
            return [together]
        salvaged = screen(self.validation, whole.plan, candidates)
        if not salvaged or not (trials := self.validation.trials([salvaged.plan])):
            return [together]
        screened, nested_scores = trials[0], salvaged.nested
        passed_over = len(whole.plan.outputs) - len(screened.plan.outputs)
        due = price(self.validation.targets.numel(), passed_over)
        surplus = float(self._log_ratio(joined_scores(whole.results), nested_scores))
        # What screening left out is noise, unless it could not tell any one idea apart.
        none_picked = not self._added(screened) - {*screened.plan.configuration.values()}
        too_costly = together.passes and together.evidence <= due
        table = [
            (surplus > due, together),
            (True, self._weigh(screened, choices + 1, nested_scores)),
            (none_picked, replace(together, passes=False, bar=due) if too_costly else together),
        ]
        return [option for offered, option in table if offered]

    def _new_outputs(self, trial: Trial) -> list[Term]:
        return [term for term in trial.plan.outputs if term.alternative.id in self.new]

    def _without(self, trial: Trial, terms: Collection[Term]) -> Trial | None:
        plan = trial.plan.without(terms)
        return next(iter(self.validation.trials([plan] if plan.outputs else [])), None)

    def _added(self, trial: Trial) -> frozenset[str]:
        return self.new & frozenset().union(*(term.ancestry for term in trial.plan.roots))

    def _weigh(self, trial: Trial, choices: int, nested: Tensor | None = None) -> Option:
        """Apply the acceptance rule: the score must hold, and the evidence must pass the bar."""
        (gain,) = self._evidence([trial], self.incumbent)
        nested = self.nested if nested is None else nested
        if nested is not None:
            gain = min(gain, float(self._log_ratio(nested, joined_scores(self.incumbent.results))))
        needed = bar(self.misses, choices)
        added = len(self._added(trial))
        no_worse = trial.score >= self.incumbent.score - SAME_SCORE
        if self.lenient:
            return Option(trial, gain, needed, no_worse and bool(added or self.removals))
        saved = self.removals - added
        if saved > 0:
            # A smaller graph need not be better, only not worse than its outputs were worth.
            needed = -self._output_cost * saved
        return Option(trial, gain, needed, no_worse and gain > needed)

    def _log_ratio(self, new: Tensor, old: Tensor) -> Tensor:
        scale = self._root_weights
        return evidence(new * scale, old * scale, self.validation.targets * scale, self._unit)

    def _evidence(self, trials: Sequence[Trial], old: Trial) -> list[float]:
        before = joined_scores(old.results)
        ratios = [self._log_ratio(joined_scores(trial.results), before) for trial in trials]
        gains = torch.stack(ratios).tolist()
        reweighted = [
            index
            for index, trial in enumerate(trials)
            if trial.score > old.score
            and any(
                trial.plan.configuration.get(n) != old.plan.configuration.get(n) for n in FITTING
            )
        ]
        if reweighted:
            # Weights trade squared error for the metric on purpose, so the metric speaks for them.
            index = max(reweighted, key=lambda index: trials[index].score)
            gains[index] = max(gains[index], self._metric_evidence(trials[index], old))
        return gains

    def _metric_evidence(self, new: Trial, old: Trial) -> float:
        """Return z²/2 for the gain in the metric, with a paired bootstrap's standard error."""
        validation, samples = self.validation, self.validation.samples
        variance = 0.0
        for split, *pair in zip(validation.splits, new.results, old.results, strict=True):
            predicted = torch.stack([result.predicted for result in pair])
            y, unit = samples.y[split.test], samples.unit[split.test]
            draws = metrics.resampled(validation.metric, predicted, y, unit, _RESAMPLES)
            variance += float(draws.diff(dim=1).var()) / len(validation.splits) ** 2
        return (new.score - old.score) ** 2 / (2 * variance) if variance else 0.0
