"""The split follows the data, with names only as a hint."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from evogrove.engine.forest.dataset.split_choice import with_fitting_split
from evogrove.tasks.data.loading import dataset_from_memory

DAY_ONE = pd.Timestamp("2022-01-01")


def chosen(frame, test_rows=0, **options):
    y = frame.pop("y") if "y" in (frame := frame.copy()) else None
    dataset = dataset_from_memory(frame, y, classify=y.dtype.kind != "f")
    return with_fitting_split(replace(dataset, test_rows=test_rows), **options)


def split_of(frame, **options):
    dataset = chosen(frame, **options)
    return dataset.time_column, dataset.group_column


def wandering(rng, name, rows=600):
    x = rng.normal(size=rows)
    days = DAY_ONE + pd.to_timedelta(np.arange(rows), "D")
    return pd.DataFrame({name: days, "x": x, "y": x + rng.normal(size=rows).cumsum() / 2})


def visits(rng, name, people=80, each=6, own=2.0):
    who = np.repeat(np.arange(people), each)
    x, height = rng.normal(size=len(who)), rng.normal(170, 9, people).round(1)
    y = x + own * rng.normal(size=people)[who] + 0.4 * rng.normal(size=len(who))
    return pd.DataFrame({name: [f"n{i}" for i in who], "height": height[who], "x": x, "y": y})


@pytest.mark.parametrize("name", ["order_date", "c7"])
@pytest.mark.parametrize("shuffled", [False, True])
def test_a_time_of_record_is_found_under_any_name_and_order(rng, name, shuffled):
    frame = wandering(rng, name)
    assert split_of(frame.sample(frac=1, random_state=0) if shuffled else frame) == (name, "")
    assert split_of(frame, find_time=False) == ("", "")


def test_a_time_that_changes_nothing_leaves_the_split_random(rng):
    frame = wandering(rng, "date")
    assert split_of(frame.assign(y=frame.x + rng.normal(size=len(frame)))) == ("", "")


@pytest.mark.parametrize("name", ["date_of_birth", "hired", "c7"])
def test_a_birth_date_is_no_time_of_record(rng, name):
    age = rng.uniform(18, 80, 800)
    born = (DAY_ONE - pd.to_timedelta(age * 365, "D")).normalize()
    frame = pd.DataFrame({name: born, "y": (age / 20) ** 2 + 0.1 * rng.normal(size=800)})
    assert split_of(frame) == split_of(frame.sort_values(name)) == ("", "")


@pytest.mark.parametrize("name", ["patient_id", "c7"])
@pytest.mark.parametrize("shuffled", [False, True])
def test_a_repeated_individual_is_held_out_whole_and_is_no_input(rng, name, shuffled):
    frame = visits(rng, name)
    dataset = chosen(frame.sample(frac=1, random_state=0) if shuffled else frame)
    assert (dataset.group_column, list(dataset.inputs)) == (name, ["height", "x"])
    assert "`group: none`" in dataset.notes[0]


def test_individuals_whose_rows_are_no_more_alike_than_others_need_no_group(rng):
    assert split_of(visits(rng, "patient_id", own=0)) == ("", "")


def test_a_store_stays_an_input(rng):
    assert "store" in chosen(visits(rng, "store")).inputs


def test_a_rare_label_that_baskets_share_is_found(rng):
    basket = np.repeat(np.arange(8000), rng.integers(1, 4, 8000))
    label = (rng.random(8000) < 0.02)[basket]
    frame = pd.DataFrame({"ID": basket + 70_000, "price": rng.gamma(2, 9, len(basket)), "y": label})
    assert split_of(frame) == ("", "ID")


def test_a_test_file_settles_the_question(rng):
    frame = wandering(rng, "c7")
    assert split_of(frame, test_rows=100) == ("c7", "")
    assert split_of(frame.sample(frac=1, random_state=0), test_rows=100) == ("", "")
    frame = visits(rng, "store")
    assert split_of(frame, test_rows=120) == ("", "store")
    frame = visits(rng, "patient_id")
    assert split_of(frame.sample(frac=1, random_state=0), test_rows=120) == ("", "")


@pytest.mark.parametrize("name", ["Unnamed: 0", "weight"])
@pytest.mark.parametrize("share", [1, 0.7])
def test_a_row_number_is_no_feature(rng, name, share):
    y = np.sort(rng.normal(size=400))
    frame = pd.DataFrame({name: np.arange(400) + 1001, "x": rng.normal(size=400), "y": y})
    frame = frame if share == 1 else frame.sample(frac=share, random_state=0)
    dataset = chosen(frame)
    assert (list(dataset.inputs), dataset.times) == (["x"], None)
    assert name in dataset.notes[-1]
    assert name in chosen(frame, keep=(name.upper(),)).inputs


def test_whole_numbers_that_happen_to_be_distinct_are_a_measurement(rng):
    income = rng.choice(10**6, 300, replace=False)
    assert (
        "income"
        in chosen(pd.DataFrame({"income": income, "x": income % 7, "y": income / 3})).inputs
    )
