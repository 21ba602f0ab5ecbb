"""The proposer keeps to its limits, and each island stops by itself."""

from dataclasses import replace
from functools import partial

import anyio
import pytest

from evogrove.engine.concepts import Guide, SelectionSettings
from evogrove.engine.forest.graph.mutation import Mutation
from evogrove.engine.forest.proposer import loop
from evogrove.engine.forest.proposer.loop import ProposerLoop, SearchLimits

pytestmark = pytest.mark.anyio


@pytest.fixture
def search(forest, rng):
    x = rng.standard_normal((300, 3))
    return forest(x, x[:, 0] + rng.standard_normal(300))


async def work(search, limits, *states):
    """Return why the loop stopped, and each submission's island, suggestion and seconds."""
    proposer, sent = ProposerLoop(search.about, Guide(SelectionSettings()), 0, limits), []

    async def view(island):
        await anyio.lowlevel.checkpoint()
        return states[island], 0

    async def submit(island, suggestion, version, seconds):
        sent.append((island, suggestion, seconds))
        return True

    async with anyio.create_task_group() as tasks:
        for island in range(len(states)):
            tasks.start_soon(proposer.work, partial(view, island), partial(submit, island))
    return proposer.stopped, sent


async def test_an_island_that_has_stalled_does_not_stop_the_others(search):
    stalled, limits = replace(search.state, misses=9), SearchLimits(steps=5, patience=9)
    stopped, sent = await work(search, limits, stalled, search.state)
    assert (stopped, [island for island, _, _ in sent]) == ("", [1] * 5)
    assert await work(search, limits, stalled, stalled) == (loop.NO_GAIN, [])


async def test_time_is_left_for_the_final_fit(search):
    limits = SearchLimits(steps=1, finish_within=1)
    _, [(_, _, seconds)] = await work(search, limits, replace(search.state, finishing_seconds=40))
    assert 5 < seconds < 20
    assert await work(search, limits, replace(search.state, finishing_seconds=59)) == (
        loop.NO_TIME,
        [],
    )


def test_a_step_that_runs_out_of_time_changes_nothing_and_may_be_tried_again(search):
    before, endless = search.state, "lambda input: fit.network(input['a'], 64, 50_000)"
    search.state = replace(before, seconds_allowed=0.2)
    verdict = search.step(Mutation({"output": (endless,)}))
    assert (verdict.status, verdict.interrupted) == ("failed", True)
    assert search.state == replace(before, steps=before.steps + 1)


def test_a_graphs_cost_to_finish_grows_with_its_learners(forest, rng):
    x = rng.standard_normal((400, 2))
    search = forest(x, abs(x[:, 0] * x[:, 1]))
    before = search.state.finishing_seconds
    assert search.mutate("lambda input: fit.boost([input['a'], input['b']])").kept
    assert search.state.finishing_seconds > before > 0
