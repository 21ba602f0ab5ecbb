"""The engine's cost for a trivial candidate, against a bare confined fork and two commits.

The floor forks a process that has the same libraries loaded, confines it, runs the candidate,
and commits a row before and after. Rounds of the two alternate. CPU time covers every process.
"""

import gc
import importlib
import os
import sqlite3
import statistics
import tempfile
import time
from collections.abc import Awaitable, Callable
from contextlib import closing, suppress
from functools import partial
from itertools import count
from multiprocessing import get_context
from multiprocessing.connection import Connection
from pathlib import Path

import anyio
import click
import psutil


def program(number: float) -> str:
    return f"def solve():\n    return {number}\n"


def write_task(folder: Path) -> Path:
    folder.mkdir()
    (folder / "task.yaml").write_text("description: Return a large number.\n")
    (folder / "initial.py").write_text(program(-1))
    (folder / "score.py").write_text("def score(program):\n    return program.solve()\n")
    return folder


def serve_floor(folder: Path, preload: tuple[str, ...], requests: Connection) -> None:
    from evogrove.engine.sandbox.access import Access, installation
    from evogrove.engine.sandbox.confinement.backends import system_backend

    for name in preload:
        importlib.import_module(name)
    backend = system_backend()
    scratch = folder / "scratch"
    scratch.mkdir()
    access = Access(*installation(()), (), str(scratch), False)
    gc.freeze()
    with closing(sqlite3.connect(folder / "floor.db", isolation_level=None)) as database:
        database.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; CREATE TABLE rows (text)"
        )
        while candidates := requests.recv():
            for number in range(candidates):
                database.execute("INSERT INTO rows VALUES (?)", [program(number)])
                reading, writing = os.pipe()
                if (pid := os.fork()) == 0:
                    backend.confine(access)
                    exec(program(number), names := {})
                    os.write(writing, b"%d" % names["solve"]())
                    os._exit(0)
                os.close(writing)
                score = int(os.read(reading, 64))
                os.close(reading)
                os.waitpid(pid, 0)
                database.execute("INSERT INTO rows VALUES (?)", [score])
            requests.send(None)


def cpu_seconds(root: psutil.Process) -> float:
    """Of a process and all its descendants, living or waited for."""
    total = 0.0
    for process in (root, *root.children(recursive=True)):
        with suppress(psutil.NoSuchProcess):
            total += sum(process.cpu_times()[:4])
    return total


async def cost(
    work: Callable[[int], Awaitable[None]], candidates: int, pid: int | None = None
) -> tuple[float, float]:
    """Milliseconds of wall time and of CPU time for each candidate."""
    root = psutil.Process(pid)
    cpu, wall = cpu_seconds(root), time.perf_counter()
    await work(candidates)
    wall = time.perf_counter() - wall
    return 1000 * wall / candidates, 1000 * (cpu_seconds(root) - cpu) / candidates


async def measure(folder: Path, rounds: int, candidates: int) -> None:
    from evogrove.engine.programs.evaluator import _PRELOAD
    from evogrove.engine.runs.program_search import ProgramSearch
    from evogrove.engine.sandbox.child import THREAD_VARIABLES
    from evogrove.engine.store import open_store
    from evogrove.engine.workspace.serving import open_workspace

    os.environ.update(dict.fromkeys(THREAD_VARIABLES, "1"))
    ours, theirs = get_context("spawn").Pipe()
    bare = get_context("spawn").Process(
        target=serve_floor, args=(folder, _PRELOAD, theirs), daemon=True
    )
    bare.start()

    async def floor(candidates: int) -> None:
        ours.send(candidates)
        ours.recv()

    async with open_store(folder / "workspace") as store, open_workspace(store) as workspace:
        create = partial(ProgramSearch.create, write_task(folder / "task"), {})
        run = await workspace.start(
            "program", "task", partial(anyio.to_thread.run_sync, create), 1, 0
        )
        await run.settled(0)
        search, numbers = run.search, count()
        assert isinstance(search, ProgramSearch)

        async def engine(candidates: int) -> None:
            for _ in range(candidates):
                score = next(numbers)
                proposal = await search.propose("s0", program(score), "", [], "")
                number, _ = await workspace.submit(run, proposal)
                assert (await run.settled(number)).outcome.score == score

        await floor(5)
        await engine(5)
        costs = [
            (*await cost(floor, candidates, bare.pid), *await cost(engine, candidates))
            for _ in range(rounds)
        ]
    ours.send(0)
    floor_wall, floor_cpu, wall, cpu = map(statistics.median, zip(*costs, strict=True))
    print(f"{'ms a candidate':16}{'floor':>8}{'engine':>8}{'ratio':>8}")
    print(f"{'wall time':16}{floor_wall:8.1f}{wall:8.1f}{wall / floor_wall:7.2f}x")
    print(f"{'CPU time':16}{floor_cpu:8.1f}{cpu:8.1f}{cpu / floor_cpu:7.2f}x")


@click.command(help=__doc__)
@click.option("--rounds", default=7, show_default=True)
@click.option("--candidates", default=100, show_default=True, help="In each round.")
def main(rounds: int, candidates: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        anyio.run(measure, Path(folder), rounds, candidates)


if __name__ == "__main__":
    main()
