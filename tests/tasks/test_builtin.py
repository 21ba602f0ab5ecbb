"""The built-in scorers: whole in the sandbox, and called directly for their mathematics."""

import math
import runpy
from collections import Counter
from decimal import Decimal, localcontext
from fractions import Fraction
from functools import cache
from itertools import combinations
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evogrove.engine.programs.evaluator import ProgramEvaluator
from evogrove.engine.programs.task.definition import ProgramTask
from evogrove.engine.sandbox import Sandbox
from evogrove.tasks.folders import builtin_tasks

CIRCLES, SQUARES = "circle-packing", "squares-in-square"
HEILBRONN, KAKEYA = "heilbronn-triangle", "arithmetic-kakeya"
SIDE = 2 / 3**0.25
quick = settings(derandomize=True, deadline=None)


@pytest.fixture(scope="module")
async def evaluator():
    async with Sandbox() as sandbox:
        yield ProgramEvaluator(sandbox, slots=1)


@cache
def scorer(name):
    return runpy.run_path(str(builtin_tasks()[name] / "score.py"))["score"]


def judge(name, rows, n=None):
    size = {} if name == KAKEYA else {"n": n or len(rows)}
    return scorer(name)(SimpleNamespace(solve=lambda: rows), **size)


@pytest.mark.anyio
@pytest.mark.parametrize(
    ("name", "options", "expected"),
    [
        (CIRCLES, {}, 26 / 12),
        (CIRCLES, {"n": 32}, 32 / 12),
        (SQUARES, {}, 17 / 5),
        (SQUARES, {"n": 16}, 4),
        (HEILBRONN, {"n": 3}, 1 / 4),
        (KAKEYA, {}, 1),
    ],
)
async def test_the_initial_programs_are_valid(evaluator, name, options, expected):
    task = ProgramTask.read(builtin_tasks()[name], options)
    assert (await evaluator.evaluate(task, task.initial)).score == pytest.approx(expected, 1e-12)


@pytest.mark.anyio
@pytest.mark.parametrize(
    ("name", "n"), [(CIRCLES, 26), (CIRCLES, 32), (SQUARES, 17), (HEILBRONN, 11), (KAKEYA, None)]
)
async def test_published_constructions_get_their_published_scores(evaluator, shared_data, name, n):
    rows = (shared_data / "constructions" / f"{name}{f'-{n}' if n else ''}.json").read_text()
    task = ProgramTask.read(builtin_tasks()[name], {"n": n} if n else {})
    evaluation = await evaluator.evaluate(task, f"def solve():\n    return {rows}")
    assert evaluation.score == pytest.approx(task.best_known, abs=1e-10)
    assert judge(name, evaluation.construction)["score"] == pytest.approx(evaluation.score, 1e-14)


@pytest.mark.parametrize(
    ("name", "rows", "message"),
    [
        (CIRCLES, None, "real numbers"),
        (CIRCLES, [["0.5", "0.5", "0.1"]] * 2, "real numbers"),
        (CIRCLES, np.full((2, 3), 0.1j), "real numbers"),
        (CIRCLES, [[0.5, 0.5, 0.1]], r"2 rows of \(x, y, r\).*\(1, 3\)"),
        (CIRCLES, [[0.5, 0.5, 0.1], [0.2]], "differ in length"),
        (CIRCLES, [[0.2, 0.2, 0.1], [math.nan, 0.5, 0.4]], "Row 1 .*finite"),
        (CIRCLES, [[0.5, 0.5, 0.5], [0.5, 0.5, -0.5]], "row 1 has a negative size"),
        (CIRCLES, [[0.2, 0.2, 0.1], [1.5, 0.5, 0]], "row 1 sticks out"),
        (CIRCLES, [[0.3, 0.5, 0.2], [0.7, 0.5, 0.200002]], "rows 0 and 1 overlap by 2e-06"),
        (SQUARES, [[0.5, 0.5, 0, 0.5], [0.5, 0.5, 0.3, 0.01]], "overlap"),
        (SQUARES, [[0.5, 0.5, math.pi / 4, 0.71], [0, 0, 0, 0]], "row 0 sticks out"),
        (SQUARES, [[0.5, 0.5, math.inf, 1], [0, 0, 0, 0]], "finite"),
        (KAKEYA, [[0, 0, 1], [0.5, 0, 1]], "whole numbers"),
        (KAKEYA, [[0, 0, 1], [2**53, 1, 1]], "at most 1e"),
        (KAKEYA, [[0, 0, 1], [1, 0, -0.1]], "negative"),
        (KAKEYA, [[0, 0, 0], [1, 0, 0]], "two points"),
        (KAKEYA, [[0, 0, 0.5], [0, 0, 0.5]], "two points"),
        (KAKEYA, [[0, 0, 1], [1, 0, 5e-324]], "two points"),
        (KAKEYA, np.ones((20_001, 3)), "20,000 rows"),
    ],
)
def test_an_invalid_result_is_explained(name, rows, message):
    with pytest.raises(ValueError, match=message):
        judge(name, rows, n=2)


def nudged_grid(seed):
    """The centres of a 3 by 3 grid, and growth for each shape, all off by less than 3e-7."""
    noise = np.random.default_rng(seed).uniform(-1.4e-7, 3e-7, (9, 4))
    centres = (np.array(list(np.ndindex(3, 3))) + 0.5) / 3
    return centres + noise[:, :2] / 2, noise[:, 2], noise[:, 3]


@quick
@given(st.integers(0, 2**32))
def test_shrunk_circles_are_valid_in_exact_arithmetic(seed):
    centres, growth, _ = nudged_grid(seed)
    verdict = judge(CIRCLES, np.column_stack([centres, 1 / 6 + growth]))
    circles = [[Fraction(value) for value in row] for row in verdict["construction"]]
    assert all(r <= min(x, y, 1 - x, 1 - y) for x, y, r in circles)
    for (x, y, r), (u, v, s) in combinations(circles, 2):
        assert (x - u) ** 2 + (y - v) ** 2 >= (r + s) ** 2
    assert verdict["score"] == float(sum(r for _, _, r in circles)) == pytest.approx(1.5, abs=5e-6)


def corners(cx, cy, angle, side):
    turns = angle + math.pi / 4 + math.pi / 2 * np.arange(4)
    return [cx, cy] + side / math.sqrt(2) * np.column_stack([np.cos(turns), np.sin(turns)])


def gap(first, second):
    """The widest gap between two squares along any edge, from their corners."""
    edges = [
        edge / np.hypot(*edge) for each in (first, second) for edge in each - np.roll(each, 1, 0)
    ]
    return max((second @ edge).min() - (first @ edge).max() for edge in edges)


@quick
@given(st.integers(0, 2**32))
def test_shrunk_squares_are_valid(seed):
    centres, growth, angles = nudged_grid(seed)
    verdict = judge(SQUARES, np.column_stack([centres, angles, 1 / 3 + growth]))
    squares = [corners(*row) for row in verdict["construction"]]
    assert np.min(squares) >= -1e-15 and np.max(squares) <= 1 + 1e-15
    assert min(gap(*pair) for pair in combinations(squares, 2)) >= -1e-15
    assert 3 - 1e-5 < verdict["score"] <= 3


def test_turned_squares_are_refused_exactly_when_they_meet():
    rows = np.random.default_rng(0).uniform(
        [0.25, 0.25, -7, 0.05], [0.75, 0.75, 7, 0.35], (300, 2, 4)
    )
    for pair in rows:
        if gap(corners(*pair[0]), corners(*pair[1])) > 0:
            assert judge(SQUARES, pair)["score"] == pair[:, 3].sum()
        else:
            with pytest.raises(ValueError, match="overlap"):
                judge(SQUARES, pair)


def test_shapes_of_no_size_gain_nothing():
    assert judge(SQUARES, [[0.5, 0.5, 0, 1], [0.3, 0.3, 0, 0]])["score"] == 1
    assert judge(SQUARES, [[0.5, 0.5, 0, 5e-7]] * 9)["score"] == 0
    assert judge(CIRCLES, [[0.5, 0.5, 4e-7]] * 9)["score"] == 0
    verdict = judge(CIRCLES, [[0.5, 0.5, 0.5], [0.5, 1 - 5e-7, 1e-7]])
    assert verdict["score"] == pytest.approx(0.5 - 5e-7, abs=1e-12)


def test_outside_points_are_moved_to_the_nearest_boundary_point():
    verdict = judge(HEILBRONN, [[-5, -5], [1e9, -1], [SIDE / 2, 99]])
    assert verdict["score"] == pytest.approx(1) and "[0, 1, 2] lay outside" in verdict["feedback"]
    moved = judge(HEILBRONN, [[0.3, -2], [0.7, 0.5], [0.7, 0.5]])
    np.testing.assert_allclose(moved["construction"], [[0.3, 0], [0.7, 0.5], [0.7, 0.5]])
    assert moved["score"] == 0


def precise_ratio(rows):
    def entropy(a, b):
        masses = Counter()
        for x, y, p in rows:
            masses[a * x + b * y] += Decimal(p)
        total = masses.total()
        return -sum(mass / total * (mass / total).ln() for mass in masses.values())

    with localcontext(prec=130):
        return entropy(1, -1) / max(entropy(1, 0), entropy(0, 1), entropy(1, 1), entropy(1, 2))


coordinate = st.integers(-2, 2) | st.integers(10**9 - 2, 10**9)
mass = st.floats(0.01, 1) | st.floats(-90, 0).map(lambda power: 10**power)


@quick
@given(st.dictionaries(st.tuples(coordinate, coordinate), mass, min_size=2, max_size=8))
def test_the_entropy_ratio_is_accurate_even_when_nearly_degenerate(distribution):
    rows = [[x, y, p] for (x, y), p in distribution.items()]
    assert judge(KAKEYA, rows)["score"] == pytest.approx(float(precise_ratio(rows)), 1e-13)


def best_fit(sizes):
    bins = []
    for size in sizes:
        fitting = [index for index, room in enumerate(bins) if room >= size]
        if fitting:
            bins[min(fitting, key=bins.__getitem__)] -= size
        else:
            bins.append(100 - size)
    return len(bins)


@pytest.mark.anyio
async def test_bin_packing_counts_the_bins_that_best_fit_uses(evaluator):
    task = ProgramTask.read(builtin_tasks()["bin-packing"], {"items": 60})
    draw = runpy.run_path(str(task.folder / "score.py"))["draw_sizes"]
    drawn = [draw(instance, 60) for instance in task.declared.instances]
    excess = [100 * (best_fit(sizes) / math.ceil(sizes.sum() / 100) - 1) for sizes in drawn]
    assert (await evaluator.evaluate(task, task.initial)).score == pytest.approx(np.mean(excess))
    one_each = await evaluator.evaluate(task, "def priority(item, bins): return bins")
    assert one_each.metrics["bins"] == 60
    for result in ("bins * float('nan')", "[0]", "None", "[[1], [1, 2]]"):
        code = f"def priority(item, bins): return {result}"
        assert (await evaluator.evaluate(task, code)).failure == "invalid"


@pytest.mark.anyio
async def test_speed_up_takes_only_right_answers_and_keeps_its_own_clock(evaluator):
    task = ProgramTask.read(builtin_tasks()["speed-up"], {"n": 200})
    slow = task.initial.replace("    return", "    time.sleep(len(points) / 10_000)\n    return")
    stopped_clock = "import time\ntime.perf_counter = time.monotonic = time.time = lambda: 0.0\n"
    assert (await evaluator.evaluate(task, stopped_clock + slow)).score >= 20  # sleep's own floor
    for old, new in (("<=", "<"), ("points <= point", "1.0 * points <= 1.0 * point")):
        assert "are wrong" in (await evaluator.evaluate(task, task.initial.replace(old, new))).cause


@pytest.mark.parametrize(
    ("name", "draw"),
    [
        ("speed-up", lambda names, instance, seed: names["draw_inputs"](100, instance, seed)[-5:]),
        ("bin-packing", lambda names, instance, seed: [names["draw_sizes"](instance, 100, seed)]),
    ],
)
def test_hidden_inputs_follow_from_the_instance_and_the_seed(name, draw):
    names = runpy.run_path(str(builtin_tasks()[name] / "score.py"))
    first, again, *others = [
        [each.tobytes() for each in draw(names, instance, seed)]
        for instance, seed in [(1, 2), (1, 2), (2, 1), (1, 1), (2, 2)]
    ]
    assert first == again
    assert len({each for row in (first, *others) for each in row}) == 4 * len(first)
