"""Turns what a scorer gave into the plain, bounded fields of an evaluation."""

import math
import numbers
from collections.abc import Mapping
from typing import Any

MAX_TEXT = 4000
MAX_METRICS = 100


def as_number(value: Any) -> float | None:
    if getattr(value, "ndim", None) == 0:  # from numpy or torch
        value = value.item()
    return float(value) if isinstance(value, numbers.Real) else None


def as_metrics(given: Mapping[Any, Any]) -> dict[str, float]:
    """Return the entries that are finite numbers, up to `MAX_METRICS` of them."""
    numbered = {str(name)[:100]: as_number(each) for name, each in given.items()}
    metrics = [(name, n) for name, n in numbered.items() if n is not None and math.isfinite(n)]
    return dict(metrics[:MAX_METRICS])


def as_text(value: Any) -> str:
    return str(value)[:MAX_TEXT].encode(errors="replace").decode()
