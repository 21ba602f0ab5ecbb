"""A trial's seed reaches the forks and the Pythons that confined code starts."""

import pytest

pytestmark = pytest.mark.anyio

DRAWING = """
import os, random, subprocess, sys
CODE = '''
import random, numpy as np
print(random.random(), random.Random().random(), np.random.rand(), np.random.default_rng().random())
'''

def forked():
    read, write = os.pipe()
    if not os.fork():
        os.write(write, f"{random.random()} {random.Random().random()} ".encode())
        os._exit(0)
    return os.read(read, 100).decode()

def draws():
    command = [sys.executable, "-c", CODE]
    started = [subprocess.check_output(command, text=True, env=env) for env in (None, {})]
    return "".join([*started, forked(), forked()])

evaluate = lambda path: {"combined_score": 1, "draws": draws()}
"""
OWN = {"task.yaml": "description: x", "initial.py": ""}
LAYOUTS = {
    "evaluator": {"initial_program.py": "", "evaluator.py": DRAWING},
    "scorer": OWN | {"score.py": DRAWING + "score = lambda p: dict(score=1, feedback=draws())"},
    "candidate": OWN | {"score.py": "score = lambda p: dict(score=1, feedback=p.draws())"},
}


@pytest.mark.parametrize("starter", LAYOUTS)
async def test_each_child_has_its_own_stream_of_the_seed(evaluator, task_of, starter):
    task = task_of(LAYOUTS[starter])
    first, again, other = [
        (await evaluator.evaluate(task, DRAWING, seed)).feedback.removeprefix("draws:").split()
        for seed in (1, 1, 2)
    ]
    assert first == again
    assert len({*first, *other}) == 24
