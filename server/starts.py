"""What a new run is made from: a task, an earlier run, or a task and an earlier run's best."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import anyio

from evogrove.engine.errors import UserError
from evogrove.engine.runs.forest_search import ForestSearch
from evogrove.engine.runs.run import SEED, Run
from evogrove.engine.store import Setup
from evogrove.engine.workspace.serving import Create, Workspace
from evogrove.server.views.forest import create_from_graph
from evogrove.server.views.kinds import VIEWS
from evogrove.server.views.programs import ProgramView
from evogrove.tasks.catalog import Catalog, Located


@dataclass(frozen=True)
class Start:
    kind: str
    task: str
    create: Create


async def plan_start(
    workspace: Workspace,
    catalog: Catalog,
    task: str,
    target: str,
    test: str,
    options: dict[str, Any],
    seed: int,
) -> Start:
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
        again = _again(earlier, catalog, options, seed)
        return Start(earlier.record.kind, earlier.record.task, again)

    located = await anyio.to_thread.run_sync(catalog.locate, task, target, test)
    create: Create = partial(VIEWS[located.kind].create, located, options, seed)
    if origin is not None:
        earlier = await _started(workspace, str(origin))
        if earlier.record.kind != located.kind:
            raise UserError(
                f"Option start_from names a {earlier.record.kind} run, but {located.name} starts "
                f"a {located.kind} run. Name a run of that kind."
            )
        if isinstance(earlier.search, ForestSearch):
            create = partial(create_from_graph, earlier.search, located, options, seed)
        else:
            create = partial(_from_program, earlier, located, options, seed)
    return Start(located.kind, located.name, create)


async def _started(workspace: Workspace, run_id: str) -> Run:
    run = await workspace.run(run_id)
    await run.check_started()
    return run


def _again(earlier: Run, catalog: Catalog, options: dict[str, Any], seed: int) -> Create:
    """On the earlier run's own copy of its task, with its settings where `options` give none."""
    # The run's own environment was allowed when it started. Another one has to be allowed now.
    permit = catalog.open if "environment" in options else Path
    options = earlier.record.setup.settings | options
    if isinstance(earlier.search, ForestSearch):
        return partial(earlier.search.create_sequel, options)
    task = Located("program", earlier.record.task, earlier.folder / "task", permit)
    return partial(_from_program, earlier, task, options, seed)


async def _from_program(
    earlier: Run, task: Located, options: dict[str, Any], seed: int, folder: Path
) -> Setup:
    best = SEED if earlier.best is None else earlier.best
    source = (await earlier.submission(best)).source
    setup = await ProgramView().create(task, options, seed, folder, start=source)
    start = {"run_id": earlier.id, "concepts": earlier.guide.concepts_of(best)}
    return setup.model_copy(update={"detail": setup.detail | {"start": start}})
