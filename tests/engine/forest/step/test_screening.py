import math
from itertools import combinations

import numpy as np
import pytest
import torch

from evogrove.engine.forest.scoring import ridge
from evogrove.engine.forest.scoring.readout import Readout
from evogrove.engine.forest.step import screening

PAIRS = list(combinations("abcd", 2))
WAVES = [
    f"lambda input: ((input['{a}'] + input['{b}'])[:, None] * torch.linspace(1, 9, 24)).cos()"
    for a, b in PAIRS
]


def slow_selection(parts, residual):
    """Select by the Gaussian likelihood itself, with covariance I + Σ Zᵀ Z / α over the rows."""

    def likelihood(covariance):
        error = np.trace(residual @ np.linalg.solve(covariance, residual.T))
        volume = np.linalg.slogdet(covariance)[1]
        return -(residual.size * np.log(error) + len(residual) * volume) / 2

    covariance, chosen = np.eye(residual.shape[1]), []
    while waiting := [index for index in range(len(parts)) if index not in chosen]:
        options = [
            (i, covariance + parts[i].T @ parts[i] / a) for i in waiting for a in ridge.ALPHAS
        ]
        index, best = max(options, key=lambda option: likelihood(option[1]))
        luck = math.log(len(waiting) / (len(chosen) + 1))
        if likelihood(best) - likelihood(covariance) <= max(0.5, luck):
            break
        covariance = best
        chosen.append(index)
    return chosen


@pytest.mark.parametrize("seed", range(6))
def test_forward_selection_follows_the_marginal_likelihood(seed):
    rng, widths = np.random.default_rng(seed), [1, 3, 1, 50, 3, 1, 8]
    columns = rng.standard_normal((sum(widths), 40)) + rng.standard_normal(40)
    residual = rng.standard_normal((1 + seed % 2, 40)) + columns[[0, 2, 57]].sum(0)
    expected = slow_selection(np.split(columns, np.cumsum(widths)[:-1]), residual)
    given = torch.tensor(columns), widths, torch.tensor(residual)
    assert len(expected) > 1
    assert screening.forward_selection(*given, lambda: None) == expected


@pytest.mark.parametrize("share", [0, 0.2])
def test_uneven_noise_does_not_look_explainable(rng, share):
    size = rng.lognormal(0, 0.5, 4000)
    design, noise = rng.standard_normal((400, 4000)) * size, rng.standard_normal(4000) * size
    residual = np.sqrt(share) * design[0] + np.sqrt(1 - share) * noise
    found = ridge.explainable(torch.tensor(design), torch.tensor(residual[None]))
    assert found == pytest.approx(share, abs=0.04)


@pytest.fixture
def widths(monkeypatch):
    """The width of each design that a readout fits."""
    seen, fit = [], Readout.fit

    def noted(self, designs):
        seen.extend(sum(block.width for block in design) for design in designs)
        return fit(self, designs)

    monkeypatch.setattr(Readout, "fit", noted)
    return seen


@pytest.mark.parametrize("signal", [0, 1])
def test_wide_outputs_that_screening_passes_over_are_never_fitted(forest, rng, widths, signal):
    x = rng.standard_normal((14_000, 4))
    y = x[:, 2] + signal * np.cos(3 * (x[:, 0] + x[:, 1])) + rng.standard_normal(len(x))
    search = forest(x, y, seed_graph="linear")
    verdict = search.mutate(*WAVES)
    assert [fate.source for fate in verdict.fates if fate.outcome == "kept"] == WAVES[:signal]
    assert max(widths) == 4 + 24 * signal
    assert search.state.score == pytest.approx(search.trial().score)


def test_wide_outputs_that_help_only_together_are_kept(forest, rng):
    x = rng.standard_normal((14_000, 4))
    y = x[:, 0] * x[:, 1] + rng.standard_normal(len(x))
    veil = "300 * (input['c'] * input['d'])"
    outputs = [f"lambda input: {veil}", f"lambda input: {veil} + input['a'] * input['b']"]
    search = forest(x, y, seed_graph="linear")
    assert search.mutate(
        *outputs, *WAVES[-1:], *(w.replace("1, 9, 24", "9, 30, 60") for w in WAVES[1:3])
    ).kept
    assert search.state.score > 0.4


def test_other_configurations_are_fitted_only_for_an_output_that_passes(forest, rng):
    x = rng.standard_normal((600, 4))
    graph = """
    read: ["lambda input: input['a']", "lambda input: input['a'].abs()"]
    other: ["lambda input: input['c']", "lambda input: input['d']", "lambda input: input['d'] ** 2"]
    output: ["lambda read: read", "lambda other: other"]
    """
    y = 2 * x[:, 2] + 0.4 * x[:, 0] + 2 * np.abs(x[:, 0]) * x[:, 1] + rng.standard_normal(600)
    search = forest(x, y, graph)
    assert search.state.population[0]["read"] == search.state.graph.nodes["read"][0].id
    noise = search.mutate("lambda input: input['b'] * input['d']")
    assert (noise.status, noise.configurations) == ("rejected", 1)
    gain = search.mutate("lambda input, read: read * input['b']")
    assert (gain.status, gain.configurations) == ("accepted", 6)
    assert search.state.population[0]["read"] == search.state.graph.nodes["read"][1].id
