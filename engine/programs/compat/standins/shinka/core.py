"""Provides the loop that most ShinkaEvolve evaluators hand their work to."""

import importlib.util
import json
import math
import sys
import time
import traceback
from collections.abc import Callable
from pathlib import Path
from statistics import fmean, pstdev
from typing import Any


def run_shinka_eval(
    program_path: str,
    results_dir: str,
    experiment_fn_name: str,
    num_runs: int,
    get_experiment_kwargs: Callable[[int], dict[str, Any]] | None = None,
    aggregate_metrics_fn: Callable[[list[Any]], dict[str, Any]] | None = None,
    validate_fn: Callable[[Any], tuple[bool, str | None]] | None = None,
    *unused: Any,
    **also_unused: Any,
) -> tuple[dict[str, Any], bool, str | None]:
    """Make every run, one after another. Plots, workers and early stopping are passed over."""
    results, times, refusals = [], [], []
    try:
        experiment = getattr(_imported(program_path), experiment_fn_name)
        for index in range(num_runs):
            given = get_experiment_kwargs(index) if get_experiment_kwargs else {"seed": index + 1}
            started = time.perf_counter()
            results.append(experiment(**given))
            times.append(time.perf_counter() - started)
            valid, reason = validate_fn(results[-1]) if validate_fn else (True, None)
            if not valid:
                refusals.append(reason or "The result is not valid.")
        metrics = aggregate_metrics_fn(results) if aggregate_metrics_fn else {}
        metrics.pop("extra_data", None)
        metrics.update(
            execution_time_mean=fmean(times or [0]),
            execution_time_std=pstdev(times or [0]),
            num_valid_runs=num_runs - len(refusals),
            num_invalid_runs=len(refusals),
            all_validation_errors=refusals,
        )
        error = next(iter(refusals), None)
        if not error and not math.isfinite(score := metrics.get("combined_score", 0)):
            error = f"combined_score is {score}."
    except Exception as raised:  # noqa: BLE001 - ShinkaEvolve counts any as an incorrect program
        frames = traceback.extract_tb(raised.__traceback__)
        lines = [f" (line {frame.lineno})" for frame in frames if frame.filename == program_path]
        metrics = {"combined_score": 0.0}
        error = f"{type(raised).__name__}: {raised}{''.join(lines[-1:])}"
    folder = Path(results_dir)
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in (
        ("metrics", metrics),
        ("correct", {"correct": not error, "error": error}),
    ):
        (folder / f"{name}.json").write_text(json.dumps(content, default=_plain), encoding="utf-8")
    return metrics, not error, error


def _imported(path: str) -> Any:
    spec = importlib.util.spec_from_file_location("program", path)
    assert spec and spec.loader
    module = sys.modules["program"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else str(value)
