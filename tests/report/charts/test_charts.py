from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import metrics

from evogrove.engine.forest.dataset.schema import Schema
from evogrove.engine.forest.graph.island_state import Diagnostics, IslandState
from evogrove.report.charts.figures import score_view
from evogrove.report.charts.model import model_charts
from evogrove.report.charts.programs import tree_places

quick = settings(derandomize=True, deadline=None, max_examples=50)


def fit_chart(classes, truth, predicted):
    state = IslandState(diagnostics=Diagnostics(truth=tuple(truth), predicted=tuple(predicted)))
    return model_charts(state, Schema(layout="table", target="y", classes=classes))["fit"]


def test_the_roc_curve_is_scikit_learns_with_ties():
    rng = np.random.default_rng(0)
    truth = rng.integers(2, size=200)
    margins = np.round(truth + rng.normal(size=200), 1)
    curve = fit_chart(("no", "yes"), truth, margins).traces[-1]
    false, true, _ = metrics.roc_curve(truth, margins, drop_intermediate=False)
    assert curve["x"] == pytest.approx(false)
    assert curve["y"] == pytest.approx(true)


def test_the_confusion_matrix_is_scikit_learns_and_its_labels_stay_text():
    truth, predicted = np.random.default_rng(0).integers(3, size=(2, 100))
    chart = fit_chart(("<b>a</b>", 2, 3.5), truth, predicted)
    expected = metrics.confusion_matrix(truth, predicted, normalize="true")
    assert np.array(chart.traces[0]["z"]) == pytest.approx(expected)
    assert chart.layout["xaxis"]["ticktext"] == ["&lt;b&gt;a&lt;/b&gt;", "2", "3.5"]


def test_a_wild_score_does_not_flatten_the_progress_chart():
    scores = [*np.linspace(1, 2, 20).tolist(), -1e300]
    (low, high), hidden = score_view(scores, needed=[2.5])
    assert (hidden, 0.5 < low < 1, 2.5 < high < 3) == (1, True, True)
    assert score_view(scores[:-1], needed=[2.5])[1] == 0


@quick
@given(st.lists(st.integers(0, 1000), max_size=40))
def test_no_two_programs_share_a_place_in_the_lineage(choices):
    parents = [None, *(choice % (index + 1) for index, choice in enumerate(choices))]
    places = tree_places([SimpleNamespace(number=n, parent=p) for n, p in enumerate(parents)])
    assert len(set(places.values())) == len(parents)
    assert all(places[n][0] == places[p][0] + 1 for n, p in enumerate(parents) if n)
