"""These moves write readable formulas on a table. Each sends many, and salvage keeps the best."""

from collections.abc import Sequence
from itertools import combinations, permutations

from evogrove.engine.forest.proposer import expressions
from evogrove.engine.forest.proposer.ideas import LARGE_ROWS, LEARNERS, Idea, MoveContext

_MAX_IDEAS = 200
_FEW_IDEAS = 16
_MAX_ELEMENTS = 5_000_000  # This limits the rows times the outputs of one mutation.
_MAX_COLUMNS = 16


def _column(name: str) -> str:
    return f"input[{name!r}]"


def _numbers(context: MoveContext, least_distinct: int = 2) -> list[str]:
    return context.pick(context.numbers(least_distinct), _MAX_COLUMNS)


def _group_columns(context: MoveContext) -> list[str]:
    few = [s.name for s in context.about.inputs if 2 <= s.distinct <= 12]
    return list(dict.fromkeys([*expressions.categories(context.about), *few]))


def _idea(
    context: MoveContext, summary: str, *kinds: Sequence[str], most: int = _MAX_IDEAS
) -> Idea | None:
    """Make outputs of as many expressions as the table's size allows, evenly from each kind."""
    room = min(most, max(6, _MAX_ELEMENTS // context.about.sampled_rows))
    turns = [(turn, text) for kind in kinds for turn, text in enumerate(context.shuffled(kind))]
    chosen = {text for _, text in sorted(turns, key=lambda pair: pair[0])[:room]}
    outputs = [f"lambda input: {text}" for kind in kinds for text in kind if text in chosen]
    return Idea(summary, outputs) if outputs else None


def _curves(context: MoveContext, names: Sequence[str]) -> list[str]:
    curves = []
    for name in names:
        x, low = _column(name), context.summaries[name].low
        curves += [f"{x}.square()", f"{x}.abs()" if low < 0 else f"{x}.sqrt()"]
        curves += [f"{x}.log()", f"1 / {x}"] if low > 0 else [f"{x}.asinh()"]
    return curves


def _splines(names: Sequence[str], knots: int) -> list[str]:
    return [f"fit.spline({_column(name)}, {knots})" for name in names]


def terms(context: MoveContext) -> Idea | None:
    """Try curves, products and ratios together, so that the best form wins, and not the first."""
    if context.about.rows > LARGE_ROWS and context.state.steps < 3:
        return None
    names = _numbers(context)
    curved = [name for name in names if context.summaries[name].distinct > 2]
    products = [f"{_column(a)} * {_column(b)}" for a, b in combinations(names, 2)]
    ratios = [
        f"{_column(a)} / {_column(b)}"
        for a, b in permutations(curved, 2)
        if context.summaries[b].low > 0
    ]
    kinds = _curves(context, curved), _splines(curved, 8), products, ratios
    return _idea(context, "curves, products and ratios of columns", *kinds)


def composites(context: MoveContext) -> Idea | None:
    if not (nodes := context.terms(4, widest=1, derived=True)):
        return None
    count = max(1, min(12, _MAX_ELEMENTS // context.about.sampled_rows // 12))
    names = context.pick(context.numbers(), count)
    outputs = [f"lambda {node}: fit.spline({node}, 6)" for node in nodes]
    for node in nodes:
        for name in names:
            signs = "*/" if context.summaries[name].low > 0 else "*"
            outputs += (f"lambda input, {node}: {node} {sign} {_column(name)}" for sign in signs)
    for a, b in combinations(nodes, 2):
        outputs += (f"lambda {a}, {b}: {form}" for form in (f"{a} * {b}", f"({a} - {b}).sign()"))
    return Idea("terms built on the terms that helped", outputs, nodes)


def splines(context: MoveContext) -> Idea | None:
    knots = context.one_of([3, 5, 12, 24])
    return _idea(context, f"splines with {knots} knots", _splines(_numbers(context, 3), knots))


def differences(context: MoveContext) -> Idea | None:
    form = context.one_of(["({} - {}).abs()", "({} - {}).sign()", "fit.spline({} - {}, 6)"])
    pairs = [form.format(*map(_column, pair)) for pair in combinations(_numbers(context), 2)]
    return _idea(context, "differences between two columns", pairs, most=4 * _FEW_IDEAS)


def _paired(
    context: MoveContext, summary: str, form: str, firsts: Sequence[str], width: int = 1
) -> Idea | None:
    """Fill in `form`, of `width` columns, for pairs of one of `firsts` and a numeric column."""
    pairs = [(a, b) for a in context.pick(firsts, 5) for b in context.pick(context.numbers(3), 4)]
    texts = [form.format(a=_column(a), b=_column(b)) for a, b in pairs if a != b]
    room = _MAX_ELEMENTS // (context.about.sampled_rows * width)
    return _idea(context, summary, texts, most=max(2, min(_FEW_IDEAS, room)))


def group_curves(context: MoveContext) -> Idea | None:
    curve = context.one_of(["fit.standardise([{b}])", "fit.spline({b}, 4)", "fit.spline({b}, 10)"])
    form = f"(fit.one_hot({{a}}, levels=8)[:, :, None] * {curve}[:, None]).flatten(1)"
    return _paired(
        context, "a number's effect within each group", form, _group_columns(context), 40
    )


def group_means(context: MoveContext) -> Idea | None:
    form = context.one_of(["fit.group_mean({b}, {a})", "{b} / fit.group_mean({b}, {a})"])
    return _paired(context, "a number's mean by group", form, _group_columns(context))


def surfaces(context: MoveContext) -> Idea | None:
    form = "(fit.spline({a}, 4)[:, :, None] * fit.spline({b}, 4)[:, None]).flatten(1)"
    return _paired(context, "surfaces over two columns", form, context.numbers(3), 16)


def crossed(context: MoveContext) -> Idea | None:
    if not (keys := _group_columns(context)):
        return None
    helper = context.one_of(["target_encode", "one_hot"])
    groups = [context.pick(keys, context.one_of([1, 2, 2, 3])) for _ in range(_FEW_IDEAS // 2)]
    calls = [f"fit.{helper}({', '.join(map(_column, group))})" for group in groups]
    return _idea(context, "combinations of categories", calls)


def thresholds(context: MoveContext) -> Idea | None:
    """Try rules of two conditions, and add one more condition to rules that have helped."""
    conditions = [
        f"({_column(name)} {sign} fit.quantiles({_column(name)}, {level}))"
        for name in context.pick(context.numbers(3), 4)
        for sign, levels in (("<", (0.15, 0.35, 0.5)), (">", (0.5, 0.65, 0.85)))
        for level in levels
    ]
    categories = expressions.categories(context.about)
    conditions += (
        f"({_column(name)} == {code})"
        for name in context.pick(categories, 3)
        for code in range(min(4, context.summaries[name].distinct))
    )
    bodies = (output.source.removeprefix("lambda input: ") for output in context.by_importance)
    rules = [body for body in bodies if body.startswith("(input[") and ") & (" in body][:3]
    pairs = [f"{a} & {b}" for a, b in combinations(conditions, 2)]
    deeper = [f"{rule} & {condition}" for rule in rules for condition in conditions]
    return _idea(context, "threshold rules", pairs, deeper, most=4 * _FEW_IDEAS)


def simplification(context: MoveContext) -> Idea | None:
    """Remove the weakest outputs, since many add only noise once the graph has a learner."""
    outputs = [a for a in context.by_importance if a.id not in context.state.diagnostics.untested]
    if len(outputs) < 8 or not any(map(context.uses, LEARNERS)):
        return None
    weakest = outputs[round(len(outputs) * context.one_of([0.25, 0.5, 0.5, 0.75])) :]
    return Idea(f"without the {len(weakest)} weakest outputs", (), remove=[a.id for a in weakest])
