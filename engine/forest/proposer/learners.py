"""These moves pass many columns of a table to a `fit` helper that learns."""

import math

from evogrove.engine.forest.proposer import expressions
from evogrove.engine.forest.proposer.ideas import Idea, MoveContext
from evogrove.engine.forest.proposer.series_text import Nodes

_MAX_ELEMENTS = 40_000_000  # This limits the rows times the columns of one new value.
_MAX_COLUMNS = 400
_FEW_LEVELS = 12
_PAIRED_COLUMNS = 10
_LARGE_ROWS, _HUGE_ROWS = 4000, 60_000


def _listed(context: MoveContext, form: str, names: list[str]) -> list[str]:
    return [f"[{form} for c in {part}]" for part in expressions.name_lists(context.about, names)]


def _column_nodes(context: MoveContext) -> Nodes:
    """Return the nodes `numbers`, of ordered columns, and `groups`, of indicator columns."""
    about = context.about
    numbers = context.numbers()[:_MAX_COLUMNS]
    categories = expressions.categories(about)[:_MAX_COLUMNS]
    if not numbers and not categories:
        numbers = [summary.name for summary in about.inputs][:_MAX_COLUMNS]
    many = [name for name in categories if context.summaries[name].distinct > _FEW_LEVELS]
    if about.rows * sum(context.summaries[name].distinct for name in categories) > _MAX_ELEMENTS:
        many = categories
    few = [name for name in categories if name not in many]
    parts = {
        "numbers": _listed(context, "input[c]", numbers)
        + _listed(context, "fit.target_encode(input[c])", many),
        "groups": _listed(context, "fit.one_hot(input[c])", few)
        + _listed(context, "input[c].isnan().float()", expressions.gappy(about)[:_MAX_COLUMNS]),
    }
    return {
        name: (f"lambda input: torch.column_stack({' + '.join(lists)})",)
        for name, lists in parts.items()
        if lists
    }


def _idea(
    context: MoveContext,
    summary: str,
    call: str,
    *,
    ranked: bool = False,
    more: Nodes | None = None,
) -> Idea:
    """Apply `call` to all the columns, and half the time to the best formulas so far as well."""
    nodes = _column_nodes(context) | (more or {})
    if context.rng.random() < 0.5:
        nodes |= context.terms(4, widest=1, derived=True)
    columns = [f"fit.rank({name})" if ranked and name != "groups" else name for name in nodes]
    output = f"lambda {', '.join(nodes)}: " + call.format(x=f"[{', '.join(columns)}]")
    return Idea(summary, [output], nodes)


def _width(context: MoveContext, options: list[int]) -> int:
    rows = context.about.rows
    return max(4, min(context.one_of(options), rows // 2, _MAX_ELEMENTS // rows))


def boosted_rules(context: MoveContext, pairs: Nodes | None = None) -> Idea:
    if context.about.rows > _LARGE_ROWS:
        depth = context.first_or_any("boost", [6, 5, 6, 7])
        rate = 0.4 if context.about.rows > _HUGE_ROWS else 0.15
    else:
        depth = context.first_or_any("boost", [4, 1, 2, 3, 5, 6])
        rate = context.first_or_any("boost", [0.07, 0.15])
    call = f"fit.boost({{x}}, {depth}, {rate}, seed={context.seed()})"
    summary = f"boosted rules of depth {depth}" + (" on pairs of columns" if pairs else "")
    return _idea(context, summary, call, more=pairs)


def oblique_rules(context: MoveContext) -> Idea | None:
    """Boost on sums, differences and ratios, because a tree splits on one column at a time."""
    most = min(_PAIRED_COLUMNS, math.isqrt(_MAX_ELEMENTS // context.about.rows) // 2)
    if len(names := context.pick(context.numbers(3), most)) < 2:
        return None
    pairs = (
        "lambda input: (lambda x, i, j: torch.cat([(z := fit.standardise(x))[:, i] + z[:, j], "
        "z[:, i] - z[:, j], x[:, i] / x[:, j]], 1))"
        f"(torch.stack([input[c] for c in {names}], 1), "
        f"*torch.triu_indices({len(names)}, {len(names)}, 1))"
    )
    return boosted_rules(context, {f"pairs_{context.state.steps}": (pairs,)})


def process(context: MoveContext) -> Idea | None:
    """Fit a Gaussian process. It is slow and approximate on many rows, so there it comes late."""
    if context.about.rows > _LARGE_ROWS and context.state.steps < 30:
        return None
    smoothness = context.first_or_any("kernel", ["1.5", "0.5", "math.inf"])
    count = 256 if context.about.rows > _HUGE_ROWS else 1024
    call = f"fit.kernel({{x}}, {smoothness}, {count}, seed={context.seed()})"
    ranked = context.first_or_any("kernel", [True, False])
    return _idea(context, "a Gaussian process", call, ranked=ranked)


def network(context: MoveContext) -> Idea:
    """Train neural networks, and train them for longer after each one that has helped."""
    large = context.about.rows > _LARGE_ROWS
    doublings = min(context.uses("network"), 1 + context.state.steps // 40, 4)
    steps = (1000 if large else 500) << doublings
    width = 128 if large and context.uses("network") else 64
    call = f"fit.network({{x}}, {width}, {steps}, seed={context.seed()})"
    return _idea(context, f"networks of width {width}", call, ranked=context.rng.random() < 0.3)


def local_kernel(context: MoveContext) -> Idea | None:
    """Add RBF features of a few columns, such as coordinates, where many landmarks give detail."""
    if len(names := context.pick(context.numbers(3), context.one_of([2, 2, 3, 5]))) < 2:
        return None
    count, width = _width(context, [64, 128, 256]), context.one_of([0.1, 0.25, 0.5, 1.0])
    call = f"fit.rbf([input[c] for c in {names}], {count}, {width}, seed={context.seed()})"
    summary = f"a Gaussian kernel of width {width} on {', '.join(names)}"
    return Idea(summary, [f"lambda input: {call}"])


def random_rules(context: MoveContext) -> Idea:
    depth = context.one_of([2, 3, 4])
    trees = max(1, _width(context, [128, 256]) >> depth)
    call = f"fit.leaves({{x}}, {trees}, {depth}, seed={context.seed()})"
    return _idea(context, f"random rules of depth {depth}", call)


def projection(context: MoveContext) -> Idea | None:
    if not (names := context.pick(context.numbers(), 32)):
        return None
    units, name = _width(context, [4, 8, 16]), f"projection_{context.state.steps}"
    z = f"fit.standardise([input[c] for c in {names}])"
    starts = {
        name: f"torch.randn({len(names)}, {2 * units}) * {1 / math.sqrt(len(names)):.2g}",
        f"{name}_bias": f"torch.randn({2 * units}) * 0.5",
    }
    kind, function = context.one_of([("projections", "torch.tanh"), ("gates", "F.glu")])
    output = f"lambda input, globals: {function}({z} @ globals['{name}'] + globals['{name}_bias'])"
    return Idea(f"trained {kind} of {len(names)} columns", [output], globals=starts)
