"""These moves pass many columns of a table to a `fit` helper that learns."""

import math
from dataclasses import replace

from evogrove.engine.forest.effort import members_for
from evogrove.engine.forest.proposer import expressions, text
from evogrove.engine.forest.proposer.ideas import LARGE_ROWS, Idea, MoveContext
from evogrove.engine.forest.proposer.series_text import Nodes

_MAX_ELEMENTS = 40_000_000  # This limits the rows times the columns of one new value.
_MAX_COLUMNS = 400
_FEW_LEVELS = 12
_PAIRED_COLUMNS = 10
_HUGE_ROWS = 60_000


def _listed(context: MoveContext, form: str, names: list[str]) -> list[str]:
    return [f"[{form} for c in {part}]" for part in expressions.name_lists(context.about, names)]


def _column_nodes(context: MoveContext) -> Nodes:
    """Return the nodes `numbers` (ordered columns), `groups` (indicators) and `codes`."""
    about = context.about
    numbers = context.numbers()[:_MAX_COLUMNS]
    categories = expressions.categories(about)[:_MAX_COLUMNS]
    if not numbers and not categories and not text.text_columns(about):
        numbers = [summary.name for summary in about.inputs][:_MAX_COLUMNS]
    many = [name for name in categories if context.summaries[name].distinct > _FEW_LEVELS]
    if (
        about.rows * sum(min(64, context.summaries[name].distinct) for name in categories)
        > 4 * _MAX_ELEMENTS
    ):
        many = categories
    few = [name for name in categories if name not in many]
    derived = [part for parts in expressions.calendar(about) for part in parts.values()]
    derived += text.text_columns(about)
    parts = {
        "numbers": _listed(context, "input[c]", numbers)
        + _listed(
            context,
            "fit.target_encode(input[c])",
            many if len(about.class_counts) <= _FEW_LEVELS else [],
        )
        + _listed(context, "fit.count(input[c])", many)
        + [f"[{', '.join(derived)}]"] * bool(derived),
        "groups": _listed(context, "fit.one_hot(input[c])", few)
        + _listed(context, "input[c].isnan().float()", expressions.gappy(about)[:_MAX_COLUMNS]),
        "codes": _listed(context, "input[c]", categories),
    }
    return {
        name: (f"lambda input: torch.column_stack({' + '.join(lists)})",)
        for name, lists in parts.items()
        if lists
    }


def _additive(context: MoveContext, nodes: Nodes) -> Nodes:
    """Return a node for an additive model's prediction. Trees are slow to learn a sum."""
    knots = 4 if context.about.rows < 2000 else 8
    if (
        _columns(context) * knots > _MAX_COLUMNS * 2
        or len(context.about.class_counts) > _FEW_LEVELS
    ):
        return {}
    forms = {"numbers": f"fit.spline(numbers, {knots}), numbers", "groups": "groups"}
    read = [name for name in forms if name in nodes]
    return {
        "additive": (
            f"lambda {', '.join(read)}: fit.linear([{', '.join(forms[n] for n in read)}])",
        )
    }


def _columns(context: MoveContext) -> int:
    about = context.about
    return (
        min(
            _MAX_COLUMNS,
            5 * len(text.text_columns(about))
            + len(context.numbers())
            + 3 * len(expressions.categories(about)),
        )
        or 1
    )


def _work(context: MoveContext) -> float:
    """Return the rows that a costly learner's models train on in all folds, in millions."""
    rows = context.about.sampled_rows
    return 2e-6 * rows * (members_for(rows, final=False) - 1)


def _idea(
    context: MoveContext,
    summary: str,
    call: str,
    nodes: Nodes,
    seconds: float,
    *,
    ranked: bool = False,
) -> Idea:
    """Apply `call` to the `nodes`, and at times to the best formulas so far as well."""
    if context.first_try or context.rng.random() < 0.5:
        nodes = nodes | context.terms(4, widest=1, derived=True)
    read = [name for name in nodes if name != "codes" or "{codes}" in call]
    columns = [
        f"fit.rank({name})" if ranked and name != "groups" else name
        for name in read
        if name != "codes"
    ]
    codes = ", categories=codes" * ("codes" in nodes)
    output = f"lambda {', '.join(read)}: " + call.format(x=f"[{', '.join(columns)}]", codes=codes)
    return Idea(summary, [output], nodes, seconds=seconds)


def _width(context: MoveContext, options: list[int]) -> int:
    rows = context.about.rows
    return max(4, min(context.one_of(options), rows // 2, _MAX_ELEMENTS // rows))


def _boosting(
    context: MoveContext, summary: str, nodes: Nodes, depths: list[int], options: str
) -> Idea:
    about = context.about
    depth, targets = context.first_or_any(depths), max(1, len(about.class_counts))
    trees = targets if targets > 2 else 1
    effort = _work(context) * (10 + _columns(context)) * trees
    rate = 0.2 if effort > 12 or about.rows > 200_000 else 0.1 if effort > 1 else 0.05
    call = f"fit.boost({{x}}, {depth}, {rate}, seed={context.seed()}{options})"
    seconds = (0.02 * effort + 0.01 * trees) / rate
    return _idea(context, f"{summary} of depth {depth}", call, nodes, seconds)


def _depths(context: MoveContext) -> list[int]:
    return [6, 5, 7, 4] if context.about.rows > LARGE_ROWS else [4, 2, 3, 5, 6]


def boosted_rules(context: MoveContext, pairs: Nodes | None = None, options: str = "") -> Idea:
    nodes = _column_nodes(context) | (pairs or {})
    if "numbers" in nodes:
        nodes.pop("groups", None)  # The trees take the categories as they are.
    summary = "boosted rules" + (" on pairs of columns" if pairs else "")
    return _boosting(context, summary, nodes, _depths(context), "{codes}" + options)


def smooth_rules(context: MoveContext) -> Idea | None:
    """Boost trees whose cuts are random, which smooths them, on top of an additive model."""
    if context.about.rows > _HUGE_ROWS and context.state.steps < 2:
        return None  # On so many rows, plain boosting gets there sooner.
    nodes = _column_nodes(context)
    depths = [depth + (depth < 6) for depth in _depths(context)]
    return _boosting(
        context,
        "boosted random cuts",
        nodes | _additive(context, nodes),
        depths,
        ", random_cuts=True",
    )


def multiplied_rules(context: MoveContext) -> Idea | None:
    """Boost on the scale of the logarithm, where the target is a count or a skewed amount."""
    y = context.about.target
    if context.about.class_counts or y.low < 0 or y.high - y.median < 2 * (y.median - y.low):
        return None
    idea = boosted_rules(context, options=", loss='poisson'")
    return replace(idea, summary=f"multiplicative {idea.summary}")


def additive_model(context: MoveContext) -> Idea | None:
    """Fit one ridge to splines and marks of all columns, which is steadier than choosing some."""
    nodes = _column_nodes(context)
    additive = _additive(context, nodes)
    return Idea("an additive model", additive["additive"], nodes) if additive else None


def ensemble(context: MoveContext) -> Idea | None:
    """Average unlike learners. Few rows cannot show which is best, and the mean does well."""
    if context.about.rows > LARGE_ROWS or not (context.first_try or context.state.steps > 12):
        return None
    moves = {
        "smooth": smooth_rules,
        "rules": boosted_rules,
        "network": network,
        "sum": additive_model,
    }
    ideas = {
        f"{name}_{context.state.steps}": idea
        for name, move in moves.items()
        if (idea := move(context))
    }
    nodes = {name: sources for idea in ideas.values() for name, sources in idea.nodes.items()}
    nodes |= {name: tuple(idea.outputs) for name, idea in ideas.items()}
    output = f"lambda {', '.join(ideas)}: ({' + '.join(ideas)}) / {len(ideas)}"
    seconds = sum(idea.seconds for idea in ideas.values())
    return Idea(
        "the mean of trees, networks and an additive model", [output], nodes, seconds=seconds
    )


def ensemble_weights(context: MoveContext) -> Idea | None:
    """Offer each member of an ensemble on its own, which costs nothing since it is cached."""
    graph = context.state.graph
    members = [
        name for output in graph.outputs if not output.code.predicts for name in output.reads
    ]
    outputs = [f"lambda {name}: {name}" for name in members if graph.nodes[name][0].code.predicts]
    return Idea("weights for the members of the ensemble", outputs) if outputs else None


def oblique_rules(context: MoveContext) -> Idea | None:
    """Boost on sums, differences and ratios, because a tree splits on one column at a time."""
    most = min(_PAIRED_COLUMNS, math.isqrt(4 * _MAX_ELEMENTS // context.about.rows) // 3)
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
    rows = context.about.sampled_rows
    if rows > LARGE_ROWS and context.state.steps < 12:
        return None
    smoothness = context.first_or_any(["1.5", "0.5", "math.inf"])
    count = 256 if context.about.rows > _HUGE_ROWS else 1024
    call = f"fit.kernel({{x}}, {smoothness}, {count}, seed={context.seed()})"
    seconds = 1.5 * min(1, rows / 960) ** 2 + 2e-10 * min(rows, 25_000) * min(rows, count) ** 2
    ranked = context.first_or_any([True, False])
    return _idea(
        context, "a Gaussian process", call, _column_nodes(context), seconds, ranked=ranked
    )


def network(context: MoveContext) -> Idea:
    """Train neural networks, and train them for longer after each one that has helped."""
    large = context.about.rows > LARGE_ROWS
    doublings = min(context.uses("network"), 1 + context.state.steps // 20, 4)
    steps = (1000 if large else 500) << doublings
    width = 128 if large and context.uses("network") else 64
    call = f"fit.network({{x}}, {width}, {steps}, seed={context.seed()})"
    ranked = context.first_or_any([False, False, True])
    seconds = 3e-3 * steps * width / 64
    return _idea(
        context, f"networks of width {width}", call, _column_nodes(context), seconds, ranked=ranked
    )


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
    return _idea(context, f"random rules of depth {depth}", call, _column_nodes(context), 0)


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
