"""The time of get_parent through stdio, in a short run and in a long one with many concepts."""

import tempfile
import time
from pathlib import Path
from statistics import median

import anyio
import click
import numpy as np

from evogrove.client.session import connect
from evogrove.engine.programs.evaluator import Evaluation
from evogrove.engine.store import Draw, Pending, Proposal, StoredOutcome, open_store
from evogrove.server.budget import tokens

NAMED = 5  # concepts of each program
BRANCHING = 8


def concept_paths(count: int) -> list[str]:
    """A tree of `count` concepts, each after its parent."""
    paths = [""]
    for node in range(1, count + 1):
        paths.append(f"{paths[(node - 1) // BRANCHING]}/idea-{node}".lstrip("/"))
    return paths[1:]


async def fill(workspace: Path, run: str, programs: int, paths: list[str]) -> None:
    """Store generated programs as if they had been evaluated: a score is a sum of utilities."""
    rng = np.random.default_rng(0)
    utilities = rng.normal(0, 0.05, len(paths))
    async with open_store(workspace) as store, store.transaction() as transaction:
        for step in range(programs):
            named = [step % len(paths), *rng.integers(len(paths), size=NAMED - 1)]
            proposal = Proposal(
                text=f"def solve():\n    return {step}\n",
                draw=Draw(island=0, parent=int(rng.integers(step + 1))),
                concepts=tuple(paths[index] for index in named),
                summary=f"Generated change {step}, described in about as many words as this.",
            )
            number = await transaction.add_submission(run, proposal, "benchmark")
            score = 2 + float(utilities[named].sum() + rng.normal(0, 0.02))
            detail = Evaluation(score=score).model_dump()
            await transaction.settle(
                Pending(run, number, "step", None, None, 0),
                StoredOutcome(status="scored", score=score, kept=True, detail=detail),
            )


async def measure(workspace: Path, programs: int, concepts: int, draws: int, policy: str) -> float:
    paths = concept_paths(concepts)
    async with connect(workspace) as session:
        run = (await session.start_run("circle-packing", options=f"policy: {policy}")).facts.run_id
        await fill(workspace, run, programs, paths)
        start = time.perf_counter()
        await session.get_parent(run)
        first = time.perf_counter() - start
        seconds, texts = [], []
        for step in range(draws):
            start = time.perf_counter()
            parent = await session.get_parent(run)
            seconds.append(time.perf_counter() - start)
            # A real submission after each draw, so that no draw finds its model already fitted.
            code = (
                f"def solve():\n    return [[i / 27, 0.5, 0.01 + {step}e-6] for i in range(1, 27)]"
            )
            child = await session.submit_program(
                run, parent.facts.parent_id, code, concepts=paths[step % concepts :][:NAMED]
            )
            assert child.facts.status == "scored", child.text
            texts += [parent.text, child.text]
        tree = await session.get_concept_tree(run)
        texts += [tree.text, (await session.get_toon_report(run)).text]
    print(
        f"{programs:6} programs, {tree.facts.total:4} concepts: median {median(seconds) * 1e3:.1f} "
        f"ms, mean {np.mean(seconds) * 1e3:.1f} ms; {first:.2f} s to load the run; "
        f"longest result about {max(map(tokens, texts))} tokens"
    )
    return median(seconds)


@click.command(help=__doc__)
@click.option("--programs", default=10_000, show_default=True)
@click.option("--concepts", default=2_000, show_default=True)
@click.option("--draws", default=40, show_default=True)
@click.option("--policy", default="default", show_default=True)
def main(programs: int, concepts: int, draws: int, policy: str) -> None:
    """The short run has 100 programs, and as many concepts for each program as the long one."""
    with tempfile.TemporaryDirectory() as folder:
        few = max(concepts * 100 // programs, 1)
        short = anyio.run(measure, Path(folder, "short"), 100, few, draws, policy)
        long = anyio.run(measure, Path(folder, "long"), programs, concepts, draws, policy)
    print(f"The long run's median is {long / short:.1f}x the short run's.")


if __name__ == "__main__":
    main()
