"""Seed graphs and the built-in proposer share these pieces of lambda text about tables."""

from collections.abc import Sequence

from evogrove.engine.forest.dataset.storage import DataSummary
from evogrove.engine.forest.graph.lambdas import MAX_CHARACTERS


def _columns(about: DataSummary, kinds: tuple[str, ...]) -> list[str]:
    varying = {s.name for s in about.inputs if s.distinct > 1 or 0 < s.missing < 1}
    return [c.name for c in about.data_schema.columns if c.kind in kinds and c.name in varying]


def numbers(about: DataSummary) -> list[str]:
    return _columns(about, ("number", "boolean", "date"))


def categories(about: DataSummary) -> list[str]:
    return _columns(about, ("category",))


def name_lists(about: DataSummary, names: Sequence[str]) -> list[str]:
    """Return the shortest expressions that together list `names`, split so each fits a lambda."""
    wanted = set(names)
    others = [summary.name for summary in about.inputs if summary.name not in wanted]
    forms = [repr(list(names)), f"input if c not in {others!r}" if others else "input"]
    shortest = min(forms, key=len) if len(names) > 12 else forms[0]
    if len(shortest) < MAX_CHARACTERS - 500 or len(names) == 1:
        return [shortest] if names else []
    half = len(names) // 2
    return name_lists(about, names[:half]) + name_lists(about, names[half:])


def gappy(about: DataSummary) -> list[str]:
    """Return the numeric columns that have some missing values."""
    names = set(numbers(about))
    return [s.name for s in about.inputs if s.name in names and 0 < s.missing < 1]
