"""These are the built-in proposer's moves on a set of series, by concept."""

from collections.abc import Callable

from evogrove.engine.forest.proposer.ideas import Idea, Move, MoveContext
from evogrove.engine.forest.proposer.series_text import Bank

_LEAST_ROWS_TO_LEARN = 100
_LEAST_ROWS_TO_CHOOSE = 150
_BROAD_COLUMNS = 1000
_LEARNED_COLUMNS = 256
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


def _can_gain(context: MoveContext, least_rows: int) -> bool:
    """Say whether there are `least_rows`, or else a graph so narrow that any addition may help.

    With few rows, the folds cannot tell which addition to a broad graph is a gain.
    """
    columns = sum(row.width for row in context.state.diagnostics.features)
    return context.about.rows >= least_rows or columns < _BROAD_COLUMNS


def _on_transform(
    what: str, write: Callable[[MoveContext, Bank, str], str], first: str = "the series"
) -> Move:
    """Return a move that tries the transform `first`, and after that any."""

    def move(context: MoveContext) -> Idea | None:
        bank, view = Bank.of(context.about), context.first_or_any([first, *_TRANSFORMS])
        if bank.steps <= 4 or not _can_gain(context, _LEAST_ROWS_TO_CHOOSE):
            return None
        output = f"lambda x: {write(context, bank, _TRANSFORMS[view])}"
        return Idea(f"{what} of {view}", [output], bank.nodes, seconds=bank.seconds(2500))

    return move


def _convolution(context: MoveContext, bank: Bank, view: str) -> str:
    poolings = context.first_or_any([":2", "0", "1", "2"])
    call = f"fit.convolve({view}, {bank.size(2500)}, seed={context.seed()})"
    return f"{call}[:, {poolings}].flatten(1)"


def _competition(context: MoveContext, bank: Bank, view: str) -> str:
    return f"fit.compete({view}, {bank.size(16)}, seed={context.seed()})"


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


def _learner(what: str, seconds: Callable[[int, int], float], *forms: str) -> Move:
    """Return a move that learns from the target, in about `seconds(rows, targets)`."""

    def move(context: MoveContext) -> Idea | None:
        about, bank = context.about, Bank.of(context.about)
        # A prediction weighs as much as a whole bank, so it does harm if its classes had few rows.
        enough = _can_gain(context, _LEAST_ROWS_TO_LEARN * max(2, len(about.class_counts)))
        if about.rows < _LEAST_ROWS_TO_LEARN or not enough:
            return None
        shape = f"F.adaptive_avg_pool1d(x, {min(bank.steps, max(2, 64 // bank.channels))})"
        # A learner's cost grows with its columns, and neighbouring quantiles say much the same.
        seed = context.seed()
        quantiles = (
            "(q := torch.cat([levels, changes], 1))"
            f"[:, fit.normal(q.shape[1], seed={seed}).argsort()[:{_LEARNED_COLUMNS}]]"
        )
        output = context.first_or_any(forms).format(shape=shape, quantiles=quantiles, seed=seed)
        targets = len(about.class_counts) if len(about.class_counts) > 2 else 1
        return Idea(what, [output], bank.nodes, seconds=seconds(about.sampled_rows, targets))

    return move


# Untried moves are made in this order, which starts with those that gain most often.
MOVES: dict[str, Move] = {
    "pattern/convolution": _on_transform("dilated convolutions", _convolution),
    "pattern/shapelet": _on_transform("shapelets", _shapelets, "its slope"),
    "kernel/process": _learner(
        "a Gaussian process on whole series",
        lambda rows, targets: 2 * min(1, rows / 960) ** 2 + 2e-4 * rows,
        "lambda x: fit.kernel({shape}, seed={seed})",
    ),
    "rule/boosted": _learner(
        "boosted rules on quantiles over intervals",
        lambda rows, targets: 1.5e-3 * rows * targets,
        "lambda levels, changes: fit.boost({quantiles}, 4, 0.2, seed={seed}, random_cuts=True)",
    ),
    "pattern/competition": _on_transform("competing kernels", _competition),
    "distribution/intervals": _on_transform("rules on quantiles over intervals", _intervals),
    "dependence/scales": _on_transform("roughness at several scales", _scales),
    "dependence/autocorrelation": _on_transform("the autocorrelation", _autocorrelation),
    "random/msrf": _on_transform("one random feature space", _msrf),
    "learned/network": _learner(
        "small networks on whole series",
        lambda rows, targets: 3,
        "lambda x: fit.network({shape}, seed={seed})",
        "lambda levels, changes: fit.network({quantiles}, 32, seed={seed})",
    ),
}
