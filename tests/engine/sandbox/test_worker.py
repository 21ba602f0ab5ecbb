import anyio
import numpy as np
import pytest

from evogrove.engine.sandbox import ResourceLimits, WorkerError, WorkerLost

pytestmark = pytest.mark.anyio


async def test_a_worker_keeps_its_state_and_survives_an_error(runner):
    run = await runner()
    await run("kept = array * 2", array=np.arange(1_000_000))
    with pytest.raises(WorkerError, match=r"(?s)Traceback.*ZeroDivisionError"):
        await run("1 / 0")
    np.testing.assert_array_equal(await run("result = kept"), np.arange(1_000_000) * 2)


async def test_calls_from_several_tasks_take_turns(runner):
    run = await runner()
    answers = {}

    async def ask(number):
        answers[number] = await run("time.sleep(0.01); result = number", number=number)

    async with anyio.create_task_group() as group:
        for number in range(8):
            group.start_soon(ask, number)
    assert answers == {number: number for number in range(8)}


async def test_reports_restart_the_clock_and_the_last_is_kept(runner):
    run = await runner()
    with pytest.raises(WorkerLost, match="timed out after 1 s") as lost:
        await run("for i in range(15): report(i); time.sleep(0.1)\nwhile True: pass", timeout=1)
    assert lost.value.last_report == 14
    assert (lost.value.timed_out, lost.value.reason) == (True, "timed out after 1 s")
    with pytest.raises(WorkerLost):
        await run("pass")


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("os._exit(7)", "exited with status 7"),
        ("import ctypes; ctypes.string_at(0)", "signal 11"),
        ("os.close(3); time.sleep(60)", "signal 9"),
        ("os.write(3, b'\\xff' * 8); time.sleep(60)", "bad message"),
        ("os.write(3, bytes(7) + b'\\x01\\x05'); time.sleep(60)", "not a reply"),
    ],
)
async def test_a_lost_worker_says_why(runner, source, cause):
    run = await runner()
    with pytest.raises(WorkerLost) as lost:
        await run(source)
    assert cause in lost.value.cause
    assert not lost.value.timed_out
    assert not run.worker.alive


async def test_a_reply_must_be_plain_and_within_the_limit(runner):
    run = await runner(limits=ResourceLimits(message_mb=1))
    with pytest.raises(WorkerError, match="type object"):
        await run("result = object()")
    with pytest.raises(WorkerError, match="limit is 1,048,576"):
        await run("result = bytes(2**21)")


async def test_cancelling_a_call_kills_the_worker(runner, wait_until_gone):
    run = await runner()
    pid = await run("result = os.getpid()")
    with anyio.move_on_after(0.1):
        await run("time.sleep(60)")
    assert wait_until_gone(pid) == []


async def test_closing_ends_a_call_in_another_task(runner):
    run = await runner()

    async def close_soon():
        await anyio.sleep(0.1)
        await run.worker.close()

    async with anyio.create_task_group() as group:
        group.start_soon(close_soon)
        with pytest.raises(WorkerLost, match="signal 9"):
            await run("time.sleep(60)")


async def test_a_service_that_failed_before_its_first_call_says_why(sandbox):
    worker = await sandbox.start("snippets:Broken", wait=False)
    while worker.alive:
        await anyio.sleep(0.01)
    with pytest.raises(WorkerLost, match="cannot be built"):
        await worker.call("")


async def test_a_service_that_cannot_start_says_why(sandbox):
    with pytest.raises(WorkerLost, match="cannot be built"):
        await sandbox.start("snippets:Broken")
    with pytest.raises(WorkerLost, match="No module named 'absent'"):
        await sandbox.start("snippets:Runner", preload=["absent"])


async def test_torch_gets_its_threads_its_lazy_imports_and_ordinary_allocation_errors(runner):
    run = await runner(preload=["torch"], threads=2, limits=ResourceLimits(memory_mb=1024))
    source = """
import torch, threadpoolctl, scipy.linalg
total = (torch.ones(500, 500) @ torch.ones(500, 500)).sum().item()
pools = {pool["num_threads"] for pool in threadpoolctl.threadpool_info()}
result = [total, torch.get_num_threads(), max(pools)]
"""
    assert await run(source) == [500**3, 2, 2]
    with pytest.raises(WorkerError, match="allocate memory"):
        await run("torch.empty(2**29)")
    assert await run("result = torch.ones(3).sum().item()") == 3
