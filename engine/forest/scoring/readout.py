"""The readout is a ridge regression with alpha chosen by leave-one-out (EvoForest section 3)."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor

from evogrove.engine.forest.execution.cache import Cache
from evogrove.engine.forest.scoring import ridge
from evogrove.engine.forest.scoring.columns import Block
from evogrove.engine.forest.scoring.gram import GramTable, self_products
from evogrove.engine.forest.scoring.stacking import Stack

Design = Sequence[Block]

_BATCH_ELEMENTS = {"cpu": 2**20, "cuda": 2**27}
_CHUNK_ELEMENTS = {"cpu": 2**23, "cuda": 2**27}
_WIDE_COLUMNS = 64
_FLOAT32_ROWS_PER_COLUMN = 40
_MIN_LEVERAGE_GAP = 0.01


@dataclass(frozen=True)
class FittedReadout:
    """This is the ridge fit of one design. T is the number of target columns."""

    alpha: Tensor
    coefficients: Tensor  # (columns, T)
    intercept: Tensor
    left_out: Tensor  # (training rows, T). Each row is scored by the fit to all the others.
    scores: Tensor  # (test rows, T)

    @property
    def size(self) -> int:
        return self.coefficients.nbytes + self.left_out.nbytes + self.scores.nbytes


class Readout:
    """A readout fits many designs, with an intercept, on one split under one row weighting."""

    def __init__(
        self,
        targets: Tensor,
        weights: Tensor | None,
        cache: Cache,
        key: tuple[str, ...],
        beat: Callable[[], None] = lambda: None,
    ) -> None:
        """Take `targets` (rows, T), `weights` with mean 1, and a heartbeat to call as work goes on.

        `key` names the split and then the terms behind the weights. If empty, nothing is cached.
        """
        self._cache, self._key, self._beat = cache, key, beat
        self._raw_targets = targets
        self._weights = weights
        row_weights = torch.ones_like(targets[:, 0]) if weights is None else weights
        self._share = row_weights / len(targets)
        # A row of weight zero still needs its left-out score, which is found by dividing by this.
        self._root = (self._share * len(targets)).sqrt().clamp(min=1e-9)
        self._mean = self._share @ targets
        self._targets = (targets - self._mean).T * self._root
        self._train, self._test = Stack("train"), Stack("test")
        self._table: GramTable = (key and cache.get(("gram", key))) or GramTable()

    def fit(self, designs: Sequence[Design]) -> list[FittedReadout]:
        rows, kind = len(self._share), self._share.device.type
        by_width = defaultdict(list)
        for index, design in enumerate(designs):
            by_width[sum(block.width for block in design)].append(index)
        fitted: dict[int, FittedReadout] = {}
        started = time.perf_counter()
        for width, indices in by_width.items():
            if width > rows:
                fitted |= {index: self._dual(designs[index]) for index in indices}
                continue
            step = max(1, _BATCH_ELEMENTS[kind] // (width * rows))
            for start in range(0, len(indices), step):
                batch = indices[start : start + step]
                fitted |= zip(batch, self._primal([designs[i] for i in batch], width), strict=True)
        if self._key:
            seconds = (time.perf_counter() - started) / 3
            key, owners = ("gram", self._key), self._key[1:]
            self._cache.put(key, self._table, self._table.size, seconds, owners)
        return [fitted[index] for index in range(len(designs))]

    def _means(self, blocks: Sequence[Block]) -> Tensor:
        """Return the weighted column means. Under equal weights the blocks are already centred."""
        if self._weights is None:
            return self._share.new_zeros(sum(block.width for block in blocks))
        return torch.cat([block.train.double() @ self._share for block in blocks])

    def _primal(self, designs: list[Design], width: int) -> list[FittedReadout]:
        blocks = [block for design in designs for block in design]
        means = self._means(blocks).view(len(designs), width, 1)
        rows = len(self._share)
        step = max(1024, _CHUNK_ELEMENTS[self._share.device.type] // (width * len(designs)))
        parts = [slice(start, start + step) for start in range(0, rows, step)]

        def stack(part: slice) -> tuple[Tensor, Tensor]:
            """Return the designs' rows twice: in float32 if that is safe, and in float64."""
            self._beat()
            single, z = (x.view(len(designs), width, -1) for x in self._train.of(blocks, part))
            if self._weights is not None:
                return (z := (z - means).mul_(self._root[part])), z
            return single if rows >= _FLOAT32_ROWS_PER_COLUMN * width else z, z

        whole = stack(parts[0]) if len(parts) == 1 else None

        def chunks(which: int | slice = slice(None)) -> Iterator[Tensor]:
            return ((whole or stack(part))[1][which] for part in parts)

        grams = [self._table.gram(d, partial(chunks, index)) for index, d in enumerate(designs)]
        values, vectors = ridge.eigen(torch.stack(grams))
        cross = [self._targets[:, part] @ z.mT for z, part in zip(chunks(), parts, strict=True)]
        projected = vectors.mT @ torch.stack(cross).sum(0).mT

        def part_residuals(at: slice | Tensor, z: Tensor) -> tuple[Tensor, Tensor]:
            given = (values, projected, self._targets[:, at], self._share[at])
            return ridge.leave_one_out(vectors.mT.to(z.dtype) @ z, *(x.to(z.dtype) for x in given))

        # This is most of the work, and float32 halves it. It is precise enough except in rows of
        # leverage close to 1, as the result only serves to choose alpha and to calibrate.
        residuals = []
        for part in parts:
            fast, z = whole or stack(part)
            errors, leverage_gap = part_residuals(part, fast)
            if fast is not z and leverage_gap.amin() < _MIN_LEVERAGE_GAP:
                close = (leverage_gap.amin(0) < _MIN_LEVERAGE_GAP).nonzero()[:, 0]
                errors[..., close] = part_residuals(part.start + close, z[..., close])[0].float()
            residuals.append(errors)
        alpha, left_out = self._choose_alpha(residuals)
        coefficients = vectors @ (projected / (values + alpha[:, None])[..., None])
        return [
            self._fitted(*each)
            for each in zip(designs, alpha, coefficients, means[..., 0], left_out, strict=True)
        ]

    def _dual(self, design: Design) -> FittedReadout:
        kernel = self._kernel(design)
        self._beat()
        if self._weights is not None:
            row_means = kernel @ self._share
            kernel += self._share @ row_means - row_means - row_means[:, None]
            kernel *= self._root * self._root[:, None]
        values, vectors = ridge.eigen(kernel)
        rotated = values.sqrt()[:, None] * vectors.T
        projected = rotated @ self._targets.T
        residuals, _ = ridge.leave_one_out(rotated, values, projected, self._targets, self._share)
        (alpha,), (left_out,) = self._choose_alpha([residuals[None]])
        dual = vectors @ (vectors.T @ self._targets.T / (values + alpha)[:, None])
        dual *= self._root[:, None]
        means = self._means(design)
        coefficients = torch.cat([block.train.double() @ dual for block in design])
        coefficients -= means[:, None] * dual.sum(0)
        return self._fitted(design, alpha, coefficients, means, left_out)

    def _kernel(self, design: Design) -> Tensor:
        """Return the linear kernel Zᵀ Z, and cache each wide block's share of it."""
        kernel = self._share.new_zeros(len(self._share), len(self._share))
        if narrow := [block.train for block in design if block.width < _WIDE_COLUMNS]:
            z = torch.cat(narrow).double()
            kernel.addmm_(z.T, z)
        for block in design:
            if block.width >= _WIDE_COLUMNS:
                key = ("kernel", self._key[:1], block.key)
                share = self._cache.get(key)
                if share is None:
                    started = time.perf_counter()
                    size = max(1, _CHUNK_ELEMENTS[kernel.device.type] // len(kernel))
                    share = self_products(part.double().T for part in block.train.split(size))
                    if self._key:
                        seconds = time.perf_counter() - started
                        self._cache.put(key, share, share.nbytes, seconds, [block.key])
                kernel += share
        return kernel

    def _choose_alpha(self, residuals: list[Tensor]) -> tuple[Tensor, Tensor]:
        """Pick each alpha and its left-out scores from residuals (designs, alphas, T, rows)."""
        errors = torch.stack([r.square().sum((2, 3)).double() for r in residuals])
        best = errors.sum(0).argmin(1)
        each = torch.arange(len(best), device=best.device)
        chosen = torch.cat([part[each, best] for part in residuals], 2) / self._root
        return ridge.alphas_like(errors)[best], self._raw_targets - chosen.mT

    def _fitted(
        self, design: Design, alpha: Tensor, coefficients: Tensor, means: Tensor, left_out: Tensor
    ) -> FittedReadout:
        intercept = self._mean - means @ coefficients
        step = max(1, _CHUNK_ELEMENTS[means.device.type] // len(means))
        parts = (slice(start, start + step) for start in range(0, design[0].test.shape[1], step))
        scores = torch.cat([(coefficients.T @ self._test.of(design, part)[1]).T for part in parts])
        return FittedReadout(alpha, coefficients, intercept, left_out, scores + intercept)
