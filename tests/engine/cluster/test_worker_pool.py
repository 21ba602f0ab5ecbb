"""The server's side against real Hosts in this process, with the wire in the test's hands."""

from collections import Counter
from contextlib import asynccontextmanager
from types import SimpleNamespace

import anyio
import pytest

from evogrove.engine.cluster import host, member, worker_pool
from evogrove.engine.cluster.islands import ClusterIslands
from evogrove.engine.cluster.member import Member, WorkerFault
from evogrove.engine.cluster.worker_pool import WorkerPool
from evogrove.engine.errors import UserError
from evogrove.engine.forest.graph.island_state import IslandState
from evogrove.engine.forest.settings import ForestSettings

pytestmark = pytest.mark.anyio
ADDRESS = "tcp://127.0.0.1:1"  # never dialled


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    monkeypatch.setattr(member, "BEAT_SECONDS", 0.01)
    monkeypatch.setattr(worker_pool, "BEAT_SECONDS", 0.01)


@pytest.fixture
async def worker(tmp_path):
    (tmp_path / "scratch").mkdir()
    worker = SimpleNamespace(
        id=str(tmp_path),
        local_directory=tmp_path / "scratch",
        state=SimpleNamespace(nthreads=1),
        status=SimpleNamespace(name="running"),
    )

    async def send(address, visit, method, arguments):
        return await host.answer_evogrove(visit, method, arguments, worker)

    worker.member = Member(ADDRESS, send)
    yield worker
    await worker.member.leave()
    await emptied(worker.local_directory)


async def emptied(folder):
    with anyio.fail_after(60):
        while any(folder.iterdir()):
            await anyio.sleep(0.01)


async def send_file(worker, folder, content=b"x"):
    (folder / "rows").write_bytes(content)
    async with worker.member.holding(folder, lambda: [(folder / "rows").relative_to(folder)]):
        (copy,) = worker.local_directory.rglob("rows")
        return copy


@pytest.mark.parametrize("size", [0, 3, 4, 8, 9])
async def test_a_file_arrives_whole_whatever_its_pieces(worker, tmp_path, monkeypatch, size):
    monkeypatch.setattr(member, "_PIECE_BYTES", 4)
    await worker.member.join(confined=False)
    content = bytes(range(size))
    assert (await send_file(worker, tmp_path, content)).read_bytes() == content


async def test_a_worker_clears_up_after_a_server_that_stops_renewing(worker, tmp_path):
    await worker.member.join(confined=False)
    await send_file(worker, tmp_path)
    await worker.member.call("renew", 0.05, [])
    await emptied(worker.local_directory)
    with pytest.raises(WorkerFault, match="stopped working for this server"):
        await worker.member.keep_in_touch()


async def test_unused_files_are_deleted_and_sent_again_when_needed(worker, tmp_path, monkeypatch):
    monkeypatch.setattr(member, "_KEEP_SECONDS", 0)
    await worker.member.join(confined=False)
    copy = await send_file(worker, tmp_path)
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(worker.member.keep_in_touch)
        await emptied(copy.parents[1])
        tasks.cancel_scope.cancel()
    assert (await send_file(worker, tmp_path)).read_bytes() == b"x"


async def test_a_closing_workers_answer_is_not_believed(worker):
    await worker.member.join(confined=False)
    worker.status.name = "closing"
    with pytest.raises(WorkerFault):
        await worker.member.call("stop_processes", "nothing")


async def test_another_version_is_refused(worker, monkeypatch):
    monkeypatch.setattr(host, "version", lambda name: "0.0.0")
    with pytest.raises(UserError, match=r"has evogrove 0\.0\.0"):
        await worker.member.join(confined=False)


async def test_a_worker_afar_without_tls_is_sent_nothing():
    with pytest.raises(UserError, match="needs TLS"):
        await Member("tcp://192.0.2.1:1", send=None).join(confined=True)


async def test_a_silent_worker_is_lost_with_its_calls(monkeypatch):
    monkeypatch.setattr(member, "SILENCE_SECONDS", 0.05)
    silent = Member(ADDRESS, lambda *call: anyio.sleep_forever())

    async def expect_silence(call, *arguments):
        with pytest.raises(WorkerFault, match="silent"):
            await call(*arguments)

    async with anyio.create_task_group() as tasks:
        tasks.start_soon(expect_silence, silent.call, "evaluate")
        tasks.start_soon(expect_silence, silent.keep_in_touch)


def roster_of(*machines):
    """Members with these (slots, GPUs), which answer every step with their own number."""

    async def send(address, visit, method, arguments):
        return host.HostReply("result", int(address))

    found = WorkerPool(ADDRESS)
    for number, (slots, gpus) in enumerate(machines):
        found.workers[str(number)] = each = Member(str(number), send)
        each.slots, each.gpus = slots, gpus
    return found


@pytest.mark.parametrize(
    ("device", "expected"),
    [("cpu", {0: 4, 1: 1, 2: 1}), ("auto", {1: 2, 2: 4}), ("cuda:1", {2: 6})],
)
async def test_islands_are_spread_by_gpus_or_slots_and_stay(tmp_path, device, expected):
    for name in ("about.json", "search.npz"):
        (tmp_path / name).touch()
    workers = roster_of((8, 0), (2, 1), (2, 2))
    islands = ClusterIslands(workers, tmp_path, ForestSettings(device=device), 0, 6)

    async def homes(order):
        return {index: await islands.step(IslandState(island=index), None) for index in order}

    first = await homes(range(6))
    assert Counter(first.values()) == expected
    assert await homes(reversed(range(6))) == first
    workers.workers["2"].lose("it was killed")
    moved = {index for index, home in (await homes(range(6))).items() if home != first[index]}
    assert moved == {index for index, home in first.items() if home == 2}


async def test_work_that_ends_every_worker_is_given_up():
    workers = roster_of(*[(1, 0)] * (worker_pool.ATTEMPTS + 1))

    @asynccontextmanager
    async def anywhere(failed):
        yield (await workers.candidates(failed))[0]

    async def deadly(each):
        each.lose("it ran out of memory")
        await each.call("evaluate")

    with pytest.raises(UserError, match=r"given up.*ran out of memory"):
        await workers.carry_out(anywhere, deadly)
    assert len(workers.members) == 1


async def test_work_waits_for_a_worker_and_a_new_run_does_not(monkeypatch, caplog):
    monkeypatch.setattr(worker_pool, "_ARRIVAL_SECONDS", 0.01)
    workers, late = roster_of(), roster_of((1, 0))
    with pytest.raises(UserError, match="has no workers"):
        await workers.check()

    async def arrive():
        while "Work is waiting" not in caplog.text:
            await anyio.sleep(0.01)
        workers.workers = late.workers
        workers.notify()

    async with anyio.create_task_group() as tasks:
        tasks.start_soon(arrive)
        assert await workers.candidates(set()) == late.members
