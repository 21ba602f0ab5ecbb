"""Scores a program as its peer would, from what the peer's evaluator gives."""

import math
import time
from collections.abc import Collection
from typing import Any

from pydantic import BaseModel, ValidationError

from evogrove.engine.programs.evaluation.fields import as_metrics, as_text
from evogrove.engine.programs.evaluation.verdict import Evaluation, read_reply, scorer_fault
from evogrove.engine.programs.task.peer_settings import SHINKA, Peer
from evogrove.engine.sandbox import Worker, WorkerError, WorkerLost

Metrics = dict[str, bool | float]
_START_SECONDS = 300.0


class _Stage(BaseModel):
    metrics: Metrics = {}
    notes: str = ""


class _Failed(Exception):
    def __init__(self, evaluation: Evaluation) -> None:
        self.evaluation = evaluation


async def judge(host: Worker, peer: Peer, arguments: dict[str, Any], timeout: float) -> Evaluation:
    """Score a program. `arguments` are those of `PeerHost.prepare`; `timeout` is per stage."""
    started = time.monotonic()
    try:
        await _ask(host, "prepare", arguments, _START_SECONDS)
        started = time.monotonic()
        if peer.name == SHINKA:
            stage = await _ask(host, "script", {}, timeout)
        else:
            stage = await _cascade(host, peer, timeout)
        evaluation = _evaluation(stage, peer.features)
    except _Failed as failed:
        evaluation = failed.evaluation
    return evaluation.model_copy(update={"seconds": time.monotonic() - started})


async def _cascade(host: Worker, peer: Peer, timeout: float) -> _Stage:
    defined = (await _ask(host, "load", {}, timeout)).metrics
    if peer.thresholds is None or "evaluate_stage1" not in defined:
        if "evaluate" not in defined:
            raise _Failed(scorer_fault(f"{peer.evaluator} must define `evaluate(program_path)`."))
        return await _ask(host, "stage", {"name": "evaluate"}, timeout)
    so_far = await _ask(host, "stage", {"name": "evaluate_stage1"}, timeout)
    for number, threshold in zip((2, 3), peer.thresholds, strict=False):
        name = f"evaluate_stage{number}"
        if name not in defined:
            break
        if not _passes(so_far.metrics, threshold):
            so_far.notes = f"It needed {threshold:g} to go on to stage {number}.\n{so_far.notes}"
            break
        try:
            stage = await _ask(host, "stage", {"name": name}, timeout)
        except _Failed as failed:
            if failed.evaluation.failure == "lost":
                raise
            so_far.metrics[f"stage{number}_passed"] = 0.0
            so_far.notes = f"Stage {number} failed: {failed.evaluation.cause}\n{so_far.notes}"
            break
        merged = so_far.metrics | stage.metrics
        so_far = _Stage(
            metrics={name: float(value) for name, value in merged.items() if name != "error"},
            notes=stage.notes or so_far.notes,
        )
    return so_far


async def _ask(host: Worker, method: str, arguments: dict[str, Any], timeout: float) -> _Stage:
    try:
        reply = await host.call(method, arguments, timeout)
        if isinstance(reply, dict) and "failure" in reply:
            raise _Failed(read_reply(reply))
        return _Stage.model_validate(reply)
    except WorkerLost as lost:
        if not lost.timed_out:
            raise _Failed(Evaluation(failure="lost")) from None
        cause = f"The program and its evaluator ran past their time limit of {timeout:g} s."
        raise _Failed(Evaluation(failure="timeout", cause=cause)) from None
    except (WorkerError, ValidationError) as error:
        raise _Failed(scorer_fault(f"The evaluator failed: {str(error).strip()[-500:]}")) from None


def _passes(metrics: Metrics, threshold: float) -> bool:
    """Say whether a stage reaches `threshold`. Unlike the score, this counts flags and features."""
    if "combined_score" in metrics:
        return metrics["combined_score"] >= threshold
    values = [value for name, value in metrics.items() if name != "error"]
    return bool(values) and sum(values) / len(values) >= threshold


def _evaluation(stage: _Stage, features: Collection[str]) -> Evaluation:
    metrics, notes = dict(stage.metrics), as_text(stage.notes.strip())
    score = metrics.pop("combined_score", None)
    if score is None:
        usable = {k: v for k, v in metrics.items() if type(v) is float and not math.isnan(v)}
        values = [v for k, v in usable.items() if k not in features] or list(usable.values())
        score = sum(values) / len(values) if values else math.nan
    if not math.isfinite(score):
        cause = f"The evaluator gave no finite score. {notes}".strip()
        return Evaluation(failure="invalid", cause=cause)
    return Evaluation(score=float(score), metrics=as_metrics(metrics), feedback=notes)
