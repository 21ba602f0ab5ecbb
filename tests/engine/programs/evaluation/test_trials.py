import statistics

import pytest

from evogrove.engine.programs.evaluation.trials import run_trials
from evogrove.engine.programs.evaluation.verdict import Evaluation
from evogrove.engine.programs.task.taskfile import TaskFile

pytestmark = pytest.mark.anyio

STAGES = "stages: [{instances: [1, 3], threshold: 2}, {instances: [8]}]\n"


async def tried(settings, score):
    calls = []

    async def trial(seed, given):
        calls.append((seed, given.get("instance")))
        if (value := score(*calls[-1])) is None:
            return Evaluation(failure="error", cause="It raised.", line=4)
        return Evaluation(score=value, metrics={"twice": 2 * value}, construction=value)

    return await run_trials(TaskFile.parse(settings, {"description": "x"}), 7, trial), calls


async def test_the_score_is_the_mean_over_all_stages():
    result, calls = await tried(STAGES, lambda seed, instance: instance)
    assert (result.score, result.construction) == (4, [1, 3, 8])
    assert result.metrics == {"twice": 8, "instance_1": 1, "instance_2": 3, "instance_3": 8}
    assert calls == [(7, 1), (7, 3), (7, 8)]


@pytest.mark.parametrize(("settings", "factor"), [("", 0.9), ("minimise: true", 1.1)])
async def test_a_poor_program_stops_early_with_no_score(settings, factor):
    result, calls = await tried(STAGES + settings, lambda seed, instance: factor * instance)
    assert (result.score, result.failure, len(calls)) == (None, "stage", 2)
    assert f"stage 1 of 2, where it scored {2 * factor:g} and needed 2" in result.cause


async def test_a_failure_names_its_instance_and_ends_the_trials():
    result, calls = await tried(STAGES, lambda seed, instance: None if instance == 3 else 9)
    assert (result.cause, result.line, len(calls)) == ("On instance 2 of 3: It raised.", 4, 2)


async def test_repeats_have_their_own_seeds_and_give_a_standard_error():
    result, _ = await tried("repeats: 3", lambda seed, instance: seed**2)
    assert result.score == pytest.approx(statistics.mean([49, 64, 81]))
    assert result.metrics["standard_error"] == pytest.approx(
        statistics.stdev([49, 64, 81]) / 3**0.5
    )
