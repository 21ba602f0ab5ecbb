"""The timed call against timing in one process, and what a call to a candidate costs.

With --costs-only it makes only ordinary calls.
"""

import inspect
import tempfile
import time
from pathlib import Path
from statistics import median
from typing import Any

import anyio
import click
import numpy as np
import psutil

from evogrove.engine.programs.evaluator import ProgramEvaluator
from evogrove.engine.programs.task.definition import ProgramTask
from evogrove.engine.sandbox import Sandbox
from evogrove.tasks.folders import builtin_tasks

CALLS = 5


def plain_union_find(nodes: int, edges: Any) -> int:
    """Count the components, with neither path compression nor union by size."""
    parent = list(range(nodes))
    for a, b in edges if isinstance(edges, list) else zip(*edges.T.tolist(), strict=True):
        while parent[a] != a:
            a = parent[a]
        while parent[b] != b:
            b = parent[b]
        parent[a] = b
    return sum(node == above for node, above in enumerate(parent))


def halving_union_find(nodes: int, edges: Any) -> int:
    """Count the components, halving each path on the way up."""
    parent = list(range(nodes))
    for a, b in edges if isinstance(edges, list) else zip(*edges.T.tolist(), strict=True):
        while parent[a] != a:
            parent[a] = a = parent[parent[a]]
        while parent[b] != b:
            parent[b] = b = parent[parent[b]]
        parent[a] = b
    return sum(node == above for node, above in enumerate(parent))


def draw_edges(seed: int, nodes: int, count: int, form: str) -> Any:
    edges = np.random.default_rng(seed).integers(nodes, size=(count, 2))
    return edges.tolist() if form == "list" else edges


UNION_FIND_SCORER = f"""
import time
from statistics import median
from typing import Any
import numpy as np
from evogrove.engine.programs.timing import timed
{inspect.getsource(draw_edges)}
def score(program, instance):
    inner, outer = [], []
    for seed in range({CALLS}):
        edges = draw_edges(seed, **instance)
        inner.append(timed(program.solve, instance["nodes"], edges).seconds)
        started = time.perf_counter()
        program.ignore(edges)
        outer.append(time.perf_counter() - started)
    return {{"score": median(inner), "transfer": median(outer)}}
"""
ECHO_SCORER = """
import numpy as np
def score(program, instance):
    value = np.ones(instance["floats"]) if instance["floats"] else 1
    for _ in range(instance["calls"]):
        program.echo(value)
    return 0
"""


def write_task(folder: Path, scorer: str, instance: dict[str, Any]) -> ProgramTask:
    folder = Path(tempfile.mkdtemp(dir=folder))
    (folder / "task.yaml").write_text(f"description: x\ntimeout: 300\ninstances: [{instance}]")
    (folder / "initial.py").write_text("def echo(value):\n    return value")
    (folder / "score.py").write_text(scorer)
    return ProgramTask.read(folder)


def in_process(function: Any, instance: dict[str, Any]) -> float:
    times = []
    for seed in range(CALLS):
        edges = draw_edges(seed, **instance)
        started = time.perf_counter()
        function(instance["nodes"], edges)
        times.append(time.perf_counter() - started)
    return median(times)


async def ratios(evaluator: ProgramEvaluator, folder: Path, instance: dict[str, Any]) -> None:
    task = write_task(folder, UNION_FIND_SCORER, instance)
    rows = []
    for function in (plain_union_find, halving_union_find):
        source = f"from typing import Any\n{inspect.getsource(function)}"
        source += f"solve = {function.__name__}\ndef ignore(edges): pass"
        result = await evaluator.evaluate(task, source)
        assert result.score is not None, result.cause
        rows.append((in_process(function, instance), result.score))
    (slow, slow_timed), (fast, fast_timed) = rows
    true, scored = slow / fast, slow_timed / fast_timed
    print(
        f"{instance['count']:,} edges as {instance['form']:5}"
        f"  transfer {1000 * result.metrics['transfer']:5.1f} ms"
        f"  in process {1000 * slow:6.1f} / {1000 * fast:5.1f} ms = {true:4.1f}x"
        f"  timed {1000 * slow_timed:6.1f} / {1000 * fast_timed:5.1f} ms = {scored:4.1f}x"
        f"  {scored / true - 1:+.0%}"
    )


def cpu_seconds() -> float:
    """Return the processor time of this process and all below it, living or ended."""
    own = psutil.Process()
    return sum(sum(each.cpu_times()[:4]) for each in [own, *own.children(recursive=True)])


async def cost(evaluator: ProgramEvaluator, name: str, task: ProgramTask, calls: int) -> None:
    await evaluator.evaluate(task, task.initial)
    cpu, wall = cpu_seconds(), time.perf_counter()
    for _ in range(3):
        result = await evaluator.evaluate(task, task.initial)
        assert result.score is not None, result.cause
    cpu, wall = cpu_seconds() - cpu, time.perf_counter() - wall
    print(f"{name:32}{cpu / calls / 3e-6:9.0f} us of CPU {wall / calls / 3e-6:9.0f} us in all")


async def measure(folder: Path, nodes: int, edges: int, costs_only: bool) -> None:
    async with Sandbox() as sandbox:
        evaluator = ProgramEvaluator(sandbox, slots=1)
        for form in () if costs_only else ("list", "array"):
            await ratios(evaluator, folder, {"nodes": nodes, "count": edges, "form": form})
        for name, floats, calls in (
            ("a number, there and back", 0, 10_000),
            ("100 floats, there and back", 100, 10_000),
            ("32 MB, there and back", 2**22, 5),
        ):
            task = write_task(folder, ECHO_SCORER, {"floats": floats, "calls": calls})
            await cost(evaluator, name, task, calls)
        task = ProgramTask.read(builtin_tasks()["bin-packing"])
        await cost(evaluator, "an item of bin-packing", task, 10_000)
        await evaluator.aclose()


@click.command(help=__doc__)
@click.option("--nodes", default=400, show_default=True, help="More widen the union-finds' gap.")
@click.option("--edges", default=100_000, show_default=True)
@click.option("--costs-only", is_flag=True, help="Leave out the timed call.")
def main(nodes: int, edges: int, costs_only: bool) -> None:
    with tempfile.TemporaryDirectory() as folder:
        anyio.run(measure, Path(folder), nodes, edges, costs_only)


if __name__ == "__main__":
    main()
