import os

import psutil
import pytest

from evogrove.engine.errors import UserError
from evogrove.engine.forest import workers
from evogrove.engine.forest.graph.island_state import IslandState
from evogrove.engine.forest.graph.mutation import parse_mutation
from evogrove.engine.forest.settings import ForestSettings
from evogrove.engine.forest.workers import SERVICE_MODULE
from evogrove.engine.hardware import cores_present
from evogrove.engine.machines import forest_sandbox, this_machine
from evogrove.engine.sandbox import Sandbox


@pytest.mark.anyio
async def test_a_forest_worker_that_cannot_start_gives_its_cause(tmp_path, monkeypatch):
    monkeypatch.setattr(workers, "SERVICE_MODULE", "no_such_library")
    async with Sandbox(unconfined=True) as sandbox, this_machine(sandbox) as machine:
        islands = machine.islands(tmp_path, ForestSettings(device="cpu"), 0, 1)
        with pytest.raises(UserError, match=r"could not start.*no_such_library"):
            await islands.step(IslandState(), parse_mutation("remove: [output_0]"))


def test_cores_are_counted_where_there_is_no_affinity(monkeypatch):
    monkeypatch.delattr(os, "sched_getaffinity", raising=False)
    assert cores_present() == os.cpu_count()


@pytest.mark.anyio
async def test_a_worker_forks_from_the_parent_that_was_warmed(tmp_path):
    before = set(psutil.Process().children())
    async with forest_sandbox(tmp_path, unconfined=True) as sandbox:
        [parent] = set(psutil.Process().children()) - before
        await sandbox.start(f"{SERVICE_MODULE}:ForestService", preload=[SERVICE_MODULE])
        assert len(parent.children()) == 1
    assert not parent.is_running()
