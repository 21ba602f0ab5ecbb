"""This module reads real runs from a workspace for the lab's comparisons."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from evogrove.engine.errors import UserError
from evogrove.engine.lab.comparison import Comparison
from evogrove.engine.lab.trace import Trace, trace_of
from evogrove.engine.runs.kinds import open_run
from evogrove.engine.runs.run import Run
from evogrove.engine.store import Settled, Store, open_store


async def compare_runs(workspace: Path, names: Sequence[str]) -> Comparison:
    """Group runs of one task by their policy, and by any of its settings in which they differ.

    A name is a run's id, or a task's name, which stands for all of its runs that have made a step.
    """
    if not workspace.is_dir():
        raise UserError(f"There is no workspace at {workspace}. Name it with --workspace.")
    async with open_store(workspace) as store:
        runs = [await open_run(store, run_id) for run_id in await _run_ids(store, names)]
        first = _score_basis(runs[0])
        for run in runs:
            basis = _score_basis(run)
            if differing := [name for name in basis if first.get(name) != basis[name]]:
                raise UserError(
                    f"Runs {runs[0].id} and {run.id} differ in their {differing[0]}, so their "
                    "scores do not compare. Give the ids of runs that are scored alike."
                )
            if not run.steps:
                raise UserError(f"Run {run.id} has made no step yet. Leave it out.")
        traces = [await _trace(run, label) for run, label in zip(runs, _labels(runs), strict=True)]
        return Comparison(traces, minimise=runs[0].record.setup.minimise)


async def _run_ids(store: Store, names: Sequence[str]) -> list[str]:
    records = (await store.runs())[::-1]
    ids: list[str] = []
    for name in names:
        ids += [record.id for record in records if record.task == name and record.steps] or [name]
    return list(dict.fromkeys(ids))


def _score_basis(run: Run) -> dict[str, object]:
    """Return everything that must be equal for the scores of two runs to be comparable."""
    setup = run.record.setup
    facts = {"task": run.record.task, "metric": (setup.metric, setup.minimise)}
    return facts | run.search.scoring_terms()


def _labels(runs: Sequence[Run]) -> list[str]:
    settings = [
        run.guide.settings.model_dump(exclude={"policy"}) | {"islands": run.record.islands}
        for run in runs
    ]
    varied = [name for name in settings[0] if len({each[name] for each in settings}) > 1]
    return [
        " ".join([run.guide.settings.resolved_policy, *(f"{name}={own[name]}" for name in varied)])
        for run, own in zip(runs, settings, strict=True)
    ]


async def _trace(run: Run, label: str) -> Trace:
    trace = trace_of(run.guide, label)
    if run.search.guide_has_scores:
        return trace
    # A forest's guide knows gains alone, so the scores come from the log.
    steps = [
        event
        async for event in run.store.events(run.id, 0)
        if isinstance(event, Settled) and event.proposal.role in ("seed", "step")
    ]
    tree = run.guide.tree
    nodes = [filter(None, map(tree.find, step.proposal.concepts)) for step in steps]
    return replace(
        trace,
        scores=tuple(step.outcome.score if step.outcome.kept else None for step in steps),
        concepts=tuple(tuple(tree.paths[n] for n in tree.closure(each)[1:]) for each in nodes),
    )
