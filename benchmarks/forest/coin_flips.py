"""How far the search's own score climbs on labels that are coin flips, under each acceptance rule.

With a weak planted signal, it also shows what each rule finds. Every run goes through the server.
"""

import tempfile
from pathlib import Path

import anyio
import click
import numpy as np

from evogrove.client.session import Session, connect

COLUMNS = 12
_ALL = f"fit.standardise([input[f'x{{i}}'] for i in range({COLUMNS})])"
_NETWORK = f"lambda input, globals: ({_ALL} @ globals['a']).tanh() @ globals['b']"
MUTATIONS = {
    "4,000 trained parameters": (
        f'add:\n  output: ["{_NETWORK}"]'
        f"\nglobals:\n  a: torch.randn({COLUMNS}, 256)\n  b: torch.randn(256, 4) / 16"
    ),
    "target-encoded id": "add:\n  output: [\"lambda input: fit.target_encode(input['id'])\"]",
}


def write_table(path: Path, rows: int, signal: float, seed: int) -> None:
    rng = np.random.default_rng(seed)
    x = rng.standard_normal((rows, COLUMNS))
    effect = x[:, 0] * x[:, 1] + np.abs(x[:, 2]) - 0.8 + np.sin(2 * x[:, 3])
    y = signal * effect + rng.logistic(size=rows) > 0
    header = ",".join(["id", *(f"x{index}" for index in range(COLUMNS)), "y"])
    table = np.column_stack([rng.permutation(rows), x, y])
    np.savetxt(path, table, "%.6g", ",", header=header, comments="")


async def trial(session: Session, data: Path, rule: str, what: str, steps: int) -> None:
    started = await session.start_run(data, target="y", options=f"acceptance: {rule}")
    run = started.facts.run_id
    if what in MUTATIONS:
        await session.submit_yaml_mutation(run, MUTATIONS[what])
    else:
        await session.auto_search(run, steps, 0)
    done = (await session.finish_run(run)).facts
    low, high = done.holdout_interval
    print(
        f"{data.stem:10} {rule:9} {what:25} own AUC {started.facts.best_score:.3f} to "
        f"{done.best_score:.3f}, holdout {done.holdout_score:.3f} ({low:.3f} to {high:.3f})",
        flush=True,
    )


async def measure(rows: int, steps: int, rules: tuple[str, ...], seed: int) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        noise, weak = Path(scratch, "coin-flips.csv"), Path(scratch, "weak.csv")
        write_table(noise, rows, 0, seed)
        write_table(weak, rows, 0.25, seed)
        async with connect(Path(scratch, "workspace"), allow=[noise, weak]) as session:
            for rule in rules:
                # Under `any` the graph grows at every other step, and soon makes steps slow.
                count = steps if rule == "evidence" else steps // 5
                for what in (*MUTATIONS, f"{count} steps of auto_search"):
                    await trial(session, noise, rule, what, count)
                await trial(session, weak, rule, f"{steps // 10} steps of auto_search", steps // 10)


@click.command(help=__doc__)
@click.option("--rows", default=4000, show_default=True)
@click.option("--steps", default=300, show_default=True)
@click.option("--rule", "rules", multiple=True, default=("evidence", "any"), show_default=True)
@click.option("--seed", default=0, show_default=True)
def main(rows: int, steps: int, rules: tuple[str, ...], seed: int) -> None:
    anyio.run(measure, rows, steps, rules, seed)


if __name__ == "__main__":
    main()
