"""Moves on a table that write terms which a person can read. Each sends many, for salvage."""

from collections.abc import Sequence
from itertools import combinations, permutations

from evogrove.engine.forest.proposer import expressions
from evogrove.engine.forest.proposer.ideas import LEARNERS, Idea, MoveContext

_MAX_IDEAS = 200
_FEW_IDEAS = 16
_MAX_ELEMENTS = 5_000_000
"""Rows times the ideas of one mutation."""
_MAX_COLUMNS = 16


def _column(name: str) -> str:
    return f"input[{name!r}]"


def _numbers(scene: MoveContext, least_distinct: int = 2) -> list[str]:
    return scene.pick(scene.numbers(least_distinct), _MAX_COLUMNS)


def _keys(scene: MoveContext) -> list[str]:
    few = [s.name for s in scene.about.inputs if 2 <= s.distinct <= 12]
    return list(dict.fromkeys([*expressions.categories(scene.about), *few]))


def _idea(
    scene: MoveContext, summary: str, *kinds: Sequence[str], most: int = _MAX_IDEAS
) -> Idea | None:
    """As many of the expressions as the table's size allows, evenly from each of `kinds`."""
    room = min(most, max(6, _MAX_ELEMENTS // scene.about.rows))
    turns = [(turn, text) for kind in kinds for turn, text in enumerate(scene.shuffled(kind))]
    chosen = {text for _, text in sorted(turns, key=lambda pair: pair[0])[:room]}
    outputs = [f"lambda input: {text}" for kind in kinds for text in kind if text in chosen]
    return Idea(summary, outputs) if outputs else None


def _curves(scene: MoveContext, names: Sequence[str]) -> list[str]:
    curves = []
    for name in names:
        x, low = _column(name), scene.summaries[name].low
        curves += [f"{x}.square()", f"{x}.abs()" if low < 0 else f"{x}.sqrt()"]
        curves += [f"{x}.log()", f"1 / {x}"] if low > 0 else [f"{x}.asinh()"]
    return curves


def _splines(names: Sequence[str], knots: int) -> list[str]:
    return [f"fit.spline({_column(name)}, {knots})" for name in names]


def terms(scene: MoveContext) -> Idea | None:
    """Together, so that the best form of each effect wins, and not the first that is tried."""
    names = _numbers(scene)
    curved = [name for name in names if scene.summaries[name].distinct > 2]
    products = [f"{_column(a)} * {_column(b)}" for a, b in combinations(names, 2)]
    ratios = [
        f"{_column(a)} / {_column(b)}"
        for a, b in permutations(curved, 2)
        if scene.summaries[b].low > 0
    ]
    kinds = _curves(scene, curved), _splines(curved, 8), products, ratios
    return _idea(scene, "curves, products and ratios of columns", *kinds)


def composites(scene: MoveContext) -> Idea | None:
    if not (nodes := scene.terms(4, widest=1, derived=True)):
        return None
    names = scene.pick(scene.numbers(), max(1, min(12, _MAX_ELEMENTS // scene.about.rows // 12)))
    outputs = [f"lambda {node}: fit.spline({node}, 6)" for node in nodes]
    for node in nodes:
        for name in names:
            signs = "*/" if scene.summaries[name].low > 0 else "*"
            outputs += (f"lambda input, {node}: {node} {sign} {_column(name)}" for sign in signs)
    for a, b in combinations(nodes, 2):
        outputs += (f"lambda {a}, {b}: {form}" for form in (f"{a} * {b}", f"({a} - {b}).sign()"))
    return Idea("terms built on the terms that helped", outputs, nodes)


def splines(scene: MoveContext) -> Idea | None:
    knots = scene.one_of([3, 5, 12, 24])
    return _idea(scene, f"splines with {knots} knots", _splines(_numbers(scene, 3), knots))


def differences(scene: MoveContext) -> Idea | None:
    form = scene.one_of(["({} - {}).abs()", "({} - {}).sign()", "fit.spline({} - {}, 6)"])
    pairs = [form.format(*map(_column, pair)) for pair in combinations(_numbers(scene), 2)]
    return _idea(scene, "differences between two columns", pairs, most=4 * _FEW_IDEAS)


def _across(scene: MoveContext, summary: str, form: str, firsts: Sequence[str]) -> Idea | None:
    """`form` filled with one of `firsts` and a number."""
    pairs = [(a, b) for a in scene.pick(firsts, 5) for b in scene.pick(scene.numbers(3), 4)]
    texts = [form.format(a=_column(a), b=_column(b)) for a, b in pairs if a != b]
    return _idea(scene, summary, texts, most=_FEW_IDEAS)


def group_curves(scene: MoveContext) -> Idea | None:
    curve = scene.one_of(["fit.standardise([{b}])", "fit.spline({b}, 4)", "fit.spline({b}, 10)"])
    form = f"(fit.one_hot({{a}}, levels=8)[:, :, None] * {curve}[:, None]).flatten(1)"
    return _across(scene, "a number's effect within each group", form, _keys(scene))


def group_means(scene: MoveContext) -> Idea | None:
    form = scene.one_of(["fit.group_mean({b}, {a})", "{b} / fit.group_mean({b}, {a})"])
    return _across(scene, "a number's mean by group", form, _keys(scene))


def surfaces(scene: MoveContext) -> Idea | None:
    form = "(fit.spline({a}, 4)[:, :, None] * fit.spline({b}, 4)[:, None]).flatten(1)"
    return _across(scene, "surfaces over two columns", form, scene.numbers(3))


def crossed(scene: MoveContext) -> Idea | None:
    if not (keys := _keys(scene)):
        return None
    helper = scene.one_of(["target_encode", "one_hot"])
    groups = [scene.pick(keys, scene.one_of([1, 2, 2, 3])) for _ in range(_FEW_IDEAS // 2)]
    calls = [f"fit.{helper}({', '.join(map(_column, group))})" for group in groups]
    return _idea(scene, "combinations of categories", calls)


def thresholds(scene: MoveContext) -> Idea | None:
    """Rules of two conditions, and each rule that helped with one condition more."""
    conditions = [
        f"({_column(name)} {sign} fit.quantiles({_column(name)}, {level}))"
        for name in scene.pick(scene.numbers(3), 4)
        for sign, level in (
            ("<", 0.15),
            ("<", 0.35),
            ("<", 0.5),
            (">", 0.5),
            (">", 0.65),
            (">", 0.85),
        )
    ]
    categories = expressions.categories(scene.about)
    conditions += (
        f"({_column(name)} == {code})"
        for name in scene.pick(categories, 3)
        for code in range(min(4, scene.summaries[name].distinct))
    )
    bodies = (output.source.removeprefix("lambda input: ") for output in scene.by_importance)
    rules = [body for body in bodies if body.startswith("(input[") and ") & (" in body][:3]
    pairs = [f"{a} & {b}" for a, b in combinations(conditions, 2)]
    deeper = [f"{rule} & {condition}" for rule in rules for condition in conditions]
    return _idea(scene, "threshold rules", pairs, deeper, most=4 * _FEW_IDEAS)


def simplification(scene: MoveContext) -> Idea | None:
    """Once a learner is there, many earlier terms add only noise."""
    outputs = scene.by_importance
    if len(outputs) < 8 or not any(map(scene.uses, LEARNERS)):
        return None
    weakest = outputs[round(len(outputs) * scene.one_of([0.25, 0.5, 0.5, 0.75])) :]
    return Idea(f"without the {len(weakest)} weakest outputs", (), remove=[a.id for a in weakest])
