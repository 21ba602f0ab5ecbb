"""Scores a program as its peer would, from what the peer's evaluator gives."""

import math
import time
from collections.abc import Awaitable, Callable, Collection
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel, ValidationError

from evogrove.engine.programs.evaluation.fields import as_metrics, as_text
from evogrove.engine.programs.evaluation.refusals import with_refusal
from evogrove.engine.programs.evaluation.verdict import Evaluation, read_reply, scorer_fault
from evogrove.engine.programs.task.peer_settings import SHINKA, Peer
from evogrove.engine.sandbox import Worker, WorkerError, WorkerLost

Metrics = dict[str, bool | float]
_START_SECONDS = 300.0
_REMEMBERED = 64
_initial_figures: dict[tuple[Any, ...], float] = {}


class _Stage(BaseModel):
    metrics: Metrics = {}
    notes: str = ""
    error: bool = False  # the evaluator says that something went wrong


class _Failed(Exception):
    def __init__(self, evaluation: Evaluation) -> None:
        self.evaluation = evaluation


@dataclass(frozen=True)
class Initial:
    """This is the task's initial program, with a way to start another host that can try it."""

    source: str
    start_host: Callable[[], Awaitable[Worker]]


async def judge(
    host: Worker, peer: Peer, arguments: dict[str, Any], timeout: float, initial: Initial
) -> Evaluation:
    """Score a program. `arguments` are those of `PeerHost.prepare`; `timeout` is per stage."""
    started = time.monotonic()
    try:
        await _ask(host, "prepare", arguments, _START_SECONDS)
        started = time.monotonic()
        if peer.name == SHINKA:
            stage = await _ask(host, "script", {}, timeout)
        else:
            stage = await _Cascade(peer, arguments, timeout, initial).run(host)
        evaluation = _evaluation(stage, peer.features)
    except _Failed as failed:
        evaluation = failed.evaluation
    changes: dict[str, Any] = {"seconds": time.monotonic() - started}
    if host.alive:
        with suppress(_Failed):
            refused = as_text((await _ask(host, "refused", {}, timeout)).notes)
            feedback = as_text(with_refusal(evaluation.feedback, refused))
            changes |= {"refused": refused, "feedback": feedback}
    return evaluation.model_copy(update=changes)


@dataclass(frozen=True)
class _Cascade:
    """A cascade scores only programs that finish it, since its stages need not share a scale.

    No threshold is higher than the initial program's figure at that stage. Otherwise a search that
    starts beneath one would have no scores to climb by.
    """

    peer: Peer
    arguments: dict[str, Any]
    timeout: float
    initial: Initial

    async def run(self, host: Worker) -> _Stage:
        defined = (await _ask(host, "load", {}, self.timeout)).metrics
        if self.peer.thresholds is None or "evaluate_stage1" not in defined:
            if "evaluate" not in defined:
                cause = f"{self.peer.evaluator} must define `evaluate(program_path)`."
                raise _Failed(scorer_fault(cause))
            return await _ask(host, "stage", {"name": "evaluate"}, self.timeout)
        so_far = await self._stage(host, 1, _Stage())
        for number, threshold in zip((1, 2), self.peer.thresholds, strict=False):
            if f"evaluate_stage{number + 1}" not in defined:
                break
            reached = _figure(so_far.metrics)
            if reached < threshold and self.arguments["source"] != self.initial.source:
                needed = min(threshold, await self._initial_figure(number))
                if reached < needed:
                    raise _Failed(_stopped(so_far, number, needed))
            so_far = await self._stage(host, number + 1, so_far)
        return so_far

    async def _stage(self, host: Worker, number: int, so_far: _Stage) -> _Stage:
        """Run a stage, and lay its metrics over those of the earlier ones."""
        try:
            stage = await _ask(host, "stage", {"name": f"evaluate_stage{number}"}, self.timeout)
        except _Failed as failed:
            if number == 1:
                raise
            cause = f"In stage {number}: {failed.evaluation.cause}"
            raise _Failed(failed.evaluation.model_copy(update={"cause": cause})) from None
        if number == 1:
            return stage
        # An evaluator that catches the crash often answers with nothing but the error.
        scored = "combined_score" in stage.metrics or (
            "combined_score" not in so_far.metrics and stage.metrics.keys() - {"error"}
        )
        if not scored and (stage.error or not stage.metrics):
            cause = f"Stage {number} gave an error in place of a score. {stage.notes}".strip()
            raise _Failed(Evaluation(failure="invalid", cause=as_text(cause)))
        merged = so_far.metrics | stage.metrics
        return _Stage(
            metrics={name: float(value) for name, value in merged.items() if name != "error"},
            notes=stage.notes or so_far.notes,
        )

    async def _initial_figure(self, number: int) -> float:
        """Return what the initial program reaches after a stage, or infinity if it fails."""
        arguments = self.arguments | {"source": self.initial.source}
        key = (number, *arguments.values())
        if (figure := _initial_figures.get(key)) is not None:
            return figure
        # Stages may hand files and globals on, so the candidate's host cannot be used.
        host, so_far = await self.initial.start_host(), _Stage()
        try:
            await _ask(host, "prepare", arguments, _START_SECONDS)
            await _ask(host, "load", {}, self.timeout)
            for each in range(1, number + 1):
                so_far = await self._stage(host, each, so_far)
        except _Failed:
            figure = math.inf
        else:
            figure = _figure(so_far.metrics)
        finally:
            await host.close()
        if len(_initial_figures) >= _REMEMBERED:
            del _initial_figures[next(iter(_initial_figures))]
        _initial_figures[key] = figure
        return figure


def _stopped(so_far: _Stage, number: int, needed: float) -> Evaluation:
    cause = (
        f"It stopped after stage {number}, where it scored {_figure(so_far.metrics):.10g} and "
        f"needed {needed:.10g} or better to go on."
    )
    metrics, notes = as_metrics(so_far.metrics), as_text(so_far.notes.strip())
    return Evaluation(failure="stage", cause=cause, metrics=metrics, feedback=notes)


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


def _figure(metrics: Metrics) -> float:
    """Return what a threshold is compared with. Unlike the score, it counts flags and features."""
    values = [value for name, value in metrics.items() if name != "error"]
    figure = metrics.get("combined_score", sum(values) / len(values) if values else math.nan)
    return -math.inf if math.isnan(figure) else figure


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
