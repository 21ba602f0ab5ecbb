"""Runs apart from the program, which can see neither this file nor any other outside public/."""

from itertools import combinations
from typing import Any


def score(program: Any, n: int, instance: int | None = None) -> dict[str, Any]:
    n = instance or n  # an instance is passed if task.yaml lists any
    marks = program.solve(n)
    # Trust nothing that comes back. A ValueError tells the agent what was wrong.
    if not isinstance(marks, list) or not all(type(mark) is int and mark >= 0 for mark in marks):
        raise ValueError("Return a list of whole numbers, none negative.")
    if len(marks) != n:
        raise ValueError(f"Return {n} numbers, not {len(marks)}.")
    gaps = {b - a for a, b in combinations(sorted(marks), 2)} - {0}
    if len(gaps) != n * (n - 1) // 2:
        raise ValueError("Two pairs of marks are the same distance apart, or a mark is repeated.")
    return {
        "score": max(marks),
        "feedback": f"The marks are {sorted(marks)}.",
        "construction": sorted(marks),
    }
