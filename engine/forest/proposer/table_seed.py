"""The outputs that a table's graph starts from. All are cheap, so a first model comes at once."""

from evogrove.engine.forest.dataset.storage import DataSummary
from evogrove.engine.forest.proposer import expressions, text

MAX_SEPARATE = 40  # With more columns than this, each kind goes into one wide output.
_MARKED_LEVELS = 64  # `fit.one_hot` marks this many. A target code covers the rarer ones.


def table_outputs(about: DataSummary, linear: bool) -> list[str]:
    """With `linear`, return the columns alone."""
    numbers, categories = expressions.numbers(about), expressions.categories(about)
    if not numbers and not categories and (linear or not text.text_outputs(about)):
        numbers = [summary.name for summary in about.inputs]
    groups = [(numbers, "input[{}]"), (categories, "fit.one_hot(input[{}])")]
    if not linear:
        many = [
            s.name for s in about.inputs if s.name in categories and s.distinct > _MARKED_LEVELS
        ]
        groups += [
            (expressions.gappy(about), "input[{}].isnan()"),
            (many, "fit.target_encode(input[{}])"),
        ]
    if len(numbers) + len(categories) <= MAX_SEPARATE:
        bodies = [form.replace("{}", repr(name)) for names, form in groups for name in names]
    else:
        bodies = [
            f"torch.column_stack([{form.replace('{}', 'c')} for c in {part}])"
            for names, form in groups
            for part in expressions.name_lists(about, names)
        ]
    outputs = [f"lambda input: {body}" for body in bodies + ([] if linear else _calendar(about))]
    return outputs + ([] if linear else text.text_outputs(about))


def _calendar(about: DataSummary) -> list[str]:
    bodies: list[str] = []
    for parts in expressions.calendar(about):
        bodies += (f"fit.one_hot({parts[name]})" for name in ("hour", "weekday") if name in parts)
        if "hour" in parts and "weekday" in parts:
            bodies.append(f"fit.one_hot({parts['hour']}, {parts['weekday']} >= 5)")
        if "season" in parts:
            turns = f"({parts['season']})[:, None] * torch.tensor([1, 1, 2, 2])"
            bodies.append(f"(math.tau * ({turns} + torch.tensor([0, 0.25, 0, 0.25]))).sin()")
    return bodies
