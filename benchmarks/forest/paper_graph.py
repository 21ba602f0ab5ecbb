"""A structural-break graph of the paper's final size, and mutations of it.

It has 75 nodes and 134 alternatives, of which 53 are outputs, in 72 configurations.
"""

import random
from collections.abc import Iterator
from itertools import combinations, count

from evogrove.engine.forest.graph.mutation import Mutation

SIDES = ("pre", "post")
_VIEWS = {
    "z": "lambda input, centre, scale: "
    "(input['{s}'] - centre[:, None]) / scale[:, None] * input['{s}_mask']",
    "soft": "lambda {s}_z, squash: squash({s}_z)",
    "size": "lambda {s}_z: {s}_z.abs()",
    "step": "lambda {s}_z: F.pad({s}_z.diff(), (1, 0))",
    "smooth": "lambda {s}_z, window: window({s}_z)",
}
_STATISTICS = {
    "level": ("soft", "x"),
    "power": ("soft", "x.square()"),
    "skew": ("soft", "x * x.abs()"),
    "memory": ("soft", "F.pad(x[:, 1:] * x[:, :-1], (1, 0))"),
    "spread": ("size", "x"),
    "tails": ("size", "(x - 2).relu()"),
    "clustering": ("size", "F.pad((x[:, 1:] * x[:, :-1]).sqrt(), (1, 0))"),
    "roughness": ("step", "x.abs()"),
    "drift": ("smooth", "x.square()"),
    "echo": ("z", "F.pad((x[:, 2:] * x[:, :-2]).clamp(-2, 2), (2, 0))"),
}
_MIXTURES = 26


def _pooled(side: str, view: str, statistic: str) -> str:
    return f"(lambda x: {statistic})({side}_{view}).sum(1) / input['{side}_len']"


def graph() -> Mutation:
    centred = "(input['pre'] - centre[:, None]) * input['pre_mask']"
    nodes = {
        "centre": ["lambda input: input['pre'].sum(1) / input['pre_len']"],
        "scale": [
            f"lambda input, centre: (({centred}).square().sum(1) / input['pre_len']).sqrt()",
            f"lambda input, centre: 1.25 * ({centred}).abs().sum(1) / input['pre_len']",
        ],
        "weight": ["lambda input: (1 / input['pre_len'] + 1 / input['post_len']).rsqrt()"],
        "@squash": [
            f"lambda: lambda x: {f}" for f in ("x.tanh()", "x.clamp(-2, 2)", "F.softsign(x)")
        ],
        "@window": [f"lambda: lambda x: F.avg_pool1d(x, {n}, 1, {n // 2})" for n in (3, 5)],
        "@distance": [f"lambda: lambda x: {f}" for f in ("x.abs()", "x.square().log1p()")],
        "@gate": [f"lambda: torch.{f}" for f in ("tanh", "sigmoid", "asinh")],
        "@link": ["lambda: lambda x: x.clamp(-6, 6)"],
    }
    for side in SIDES:
        nodes |= {f"{side}_{view}": [text.format(s=side)] for view, text in _VIEWS.items()}
        for name, (view, statistic) in _STATISTICS.items():
            pooled = _pooled(side, view, statistic)
            nodes[f"{side}_{name}"] = [f"lambda input, {side}_{view}: {pooled}"]
    outputs = []
    for name in _STATISTICS:
        change = f"link((post_{name} - pre_{name}) * weight)"
        nodes[name] = [f"lambda pre_{name}, post_{name}, weight, link: {change}"]
        outputs += [f"lambda {name}: {name}", f"lambda {name}, distance: distance({name})"]
    outputs += [f"lambda pre_{name}: pre_{name}" for name in list(_STATISTICS)[:7]]
    for a, b in list(combinations(_STATISTICS, 2))[:_MIXTURES]:
        nodes[f"{a}_{b}"] = [f"lambda {a}, {b}, distance: distance({a}) * distance({b})"]
        outputs.append(f"lambda {a}_{b}, gate: gate({a}_{b})")
    return Mutation(
        add={name: tuple(texts) for name, texts in (nodes | {"output": outputs}).items()}
    )


def mutations(seed: int) -> Iterator[tuple[str, Mutation]]:
    """In turn: an output on scalars, one on whole series, a mid-level and a root alternative."""
    rng = random.Random(seed)
    for _ in count():
        a, b = rng.sample(list(_STATISTICS), 2)
        k = round(rng.uniform(0.3, 2.5), 3)
        yield "leaf", _add("output", f"lambda {a}, {b}: ({a} + {k} * {b}).abs()")

        view = rng.choice(list(_VIEWS))
        before, after = (_pooled(side, view, f"(x.abs() - {k} / 3).relu()") for side in SIDES)
        yield (
            "leaf",
            _add("output", f"lambda input, pre_{view}, post_{view}: ({after} - {before}).abs()"),
        )

        side, (view, _statistic) = rng.choice(SIDES), _STATISTICS[a]
        pooled = _pooled(side, view, f"(x * {k}).tanh().square()")
        yield "deep", _add(f"{side}_{a}", f"lambda input, {side}_{view}: {pooled}")

        if rng.random() < 0.5:
            yield "deep", _add("@squash", f"lambda: lambda x: (x * {k}).tanh()")
        else:
            size = "(input['pre'] - centre[:, None]).abs() * input['pre_mask']"
            yield (
                "deep",
                _add("scale", f"lambda input, centre: {k} * ({size}).sum(1) / input['pre_len']"),
            )


def _add(node: str, source: str) -> Mutation:
    return Mutation(add={node: (source,)})
