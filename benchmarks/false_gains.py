"""How often program runs report a gain that is not there, and find one that is.

Every run goes through a server over stdio, with confined candidates: first on the machine as it is,
and then under a load that this script switches on and off. Each run has 30 changes that do nothing.
"""

import math
import multiprocessing
import random
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import anyio
import click

from evogrove.client.session import Session, connect
from evogrove.engine.hardware import cores_present

NULLS = 30
LEVEL = 10.0
_RETURNS = "def score(program):\n    return program.solve()\n"
# The arguments differ, because a repeated call never counts as quicker than its first.
_TIMES = """from evogrove.engine.programs.timing import timed
def score(program):
    return 1000 * min(timed(program.solve, call).seconds for call in range(4))
"""
_names = count()


def drawn(mean: float) -> str:
    """A score with a deviation of 1. Shared seeds are of no help, as each program salts its own."""
    return (
        "import random\ndef solve():\n"
        f"    return random.Random('{next(_names)} %r' % random.random()).gauss({mean}, 1)\n"
    )


def working(share: float) -> str:
    """About half a millisecond of work, or a share of it."""
    name = f"total_{next(_names)}"
    return (
        f"def solve(n):\n    {name} = sum(range({round(50_000 * share)}), n)\n    return {name}\n"
    )


@dataclass(frozen=True)
class Finding:
    confirmed: bool
    found: bool  # the winner is the program with the true gain
    covered: bool  # the interval holds the winner's true score, where that is known
    cost: float  # evaluations for each program, the play-off's and the final test's among them


class Runs:
    def __init__(self, session: Session, home: Path) -> None:
        self.session, self.home = session, home

    async def start(self, initial: str, scorer: str, seed: int = 0) -> str:
        folder = self.home / f"task-{next(_names)}"
        folder.mkdir()
        (folder / "task.yaml").write_text("description: Lower the score.\nminimise: true\n")
        (folder / "initial.py").write_text(initial)
        (folder / "score.py").write_text(scorer)
        return (await self.session.start_run(folder, seed=seed)).facts.run_id

    async def search(
        self, program: Callable[[float], str], null: float, better: float | None, seed: int
    ) -> Finding:
        """Submit the null changes, with one program of level `better` among them if given."""
        run = await self.start(program(null), _RETURNS if program is drawn else _TIMES, seed)
        programs = [program(null) for _ in range(NULLS)]
        true = None if better is None else program(better)
        if true:
            programs.insert(random.Random(seed).randrange(NULLS + 1), true)
        evaluations = (await self.session.get_brief(run)).facts.detail["evaluations"]
        for code in programs:
            step = await self.session.submit_program(run, "s0", code)
            evaluations += step.facts.detail["evaluations"]
        facts = (await self.session.finish_run(run)).facts
        found = (await self.session.get_submission(run)).facts.source == true
        low, high = facts.holdout_interval
        covered = low <= (better if found and better else null) <= high
        cost = (evaluations + facts.detail["evaluations"]) / (len(programs) + 1)
        return Finding(bool(facts.confirmed), found, covered, cost)

    async def many(
        self, runs: int, program: Callable[[float], str], null: float, better: float | None
    ) -> list[Finding]:
        # Timed runs go one at a time, since the server's work for another run would be a load.
        findings, room = [], anyio.Semaphore(2 * cores_present() if program is drawn else 1)

        async def one(seed: int) -> None:
            async with room:
                findings.append(await self.search(program, null, better, seed))

        async with anyio.create_task_group() as tasks:
            for _ in range(runs):
                tasks.start_soon(one, 1000 * next(_names))
        return findings

    async def exact_rate(self, steps: int) -> tuple[float, float]:
        """Return the evaluations a program, and the rate as a share of one evaluation each.

        In the worst case, measured here, every program is a new best. The rate to compare with is
        that of programs that lose, which are evaluated just once.
        """
        run = await self.start("def solve():\n    return 0\n", _RETURNS)
        seconds, evaluations = {-1: 0.0, 1: 0.0}, 0
        for number in range(1, steps + 1):
            for sign in seconds:
                began, code = time.perf_counter(), f"def solve():\n    return {sign * number}\n"
                step = await self.session.submit_program(run, "s0", code)
                seconds[sign] += time.perf_counter() - began
                evaluations += step.facts.detail["evaluations"] * (sign < 0)
        return evaluations / steps, seconds[1] / seconds[-1]


def _spin(seed: int) -> None:
    rng = random.Random(seed)
    while multiprocessing.parent_process().is_alive():  # type: ignore[union-attr]
        until = time.monotonic() + rng.expovariate(2)
        while time.monotonic() < until:
            pass
        time.sleep(rng.expovariate(1))


@contextmanager
def changing_load() -> Iterator[None]:
    """Keep a process for each core, which is busy a third of the time, in spells of about 0.5 s."""
    spawn = multiprocessing.get_context("spawn").Process
    spinners = [spawn(target=_spin, args=(n,), daemon=True) for n in range(cores_present())]
    try:
        for spinner in spinners:
            spinner.start()
        yield
    finally:
        for spinner in filter(lambda each: each.pid, spinners):
            spinner.kill()
            spinner.join()


def _line(name: str, hits: int, findings: list[Finding], target: str, met: bool) -> bool:
    cost = statistics.mean(each.cost for each in findings)
    figure = f"{hits} of {len(findings)}"
    click.echo(f"  {name:44}{figure:>10} {cost:5.2f}x  {target:26}{'' if met else 'MISSED'}")
    return met


def _false_gains(name: str, findings: list[Finding]) -> bool:
    hits, most = sum(each.confirmed for each in findings), math.ceil(len(findings) / 20)
    return _line(name, hits, findings, f"at most {most}", hits <= most)


def _true_gains(name: str, findings: list[Finding]) -> bool:
    hits = sum(each.found and each.confirmed for each in findings)
    met = hits >= 0.9 * len(findings) and statistics.mean(each.cost for each in findings) <= 3
    return _line(name, hits, findings, "9 in 10, at most 3x", met)


async def measure(home: Path, nulls: int, gains: int) -> bool:
    met = []
    async with connect(home / "workspace", allow=[home]) as session:
        runs = Runs(session, home)
        for quiet in (True, False):
            click.echo("On a quiet machine" if quiet else "Under changing load")
            began = time.monotonic()
            with nullcontext() if quiet else changing_load():
                seeded = await runs.many(nulls // 2, drawn, LEVEL, None)
                timed = await runs.many(nulls - nulls // 2, working, 1.0, None)
                met.append(_false_gains("false gains, half seeded and half timed", seeded + timed))
                better = await runs.many(gains, drawn, LEVEL, LEVEL - 1.5)
                met.append(_true_gains("a gain of 1.5 deviations is confirmed", better))
                if quiet:
                    faster = await runs.many(gains, working, 1.0, 0.9)
                    met.append(_true_gains("a speed-up of 10% is confirmed", faster))
                known = seeded + better
                hits = sum(each.covered for each in known)
                enough = hits >= 0.95 * len(known) - 2 * math.sqrt(0.0475 * len(known))
                met.append(_line("the interval covers the score", hits, known, "about 95%", enough))
                cost, share = await runs.exact_rate(120)
                met.append(share > 0.9)
                figures = (
                    f"{share:10.0%} {cost:5.2f}x  {'over 90%':26}{'' if met[-1] else 'MISSED'}"
                )
                click.echo(f"  {'the rate of an exact scorer':44}{figures}")
            click.echo(f"  ({time.monotonic() - began:.0f} s; x is evaluations for each program)")
    return all(met)


@click.command(help=__doc__)
@click.option("--nulls", default=40, show_default=True, help="Runs with no true gain.")
@click.option("--gains", default=10, show_default=True, help="Runs for each kind of true gain.")
def main(nulls: int, gains: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        sys.exit(not anyio.run(measure, Path(folder), nulls, gains))


if __name__ == "__main__":
    main()
