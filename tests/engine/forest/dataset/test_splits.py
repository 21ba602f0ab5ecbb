"""The holdout keeps its size and stays unseen, and inner folds follow the split."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evogrove.engine.forest.dataset.splits import INNER_FOLDS, fold_rows, inner_folds, split_rows
from evogrove.engine.forest.dataset.storage import (
    HOLDOUT,
    read_run_data,
    searched_rows,
    write_run_data,
)
from evogrove.engine.forest.warm_start import coded_like
from evogrove.tasks.data.loading import dataset_from_memory


def dataset_of(frame):
    return dataset_from_memory(frame.drop(columns="y"), frame.y, classify=False)


def table(rng, rows=1000):
    columns = {"a": rng.integers(30, size=rows), "b": rng.integers(30, size=rows)}
    columns |= {"kind": rng.choice(["oak", "elm"], rows), "c": rng.normal(size=rows)}
    return pd.DataFrame(columns | {"y": rng.normal(size=rows)})


@settings(max_examples=20, deadline=None, derandomize=True)
@given(seed=st.integers(0, 999), groups=st.integers(20, 200), skew=st.floats(0, 1.2))
def test_a_grouped_holdout_stays_near_a_fifth(seed, groups, skew):
    rng = np.random.default_rng(seed)
    shares = np.arange(1, groups + 1) ** -skew
    group = rng.choice(groups, 2000, p=shares / shares.sum())
    dataset = replace(dataset_of(table(rng, 2000)[["a", "b", "y"]]), groups=group)
    holdout = split_rows(dataset, 0).holdout
    assert 0.15 <= holdout.mean() <= 0.25
    assert not set(group[holdout]) & set(group[~holdout])


def test_inner_folds_are_periods_of_each_folds_own_rows(rng):
    times = rng.permutation(1000).astype(float)
    splits = split_rows(replace(dataset_of(table(rng)), times=times), 0)
    for index in range(3):
        train = fold_rows(splits.fold[~splits.holdout], index, True)[0]
        inner = inner_folds(splits.inner[~splits.holdout][train], True)
        in_order = inner[np.argsort(times[~splits.holdout][train])]
        periods = np.arange(INNER_FOLDS)[::-1].repeat(len(train) // INNER_FOLDS)
        assert in_order.tolist() == periods.tolist()


CHANGES = {
    "a column dropped": lambda frame, rng: frame.drop(columns="c"),
    "reordered": lambda frame, rng: frame.sample(frac=1, random_state=1),
    "more rows": lambda frame, rng: pd.concat([table(rng, 700), frame]),
    "fewer rows": lambda frame, rng: frame[300:],
    "a column mended": lambda frame, rng: frame.assign(c=frame.c.clip(-1, 1)),
    "a new category": lambda frame, rng: pd.concat([frame, table(rng, 50).assign(kind="ash")]),
}


def start(frame, folder, earlier=None, **fields):
    """Return the targets, which are all distinct, of the search's rows and of the scored ones."""
    ancestors = searched_rows(earlier) if earlier else []
    about = write_run_data(replace(dataset_of(frame), **fields), None, 0, folder, ancestors)
    holdout = read_run_data(folder, about, HOLDOUT)
    assert about.holdout_rows == (holdout.fold == -2).sum()
    return set(read_run_data(folder, about).y), set(holdout.y[holdout.fold == -2])


@pytest.mark.parametrize("change", CHANGES)
def test_no_row_that_an_ancestor_searched_is_scored(rng, tmp_path, change):
    first = table(rng)
    searched, _ = start(first, tmp_path / "first")
    changed = CHANGES[change](first, rng)
    _, scored = start(changed, tmp_path / "second", tmp_path / "first")
    assert not scored & searched
    assert len(scored) > 0.1 * len(changed)


def test_a_grandparents_rows_are_known_and_fresh_rows_are_not_mistaken(rng, tmp_path):
    first = table(rng)
    searched, _ = start(first, tmp_path / "first")
    assert len(start(table(rng), tmp_path / "second", tmp_path / "first")[1]) == 200
    _, scored = start(first.drop(columns="c"), tmp_path / "third", tmp_path / "second")
    assert scored and not scored & searched


def test_later_rows_and_test_files_are_scored_only_where_unsearched(rng, tmp_path):
    first = table(rng)
    searched, held = start(first, tmp_path / "first")
    _, scored = start(first, tmp_path / "timed", tmp_path / "first", times=np.arange(1000.0))
    assert scored == held & set(first.y[800:])
    seen_last = first.iloc[np.argsort(first.y.isin(searched).to_numpy(), kind="stable")]
    assert not start(seen_last, tmp_path / "tested", tmp_path / "first", test_rows=300)[1]


def classes_of(rng, sizes):
    y = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    return dataset_from_memory(rng.normal(size=(len(y), 2)), y, classify=True)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    seed=st.integers(0, 999),
    common=st.integers(20, 60),
    rare=st.lists(st.integers(1, 6), min_size=1, max_size=12),
)
def test_rare_classes_are_spread_and_always_learned_from(seed, common, rare):
    dataset = classes_of(np.random.default_rng(seed), [common, *rare])
    y, splits = dataset.target, split_rows(dataset, seed)
    assert len(set(y[splits.holdout])) > 1 or max(rare) == 1
    for index in range(3):
        train = fold_rows(splits.fold[~splits.holdout], index, False)[0]
        assert set(y[~splits.holdout][train]) == set(y)


@pytest.mark.parametrize("seed", range(5))
def test_the_few_groups_with_a_rare_class_reach_every_part(seed):
    rng = np.random.default_rng(seed)
    group = np.repeat(np.arange(60), 2 + 200 // np.arange(1, 61))
    y = np.zeros(len(group), int)
    y[np.searchsorted(group, rng.choice(np.arange(10, 60), 5, replace=False)) + 1] = 1
    dataset = dataset_from_memory(rng.normal(size=(len(y), 2)), y, classify=True)
    assert set(split_rows(replace(dataset, groups=group), seed).fold[y == 1]) == {-2, 0, 1, 2}


@pytest.mark.parametrize("seed", range(5))
def test_the_few_amounts_among_zeros_reach_every_part(seed):
    rng = np.random.default_rng(seed)
    frame = table(rng, 200).assign(y=rng.permutation(np.r_[np.zeros(196), 3, 5, 8, 13]))
    assert set(split_rows(dataset_of(frame), seed).fold[frame.y > 0]) == {-2, 0, 1, 2}


def test_a_graph_meets_its_earlier_scale_unless_float32_cannot_hold_it():
    def sized(size):
        frame = table(np.random.default_rng(0), 50)
        return dataset_of(frame.assign(c=frame.c * size))

    earlier = sized(1e40)
    later = coded_like(sized(1e42), earlier.schema)
    np.testing.assert_allclose(later.inputs["c"], 100 * earlier.inputs["c"], rtol=1e-5)
    assert later.schema.columns[-1].scale == earlier.schema.columns[-1].scale > 1e38
    apart = coded_like(earlier, sized(1).schema)
    np.testing.assert_array_equal(apart.inputs["c"], earlier.inputs["c"])
