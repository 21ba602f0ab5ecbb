import numpy as np
import pandas as pd
import pytest

from evogrove.engine.errors import UserError
from evogrove.tasks.data.loading import load_dataset


@pytest.fixture
def long():
    rows = [(f"s{n}", t, 10.0 * n + t, -t, n % 2) for n in range(12) for t in range(6)]
    return pd.DataFrame(rows, columns=["id", "time", "value", "other", "y"])


def test_a_long_table_is_recognised_in_any_order(long, load, save, assert_inputs):
    long = long.drop([2, 11]).sort_values("time", ascending=False, kind="stable")
    path = save(long.to_csv(index=False))
    data = load(path)
    order = [int(name[1:]) for name in long["id"].unique()]
    assert data.target.tolist() == [n % 2 for n in order]
    first, second = order.index(0), order.index(1)
    assert data.inputs["series"][first].tolist() == [[0, 1, 2, 3, 4, 5], [0, -1, -2, -3, -4, -5]]
    assert data.inputs["observed"][first, 0].tolist() == [1, 1, 0, 1, 1, 1]
    assert data.inputs["length"][second] == 5
    assert_inputs(path, data)
    assert_inputs(long.set_index(["id", "time"]), data)
    assert len(load(path, layout="table").target) == 70


def test_named_columns_dates_groups_and_a_label_on_one_row(long, load):
    long["ward"] = long["id"].str[-1]
    long["y"] = long["y"].where(long["time"] == 5)
    long["time"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(long["time"], unit="h")
    text = long.rename(columns={"id": "patient", "time": "seen"}).to_csv(index=False)
    data = load(text, series_id="patient", series_time="seen", group="ward")
    assert data.inputs["series"].shape == (12, 2, 6) and data.target.tolist() == [0, 1] * 6
    assert data.groups.tolist() == [*range(10), 0, 1]


def test_uneven_times_only_order(long, load):
    data = load(long.assign(time=np.exp(long["time"])).to_csv(index=False))
    assert data.inputs["series"][1, 0].tolist() == [10, 11, 12, 13, 14, 15]


def test_a_target_that_varies_makes_a_plain_table(long, load):
    text = long.assign(y=np.arange(72) % 5 % 2).to_csv(index=False)
    assert load(text).schema.layout == "table"
    with pytest.raises(UserError, match="'y' changes within a series, at line 3"):
        load(text, layout="series")


def test_a_long_table_with_text_is_warned_of(long, load):
    data = load(long.assign(remark=["a", "b", "c"] * 24).to_csv(index=False))
    assert any("group: id" in note and "'remark'" in note for note in data.notes)


def test_a_repeated_time_is_refused(long, load):
    long.loc[1, "time"] = 0
    with pytest.raises(UserError, match="repeats a time, at line 3"):
        load(long.to_csv(index=False))


@pytest.fixture
def competition(tmp_path):
    rows = [(n, t, n + t / 16, int(t >= 3 + n % 3)) for n in range(12) for t in range(7 + n % 2)]
    frame = pd.DataFrame(rows, columns=["id", "time", "value", "period"]).set_index(["id", "time"])
    labels = pd.DataFrame({"structural_breakpoint": np.arange(12) < 5}).rename_axis("id")[::-1]
    for name in ("train", "test.reduced"):
        frame.to_parquet(tmp_path / f"X_{name}.parquet")
        labels.to_parquet(tmp_path / f"y_{name}.parquet", index=True)
    return frame


def test_the_competitions_files(competition, tmp_path, assert_inputs):
    path = tmp_path / "X_train.parquet"
    data = load_dataset(path, test=tmp_path / "X_test.reduced.parquet")
    assert data.test_rows == 12 and data.target.tolist() == ([1] * 5 + [0] * 7) * 2
    assert data.inputs["pre"][1].tolist() == [1, 1.0625, 1.125, 1.1875, 0]
    assert data.inputs["post"][1].tolist() == [1.25, 1.3125, 1.375, 1.4375, 0]
    assert_inputs(path, data, slice(12))
    assert_inputs(competition, data, slice(12))
    assert_inputs([part for _, part in competition.groupby("id")], data, slice(12))
    assert_inputs(competition.loc[3], data, slice(3, 4))


def test_the_labels_beside_are_opened_only_if_permitted(competition, tmp_path):
    def refuse(path):
        raise UserError(f"{path.name} is not allowed")

    with pytest.raises(UserError, match=r"y_train\.parquet is not allowed"):
        load_dataset(tmp_path / "X_train.parquet", permit=refuse)
    (tmp_path / "y_train.parquet").unlink()
    with pytest.raises(UserError, match=r"no file .*y_train\.parquet"):
        load_dataset(tmp_path / "X_train.parquet")


def test_a_period_that_goes_back_is_refused(competition, tmp_path):
    competition.loc[(4, 0), "period"] = 1
    competition.to_parquet(tmp_path / "X_train.parquet")
    with pytest.raises(UserError, match="period of series 4"):
        load_dataset(tmp_path / "X_train.parquet")
