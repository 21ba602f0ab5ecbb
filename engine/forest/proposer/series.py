"""These are the built-in proposer's moves on a set of series, by concept."""

from collections.abc import Callable

from evogrove.engine.forest.proposer.ideas import Idea, Move, MoveContext
from evogrove.engine.forest.proposer.series_text import Bank

_LEAST_ROWS_TO_LEARN = 100
_TRANSFORMS = {
    "the series": "x",
    "its slope": "F.pad(x.diff(), (1, 0))",
    "its curvature": "F.pad(x.diff(n=2), (2, 0))",
    "the standardised series": "F.layer_norm(x, x.shape[-1:], eps=1e-12)",
    "its running sum": "(x - x.mean(-1, keepdim=True)).cumsum(-1)",
    "its smoothed form": "F.avg_pool1d(x, 5, 1, 2, count_include_pad=False)",
    "the size of its slope": "F.pad(x.diff(), (1, 0)).abs()",
    "its spectrum": "torch.fft.rfft(x.double()).abs().sqrt().float()",
}


def _on_transform(what: str, write: Callable[[MoveContext, Bank, str], str]) -> Move:
    def move(context: MoveContext) -> Idea | None:
        bank, view = Bank.of(context.about), context.one_of(list(_TRANSFORMS))
        output = f"lambda x: {write(context, bank, _TRANSFORMS[view])}"
        return Idea(f"{what} of {view}", [output], bank.nodes) if bank.steps > 4 else None

    return move


def _convolution(context: MoveContext, bank: Bank, view: str) -> str:
    pooling = context.one_of([0, 0, 1, 2])
    return f"fit.convolve({view}, {bank.size(2000)}, seed={context.seed()})[:, {pooling}]"


def _competition(context: MoveContext, bank: Bank, view: str) -> str:
    return f"fit.compete({view}, {bank.size(32)}, seed={context.seed()})"


def _shapelets(context: MoveContext, bank: Bank, view: str) -> str:
    return f"fit.shapelets({view}, {bank.size(1000)}, seed={context.seed()})[:, ::2].flatten(1)"


def _intervals(context: MoveContext, bank: Bank, view: str) -> str:
    quantiles = f"fit.intervals({view}, {context.one_of([1, 3, 5])})"
    return f"fit.leaves({quantiles}, {bank.size(256)}, 3, seed={context.seed()})"


def _scales(context: MoveContext, bank: Bank, view: str) -> str:
    sizes = [2**power for power in range(max(1, bank.steps.bit_length() - 3))]
    spreads = f"F.avg_pool1d(v, s).diff().abs().mean(-1) for v in [{view}] for s in {sizes}"
    return f"fit.rank(torch.cat([{spreads}], 1))"


def _autocorrelation(context: MoveContext, bank: Bank, view: str) -> str:
    power = f"torch.fft.rfft(F.layer_norm(v := {view}, v.shape[-1:]), 2 * v.shape[-1]).abs() ** 2"
    return f"torch.fft.irfft({power})[..., 1:{min(64, bank.steps // 2)}].flatten(1)"


def _msrf(context: MoveContext, bank: Bank, view: str) -> str:
    space = context.one_of(["temporal", "global", "statistical", "convolutional"])
    return f"fit.msrf({view}, {space!r}, seed={context.seed()})"


def _learner(what: str, *forms: str) -> Move:
    def move(context: MoveContext) -> Idea | None:
        bank = Bank.of(context.about)
        shape = f"F.adaptive_avg_pool1d(x, {min(bank.steps, max(2, 64 // bank.channels))})"
        output = context.one_of(forms).format(shape=shape, seed=context.seed())
        enough = context.about.rows >= _LEAST_ROWS_TO_LEARN
        return Idea(what, [output], bank.nodes) if enough else None

    return move


MOVES: dict[str, Move] = {
    "kernel/process": _learner(
        "a Gaussian process on whole series", "lambda x: fit.kernel({shape}, seed={seed})"
    ),
    "rule/boosted": _learner(
        "boosted rules on quantiles over intervals",
        "lambda levels, changes: fit.boost([levels, changes], 3, seed={seed})",
    ),
    "pattern/convolution": _on_transform("dilated convolutions", _convolution),
    "pattern/shapelet": _on_transform("shapelets", _shapelets),
    "pattern/competition": _on_transform("competing kernels", _competition),
    "distribution/intervals": _on_transform("rules on quantiles over intervals", _intervals),
    "dependence/scales": _on_transform("roughness at several scales", _scales),
    "dependence/autocorrelation": _on_transform("the autocorrelation", _autocorrelation),
    "random/msrf": _on_transform("one random feature space", _msrf),
    "learned/network": _learner(
        "small networks on whole series",
        "lambda x: fit.network({shape}, seed={seed})",
        "lambda levels: fit.network(levels, 32, seed={seed})",
    ),
}
