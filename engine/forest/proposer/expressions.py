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


def calendar(about: DataSummary) -> list[dict[str, str]]:
    """Return for each date the expressions of its hour, weekday and season, where it has them."""
    found = []
    for column in about.data_schema.columns:
        if column.kind != "date" or column.name not in numbers(about):
            continue
        own = next(summary for summary in about.inputs if summary.name == column.name)
        # A date is the days since a Monday. The small addend undoes float32's rounding.
        days, span, parts = f"input[{column.name!r}]", own.high - own.low, {}
        if own.distinct > span + 1 or any(value % 1 for value in (own.low, own.median, own.high)):
            parts["hour"] = f"(({days} + 0.001) % 1 * 24).floor()"
        if span >= 14 and own.distinct > span / 7 + 1:
            parts["weekday"] = f"({days} + 0.001).floor() % 7"
        if span >= 365:
            parts["season"] = f"({days} + {column.offset % 365.2425:.2f}) % 365.2425 / 365.2425"
        found.append(parts)
    return found
