"""Writes a forest run's files: the model, its graph and a summary."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from evogrove.engine.errors import UserError
from evogrove.engine.forest.dataset.storage import DataSummary
from evogrove.engine.forest.export.model_files import FittedGraph, write_model
from evogrove.engine.forest.graph.island_state import HoldoutScore, IslandState
from evogrove.engine.forest.settings import FOLDS
from evogrove.engine.forest.warm_start import graph_in_force
from evogrove.engine.runs.run import Run
from evogrove.engine.text.wording import counted

_TOP_FEATURES = 10


@dataclass(frozen=True)
class Findings:
    about: DataSummary
    seed_score: float
    state: IslandState
    fitted: FittedGraph
    notes: tuple[str, ...]


def write_result(
    run: Run, found: Findings, holdout: HoldoutScore, opened_before: int
) -> dict[str, Any]:
    """Returns the facts that are stored with the run, with scores in the task's own sign."""
    about, shown = found.about, run.record.shown
    interval = sorted(end for end in map(shown, (holdout.low, holdout.high)) if end is not None)
    if interval:
        headline = (
            f"Holdout {about.metric} {shown(holdout.score):.4g} (95% interval {interval[0]:.4g} to "
            f"{interval[1]:.4g}), on {about.holdout_rows:,} rows that the search never saw."
        )
    else:
        headline = f"The holdout's rows all have one target, so they give no {about.metric}."
    notes = [*found.notes, *holdout.notes]
    if opened_before:
        notes.append(
            f"{counted(opened_before, 'earlier run')} opened this holdout. Choosing "
            "among runs by their holdout scores makes the winner's too high."
        )
    rows = about.rows + (0 if about.holdout_is_test_file else about.holdout_rows)
    fitted_to = f"all {rows:,} rows of the task"
    found = replace(found, notes=tuple(notes))
    return {
        "holdout_score": shown(holdout.score),
        "holdout_interval": interval,
        "holdout_opened_before": opened_before,
        "headline": headline,
        "notes": notes,
        "top_features": _top_features(found.state),
        "files": _write(run, found, headline, fitted_to, run.folder / "result"),
    }


def write_interim(run: Run, found: Findings, folder: Path) -> list[str]:
    headline = "The run was still open, so this model has no holdout score."
    fitted_to = f"the search's {found.about.rows:,} rows, without the holdout"
    return _write(run, found, headline, fitted_to, folder)


def _top_features(state: IslandState) -> list[dict[str, Any]]:
    rows = sorted(state.diagnostics.features, key=lambda row: -row.importance)[:_TOP_FEATURES]
    return [{"importance": r.importance, "source": state.graph.by_id[r.id].source} for r in rows]


def _write(run: Run, found: Findings, headline: str, fitted_to: str, folder: Path) -> list[str]:
    state, shown = found.state, run.record.shown
    # Indented blocks, so that nothing an agent wrote is read as Markdown.
    notes = [f"    {' '.join(note.split())}" for note in found.notes]
    summary = [
        f"# Run {run.id}",
        "",
        headline,
        "",
        f"- The search's own {FOLDS}-fold score: {shown(state.score):.4g}, from the seed graph's "
        f"{shown(found.seed_score):.4g}, after {counted(run.steps, 'mutation')}.",
        f"- The exported model was then fitted to {fitted_to}.",
        *(["", "## Notes", "", *notes] if notes else []),
        "",
        "## The outputs that matter most",
        "",
        *(f"    {row['importance']:5.1%}  {row['source']}" for row in _top_features(state)),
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
