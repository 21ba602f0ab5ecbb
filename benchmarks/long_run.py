"""Whether a server slows down or grows as one run gets long: its last steps against its first.

A step is get_parent and submit_program, over stdio. The run is brought to its full length by real
steps with --evaluate, which is slow. Otherwise the middle of the run is written
straight to the store, and the same server reads it from there as it would another server's work.
"""

import random
import tempfile
import time
from pathlib import Path

import anyio
import click
import psutil
from overhead import program, write_task

from evogrove.client.session import Session, connect
from evogrove.engine.programs.evaluator import Evaluation
from evogrove.engine.programs.source.fingerprint import fingerprint
from evogrove.engine.store import Draw, Pending, Proposal, Store, StoredOutcome, open_store

MB = 2**20


def idea(number: int) -> tuple[float, tuple[str, ...]]:
    """A score, and the concepts that partly explain it."""
    rng = random.Random(number)
    chosen = rng.sample(range(100), 3)
    return sum(chosen) / 100 + rng.gauss(), tuple(f"family-{c % 10}/idea-{c}" for c in chosen)


async def step(session: Session, run: str, number: int) -> None:
    score, concepts = idea(number)
    parent = (await session.get_parent(run)).facts.parent_id
    outcome = await session.submit_program(run, parent, program(score), concepts=concepts)
    assert outcome.facts.score == score and not outcome.facts.repeat, outcome.text


async def store_steps(store: Store, run: str, numbers: range) -> None:
    async with store.transaction() as transaction:
        for number in numbers:
            score, concepts = idea(number)
            draw, code = Draw(island=0, parent=number // 2), program(score)
            await transaction.add_draw(run, draw)
            proposal = Proposal(
                text=code, draw=draw, concepts=concepts, summary=code, key=fingerprint(code)
            )
            added = await transaction.add_submission(run, proposal, "")
            detail = Evaluation(score=score).model_dump(mode="json", exclude={"construction"})
            outcome = StoredOutcome(status="scored", score=score, kept=True, detail=detail)
            await transaction.settle(Pending(run, added, "step", None, "", 0), outcome)


async def measure(folder: Path, submissions: int, window: int, evaluate: bool) -> None:
    workspace = folder / "workspace"
    async with connect(workspace, allow=[folder]) as session, open_store(workspace) as store:
        run = (await session.start_run(write_task(folder / "task"))).facts.run_id
        [server] = psutil.Process().children()

        async def timed(numbers: range) -> tuple[float, ...]:
            cpu, wall = sum(server.cpu_times()[:2]), time.perf_counter()
            for number in numbers:
                await step(session, run, number)
            wall, cpu = time.perf_counter() - wall, sum(server.cpu_times()[:2]) - cpu
            workers = sum(each.memory_info().rss for each in server.children())
            sizes = (server.memory_info().rss / MB, workers / MB)
            return 1000 * wall / window, 1000 * cpu / window, *sizes

        first = await timed(range(window))
        for start in range(window, submissions - window, window):
            numbers = range(start, min(start + window, submissions - window))
            if evaluate:
                await timed(numbers)
            else:
                await store_steps(store, run, numbers)
                await session.get_brief(run)
        last = await timed(range(submissions - window, submissions))
        assert (await session.get_brief(run)).facts.steps == submissions

    print(f"{f'{submissions:,} submissions':26}{f'first {window}':>12}{f'last {window}':>12}")
    names = ("ms a step", "server's CPU ms a step", "server's memory, MB", "warm parents', MB")
    for name, before, after in zip(names, first, last, strict=True):
        print(f"{name:26}{before:12.1f}{after:12.1f}{after / before:8.2f}x")
    print(f"{(last[2] - first[2]) * MB / (submissions - window):.0f} bytes of memory a submission")


@click.command(help=__doc__)
@click.option("--submissions", default=100_000, show_default=True)
@click.option("--window", default=1000, show_default=True, help="Steps timed at each end.")
@click.option("--evaluate", is_flag=True, help="Really evaluate the middle of the run too.")
def main(submissions: int, window: int, evaluate: bool) -> None:
    with tempfile.TemporaryDirectory() as folder:
        anyio.run(measure, Path(folder), submissions, window, evaluate)


if __name__ == "__main__":
    main()
