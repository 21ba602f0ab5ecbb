import subprocess
import sys
from functools import partial

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import roc_auc_score

from evogrove.engine.forest.dataset.samples import TrainingRows
from evogrove.engine.forest.learners.recording import LearningFit
from evogrove.engine.forest.learners.sparse_linear import Totals, solve
from evogrove.engine.forest.runtime import text
from evogrove.engine.forest.runtime.fit_apply import Fit, input_rows, input_tensor
from evogrove.estimators import EvoForestClassifier

SCRIPTS = {
    "Latin": ("the food was really our table good Bad".split(), " "),  # noqa: SIM905
    "Hindi": ("यह खाना बहुत हमारा मेज़ था अच्छा बुरा".split(), " "),  # noqa: SIM905
    "Chinese": ("这家 餐厅 我们 今天 服务 觉得 好吃 难吃".split(), ""),  # noqa: SIM905
    "Thai": ("อาหาร ร้าน นี้ วัน เรา มาก อร่อย แย่".split(), ""),  # noqa: SIM905
}


def reviews(count, script="Latin", seed=0):
    """Return texts in which one word gives the label away, and the labels."""
    (words, space), rng = SCRIPTS[script], np.random.default_rng(seed)
    y = rng.integers(2, size=count)
    return [space.join(rng.permutation([*rng.choice(words[:6], 8), words[6 + k]])) for k in y], y


def column(strings):
    return input_tensor(text.with_texts(np.zeros(len(strings), np.float32), text.Texts.of(strings)))


def learning(y, weights=None):
    targets = torch.tensor(2.0 * y - 1).reshape(len(y), -1)
    weights = torch.ones(len(y)).double() if weights is None else torch.tensor(weights)
    return LearningFit(TrainingRows(targets, True, torch.arange(len(y)) % 8, weights))


@pytest.mark.parametrize("tokens", ["words", "characters"])
@pytest.mark.parametrize("script", SCRIPTS)
def test_every_script_is_learned_and_each_row_stands_alone(script, tokens):
    (known, y), (new, truth) = reviews(160, script), reviews(30, script, seed=1)
    new += ["", "🙂 \ud800 unheard"]

    def features(fit, strings):
        x = column(strings)
        linear = fit.text_linear(x, tokens=tokens)[:, None]
        return torch.cat([linear, fit.text_components(x, x, count=4, tokens=tokens)], 1)

    features(fit := learning(y), known)
    together = features(Fit(fit.tape), new)
    assert ((together[:30, 0] > 0).numpy() == truth).all()
    torch.testing.assert_close(torch.cat([features(Fit(fit.tape), [s]) for s in new]), together)


def test_training_rows_do_not_see_their_own_target():
    rng = np.random.default_rng(0)
    x = column([" ".join(f"w{n}" for n in rng.integers(2000, size=30)) for _ in range(600)])
    fit = learning(y := rng.integers(2, size=600))
    assert roc_auc_score(y, fit.text_linear(x)) < 0.58
    assert roc_auc_score(y, Fit(fit.tape).text_linear(x)) > 0.9


def test_weights_count():
    y = np.arange(160) // 8 % 2
    fit = learning(y, np.where(y, 1.8, 0.2))
    np.testing.assert_allclose(fit.text_linear(column(["same words"] * 160)), 0.8, atol=0.03)


def test_many_classes_some_of_them_rare():
    y = np.r_[np.arange(400) % 20, 20:40]
    found = learning(np.eye(40)[y]).text_linear(column([f"about topic{k} again" for k in y]))
    assert (found.argmax(1).numpy() == y)[:400].all()


@pytest.mark.parametrize("strings", [[""] * 16, [f"w{n}" for n in range(16)]])
def test_no_shared_word_gives_the_prior(strings):
    fit, x = learning(np.arange(16) // 8), column(strings)
    for helpers in (lambda: fit, lambda: Fit(fit.tape)):
        using = helpers()
        np.testing.assert_allclose(using.text_linear(x), 0, atol=1e-6)
        assert torch.equal(using.text_components(x, count=3), torch.zeros(16, 3))


def test_components_match_an_exact_svd_of_scikit_learns_tf_idf():
    strings, y = reviews(200)
    exact = TfidfVectorizer(ngram_range=(1, 2), min_df=2, sublinear_tf=True).fit_transform(strings)
    found = learning(y).text_components(column(strings), count=3).norm(dim=0)
    np.testing.assert_allclose(found, np.linalg.svd(exact.toarray())[1][:3], rtol=0.02)


@pytest.mark.parametrize("classes", [0, 2, 3])
def test_the_solver_matches_scikit_learn(classes):
    rng = np.random.default_rng(0)
    x = sparse.random_array((200, 40), density=0.1, rng=rng, dtype=np.float32, format="csr")
    y, weights = rng.integers(classes or 9, size=200), rng.uniform(0.5, 2, 200)
    targets = (np.eye(3)[y] if classes == 3 else y[:, None]) * weights[:, None]
    totals = Totals(np.float32(weights)[:, None, None], np.float32(targets)[:, None])
    found = solve(x, totals, np.float32([2]), bool(classes)).coefficients[:, 0]
    peer = LogisticRegression(C=0.5, tol=1e-8) if classes else Ridge(2)
    expected = peer.fit(x.toarray(), y, weights).coef_
    np.testing.assert_allclose(found.T, np.atleast_2d(expected), atol=0.02)


def test_strings_are_tokenised_once_for_all_folds(monkeypatch):
    calls, count = [], text._count_tokens
    monkeypatch.setattr(text, "_count_tokens", lambda *given: calls.append(1) or count(*given))
    strings, y = reviews(90)
    whole = column(strings)
    for rows in torch.arange(90).split(30):
        learning(y[rows]).text_linear(input_rows(whole, rows))
    assert len(calls) == 1


def test_patterns_and_lengths():
    x = column(["Wow! wow!", "", "好!"])
    assert Fit().text_matches(x, r"(?i)wow|好").tolist() == [2, 0, 1]
    assert Fit().text_length(x).tolist() == [9, 0, 2]
    for call, cause in [
        (partial(Fit().text_matches, x, "("), "not a regular expression"),
        (partial(Fit().text_length, x + 1), r"takes input\[name\] itself"),
        (partial(learning(np.arange(3) % 2).text_linear, x, tokens="x"), "'words' or 'characters'"),
    ]:
        with pytest.raises(ValueError, match=cause):
            call()


def test_an_exported_model_reads_new_text_without_scipy(tmp_path):
    (known, y), (new, truth) = reviews(200), reviews(20, seed=1)
    calls = ["linear({})", "components({}, count=2)", "matches({}, 'food')", "length({})"]
    outputs = [f'- "lambda input: fit.text_{call}"'.format("input['a']") for call in calls]
    model = EvoForestClassifier(steps=0, graph="\n".join(["output:", *outputs]))
    model.fit(pd.DataFrame({"a": known}), y).export(tmp_path)
    script = (
        "import sys; sys.modules.update(scipy=None, sklearn=None, evogrove=None); import model; "
        f"print(model.predict({{'a': {[*new, None]!r}}})[:-1].tolist())"
    )
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert printed.strip() == str(truth.tolist())
