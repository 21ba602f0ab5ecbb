"""Moves on a table that hand many columns to a helper that learns."""

import math

from evogrove.engine.forest.proposer import expressions
from evogrove.engine.forest.proposer.ideas import Idea, MoveContext
from evogrove.engine.forest.proposer.series_text import Nodes

_MAX_ELEMENTS = 40_000_000
"""Rows times columns of one new value."""
_MAX_COLUMNS = 400
_FEW_LEVELS = 12
_PAIRED_COLUMNS = 10
_LARGE_ROWS, _HUGE_ROWS = 4000, 60_000


def _listed(scene: MoveContext, form: str, names: list[str]) -> list[str]:
    return [f"[{form} for c in {part}]" for part in expressions.name_lists(scene.about, names)]


def _nodes(scene: MoveContext) -> Nodes:
    """`numbers` holds the columns that have an order, and `groups` marks for the others."""
    about = scene.about
    numbers = scene.numbers()[:_MAX_COLUMNS]
    categories = expressions.categories(about)[:_MAX_COLUMNS]
    if not numbers and not categories:
        numbers = [summary.name for summary in about.inputs][:_MAX_COLUMNS]
    many = [name for name in categories if scene.summaries[name].distinct > _FEW_LEVELS]
    if about.rows * sum(scene.summaries[name].distinct for name in categories) > _MAX_ELEMENTS:
        many = categories
    parts = {
        "numbers": _listed(scene, "input[c]", numbers)
        + _listed(scene, "fit.target_encode(input[c])", many),
        "groups": _listed(scene, "fit.one_hot(input[c])", [c for c in categories if c not in many])
        + _listed(scene, "input[c].isnan().float()", expressions.gappy(about)[:_MAX_COLUMNS]),
    }
    return {
        name: (f"lambda input: torch.column_stack({' + '.join(lists)})",)
        for name, lists in parts.items()
        if lists
    }


def _idea(
    scene: MoveContext, summary: str, call: str, *, ranked: bool = False, more: Nodes | None = None
) -> Idea:
    """`call` on all the columns, and at times on the best terms so far as well."""
    nodes = _nodes(scene) | (more or {})
    if scene.rng.random() < 0.5:
        nodes |= scene.terms(4, widest=1, derived=True)
    columns = [f"fit.rank({name})" if ranked and name != "groups" else name for name in nodes]
    output = f"lambda {', '.join(nodes)}: " + call.format(x=f"[{', '.join(columns)}]")
    return Idea(summary, [output], nodes)


def _width(scene: MoveContext, options: list[int]) -> int:
    rows = scene.about.rows
    return max(4, min(scene.one_of(options), rows // 2, _MAX_ELEMENTS // rows))


def boosted_rules(scene: MoveContext, pairs: Nodes | None = None) -> Idea:
    if scene.about.rows > _LARGE_ROWS:
        depth = scene.first_or_any("boost", [6, 5, 6, 7])
        rate = 0.4 if scene.about.rows > _HUGE_ROWS else 0.15
    else:
        depth = scene.first_or_any("boost", [4, 1, 2, 3, 5, 6])
        rate = scene.first_or_any("boost", [0.07, 0.15])
    call = f"fit.boost({{x}}, {depth}, {rate}, seed={scene.seed()})"
    summary = f"boosted rules of depth {depth}" + (" on pairs of columns" if pairs else "")
    return _idea(scene, summary, call, more=pairs)


def oblique_rules(scene: MoveContext) -> Idea | None:
    """Trees cut one column at a time, so they get sums, differences and ratios to cut."""
    most = min(_PAIRED_COLUMNS, math.isqrt(_MAX_ELEMENTS // scene.about.rows) // 2)
    if len(names := scene.pick(scene.numbers(3), most)) < 2:
        return None
    pairs = (
        "lambda input: (lambda x, i, j: torch.cat([(z := fit.standardise(x))[:, i] + z[:, j], "
        "z[:, i] - z[:, j], x[:, i] / x[:, j]], 1))"
        f"(torch.stack([input[c] for c in {names}], 1), "
        f"*torch.triu_indices({len(names)}, {len(names)}, 1))"
    )
    return boosted_rules(scene, {f"pairs_{scene.state.steps}": (pairs,)})


def process(scene: MoveContext) -> Idea | None:
    """With many rows it is slow and only approximate, so there it waits for a long search."""
    if scene.about.rows > _LARGE_ROWS and scene.state.steps < 30:
        return None
    smoothness = scene.first_or_any("kernel", ["1.5", "0.5", "math.inf"])
    count = 256 if scene.about.rows > _HUGE_ROWS else 1024
    call = f"fit.kernel({{x}}, {smoothness}, {count}, seed={scene.seed()})"
    return _idea(
        scene, "a Gaussian process", call, ranked=scene.first_or_any("kernel", [True, False])
    )


def network(scene: MoveContext) -> Idea:
    """Each one that has helped earns the next a longer training."""
    large = scene.about.rows > _LARGE_ROWS
    steps = (1000 if large else 500) << min(scene.uses("network"), 1 + scene.state.steps // 40, 4)
    width = 128 if large and scene.uses("network") else 64
    call = f"fit.network({{x}}, {width}, {steps}, seed={scene.seed()})"
    return _idea(scene, f"networks of width {width}", call, ranked=scene.rng.random() < 0.3)


def local_kernel(scene: MoveContext) -> Idea | None:
    """On a few columns, such as two coordinates, where many landmarks give fine detail."""
    if len(names := scene.pick(scene.numbers(3), scene.one_of([2, 2, 3, 5]))) < 2:
        return None
    count, width = _width(scene, [64, 128, 256]), scene.one_of([0.1, 0.25, 0.5, 1.0])
    call = f"fit.rbf([input[c] for c in {names}], {count}, {width}, seed={scene.seed()})"
    summary = f"a Gaussian kernel of width {width} on {', '.join(names)}"
    return Idea(summary, [f"lambda input: {call}"])


def random_rules(scene: MoveContext) -> Idea:
    depth = scene.one_of([2, 3, 4])
    trees = max(1, _width(scene, [128, 256]) >> depth)
    call = f"fit.leaves({{x}}, {trees}, {depth}, seed={scene.seed()})"
    return _idea(scene, f"random rules of depth {depth}", call)


def projection(scene: MoveContext) -> Idea | None:
    if not (names := scene.pick(scene.numbers(), 32)):
        return None
    units, name = _width(scene, [4, 8, 16]), f"projection_{scene.state.steps}"
    z = f"fit.standardise([input[c] for c in {names}])"
    starts = {
        name: f"torch.randn({len(names)}, {2 * units}) * {1 / math.sqrt(len(names)):.2g}",
        f"{name}_bias": f"torch.randn({2 * units}) * 0.5",
    }
    kind, function = scene.one_of([("projections", "torch.tanh"), ("gates", "F.glu")])
    output = f"lambda input, globals: {function}({z} @ globals['{name}'] + globals['{name}_bias'])"
    return Idea(f"trained {kind} of {len(names)} columns", [output], globals=starts)
