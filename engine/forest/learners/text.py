"""These learners fit a linear model and a truncated SVD to the sparse TF-IDF rows of text.

Both work on distinct strings, so a column of names costs little however many rows it has.
"""

from collections.abc import Sequence

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from evogrove.engine.forest.dataset.samples import TrainingRows
from evogrove.engine.forest.dataset.sampling import sample_rows
from evogrove.engine.forest.learners.sparse_linear import cross_fitted
from evogrove.engine.forest.runtime.fit_apply import Learned, text_target
from evogrove.engine.forest.runtime.text import Texts, tf_idf

_MAX_TOKENS = 2**18
_MAX_COEFFICIENTS = 2**21
_SVD_TOKENS = 2**13
_SVD_ROWS = 5000


def linear_model(
    training: TrainingRows, codes: Tensor, texts: Sequence[Texts], tokens: str
) -> Learned:
    """Fit a ridge or logistic regression, and predict each row from the other inner folds."""
    texts, group = _distinct_rows(texts)
    targets = training.targets.numpy(force=True)
    limit = min(_MAX_TOKENS, _MAX_COEFFICIENTS // targets.shape[1])
    matrix, state = _vectorised(texts, np.bincount(group), tokens, limit)
    weights, inner = training.weights.numpy(force=True), training.inner.numpy(force=True)
    state["weights"], state["bias"], scores = cross_fitted(
        matrix, group, targets, weights, inner, training.classes, training.check_time
    )
    learned = _on_device(state | {"classes": np.array(training.classes)}, codes)
    left_out = text_target(torch.as_tensor(scores, device=codes.device), learned)
    return learned | {"out_of_fold": left_out}


def components(
    training: TrainingRows, codes: Tensor, texts: Sequence[Texts], count: int, tokens: str
) -> Learned:
    """Find the leading right singular vectors by randomised subspace iteration."""
    texts, group = _distinct_rows([each[sample_rows(len(codes), _SVD_ROWS)] for each in texts])
    repeats = np.bincount(group)
    matrix, state = _vectorised(texts, repeats, tokens, _SVD_TOKENS)
    matrix.data *= np.repeat(np.sqrt(repeats, dtype=np.float32), np.diff(matrix.indptr))
    basis = np.random.default_rng(0).standard_normal((len(repeats), count + 8), np.float32)
    for _ in range(3):
        basis = _orthonormal(matrix @ (matrix.T @ basis))
    found = _orthonormal(matrix.T @ basis)[:, :count]
    state["weights"] = np.pad(found, ((0, 0), (0, count - found.shape[1])))
    return _on_device(state, codes)


def _orthonormal(x: np.ndarray) -> np.ndarray:
    """Return the left singular vectors of a tall `x`, largest first, without those of noise."""
    tall = torch.from_numpy(x).double()
    values, vectors = torch.linalg.eigh(tall.T @ tall)
    real = values > 1e-10 * values.sum()
    return (tall @ (vectors[:, real] * values[real].rsqrt()).flip(1)).float().numpy()


def _distinct_rows(texts: Sequence[Texts]) -> tuple[list[Texts], np.ndarray]:
    """Return each combination of strings once, and the number of each row's combination."""
    group = np.zeros(len(texts[0].index), np.int64)
    for each in texts:
        key = group * len(each.corpus.strings) + each.index
        _, first, group = np.unique(key, return_index=True, return_inverse=True)
    return [each[first] for each in texts], group


def _vectorised(
    texts: Sequence[Texts], repeats: np.ndarray, tokens: str, limit: int
) -> tuple[sparse.csr_array, dict[str, np.ndarray]]:
    """Return the columns' TF-IDF rows side by side, and each column's vocabulary and weights.

    The vocabularies hold up to `limit` tokens in all: the commonest that two rows or more have.
    """
    blocks, state = [], dict[str, np.ndarray]()
    for at, each in enumerate(texts):
        known, counts = each.corpus.counted(tokens)
        counts = counts.take(each.index)
        rows = np.bincount(counts.columns, np.repeat(repeats, np.diff(counts.starts)), len(known))
        kept = np.flatnonzero(rows > 1)
        if len(kept) > (most := limit // len(texts)):
            kept = np.sort(kept[np.argsort(-rows[kept], kind="stable")[:most]])
        places = np.full(len(known), -1, np.int32)
        places[kept] = np.arange(len(kept))
        idf = (1 + np.log((1 + repeats.sum()) / (1 + rows[kept]))).astype(np.float32)
        starts, columns, values = tf_idf(counts, places[counts.columns], idf)
        blocks.append(sparse.csr_array((values, columns, starts), (len(repeats), len(kept))))
        state |= {f"vocabulary {at}": known[kept].astype(np.int64), f"idf {at}": idf}
    return sparse.hstack(blocks, format="csr"), state


def _on_device(state: dict[str, np.ndarray], like: Tensor) -> Learned:
    return {name: torch.as_tensor(array, device=like.device) for name, array in state.items()}
