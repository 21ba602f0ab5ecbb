import json
import math
import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import anyio
import click

from evogrove.cli.arguments import first_given, workspace_option
from evogrove.cli.columns import aligned
from evogrove.engine.errors import UserError

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from evogrove.engine.concepts import SelectionSettings
    from evogrove.engine.lab import World
    from evogrove.engine.lab.comparison import Agreement, Comparison

BRANCHINGS = (2.0, 5.0, 10.0)
SHARES = (0.0, 0.25, 0.5, 0.75, 0.85, 1.0)
HEAT_MAP_RUNS = 20
MAX_STEPS = 5_000_000  # bounds the steps of all runs, since their traces are held in memory


@click.command()
@click.option(
    "--policies", default="default,ccts,greedy", show_default=True, help="Policies to compare."
)
@click.option(
    "--steps",
    type=click.IntRange(1, 100_000),
    default=100,
    show_default=True,
    help="Evaluations in a run.",
)
@click.option(
    "--seeds",
    type=click.IntRange(1, 100_000),
    default=50,
    show_default=True,
    help="Runs of each policy.",
)
@click.option("--first-seed", type=click.IntRange(0), default=0, show_default=True)
@click.option("--world", default="default", show_default=True, help="A named synthetic world.")
@click.option(
    "--options",
    default="",
    help="YAML for the world and the policies: '{noise: 1, directives: 1}'.",
)
@click.option("--islands", type=click.IntRange(1, 64), default=1, show_default=True)
@click.option("--jobs", type=click.IntRange(1, 256), help="Processes. Default: one for each core.")
@click.option("--sweep", is_flag=True, help="Also plot p_exploit against the branching ratio.")
@click.option(
    "--runs",
    "run_ids",
    metavar="ID,ID|TASK",
    help="Compare these real runs, or all of a task's, and simulate none.",
)
@workspace_option
@click.option(
    "--out", type=click.Path(file_okay=False, path_type=Path), help="Write plots to this folder."
)
@click.option("--json", "as_json", is_flag=True, help="Print the mean curves as JSON.")
def lab(
    run_ids: str | None,
    workspace: Path,
    out: Path | None,
    as_json: bool,
    **simulation: Any,
) -> None:
    """Compare selection policies, in a synthetic world or over real runs."""
    agreements: Mapping[str, Agreement] = {}
    if run_ids is None:
        comparison, agreements = _simulate(out, as_json, **simulation)
    else:
        if name := first_given(*simulation):
            raise UserError(
                f"--{name.replace('_', '-')} is for simulated runs, and --runs compares real "
                "ones. Give one or the other."
            )
        comparison = _read(workspace, _names(run_ids, "--runs"), out)
    if as_json:
        curves = {
            policy: [None if math.isnan(best) else best for best in comparison.curve(policy).mean]
            for policy in comparison.traces
        }
        click.echo(json.dumps({"curves": curves}))
    else:
        click.echo(_table(comparison, agreements))


def _names(text: str, option: str) -> list[str]:
    names = list(dict.fromkeys(filter(None, map(str.strip, text.split(",")))))
    if not names:
        raise UserError(f"{option} is empty. Give names with commas between them.")
    return names


def _configure(
    policies: str, world: str, options: str
) -> tuple["World", dict[str, "SelectionSettings"]]:
    from evogrove.engine.concepts import POLICY_NAMES, SelectionSettings
    from evogrove.engine.lab import WORLDS, World
    from evogrove.engine.text.options import check_options, pick_settings, read_options

    names = _names(policies.lower(), "--policies")
    for name in names:
        if name not in POLICY_NAMES:
            raise UserError(f"There is no policy {name!r}. Choose from {', '.join(POLICY_NAMES)}.")
    if world not in WORLDS:
        raise UserError(f"There is no world {world!r}. Choose from {', '.join(WORLDS)}.")
    given = read_options(options)
    if "policy" in given:
        raise UserError("--options cannot set the policy here. Name it with --policies.")
    values = check_options(dict(WORLDS[world]) | given, [World, SelectionSettings])
    settings = {name: pick_settings(SelectionSettings, values | {"policy": name}) for name in names}
    return pick_settings(World, values), settings


def _simulate(
    out: Path | None,
    as_json: bool,
    *,
    policies: str,
    steps: int,
    seeds: int,
    first_seed: int,
    world: str,
    options: str,
    islands: int,
    jobs: int | None,
    sweep: bool,
) -> tuple["Comparison", dict[str, "Agreement"]]:
    from rich.console import Console
    from rich.progress import Progress

    from evogrove.engine.lab import Experiment
    from evogrove.engine.lab.comparison import Comparison, agreement

    chosen, settings = _configure(policies, world, options)
    if (total := steps * seeds * len(settings)) > MAX_STEPS:
        raise UserError(
            f"That is {total:,} steps in all, and the limit is {MAX_STEPS:,}. "
            "Give fewer --steps, --seeds or --policies."
        )
    if sweep and out is None:
        raise UserError("--sweep makes a plot. Name a folder for it with --out.")
    if out:
        _save(out, {})  # fails now, not after the simulation, if the folder cannot be made
    needs_truths = bool(out) or not as_json
    each = seeds * (1 + sweep * len(BRANCHINGS) * len(SHARES)) + bool(out) * HEAT_MAP_RUNS
    with Progress(
        console=Console(stderr=True), transient=True, disable=not sys.stderr.isatty()
    ) as bar:
        task = bar.add_task("Simulating", total=each * len(settings) + needs_truths * seeds)
        experiment = Experiment(
            chosen,
            steps,
            range(first_seed, first_seed + seeds),
            islands,
            jobs or -1,
            lambda: bar.advance(task),
        )
        comparison = Comparison(run.trace for s in settings.values() for run in experiment.run(s))
        if not needs_truths:
            return comparison, {}
        truths = experiment.truths(next(iter(settings.values())).good_fraction)
        agreements = {name: agreement(runs, truths) for name, runs in comparison.traces.items()}
        if out:
            from evogrove.report import lab as plots

            repeated = replace(experiment, seeds=range(first_seed, first_seed + HEAT_MAP_RUNS))
            one_teacher = {
                name: [run.trace for run in repeated.run(s, teacher_seed=first_seed)]
                for name, s in settings.items()
            }
            figures = {
                "teacher-student": plots.teacher_student(agreements),
                "utility-heat-map": plots.utility_heat_map(one_teacher),
            }
            if sweep:
                finals = {n: experiment.sweep(s, BRANCHINGS, SHARES) for n, s in settings.items()}
                figures["exploit-sweep"] = plots.exploit_sweep(finals, BRANCHINGS, SHARES)
            _plot(out, comparison, figures)
    return comparison, agreements


def _read(workspace: Path, run_ids: Sequence[str], out: Path | None) -> "Comparison":
    from evogrove.engine.lab.recorded import compare_runs

    comparison = anyio.run(compare_runs, workspace, run_ids)
    if any(run.steps > comparison.steps for runs in comparison.traces.values() for run in runs):
        click.echo(f"Comparing the first {comparison.steps} steps, which every run has.", err=True)
    if out:
        from evogrove.report import lab as plots

        figures = {"utility-heat-map": plots.utility_heat_map(comparison.traces)}
        if len({runs[0].p_exploit for runs in comparison.traces.values()}) > 1:
            figures["exploit-sweep"] = plots.exploit_shares(comparison)
        _plot(out, comparison, figures)
    return comparison


def _save(out: Path, figures: Mapping[str, "Figure"]) -> None:
    try:
        out.mkdir(parents=True, exist_ok=True)
        for name, figure in figures.items():
            figure.savefig(out / f"{name}.png")
    except OSError as error:
        raise UserError(f"Cannot write plots to {out}: {error}. Give another --out.") from error


def _plot(out: Path, comparison: "Comparison", others: Mapping[str, "Figure"]) -> None:
    from evogrove.report import lab as plots

    figures = {
        "best-scores": plots.best_scores(comparison),
        "final-scores": plots.final_scores(comparison),
        "concept-growth": plots.concept_growth(comparison),
        **others,
    }
    _save(out, figures)
    click.echo(f"Wrote {len(figures)} plots to {out}.", err=True)


def _table(comparison: "Comparison", agreements: Mapping[str, "Agreement"]) -> str:
    policies = list(comparison.traces)
    columns = {
        "POLICY": policies,
        "RUNS": [str(len(comparison.traces[policy])) for policy in policies],
        f"BEST AFTER {comparison.steps} (95%)": [
            format(comparison.final(policy), ".2f" if agreements else ".8g") for policy in policies
        ],
    }
    for rival in policies[1:]:
        columns[f"STEPS TO MATCH {rival}"] = [
            "" if policy == rival else str(comparison.steps_to_match(policy, rival) or "-")
            for policy in policies
        ]
    if found := agreements.values():
        columns["r (TRUE UTILITY)"] = [f"{a.correlation(a.utility):.2f}" for a in found]
        columns["r (LOG ODDS)"] = [f"{a.correlation(a.log_odds):.2f}" for a in found]
    return aligned([list(columns), *zip(*columns.values(), strict=True)])
