"""Seed graphs and the built-in proposer share these pieces of lambda text about series."""

from dataclasses import dataclass

from evogrove.engine.forest.dataset.layouts import SEGMENTS, layout_of
from evogrove.engine.forest.dataset.storage import DataSummary

Nodes = dict[str, tuple[str, ...]]

_MAX_STEPS = 1024
_FULL_VALUES, _FULL_ROWS = 800_000, 1200
"""A bank of features has its full size up to this many time steps in all, and this many rows."""
_LEAST_SHARE = 0.08
_MAX_ELEMENTS = 8_000
_SECONDS_A_RESPONSE = 3e-9
_NEAR = 500

_PRE, _POST = SEGMENTS.parts


def _mean(x: str, mask: str, length: str) -> str:
    return f"(({x}) * {mask}).sum(-1) / {length}"


def _spread(x: str, mask: str, length: str) -> str:
    centre = f"({x}.sum(-1) / {length})[..., None]"
    return f"({_mean(f'({x} - {centre}).square()', mask, length)}).sqrt()"


def moments(about: DataSummary) -> list[str]:
    """Return outputs that read no node and give each series' mean and standard deviation."""
    parts = layout_of(about.data_schema).parts
    return [f"lambda input: {moment(*part)}" for part in parts for moment in (_mean, _spread)]


def lagged(x: str, lag: int | str) -> str:
    """Return text that multiplies each step by the one `lag` earlier, padded to full length."""
    return f"F.pad({x}[..., {lag}:] * {x}[..., :-{lag}], ({lag}, 0))"


@dataclass(frozen=True)
class Bank:
    """A bank sets how many random features a set of series gets, so that their cost is bounded."""

    channels: int
    steps: int
    rows: int
    stretched: bool  # The series differ in length.
    share: float
    view: str  # This expression brings every series to the same number of steps.

    @classmethod
    def of(cls, about: DataSummary) -> "Bank":
        channels, longest = about.data_schema.shapes["series"]
        length = next(summary for summary in about.inputs if summary.name == "length")
        view, steps = "input['series']", longest
        if stretched := length.low < longest:
            steps = max(2, min(longest, 2 * int(length.median)))
            view = f"fit.stretch({view}, input['length'], {steps})"
        if steps > _MAX_STEPS:
            view, steps = f"F.adaptive_avg_pool1d({view}, {_MAX_STEPS})", _MAX_STEPS
        if channels > 1:
            view = f"(s := {view}) / (fit.quantiles(s.std(-1), 0.5)[:, None] + 1e-12)"
        values = about.rows * steps * (1 + channels / 8)
        share = max(_LEAST_SHARE, min(1, _FULL_VALUES / values, (_FULL_ROWS / about.rows) ** 2))
        share = min(share, _MAX_ELEMENTS / about.rows)
        return cls(channels, steps, about.rows, stretched, share, view)

    def size(self, full: int) -> int:
        return max(1, round(full * self.share))

    def seconds(self, full: int) -> float:
        """Estimate how long the folds take to compute `size(full)` features of each series."""
        return _SECONDS_A_RESPONSE * self.rows * self.steps * self.size(full)

    @property
    def nodes(self) -> Nodes:
        levels = 6 if self.share * 2 >= self.channels / 8 else 3
        return {
            "x": (f"lambda input: {self.view}",),
            "slope": ("lambda x: F.pad(x.diff(), (1, 0))",),
            "levels": (
                f"lambda x: torch.cat([fit.intervals(x, {levels}), "
                f"fit.intervals(torch.fft.rfft(x.double()).abs(), {levels})], 1)",
            ),
            "changes": (
                f"lambda slope: torch.cat([fit.intervals(slope, {levels}), "
                f"fit.intervals(F.pad(slope.diff(), (1, 0)), {levels})], 1)",
            ),
        }


def _standardised(x: str, mask: str) -> tuple[str]:
    centre, spread = f"({_PRE[0]}.sum(-1) / {_PRE[2]})[..., None]", f"{_spread(*_PRE)}[..., None]"
    return (f"lambda input: ({x} - {centre}) / ({spread} + 1e-12) * {mask}",)


def _contrast(pre_mask: str, pre_length: str) -> tuple[str]:
    """Return a callable node for the z-score of the shift in f's mean, with its size and square."""
    before = _mean("f(pre_z)", pre_mask, pre_length)
    return (
        "lambda input, pre_z, post_z: lambda f: (lambda d: torch.stack([d, d.abs(), d * d], 1))(("
        f"({_mean('f(post_z)', *_POST[1:])} - {before})"
        f" * (1 / {pre_length} + 1 / input['post_len']).rsqrt()).clamp(-12, 12))",
    )


SEGMENT_NODES: Nodes = {
    "pre_z": _standardised(*_PRE[:2]),
    "post_z": _standardised(*_POST[:2]),
    "@contrast": _contrast(*_PRE[1:]),
    "@near_contrast": _contrast(
        f"{_PRE[1]} * (torch.arange(pre_z.shape[1]) >= {_PRE[2]}[:, None] - {_NEAR})",
        f"{_PRE[2]}.clamp(max={_NEAR})",
    ),
}


def contrast(statistic: str, near: bool = False) -> str:
    """Return an output contrasting `statistic` of standardised `x`. `near` omits the far past."""
    node = "near_contrast" if near else "contrast"
    return f"lambda {node}: {node}(lambda x: {statistic})"
