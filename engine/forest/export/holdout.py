"""Scores the holdout, once, with the very model that would be exported, in blocks of rows."""

import traceback
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from evogrove.engine.forest.dataset.splits import HELD_OUT, HOLDOUT_PARTS, INNER_FOLDS, time_periods
from evogrove.engine.forest.dataset.storage import DataSummary, StoredRows
from evogrove.engine.forest.execution.executor import Executor
from evogrove.engine.forest.execution.invocation import TermError, describe_error, is_out_of_memory
from evogrove.engine.forest.export.final_fit import FinalFit, live_model
from evogrove.engine.forest.export.model_files import FittedGraph
from evogrove.engine.forest.graph.island_state import HoldoutScore, IslandState
from evogrove.engine.forest.graph.structure import OUTPUT, Alternative
from evogrove.engine.forest.scoring import metrics
from evogrove.engine.forest.settings import MINIMISED_METRICS, NUMBER_METRICS

ExecutorFor = Callable[[StoredRows, DataSummary], Executor]
_MAX_RESAMPLES = 1000
_PERIODS = 16
_ENTITY = " entity"  # No column's name begins with a space.


def conclude(
    executor_for: ExecutorFor,
    about: DataSummary,
    state: IslandState,
    search: StoredRows,
    holdout: StoredRows | None,
) -> tuple[HoldoutScore, FittedGraph]:
    """Return the holdout's score and the final model. With no `holdout`, only fit the model."""
    notes: list[str] = []
    fit = FinalFit(executor_for(search, about), about.metric, state, notes)
    if holdout is None:
        return HoldoutScore(notes=tuple(notes)), fit.graph()
    scored = (
        holdout.map(lambda array: array[holdout.fold == HELD_OUT])
        if about.unscored_rows
        else holdout
    )
    if about.holdout_rows:
        predicted, fitted = _predict(fit, about, scored)
        score = _compare(predicted, about, search.y, scored)
    else:
        score, fitted = HoldoutScore(), fit.graph()
    state = fit.state
    del fit  # Its cache is not needed for the next fit.
    if not about.holdout_is_test_file:
        rows = search.map(lambda *parts: np.concatenate(parts), holdout)
        if about.holdout_rows and (about.in_time or about.grouped):
            score = replace(score, random_split=_random_score(executor_for, about, state, rows))
        fitted = FinalFit(executor_for(rows, about), about.metric, state, notes).graph()
    return replace(score, notes=tuple(dict.fromkeys(notes))), fitted


def _predict(fit: FinalFit, about: DataSummary, rows: StoredRows) -> tuple[Tensor, FittedGraph]:
    """Return the predictions that the metric scores, and the model that made them."""
    while True:
        fitted = fit.graph()
        model = live_model(fitted, about.data_schema.model_dump())
        try:
            return model.linked(rows.inputs) + model.states["link"].get("lean", 0), fitted
        except Exception as error:
            # A compiled lambda's file name is its source.
            files = [
                frame.f_code.co_filename for frame, _ in traceback.walk_tb(error.__traceback__)
            ]
            culprits = [
                a
                for a in (*fitted.outputs, *fitted.nodes, *fitted.inline)
                if a.code.source in files
            ]
            if is_out_of_memory(error) or not culprits:
                raise
            cause = TermError(describe_error(error), (culprits[0].id,))
            fit.leave_out(culprits[0].code.source, cause)


def _compare(
    predicted: Tensor, about: DataSummary, known: np.ndarray, rows: StoredRows
) -> HoldoutScore:
    """Score the predictions and a constant, with intervals from a bootstrap over units."""
    metric, y = about.metric, torch.as_tensor(rows.y, device=predicted.device)
    if about.class_counts:
        constant = np.log(np.array(about.class_counts) + 0.5)
    else:
        constant = np.array([np.median(known) if metric == "mae" else known.mean()])
    both = torch.stack([predicted, predicted.new_tensor(constant).expand_as(predicted)])
    score, baseline = metrics.score(metric, both, y).tolist()
    if not np.isfinite(score):
        return HoldoutScore()
    unit = rows.unit
    if about.in_time and len(np.unique(rows.inner)) >= _PERIODS // 2:
        # Errors close in time are alike, so whole periods are resampled.
        unit = time_periods(rows.inner, _PERIODS)
    count = min(_MAX_RESAMPLES, max(200, 20_000_000 // both.numel()))
    draws = metrics.resampled(
        metric, both, y, torch.as_tensor(unit, device=y.device), count
    ).numpy()
    low, high = np.quantile(draws[:, 0], [0.025, 0.975]).tolist()
    if score >= 1 and metric not in (*NUMBER_METRICS, *MINIMISED_METRICS):
        # A bootstrap cannot draw an error that it has not seen, so use the rule of three.
        each = [len(np.unique(rows.unit[rows.y == label])) for label in np.unique(rows.y)]
        low = max(
            0.0, 1 - 3 / (min(each) if len(each) == 2 and metric != "accuracy" else sum(each))
        )
    confirmed = bool(np.quantile(draws[:, 0] - draws[:, 1], 0.025) > 0) and (
        score < 1 or low > baseline
    )
    return HoldoutScore(score, min(low, score), max(high, score), (), baseline, confirmed)


def _random_score(
    executor_for: ExecutorFor, about: DataSummary, state: IslandState, rows: StoredRows
) -> float | None:
    """Return what the graph scores on a random fifth of the rows, knowing each row's group."""
    turn = np.random.default_rng(0).permutation(len(rows.y))
    held = turn % HOLDOUT_PARTS == 0
    if about.grouped:
        source = f"lambda input: fit.target_encode(input[{_ENTITY!r}], smoothing=0.5)"
        alternatives = (*state.graph.alternatives, Alternative("entity", OUTPUT, source))
        state = replace(state, graph=replace(state.graph, alternatives=alternatives))
        rows = replace(rows, inputs=rows.inputs | {_ENTITY: rows.unit.astype(np.float32)})
    rows = replace(rows, inner=turn // HOLDOUT_PARTS % INNER_FOLDS)
    train, test = rows.map(lambda array: array[~held]), rows.map(lambda array: array[held])
    fit = FinalFit(
        executor_for(train, about.model_copy(update={"in_time": False})),
        about.metric,
        state,
        [],
        final=False,
    )
    predicted = _predict(fit, about, test)[0]
    score = float(
        metrics.score(about.metric, predicted, torch.as_tensor(test.y, device=predicted.device))
    )
    return score if np.isfinite(score) else None
