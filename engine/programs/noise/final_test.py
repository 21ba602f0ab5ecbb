"""Measures a run's winner beside its initial program, on seeds and instances new to both.

Nothing from the search enters the figures, so they hold however the winner was chosen. The test
is group-sequential: it looks at the scores a few times, and stops once the answer is plain. A
higher score is better.
"""

import math
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

# The evaluations of each program at each look, and the chance that the look confirms a gain that is
# not there. The chances overlap, and come to about 2% in all.
LOOKS = ((6, 0.001), (9, 0.004), (12, 0.006), (16, 0.008), (20, 0.008), (24, 0.008))
_ONE_LOOK = 0.025
_TAIL = 0.02  # of the score's interval. Stopping early costs it the rest of 2.5%.
_DRIFTS = 2.2  # deviations of the drift, which few readings have measured, in half an interval
ENOUGH_INSTANCES = 6  # to show how scores vary from one instance to another
_UNLIKE = 3.0  # instances whose scores differ by this factor are compared by their ratios


@dataclass(frozen=True)
class FinalScores:
    """The result of a final test. A program has no score if it failed too often to be given one."""

    score: float | None
    interval: tuple[float, float] | None
    baseline: float | None
    confirmed: bool
    trials: int  # of each program
    failures: int  # of the winner
    baseline_failures: int


def mean_interval(values: np.ndarray, tail: float) -> tuple[float, float]:
    """Return Student's interval for the mean, with a chance of `tail` beyond each end."""
    from scipy.special import stdtrit  # slow to import, and needed only when a run ends

    mean, count = float(values.mean()), len(values)
    if count < 2:
        return mean, mean
    half = float(stdtrit(count - 1, 1 - tail) * values.std(ddof=1)) / math.sqrt(count)
    return mean - half, mean + half


def signed_rank_chance(differences: np.ndarray) -> float:
    """Return the exact one-sided p-value of Wilcoxon's test. Ties count against a gain."""
    order = np.lexsort((differences <= 0, np.abs(differences)))
    ranks = np.arange(1, len(order) + 1)
    chances = np.zeros(ranks.sum() + 1)
    chances[0] = 1
    for rank in ranks:
        chances = (chances + np.roll(chances, rank)) / 2
    return float(chances[ranks[differences[order] > 0].sum() :].sum())


def gains(winner: np.ndarray, initial: np.ndarray, *, relative: bool) -> np.ndarray:
    """Return the winner's lead in each pair, as a log ratio if `relative` and the signs allow."""
    both = np.concatenate([winner, initial])
    if relative and ((both > 0).all() or (both < 0).all()):
        return np.sign(winner) * np.log(winner / initial)
    return np.where(np.isclose(winner, initial, rtol=1e-9, atol=0), 0.0, winner - initial)


def _is_gain(leads: np.ndarray, chance: float, *, stalls: bool) -> bool:
    """Test for a lead. Where the machine may stall, ranks are used once there are enough."""
    if stalls and 2.0 ** -len(leads) <= chance and len(leads) <= LOOKS[-1][0]:
        return signed_rank_chance(leads) <= chance
    return mean_interval(leads, chance)[0] > 0


def _compare(
    scores: np.ndarray, chance: float, tail: float, *, by_instance: bool, timed: bool
) -> tuple[FinalScores, bool]:
    """Judge `scores`, of shape (passes, instances, 2). Also say whether more could change that."""
    failed = np.isnan(scores)
    trials, (failures, baseline_failures) = failed[..., 0].size, failed.sum(axis=(0, 1)).tolist()
    counts = (trials, failures, baseline_failures)
    alone = baseline_failures == trials
    usable = ~failed[..., 0] if alone else ~failed.any(axis=2)
    if failures > baseline_failures or not usable.any():
        baseline = None if alone else float(np.nanmean(scores[..., 1]))
        return FinalScores(None, None, baseline, False, *counts), False
    axis = 0 if by_instance else 1
    sizes = usable.sum(axis=axis)
    totals = np.where(usable[..., None], scores, 0).sum(axis=axis)
    winner, initial = (totals[sizes > 0] / sizes[sizes > 0, None]).T
    score, interval = float(winner.mean()), mean_interval(winner, tail)
    if alone:
        return FinalScores(score, interval, None, True, *counts), False
    unlike = by_instance and np.abs(initial).max() > _UNLIKE * np.abs(initial).min()
    leads = gains(winner, initial, relative=timed or unlike)
    # One pair proves a gain only if it is all that there is to measure.
    enough = len(leads) > 1 or trials == 1
    confirmed = enough and score > initial.mean() and _is_gain(leads, chance, stalls=timed)
    hopeful = leads.mean() > 0 or (trials < LOOKS[1][0] and leads.any())
    comparison = FinalScores(score, interval, float(initial.mean()), bool(confirmed), *counts)
    return comparison, bool(hopeful and not confirmed)


def schedule(instances: int, searched: int, *, noisy: bool) -> Sequence[tuple[int, float]]:
    """Return each look's number of passes over the instances, and its chance of a false gain.

    `searched` is how many instances one evaluation had in the search.
    """
    if not noisy:
        return [(1, _ONE_LOOK)]
    if instances < ENOUGH_INSTANCES:
        return LOOKS
    looks: dict[int, float] = {}
    for evaluations, chance in LOOKS:
        # With few instances to judge the noise by, a test needs more of each.
        trials = evaluations * searched * (1 + ENOUGH_INSTANCES / instances)
        passes = min(math.ceil(trials / instances), evaluations)
        looks[passes] = min(looks.get(passes, 0) + chance / 1.5, _ONE_LOOK)
    return list(looks.items())


async def final_test(
    pairs: Callable[[Sequence[int]], Awaitable[Sequence[tuple[float, float]]]],
    instances: int = 1,
    searched: int = 1,
    *,
    noisy: bool,
    timed: bool = False,
    drift: float = 0.0,
) -> FinalScores:
    """Compare two programs on `instances` test cases.

    For each instance's index that `pairs` is given, it runs the winner and the initial program with
    one fresh seed, and gives their scores in that order, with NaN for a failure. The interval is
    over instances, unless the scores are noisy and the instances are few: it is then over passes.
    It is widened by `drift`, the deviation of the changes in the machine's speed that outlast it.
    """
    by_instance = not noisy or instances >= ENOUGH_INSTANCES
    looks = schedule(instances, searched, noisy=noisy)
    tail = _TAIL if len(looks) > 1 else _ONE_LOOK
    scores = np.empty((0, instances, 2))
    for passes, chance in looks:
        more = await pairs([*range(instances)] * (passes - len(scores)))
        scores = np.concatenate([scores, np.reshape(more, (-1, instances, 2))])
        comparison, open_ = _compare(scores, chance, tail, by_instance=by_instance, timed=timed)
        if not open_:
            break
    if drift and comparison.score is not None and comparison.interval:
        half = math.hypot(comparison.interval[1] - comparison.score, _DRIFTS * drift)
        return replace(comparison, interval=(comparison.score - half, comparison.score + half))
    return comparison
