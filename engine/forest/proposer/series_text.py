"""Lambda text about series that seed graphs and the built-in proposer share."""

from collections.abc import Sequence
from dataclasses import dataclass

from evogrove.engine.forest.dataset.layouts import SEGMENTS, layout_of
from evogrove.engine.forest.dataset.storage import DataSummary

Nodes = dict[str, tuple[str, ...]]

_MAX_STEPS = 1024
_FULL_VALUES, _FULL_ROWS = 400_000, 1200
"""Up to this many steps in all, and rows, a bank of features has its full size."""
_LEAST_SHARE = 0.04
_MAX_ELEMENTS = 4_000
_NEAR = 500

_PRE, _POST = SEGMENTS.parts


def _mean(x: str, mask: str, length: str) -> str:
    return f"(({x}) * {mask}).sum(-1) / {length}"


def _spread(x: str, mask: str, length: str) -> str:
    centre = f"({x}.sum(-1) / {length})[..., None]"
    return f"({_mean(f'({x} - {centre}).square()', mask, length)}).sqrt()"


def moments(about: DataSummary) -> list[str]:
    """Outputs for each series' or segment's mean and spread, which read no node."""
    parts = layout_of(about.data_schema).parts
    return [f"lambda input: {moment(*part)}" for part in parts for moment in (_mean, _spread)]


def lagged(x: str, lag: int | str) -> str:
    """The product of each step with the one `lag` before it, as long as the series."""
    return f"F.pad({x}[..., {lag}:] * {x}[..., :-{lag}], ({lag}, 0))"


@dataclass(frozen=True)
class Bank:
    """The sizes at which a set of series gets random features, for a bounded cost."""

    channels: int
    steps: int
    share: float
    view: str
    """Every series at the same number of steps."""

    @classmethod
    def of(cls, about: DataSummary) -> "Bank":
        channels, longest = about.data_schema.shapes["series"]
        length = next(summary for summary in about.inputs if summary.name == "length")
        view, steps = "input['series']", longest
        if length.low < longest:
            steps = max(2, min(longest, 2 * int(length.median)))
            view = f"fit.stretch({view}, input['length'], {steps})"
        if steps > _MAX_STEPS:
            view, steps = f"F.adaptive_avg_pool1d({view}, {_MAX_STEPS})", _MAX_STEPS
        if channels > 1:
            view = f"(s := {view}) / (fit.quantiles(s.std(-1), 0.5)[:, None] + 1e-12)"
        values = about.rows * steps * (1 + channels / 8)
        share = max(_LEAST_SHARE, min(1, _FULL_VALUES / values, (_FULL_ROWS / about.rows) ** 2))
        return cls(channels, steps, min(share, _MAX_ELEMENTS / about.rows), view)

    def size(self, full: int) -> int:
        return max(1, round(full * self.share))

    @property
    def nodes(self) -> Nodes:
        levels = 6 if self.share * 4 >= self.channels / 8 else 3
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


def _standardised(part: Sequence[str]) -> tuple[str]:
    centre, spread = f"({_PRE[0]}.sum(-1) / {_PRE[2]})[..., None]", f"{_spread(*_PRE)}[..., None]"
    return (f"lambda input: ({part[0]} - {centre}) / ({spread} + 1e-12) * {part[1]}",)


def _contrast(pre_mask: str, pre_length: str) -> tuple[str]:
    """A callable: for f of a segment, how far its mean moves, signed and not, as a z-score."""
    before = _mean("f(pre_z)", pre_mask, pre_length)
    return (
        "lambda input, pre_z, post_z: lambda f: (lambda d: torch.stack([d, d.abs(), d * d], 1))(("
        f"({_mean('f(post_z)', *_POST[1:])} - {before})"
        f" * (1 / {pre_length} + 1 / input['post_len']).rsqrt()).clamp(-12, 12))",
    )


SEGMENT_NODES: Nodes = {
    "pre_z": _standardised(_PRE),
    "post_z": _standardised(_POST),
    "@contrast": _contrast(*_PRE[1:]),
    "@near_contrast": _contrast(
        f"{_PRE[1]} * (torch.arange(pre_z.shape[1]) >= {_PRE[2]}[:, None] - {_NEAR})",
        f"{_PRE[2]}.clamp(max={_NEAR})",
    ),
}


def contrast(statistic: str, near: bool = False) -> str:
    """The output for an expression in a standardised segment `x`. `near` ignores the far past."""
    node = "near_contrast" if near else "contrast"
    return f"lambda {node}: {node}(lambda x: {statistic})"
