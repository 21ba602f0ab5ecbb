import numpy as np
import pytest
from scipy import stats

from evogrove.engine.programs.noise.detection import reseeded
from evogrove.engine.programs.noise.final_test import final_test, mean_interval, signed_rank_chance

pytestmark = pytest.mark.anyio


def pairs_of(pair):
    async def pairs(instances):
        return [pair(instance) for instance in instances]

    return pairs


def test_the_statistics_agree_with_scipy():
    values = np.random.default_rng(0).normal(0.4, 1, 14)
    wilcoxon = stats.wilcoxon(values, alternative="greater", method="exact")
    assert signed_rank_chance(values) == pytest.approx(wilcoxon.pvalue)
    student = stats.ttest_1samp(values, 0).confidence_interval()
    assert mean_interval(values, 0.025) == pytest.approx(tuple(student))


@pytest.mark.parametrize(("instances", "timed"), [(1, False), (1, True), (8, True), (20, False)])
async def test_stopping_early_keeps_the_error_rates(instances, timed):
    rng = np.random.default_rng(instances)

    async def tested(gain):
        pairs = pairs_of(lambda instance: rng.normal([50 + gain, 50]))
        return await final_test(pairs, instances, noisy=True, timed=timed)

    nulls, gains = [[await tested(gain) for _ in range(800)] for gain in (0, 1.5)]
    assert np.mean([each.confirmed for each in nulls]) < 0.035
    assert np.mean([each.confirmed for each in gains]) > 0.95
    assert 0.93 < np.mean([each.interval[0] < 51.5 < each.interval[1] for each in gains]) < 0.98


async def test_instances_of_unlike_sizes_are_compared_by_ratio():
    pairs = pairs_of(lambda instance: (-0.5 * 10**instance, -(10.0**instance)))
    assert (await final_test(pairs, 4, noisy=False)).confirmed


async def test_one_failure_of_the_initial_program_is_no_gain():
    pairs = pairs_of(lambda instance: (instance, instance or np.nan))
    tested = await final_test(pairs, 8, noisy=False)
    assert (tested.confirmed, tested.score, tested.baseline) == (False, 4, 4)


@pytest.mark.parametrize(
    "line",
    [
        "torch.manual_seed({})",
        "rng = np.random.default_rng( {} )",
        "SEED = {}  # fixed",
        "fit(x, 4, random_state={}, n=4)",
        "std::mt19937 rng({});",
    ],
)
def test_only_seeds_are_reseeded(line):
    others = "\nn_seeds = 4\nif seed == 4: random.randint(4, 4)\nseeded(4)\nlen(seeds) + f(4)\n"
    assert reseeded(line.format(4) + others, 3) == line.format(7) + others
