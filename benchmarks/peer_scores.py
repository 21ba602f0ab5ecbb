"""The initial program's score in peers' task folders, beside the score that the peer gives.

    python benchmarks/peer_scores.py PYTHON FOLDER...

PYTHON has the peer installed, and runs the folders' code with no sandbox. No model is called.
"""

import json
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import anyio

from evogrove.engine.programs.evaluator import ProgramEvaluator
from evogrove.engine.programs.task.definition import ProgramTask
from evogrove.engine.programs.task.peer_settings import SHINKA
from evogrove.engine.sandbox import Sandbox

OPENEVOLVE = """
import asyncio, glob, json, random, sys, numpy, yaml
from openevolve.config import EvaluatorConfig
from openevolve.evaluator import Evaluator
from openevolve.utils.metrics_utils import get_fitness_score
config = yaml.safe_load(open(min(glob.glob("config*.y*ml"))))
wanted = ("timeout", "cascade_evaluation", "cascade_thresholds")
settings = {key: value for key, value in config.get("evaluator", {}).items() if key in wanted}
evaluator = Evaluator(EvaluatorConfig(**settings, max_retries=0), "evaluator.py")
random.seed(0)
numpy.random.seed(0)
metrics = asyncio.run(evaluator.evaluate_program(open("initial_program.py").read()))
features = config.get("database", {}).get("feature_dimensions", ["complexity", "diversity"])
with open(sys.argv[1] + "/metrics.json", "w") as file:
    json.dump({"combined_score": get_fitness_score(metrics, features)}, file)
"""


def peers_score(python: str, task: ProgramTask) -> float | None:
    with TemporaryDirectory() as results:
        words = ["-c", OPENEVOLVE, results]
        if task.peer and task.peer.name == SHINKA:
            words = ["evaluate.py", "--program_path", "initial.py", "--results_dir", results]
        subprocess.run([python, *words], cwd=task.folder, capture_output=True, check=False)
        metrics = Path(results, "metrics.json")
        return json.loads(metrics.read_text())["combined_score"] if metrics.exists() else None


async def main(python: str, *folders: str) -> None:
    print(f"{'folder':40} {'evogrove':22} {'peer':22} ratio")
    async with Sandbox() as sandbox:
        evaluator = ProgramEvaluator(sandbox, slots=1)
        for folder in map(Path, folders):
            with TemporaryDirectory() as copy:
                task = ProgramTask.read(folder).copy_to(Path(copy))
                ours = (await evaluator.evaluate(task, task.initial)).score
                theirs = peers_score(python, task)
            ratio = f"{ours / theirs:.6f}" if ours and theirs else "-"
            print(f"{'/'.join(folder.parts[-2:]):40} {ours!s:22} {theirs!s:22} {ratio}")


if __name__ == "__main__":
    anyio.run(main, *sys.argv[1:])
