"""These moves contrast the segments before and after a boundary (EvoForest section 4)."""

from evogrove.engine.forest.proposer.ideas import Idea, Move, MoveContext
from evogrove.engine.forest.proposer.series_text import SEGMENT_NODES, contrast, lagged

_IDEAS = 8


def _contrasts(context: MoveContext, summary: str, statistics: list[str]) -> Idea:
    outputs = [contrast(statistic, context.rng.random() < 0.5) for statistic in statistics]
    return Idea(summary, outputs, SEGMENT_NODES)


def _shortest(context: MoveContext) -> int:
    return min(context.about.data_schema.shapes[side][-1] for side in ("pre", "post"))


def distribution(context: MoveContext) -> Idea:
    forms = ["x > {}", "x < -{}", "x.abs() > {}", "(x * {}).cos()", "(x * {}).sin()"]
    forms += ["(x.square() + {} / 10).log()", "(x * {}).tanh()", "x.abs() < {} / 3"]
    statistics = [form.format(round(context.rng.uniform(0.3, 2.5), 1)) for form in forms]
    return _contrasts(context, "shares and smooth functions of the values", statistics)


def autocorrelation(context: MoveContext) -> Idea | None:
    if not (lags := [lag for lag in (1, 1, 1, 2, 2, 3, 4, 6, 12) if lag < _shortest(context)]):
        return None
    views = ["x.tanh()", "x.sign()", "(3 * x).tanh()", "x.abs().clamp(max=3) - 0.7"]
    statistics = [
        f"(lambda v: {lagged('v', context.one_of(lags))})({context.one_of(views)})"
        for _ in range(_IDEAS)
    ]
    return _contrasts(context, "autocorrelations of the values, signs and sizes", statistics)


def roughness(context: MoveContext) -> Idea | None:
    if _shortest(context) < 4:
        return None
    forms = ["{}.abs().clamp(max=4)", "({}.abs() + 0.05).log()", "({} > 0)", "{}.tanh().square()"]
    steps = [f"F.pad({v}.diff(n={n}), ({n}, 0))" for n in (1, 2) for v in ("x", "x.abs().log1p()")]
    statistics = [context.one_of(forms).format(context.one_of(steps)) for _ in range(_IDEAS)]
    return _contrasts(context, "sizes of the steps between values", statistics)


def scales(context: MoveContext) -> Idea | None:
    if not (sizes := [size for size in (3, 5, 9, 17, 33) if 4 * size < _shortest(context)]):
        return None
    statistics = [
        f"(F.avg_pool1d({view}, {size}, 1, {size // 2}).square() + 0.01).log()"
        for view in ("x.tanh()", "x.abs().clamp(max=4)")
        for size in sizes
    ]
    return _contrasts(context, "levels and sizes smoothed at several scales", statistics)


def spectrum(context: MoveContext) -> Idea | None:
    """Look for a peak or a tilt in the second segment's spectrum that the first one lacks."""
    if _shortest(context) < 32:
        return None
    view, bands = context.one_of(["{}.tanh()", "(3 * {}).tanh()"]), context.one_of([4, 8])
    nodes = {
        f"{side}_power_{context.state.steps}": (
            f"lambda {side}_z: (p := torch.fft.rfft({view.format(f'{side}_z')}, "
            f"{1 << context.about.data_schema.shapes[side][-1].bit_length()})[:, 8:]"
            ".abs().square()) / p.mean(1, keepdim=True)",
        )
        for side in ("pre", "post")
    }
    pre, post = nodes
    ratio = f"F.adaptive_avg_pool1d({post}, {bands}) / F.adaptive_avg_pool1d({pre}, {bands})"
    outputs = [
        f"lambda {pre}, {post}: torch.stack([{pre}.amax(1), {post}.amax(1)], 1).log()",
        f"lambda input, {pre}, {post}: ({ratio}).log().abs() * input['post_len'][:, None].sqrt()",
    ]
    return Idea("peaks and bands of the spectrum", outputs, SEGMENT_NODES | nodes)


def _learner(what: str, call: str) -> Move:
    def move(context: MoveContext) -> Idea:
        terms = context.terms(40, widest=8)
        columns = ", ".join([*terms, "input['pre_len']", "input['post_len']"])
        body = call.format(f"[{columns}]", seed=context.seed())
        return Idea(what, [f"lambda {', '.join(['input', *terms])}: {body}"], terms)

    return move


MOVES: dict[str, Move] = {
    "dependence/spectrum": spectrum,
    "distribution/shape": distribution,
    "dependence/autocorrelation": autocorrelation,
    "rule/boosted": _learner("boosted rules on the contrasts", "fit.boost({}, 3, seed={seed})"),
    "dependence/roughness": roughness,
    "dependence/scales": scales,
    "learned/network": _learner("networks on the contrasts", "fit.network({}, 32, seed={seed})"),
}
