"""Start a run from a task, from an earlier run, or from a task and an earlier run's best."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import anyio

from evogrove.engine.concepts import SelectionSettings
from evogrove.engine.errors import UserError
from evogrove.engine.forest.dataset.split_choice import with_fitting_split
from evogrove.engine.forest.settings import ForestSettings
from evogrove.engine.forest.warm_start import coded_like
from evogrove.engine.programs.task.definition import ProgramTask
from evogrove.engine.runs.details import ForestSetup
from evogrove.engine.runs.forest_search import ForestSearch
from evogrove.engine.runs.program_search import ProgramSearch
from evogrove.engine.runs.run import Run
from evogrove.engine.store import Setup
from evogrove.engine.text.options import check_options, pick_settings
from evogrove.engine.workspace.serving import Workspace
from evogrove.tasks.catalog import Catalog, Located
from evogrove.tasks.data.inference.whole_targets import suited_to_metric
from evogrove.tasks.data.loading import load_dataset
from evogrove.tasks.data.settings import READING_OPTIONS, DataSettings
from evogrove.tasks.folders import check_environment


@dataclass(frozen=True)
class _ProgramCreator:
    options: dict[str, Any]
    seed: int

    def from_task(self, task: Located, folder: Path, initial: str | None = None) -> Setup:
        """Copy the task into `folder`. A given `initial` replaces its initial program."""
        source = Path(task.source)
        names = ProgramTask.options_of(source)
        own = {name: value for name, value in self.options.items() if name in names}
        check_environment(ProgramTask.read(source, own), task.permit)
        return ProgramSearch.create(source, self.options, folder, initial)

    async def from_best(self, earlier: Run[ProgramSearch], task: Located, folder: Path) -> Setup:
        best = await earlier.submission(earlier.find_number("best"))
        setup = await anyio.to_thread.run_sync(self.from_task, task, folder, best.source)
        return await earlier.search.as_start_of(setup, folder)

    async def from_run(self, earlier: Run[ProgramSearch], catalog: Catalog, folder: Path) -> Setup:
        # The run's own environment was allowed when it started. Another has to be allowed now.
        permit = catalog.open if "environment" in self.options else Path
        task = Located("program", earlier.record.task, earlier.folder / "task", permit)
        return await self.from_best(earlier, task, folder)


@dataclass(frozen=True)
class _ForestCreator:
    options: dict[str, Any]
    seed: int

    def from_task(self, task: Located, folder: Path, earlier: ForestSearch | None = None) -> Setup:
        """Load the data and split it into `folder`, with the codes of an `earlier` run."""
        others = [*DataSettings.model_fields, "start_from"]
        settings = check_options(self.options, [SelectionSettings, ForestSettings], others)
        reading = pick_settings(DataSettings, self.options)
        dataset = load_dataset(task.source, task.target, task.test, reading, permit=task.permit)
        dataset = suited_to_metric(dataset, pick_settings(ForestSettings, self.options).metric)
        dataset = coded_like(dataset, earlier.about.data_schema) if earlier else dataset
        # A starting graph may read any input of its own run.
        keep = (
            (*reading.keep, *(each.name for each in earlier.about.inputs))
            if earlier
            else reading.keep
        )
        dataset = with_fitting_split(
            dataset, find_time=not reading.time, find_group=not reading.group, keep=keep
        )
        framing = {k: v for k, v in reading.given().items() if k not in {*READING_OPTIONS, "rows"}}
        request = ForestSetup(target=task.target, framing=framing)
        return ForestSearch.create(dataset, settings, self.seed, folder, request, earlier)

    async def from_best(self, earlier: Run[ForestSearch], task: Located, folder: Path) -> Setup:
        """Start from the best graph. A file with no target is more data of the earlier task."""
        search, options = earlier.search, self.options
        if not task.target.strip() and isinstance(task.source, Path):
            task = replace(task, target=search.setup.target)
            options = search.setup.framing | {"metric": search.settings.metric} | options
        create = replace(self, options=options).from_task
        return await search.as_start_of(
            await anyio.to_thread.run_sync(create, task, folder, search)
        )

    async def from_run(self, earlier: Run[ForestSearch], catalog: Catalog, folder: Path) -> Setup:
        return await earlier.search.create_sequel(self.options, folder)


_CREATORS: dict[str, type[_ProgramCreator | _ForestCreator]] = {
    "program": _ProgramCreator,
    "forest": _ForestCreator,
}


async def create_run(
    workspace: Workspace,
    catalog: Catalog,
    task: str,
    target: str,
    test: str,
    options: dict[str, Any],
    islands: int,
    seed: int,
) -> Run:
    """Commit a new run, whose seed is then pending. The arguments are those of start_run.

    If `task` names an earlier run, the new one takes that run's own copy of its task, its best
    result, and its settings wherever `options` gives none.
    """
    options = dict(options)
    origin = options.pop("start_from", None)
    if await workspace.store.run(task.strip()):
        if target.strip() or test.strip() or origin is not None:
            raise UserError(
                f"{task.strip()} is a run, whose task and best result a new run takes as they "
                "are. Leave out target, test and start_from, or name a task and set the option "
                f"`start_from: {task.strip()}`."
            )
        earlier = await _started(workspace, task)
        kind, name = earlier.record.kind, earlier.record.task
        creator = _CREATORS[kind](earlier.record.setup.settings | options, seed)
        create = partial(creator.from_run, earlier, catalog)
        return await workspace.start(kind, name, create, islands, seed)

    located = await anyio.to_thread.run_sync(catalog.locate, task, target, test)
    creator = _CREATORS[located.kind](options, seed)
    from_task: Callable[..., Setup] = creator.from_task
    create = partial(anyio.to_thread.run_sync, from_task, located)
    if origin is not None:
        earlier = await _started(workspace, str(origin))
        if earlier.record.kind != located.kind:
            raise UserError(
                f"Option start_from names a {earlier.record.kind} run, but {located.name} starts "
                f"a {located.kind} run. Name a run of that kind."
            )
        create = partial(creator.from_best, earlier, located)
    return await workspace.start(located.kind, located.name, create, islands, seed)


async def _started(workspace: Workspace, run_id: str) -> Run:
    run = await workspace.run(run_id)
    await run.check_started()
    return run
