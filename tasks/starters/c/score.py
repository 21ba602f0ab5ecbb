"""Runs apart from the program, which can see neither this file nor any other outside public/."""

from itertools import combinations
from typing import Any


def score(program: Any, n: int, instance: int | None = None) -> dict[str, Any]:
    n = instance or n  # an instance is passed if task.yaml lists any
    printed = program.run(f"{n}\n")
    # Trust nothing that comes back. A ValueError, here from int() too, tells the agent why.
    marks = sorted(int(word) for word in printed.split())
    if len(marks) != n or marks[0] < 0:
        raise ValueError(f"Print {n} whole numbers, none negative.")
    if len({b - a for a, b in combinations(marks, 2)} - {0}) != n * (n - 1) // 2:
        raise ValueError("Two pairs of marks are the same distance apart, or a mark is repeated.")
    return {"score": marks[-1], "construction": marks}
