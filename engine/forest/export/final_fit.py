"""The final fit scores the holdout, once, and trains the model that is exported."""

from dataclasses import dataclass, replace

import numpy as np

from evogrove.engine.forest.dataset.samples import Split
from evogrove.engine.forest.dataset.storage import DataSummary
from evogrove.engine.forest.execution.executor import Executor
from evogrove.engine.forest.execution.terms import Plan, Planner, freeze, in_order, thaw
from evogrove.engine.forest.export.model_files import FittedGraph
from evogrove.engine.forest.graph import configurations
from evogrove.engine.forest.graph.island_state import HoldoutScore, IslandState
from evogrove.engine.forest.learners.calibration import learn_link
from evogrove.engine.forest.learners.scaling import learn_block_scaling
from evogrove.engine.forest.runtime.fit_apply import Learned
from evogrove.engine.forest.scoring import metrics
from evogrove.engine.forest.scoring.columns import Block
from evogrove.engine.forest.scoring.validation import CrossValidation, FoldResult
from evogrove.engine.forest.settings import MINIMISED_METRICS, NUMBER_METRICS
from evogrove.engine.forest.step.candidate_graph import refined_copies
from evogrove.engine.forest.step.refinement import WARM_ITERATIONS

_MAX_RESAMPLES = 1000


@dataclass(frozen=True)
class _Fit:
    validation: CrossValidation
    plan: Plan
    result: FoldResult
    state: IslandState


def conclude(
    executor: Executor, about: DataSummary, state: IslandState
) -> tuple[HoldoutScore, FittedGraph]:
    """Score and fit. `executor` holds the search's rows, then the holdout's unless it is sealed."""
    samples, notes = executor.samples, list[str]()
    rows = np.arange(len(samples.y))
    if len(rows) == about.rows:
        fitted, _, notes = fit_all(executor, about, state)
        return HoldoutScore(None, None, None, tuple(notes)), fitted
    split = samples.split("search", 0, rows[: about.rows], rows[about.rows :])
    fit = _fit(executor, about, _one_copy(state, executor), split, notes)
    score = _holdout_score(fit, split)
    if not about.holdout_is_test_file:
        split = samples.split("all", 0, rows, rows[:2])
        fit = _fit(executor, about, fit.state, split, notes)
    return replace(score, notes=tuple(dict.fromkeys(notes))), _fitted_graph(fit, split)


def fit_all(
    executor: Executor, about: DataSummary, state: IslandState
) -> tuple[FittedGraph, list[Block], list[str]]:
    """Fit on every row of `executor`, and return the model, its readout's blocks and any notes."""
    rows, notes = np.arange(len(executor.samples.y)), list[str]()
    split = executor.samples.split("all", 0, rows, rows[:2])
    fit = _fit(executor, about, _one_copy(state, executor), split, notes)
    return _fitted_graph(fit, split), fit.validation.design(fit.plan.outputs, split), notes


def _one_copy(state: IslandState, executor: Executor) -> IslandState:
    # The last fold's copy has seen the most rows in time order, and as many as any otherwise.
    last = {n: freeze(thaw(t, executor.samples.device)[-1:]) for n, t in state.trained.items()}
    return replace(state, trained=last)


def _fit(
    executor: Executor, about: DataSummary, state: IslandState, split: Split, notes: list[str]
) -> _Fit:
    validation = CrossValidation(executor, [split], about.metric)

    def plan_of(state: IslandState) -> Plan:
        planner = Planner(state.graph, state.trained, executor.samples.device)
        return planner.plan(configurations.resolve(state.graph, state.population[0]))

    def drop_broken(state: IslandState) -> IslandState:
        """Drop the lambdas that break on rows the search never saw, so that the run is not lost."""
        plan = plan_of(state)
        validation.results([plan], split)
        broken = [term.alternative.id for term in plan.roots if executor.broken(term)]
        if broken:
            cause = next(iter(executor.faults.values()))
            if {term.alternative.id for term in plan.outputs} <= set(broken):
                raise cause
            notes.append(f"{', '.join(broken)} failed on the new rows and is left out: it {cause}.")
        return replace(state, graph=state.graph.without(broken))

    state = drop_broken(state)
    plan = plan_of(state)
    if names := {name for term in plan.outputs for name in term.trainable}:
        refined = refined_copies(validation, plan, names, state.trained, WARM_ITERATIONS, [])
        state = drop_broken(replace(state, trained=state.trained | refined))
        plan = plan_of(state)
    (result,) = validation.results([plan], split)
    assert result is not None
    return _Fit(validation, plan, result, state)


def _holdout_score(fit: _Fit, split: Split) -> HoldoutScore:
    """Return the holdout's score, with a 95% interval from a bootstrap over its units."""
    samples, metric = fit.validation.samples, fit.validation.metric
    y, unit = samples.y[split.test], samples.unit[split.test]
    score = float(fit.result.figures[0])
    if not np.isfinite(score):
        return HoldoutScore(None, None, None)
    draws = min(_MAX_RESAMPLES, max(200, 20_000_000 // fit.result.predicted.numel()))
    scores = metrics.resampled(metric, fit.result.predicted, y, unit, draws)
    low, high = np.quantile(scores.tolist(), [0.025, 0.975]).tolist()
    if score >= 1 and metric not in (*NUMBER_METRICS, *MINIMISED_METRICS):
        # A bootstrap cannot draw an error that it has not seen, so use the rule of three.
        low = max(0.0, 1 - 3 / len(unit.unique()))
    return HoldoutScore(score, min(low, score), max(high, score))


def _fitted_graph(fit: _Fit, split: Split) -> FittedGraph:
    executor, samples, fitted = fit.validation.executor, fit.validation.samples, fit.result.fitted
    terms = in_order(fit.plan.outputs)
    y, metric = samples.y[split.train], fit.validation.metric
    states: dict[str, Learned] = {
        "globals": {name: copies[0] for term in terms for name, copies in term.globals.items()},
        "readout": {"coefficients": fitted.coefficients, "intercept": fitted.intercept},
        "link": learn_link(fitted.left_out, y, samples.classes, metric),
    }
    for term in terms:
        is_output = term in fit.plan.outputs
        name = f"@{term.alternative.id}" if is_output else term.alternative.node
        if not term.inline:
            states |= {f"fit {name} {i}": s for i, s in enumerate(executor.tape(term, split))}
        if is_output:
            value = executor.values([term], split)[term.key][split.train]
            states[name] = learn_block_scaling(value.reshape(len(value), -1).float())
    return FittedGraph(
        nodes=tuple(t.alternative for t in terms if not t.inline and t not in fit.plan.outputs),
        inline=tuple(term.alternative for term in terms if term.inline),
        outputs=tuple(term.alternative for term in fit.plan.outputs),
        states={
            group: {name: value.numpy(force=True) for name, value in state.items()}
            for group, state in states.items()
        },
    )
