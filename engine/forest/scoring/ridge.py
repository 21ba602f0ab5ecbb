"""These pure functions solve ridge regression, and its leave-one-out error, in the eigenbasis.

A design Z is (columns, rows) and centred. With Z Zᵀ = V diag(λ) Vᵀ, its rotation W = Vᵀ Z gives
the hat matrix H(α) = Wᵀ diag(1 / (λ + α)) W for every α at once. Leading dimensions are batches.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

ALPHAS = tuple(10 ** (-3 + 2 * step / 3) for step in range(13))


def alphas_like(x: Tensor) -> Tensor:
    return torch.tensor(ALPHAS, dtype=x.dtype, device=x.device)


def eigen(symmetric: Tensor) -> tuple[Tensor, Tensor]:
    """Return the eigenvalues, clipped at zero, and eigenvectors of a Gram or kernel matrix."""
    # A near-constant or repeated column leaves many equal eigenvalues near zero, on which
    # LAPACK can fail to converge. Shifting them away from zero changes no eigenvector.
    eye = torch.eye(symmetric.shape[-1], dtype=symmetric.dtype, device=symmetric.device)
    values, vectors = torch.linalg.eigh(symmetric + eye)
    return (values - 1).clamp(min=0), vectors


def leave_one_out(
    rotated: Tensor, values: Tensor, projected: Tensor, targets: Tensor, leverage: Tensor
) -> tuple[Tensor, Tensor]:
    """Return the leave-one-out residuals (..., alphas, T, rows), and each row's least 1 - Hᵢᵢ.

    A row's residual under the fit to all other rows is (yᵢ - ŷᵢ) / (1 - Hᵢᵢ). `values` is λ (...,
    r). `rotated` is W for some rows (..., r, rows), and is overwritten. `projected` is W y over all
    rows (..., r, T). `targets` is (T, rows). `leverage` (rows,) is the intercept's share of Hᵢᵢ.
    """
    inverse = 1 / (values[..., None, :] + alphas_like(values)[:, None])
    weights = inverse[..., None, :] * projected.mT[..., None, :, :]
    fitted = (weights.flatten(-3, -2) @ rotated).unflatten(-2, weights.shape[-3:-1])
    # This is Hᵢᵢ − 1, and the residual below is negated too, so the signs cancel.
    remaining = (inverse @ rotated.square_()).sub_(1 - leverage).clamp_(max=-1e-12)
    return fitted.sub_(targets).div_(remaining[..., None, :]), -remaining[..., 0, :]


@dataclass(frozen=True)
class Spectrum:
    """A spectrum holds a design's eigenvalues λ and its rotation W."""

    values: Tensor
    rotated: Tensor

    @classmethod
    def of(cls, design: Tensor) -> "Spectrum":
        """Decompose the design's Gram matrix or its kernel matrix, whichever is smaller."""
        if design.shape[-2] <= design.shape[-1]:
            values, vectors = eigen(design @ design.mT)
            return cls(values, vectors.mT @ design)
        values, vectors = eigen(design.mT @ design)
        return cls(values, values.sqrt()[..., None] * vectors.mT)

    def partial_out(self, x: Tensor, alpha: Tensor | float) -> Tensor:
        """Partial this design out of `x` (k, rows), by returning x (I - H)^½.

        Ridge on columns and targets treated so gives those columns the same coefficients as a joint
        fit beside this design would.
        """
        total = self.values + alpha
        factor = 1 / (total * (1 + (alpha / total).sqrt()))
        return torch.addmm(x, x @ self.rotated.T * factor, self.rotated, alpha=-1)


def evidence(gram: Tensor, cross: Tensor, total: Tensor, rows: int) -> Tensor:
    """Return a design's gain in log marginal likelihood (..., alphas) on a residual r (T, rows).

    `gram` is Z Zᵀ, `cross` is Z rᵀ, and `total` is the sum of the squares of r.
    """
    values, vectors = eigen(gram)
    values, alphas, targets = values[..., None, :], alphas_like(gram)[:, None], cross.shape[-1]
    energy = (vectors.mT @ cross).square().sum(-1)[..., None, :]
    share = (energy / (values + alphas)).sum(-1) / total.clamp(min=1e-300)
    cost = targets * torch.log1p(values / alphas).sum(-1)
    return -(targets * rows * torch.log1p(-share.clamp(max=1 - 1e-12)) + cost) / 2


def explainable(design: Tensor, residual: Tensor) -> Tensor:
    """Estimate the share of `residual` (T, rows) that the design would explain, given endless rows.

    The estimate is r H rᵀ without the diagonal of H. Noise adds nothing to that on average, however
    its size varies from row to row.
    """
    spectrum = Spectrum.of(design)
    basis = spectrum.rotated.div_((spectrum.values[:, None] + ALPHAS[0]).sqrt())
    fitted, energy = (basis @ residual.T).square().sum(), residual.square().sum(0)
    leverage = basis.square_().sum(0)
    return (fitted - leverage @ energy) / ((1 - leverage) @ energy).clamp(min=1e-300)
