"""Tries a program on each instance, as many times as the task asks, and stage by stage."""

from collections.abc import Awaitable, Callable, Sequence
from statistics import mean, stdev
from typing import Any

from evogrove.engine.programs.evaluation.fields import MAX_METRICS, MAX_TEXT
from evogrove.engine.programs.evaluation.verdict import Evaluation
from evogrove.engine.programs.task.taskfile import TaskFile

# Runs the program once, given a seed and further arguments that the scorer must take.
Trial = Callable[[int, dict[str, Any]], Awaitable[Evaluation]]
_LISTED_INSTANCES = 20


async def run_trials(declared: TaskFile, seed: int, trial: Trial) -> Evaluation:
    """Run every trial, and return the mean over all of them, or else the first failure.

    A program that stops at a stage has no score: a mean over the cheap instances alone could
    outrank the means of those that went on.
    """
    stages = declared.plan
    count = sum(len(stage.instances) for stage in stages)
    done: list[list[Evaluation]] = []  # by instance, then by repeat
    for number, stage in enumerate(stages, 1):
        for instance in stage.instances:
            done.append([])
            for repeat in range(declared.repeats):
                given = {"instance": instance} if declared.has_instances else {}
                result = await trial((seed + repeat) % 2**32, given)
                if result.failure:
                    placed = count > 1 and result.failure not in ("syntax", "build")
                    where = f"On instance {len(done)} of {count}: " if placed else ""
                    return result.model_copy(update={"cause": where + result.cause})
                done[-1].append(result)
        reached = _mean_score([each for row in done[-len(stage.instances) :] for each in row])
        sign = -1 if declared.minimise else 1
        if stage.threshold is not None and sign * reached < sign * stage.threshold:
            cause = (
                f"It stopped after stage {number} of {len(stages)}, where it scored "
                f"{reached:.10g} and needed {stage.threshold:.10g} or better to go on."
            )
            stopped = {"score": None, "failure": "stage", "cause": cause, "construction": None}
            return _combine(done).model_copy(update=stopped)
    return _combine(done)


def _mean_score(trials: Sequence[Evaluation]) -> float:
    return mean(each.score or 0.0 for each in trials)


def _combine(done: list[list[Evaluation]]) -> Evaluation:
    trials = [each for row in done for each in row]
    if len(trials) == 1:
        return trials[0]
    metrics = {}
    if (repeats := len(done[0])) > 1:
        means = [_mean_score(column) for column in zip(*done, strict=True)]
        metrics["standard_error"] = stdev(each / repeats**0.5 for each in means)
    for name in dict.fromkeys(name for each in trials for name in each.metrics):
        metrics[name] = mean(each.metrics[name] for each in trials if name in each.metrics)
    firsts = [row[0] for row in done]
    feedback, construction = firsts[0].feedback, firsts[0].construction
    if len(done) > 1:
        listed = enumerate(done[:_LISTED_INSTANCES], 1)
        metrics |= {f"instance_{number}": _mean_score(row) for number, row in listed}
        notes = [f"Instance {n}: {e.feedback}" for n, e in enumerate(firsts, 1) if e.feedback]
        feedback = "\n".join(notes)[:MAX_TEXT]
        kept = [each.construction for each in firsts]
        construction = kept if any(each is not None for each in kept) else None
    return Evaluation(
        score=_mean_score(trials),
        metrics=dict(list(metrics.items())[:MAX_METRICS]),
        feedback=feedback,
        construction=construction,
        output=trials[-1].output,
        seconds=max(each.seconds for each in trials),  # the limit is for each trial
        timed=any(each.timed for each in trials),
        refused=next((each.refused for each in trials if each.refused), ""),
    )
