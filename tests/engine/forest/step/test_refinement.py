import numpy as np
import pytest
import torch

from evogrove.engine.forest.execution.terms import thaw
from evogrove.engine.forest.step import refinement

RIDGE = "lambda input, globals: (fit.standardise(list(input.values())) @ globals['w']).cos()"


@pytest.fixture
def search(forest, rng):
    """A wave along a direction that no column, spline or product shows."""
    x = rng.standard_normal((900, 6))
    y = np.cos(x @ [0.9, -0.7, 0.8, 0.6, -0.8, 0.7]) + 0.1 * rng.standard_normal(900)
    return forest(x, y)


@pytest.fixture
def iterations(monkeypatch):
    seen, refine = [], refinement.refine

    def noted(validation, plan, names, split, iterations):
        seen.append((sorted(names), iterations))
        return refine(validation, plan, names, split, iterations)

    monkeypatch.setattr(refinement, "refine", noted)
    return seen


def test_globals_find_what_fixed_features_miss(search, iterations):
    products = [f"lambda input: input['{a}'] * input['{b}']" for a in "abc" for b in "def"]
    search.mutate(*products, *(f"lambda input: fit.spline(input['{c}'])" for c in "abcdef"))
    assert search.state.score < 0.3
    assert search.mutate(RIDGE, globals={"w": "torch.randn(6, 4) * 0.3"}).kept
    assert search.state.score > 0.9
    assert iterations == [(["w"], 200)] * 3
    copies = thaw(search.state.trained["w"], torch.device("cpu"))
    assert not torch.equal(copies[0], copies[1])


def test_a_step_refines_only_the_globals_that_it_touches(search, iterations):
    search.mutate(RIDGE, globals={"w": "torch.randn(6, 4) * 0.3"})
    trained = search.state.trained
    iterations.clear()
    search.mutate("lambda input: input['a'].abs()")
    assert (iterations, search.state.trained) == ([], trained)
    search.mutate(RIDGE.replace("cos", "sin"))
    assert iterations == [(["w"], 20)] * 3


def test_globals_are_append_only(search):
    search.mutate(RIDGE, globals={"w": "torch.randn(6, 4) * 0.3"})
    (fate,) = search.mutate(globals={"w": "torch.ones(6, 4)"}).fates
    assert "append-only" in fate.reason


def test_refinement_is_skipped_where_no_gradient_arrives(search):
    step = "lambda input, globals: input['a'] > globals['cut']"
    assert "no gradient" in search.mutate(step, globals={"cut": "torch.zeros(1)"}).notes[0]
