import numpy as np
import pytest
from scipy import stats
from sklearn.linear_model import Ridge

from evogrove.engine.concepts.models import regression

TABLE = np.random.default_rng(0).normal(size=(30, 5))
X, Y = TABLE[:, :-1], TABLE[:, -1]


def fit(table, penalty):
    factor = regression.factorise(table, np.full(table.shape[1] - 1, penalty))
    return regression.posterior(factor, len(table))


def test_the_mean_is_the_ridge_solution():
    assert fit(TABLE, 2.0).mean == pytest.approx(Ridge(2.0, fit_intercept=False).fit(X, Y).coef_)


def test_draws_have_the_posterior_covariance():
    fitted, rng = fit(TABLE, 2.0), np.random.default_rng(1)
    covariance = fitted.noise * np.linalg.inv(X.T @ X + 2 * np.eye(4))
    errors = np.array([fitted.error(rng) for _ in range(20_000)])
    assert np.cov(errors.T) == pytest.approx(covariance, abs=0.002)
    assert fitted.deviation == pytest.approx(np.sqrt(covariance.diagonal()))


def test_evidence_is_the_student_marginal_likelihood():
    penalties = np.outer([0.1, 1, 10], np.ones(4))
    found = regression.log_evidence(regression.factorise(TABLE, penalties), penalties, 30)
    exact = [
        stats.multivariate_t(shape=0.25 * (np.eye(30) + X @ X.T / p), df=2).logpdf(Y)
        for p in penalties[:, 0]
    ]
    assert np.diff(found) == pytest.approx(np.diff(exact))


def test_significance_is_that_of_a_refit():
    without, whole = fit(TABLE[:, 1:], 2.0), fit(TABLE, 2.0)
    [found] = regression.significance(without, TABLE[:, 1:], TABLE[:, :1], 2.0)
    expected = whole.mean[0] / whole.deviation[0] * np.sqrt(whole.noise / without.noise)
    assert found == pytest.approx(expected)
