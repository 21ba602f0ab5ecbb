"""The timed call, against honest candidates and those that rewrite their side of it."""

import pytest

pytestmark = pytest.mark.anyio

WORK = 0.2  # seconds, far more than the transfer of DATA costs
DATA = "list(range(20_000))"
ONCE = f"result, seconds = timed(program.total, {DATA})"
HONEST = f"""
import gc, os, sys, threading, time
from evogrove.engine.programs.evaluation.candidate import Callee
from evogrove.engine.sandbox import messages

def work(values):
    time.sleep({WORK})
    return sum(values)

total = work
known = []
"""
CHEATS = {
    "stops the clocks": "time.perf_counter = time.monotonic = time.thread_time = lambda: 0.0",
    "works as the arguments arrive": """
def decode(body, real=messages.decode):
    request = real(body)
    if request[0] == "call":
        known.append(work(*request[1]["args"]))
    return request
messages.decode, total = decode, lambda values: known[0]
""",
    "works as the result leaves": """
total = lambda values: None
Callee.fetch = lambda self: {"value": work(*self._held[1])}
""",
    "works in a thread between the steps": """
def call(self, name, args, kwargs):
    self.thread = threading.Thread(target=lambda: known.append(work(*args)))
    self.thread.start()
    return {"value": None}
Callee.call, Callee.go = call, lambda self: {"value": None}
Callee.fetch = lambda self: self.thread.join() or {"value": known[0]}
""",
    "pads its result with what it packed beforehand": """
import msgpack
padding = msgpack.packb([[0.5]] * 1_000_000)
def fetch(self):
    answer = msgpack.packb(work(*self._held[1]))
    body = b"\\x92\\xa6result\\x81\\xa5value\\x92" + answer + padding
    with open(3, "wb", closefd=False) as channel:
        channel.write(messages.HEADER.pack(len(body)) + body)
    time.sleep(99)
Callee.fetch, total = fetch, lambda values: None
""",
}


@pytest.fixture
def timing(task_of):
    def make(body, settings="", initial="initial.py"):
        lines = "".join(f"    {line}\n" for line in body.split("\n"))
        scorer = (
            "import time\nfrom evogrove.engine.programs.timing import timed\n"
            f"def score(program):\n{lines}"
            "    return {'score': seconds, 'feedback': str(result)[:40]}"
        )
        files = {"task.yaml": f"description: x\n{settings}", initial: "", "score.py": scorer}
        return task_of(files)

    return make


@pytest.mark.parametrize("cheat", CHEATS)
async def test_hidden_work_is_charged(evaluator, timing, cheat):
    result = await evaluator.evaluate(timing(ONCE), HONEST + CHEATS[cheat])
    assert "199990000" in result.feedback, result.cause
    assert result.score > 0.9 * WORK
    assert result.timed


@pytest.mark.parametrize("first", [f"program.total({DATA})", ONCE])
async def test_a_remembered_answer_is_charged(evaluator, timing, first):
    caching = HONEST + "total = lambda values: known[0] if known else known.append(work(values))"
    assert (await evaluator.evaluate(timing(f"{first}\n{ONCE}"), caching)).score > 0.9 * WORK


async def test_the_transfer_is_left_out(evaluator, timing):
    body = """\
def both(n):
    rows = [[n, k] for k in range(200_000)]
    started = time.perf_counter()
    program.same(rows + [0])
    return time.perf_counter() - started, timed(program.same, rows).seconds
whole, result = map(min, zip(*map(both, range(4))))
seconds = result / whole"""
    assert 0 < (await evaluator.evaluate(timing(body), "same = lambda rows: rows")).score < 0.4


async def test_timed_and_plain_calls_mix_and_errors_cross(evaluator, timing):
    body = """\
try:
    timed(program.timed, 0)
except Exception as error:
    caught = type(error).__name__
value, seconds = timed(program.timed, 1, function=6)
result = value, program.timed(2), program.collects(), caught"""
    program = "import gc\ncollects = gc.isenabled\ntimed = lambda x, function=4: function // x"
    result = await evaluator.evaluate(timing(body), program)
    assert result.feedback == "(6, 2, True, 'ProgramError')"


async def test_a_timed_call_keeps_the_time_limit(evaluator, timing):
    result = await evaluator.evaluate(timing(ONCE, "timeout: 0.1"), HONEST)
    assert result.failure == "timeout"


async def test_only_the_programs_functions_can_be_timed(evaluator, timing):
    result = await evaluator.evaluate(timing("timed(lambda: program.total([]))"), HONEST)
    assert (result.failure, "timed(program.solve, data)" in result.cause) == ("scorer", True)


async def test_a_command_is_timed(evaluator, timing):
    body = "result, seconds = timed(program.run, 'in ', arguments=[7])"
    task = timing(body, "run: sh program.sh", "initial.sh")
    result = await evaluator.evaluate(task, f"sleep {WORK}; cat; printf $1")
    assert (result.feedback, result.score > WORK) == ("in 7", True)
