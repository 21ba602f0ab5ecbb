"""Write a forest run's result files: the model, its graph and a summary."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from evogrove.engine.errors import UserError
from evogrove.engine.forest.dataset.storage import DataSummary
from evogrove.engine.forest.export.model_files import FittedGraph, write_model
from evogrove.engine.forest.graph.island_state import HoldoutScore, IslandState
from evogrove.engine.forest.settings import FOLDS
from evogrove.engine.forest.warm_start import graph_in_force
from evogrove.engine.text.wording import counted

_TOP_FEATURES = 10


@dataclass(frozen=True)
class Findings:
    """What a run has found. `shown` converts a score to the task's own sign."""

    run_id: str
    steps: int
    shown: Callable[[float | None], float | None]
    about: DataSummary
    seed_score: float
    state: IslandState
    fitted: FittedGraph
    notes: list[str]

    def top_features(self) -> list[tuple[float, str]]:
        """Return the importance and the source of the outputs that matter most, in that order."""
        rows = sorted(self.state.diagnostics.features, key=lambda row: -row.importance)
        return [(r.importance, self.state.graph.by_id[r.id].source) for r in rows[:_TOP_FEATURES]]


def describe_holdout(found: Findings, holdout: HoldoutScore) -> tuple[list[float], str]:
    """Return the holdout score's 95% interval in the task's own sign, and the headline."""
    about, shown = found.about, found.shown
    interval = sorted(end for end in map(shown, (holdout.low, holdout.high)) if end is not None)
    if not about.holdout_rows:
        return [], (
            "There is no holdout score, since an earlier run searched every row that could give "
            "one. To get one, add new rows or give them as a `test` file."
        )
    if not interval:
        return [], f"The holdout's rows all have one target, so they give no {about.metric}."
    headline = (
        f"Holdout {about.metric} {shown(holdout.score):.4g} (95% interval {interval[0]:.4g} to "
        f"{interval[1]:.4g}), on {_scored_rows(about)} that the search never saw"
    )
    if holdout.random_split is not None:
        options = ["`time: none`"] * about.in_time + ["`group: none`"] * about.grouped
        headline += (
            f"; a random split ({' and '.join(options)}) gives {shown(holdout.random_split):.4g}"
        )
    folds = found.state.diagnostics.fold_scores if about.in_time else ()
    periods = sorted(score for score in map(shown, folds) if score is not None)
    if periods and not interval[0] <= periods[0] <= periods[-1] <= interval[1]:
        headline += (
            ". The score changes from one period to the next: the search's earlier periods gave "
            f"{periods[0]:.4g} to {periods[-1]:.4g}"
        )
    if not holdout.confirmed:
        headline = (
            "The model is not clearly better than a constant prediction, which scores "
            f"{shown(holdout.baseline):.4g}. {headline}"
        )
    return interval, headline + "."


def _scored_rows(about: DataSummary) -> str:
    rows = f"{about.holdout_rows:,} rows"
    if about.holdout_is_test_file:
        return rows
    if about.in_time:
        rows = f"the latest {rows}" + f" by {about.time_column[:80]!r}" * bool(about.time_column)
    if about.grouped:
        rows += (
            f" with values of {about.group_column[:80]!r}" if about.group_column else " of groups"
        )
    return rows


def reuse_notes(opened_before: int) -> list[str]:
    """Return a warning if earlier runs have scored the same holdout."""
    warning = (
        f"{counted(opened_before, 'earlier run')} opened this holdout. Choosing "
        "among runs by their holdout scores makes the winner's too high."
    )
    return [warning] if opened_before else []


def write_final(found: Findings, headline: str, folder: Path) -> list[str]:
    """Write the files of a finished run, and return their paths."""
    about = found.about
    rows = about.rows + (
        0 if about.holdout_is_test_file else about.holdout_rows + about.unscored_rows
    )
    return _write(found, headline, f"all {rows:,} rows of the task", folder)


def write_interim(found: Findings, folder: Path) -> list[str]:
    """Write the files of a run that is still open, and return their paths."""
    headline = "The run was still open, so this model has no holdout score."
    fitted_to = f"the search's {found.about.rows:,} rows, without the holdout"
    return _write(found, headline, fitted_to, folder)


def _write(found: Findings, headline: str, fitted_to: str, folder: Path) -> list[str]:
    state, shown = found.state, found.shown
    # These are indented, so that nothing an agent wrote is read as Markdown.
    notes = [f"    {' '.join(note.split())}" for note in found.notes]
    summary = [
        f"# Run {found.run_id}",
        "",
        headline,
        "",
        f"- The search's own {FOLDS}-fold score: {shown(state.score):.4g}, from the seed graph's "
        f"{shown(found.seed_score):.4g}, after {counted(found.steps, 'mutation')}.",
        f"- The exported model was then fitted to {fitted_to}.",
        *(["", "## Notes", "", *notes] if notes else []),
        "",
        "## The outputs that matter most",
        "",
        *(f"    {importance:5.1%}  {source}" for importance, source in found.top_features()),
    ]
    texts = {"graph.yaml": graph_in_force(state, shown), "summary.md": "\n".join(summary) + "\n"}
    try:
        folder.mkdir(parents=True, exist_ok=True)
        files = write_model(found.fitted, found.about.data_schema, headline, folder)
        for name, text in texts.items():
            files.append(folder / name)
            files[-1].write_text(text, encoding="utf-8")
    except OSError as error:
        raise UserError(f"Cannot write to {folder}: {error.strerror}.") from error
    return list(map(str, files))
