from datetime import datetime, timedelta

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evogrove.engine.forest.runtime.parsing import (
    parse_days,
    parse_number,
    parse_quantity,
    parse_seconds,
)

QUICK = settings(derandomize=True, deadline=None, max_examples=50)


@QUICK
@given(st.floats(allow_nan=False, allow_infinity=False), st.sampled_from(["{}", "{:,}"]))
def test_any_number_reads_back_with_either_mark(value, form):
    text = form.format(value)
    assert parse_number(text) == value
    assert parse_number(text.translate(str.maketrans(".,", ",.")), ",") == value


@pytest.mark.parametrize("text", ["1,5", "12,34.5", "1.2.3", "1-2", "e5", "1_000", "0,123"])
def test_what_is_no_number(text):
    with pytest.raises(ValueError):
        parse_number(text)


def test_a_bound_keeps_its_place_in_the_order():
    values = [parse_quantity(t, unit="kg") for t in ("4.99 kg", "< 5 kg", "5+ kg", ">5 kg", "5.01")]
    assert values == sorted(set(values))
    assert parse_quantity("≤5") == parse_quantity(">=5") == 5


@QUICK
@given(
    st.datetimes(datetime(1950, 1, 1), datetime(2049, 12, 31)),
    st.sampled_from(["%d/%m/%Y", "%d.%m.%y", "%Y/%m/%d", "%A, %B %d, %Y", "%a %d %b %y", "%d%b%Y"]),
    st.sampled_from([" %H:%M", ", %I:%M %p", " at %I:%M:00%p", " %H:%M:00.000"]),
    st.sampled_from([("", 0), (" UTC", 0), (" +0100", 1), (" GMT-03:30", -3.5), (" PDT", -7)]),
)
def test_any_moment_reads_back(moment, day, clock, zone):
    text = moment.strftime(day + clock) + zone[0]
    utc = moment.replace(second=0, microsecond=0) - timedelta(hours=zone[1])
    assert parse_days(text, "%d/%m/%Y", 1950) == (utc - datetime(1970, 1, 1)) / timedelta(1)


@pytest.mark.parametrize(
    ("text", "iso"),
    [
        ("Sat Oct 26 07:28:17 +0000 2024", "2024-10-26T07:28:17"),
        ("Sat Oct 26 07:28:17 2024", "2024-10-26T07:28:17"),
        ("26/Oct/2024:07:28:17 -0700", "2024-10-26T14:28:17"),
        ("Sat Oct 26 2024 07:28:17 GMT+0200 (Central European Summer Time)", "2024-10-26T05:28:17"),
        ("2024-10-26 07:28:17 +0000 UTC", "2024-10-26T07:28:17"),
        ("07:28 Oct 26 2024", "2024-10-26T07:28"),
        ("1st of Sept. 2024, 12 a.m.", "2024-09-01"),
        ("10/26/2024", "2024-10-26"),
        ("Oct-24", "2024-10-01"),
        ("10/2024", "2024-10-01"),
        ("2024Q4", "2024-10-01"),
    ],
)
def test_dates_as_programs_write_them(text, iso):
    assert parse_days(text) == parse_days(iso)


@pytest.mark.parametrize(
    "text", ["01/02/2024", "31/02/2024", "May 5", "2024-01-01 25:00", "2024.01", "A-2024-1", "m Y"]
)
def test_what_is_no_date_or_has_no_order(text):
    with pytest.raises(ValueError):
        parse_days(text)


@QUICK
@given(st.integers(-(10**7), 10**7))
def test_any_duration_reads_back(seconds):
    span = timedelta(seconds=seconds)
    assert parse_seconds(str(span)) == parse_seconds(str(pd.Timedelta(span))) == seconds
    assert parse_seconds(pd.Timedelta(abs(span)).isoformat()) == abs(seconds)


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        ("1h 30m", 5400),
        ("1 hour and 30 minutes", 5400),
        ("1,5 h", 5400),
        ("-1:30", -5400),
        ("12:30 AM", 1800),
        ("1 pm", 46800),
        ("1:30.5", 90.5),
        ("100:00:00", 360000),
    ],
)
def test_durations_and_times_of_day(text, seconds):
    assert parse_seconds(text) == seconds


@pytest.mark.parametrize("text", ["", "90", "3:1", "1:75", "13:00 PM", "5 miles", "1h 30"])
def test_what_is_no_duration(text):
    with pytest.raises(ValueError):
        parse_seconds(text)
