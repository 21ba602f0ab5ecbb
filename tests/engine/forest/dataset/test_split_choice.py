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


@pytest.mark.parametrize(("people", "each", "shuffled"), [(80, 8, True), (30, 40, False)])
def test_numbered_speakers_are_known_by_their_voices(rng, people, each, shuffled):
    who = np.repeat(np.arange(people), each)
    voice = rng.normal(size=(people, 3))[who] + 0.3 * rng.normal(size=(len(who), 3))
    y = rng.normal(size=people)[who] + 0.6 * rng.normal(size=len(who))
    frame = pd.DataFrame(voice).add_prefix("x").assign(c7=who, y=y)
    assert split_of(frame.sample(frac=1, random_state=0) if shuffled else frame) == ("", "c7")


def test_a_category_of_very_uneven_levels_stays_an_input(rng):
    shares = 1 / np.arange(1, 301)
    level = rng.choice(300, 3000, p=shares / shares.sum())
    frame = pd.DataFrame({"c7": [f"k{i}" for i in level], "c8": rng.normal(size=300)[level]})
    frame["y"] = rng.normal(size=300)[level] + rng.normal(0, 0.6, 3000)
    assert split_of(frame.assign(x=rng.normal(size=3000))) == ("", "")


def test_the_axes_of_a_measured_grid_are_neither_times_nor_entities(rng):
    a, b = np.divmod(np.arange(1600), 40)
    y = 3 * np.sin(a / 3) + np.cos(b / 3) + rng.normal(0, 0.1, 1600)
    assert split_of(pd.DataFrame({"c7": a, "c8": b, "y": y})) == ("", "")


def test_calendar_years_and_times_of_day_need_no_name(rng):
    firm, year = np.divmod(np.arange(600), 15)
    y = year / 3 + rng.normal(size=40)[firm] + rng.normal(0, 0.3, 600)
    frame = pd.DataFrame({"c7": [f"f{i}" for i in firm], "c8": 2005 + year, "y": y})
    assert split_of(frame) == ("c8", "")
    days = rng.uniform(0, 500, 600)
    frame = pd.DataFrame({"c7": DAY_ONE + pd.to_timedelta(days, "D"), "x": rng.normal(size=600)})
    assert split_of(frame.assign(y=frame.x + days / 100)) == ("c7", "")
