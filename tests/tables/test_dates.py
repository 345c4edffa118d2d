from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from recsys.errors import InputError
from tests.tables.reading import events, saved

MOMENT = datetime(2019, 4, 15, 21, 4, tzinfo=UTC).timestamp()


def times(folder, cells, *arguments, **hints):
    text = "user;item;time" + "".join(f"\nu;i;{cell}" for cell in cells)
    read, faults = events(saved(folder, text), *arguments, **hints)
    return [event.time for event in read], faults


@pytest.mark.parametrize(
    "written",
    [
        *("2019-04-15 21:04:00", "2019-04-15T21:04:00.000Z", "2019-04-16T02:34:00+05:30"),
        *("2019-04-15 21:04:00 UTC", "2019-04-15 23:04:00 +0200", "2019/4/15 21:04"),
        *("15/04/2019 21:04", "4/15/19 9:04 PM", "15.04.2019 21:04", "15-Apr-2019 21:04"),
        *("April 15, 2019, 9:04 pm", "Mon, 15 Apr 2019 21:04:00 GMT", "2019年4月15日 21:04"),
        *("20190415210400", "1555362240", "1555362240000", "1555362240000000", "1.55536224E9"),
        *("1,555,362,240", "1.555.362.240", "1 555 362 240 000"),
    ],
)
def test_a_time_is_read_in_any_usual_spelling(tmp_path, written):
    assert times(tmp_path, [written, ""]) == ([MOMENT, None], {})


def test_the_order_of_day_and_month_is_taken_from_a_row_far_down(tmp_path):
    read, _ = times(tmp_path, ["4/1/2019"] * 90_000 + ["4/15/2019"])
    assert read[0] == datetime(2019, 4, 1, tzinfo=UTC).timestamp()


def test_an_order_that_no_row_tells_is_asked_for(tmp_path):
    with pytest.raises(InputError, match=r"line 3: time '1/4/2019' .* --dates day-first"):
        times(tmp_path, ["1/1/2019", "1/4/2019"])
    april = datetime(2019, 4, 1, tzinfo=UTC).timestamp()
    assert times(tmp_path, ["1/4/2019"], dates="day-first") == ([april], {})


def test_spreadsheet_day_numbers_do_not_pass_for_seconds(tmp_path):
    with pytest.raises(InputError, match="spreadsheet's day numbers"):
        times(tmp_path, ["43570.87", "43571"])
    assert times(tmp_path, ["1", "43571"]) == ([1, 43571], {})


def test_impossible_and_future_times_are_rejected(tmp_path):
    assert times(tmp_path, ["2019-02-30", "2999-01-01", "nan", "1555362240"]) == (
        [MOMENT],
        {
            2: "time is not a date, or Unix seconds or milliseconds",
            3: "time is more than a day in the future",
        },
    )


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    st.lists(st.datetimes(datetime(1975, 1, 1), datetime(2024, 1, 1)), min_size=1, max_size=4),
    st.sampled_from(["UTC", "America/New_York", "Asia/Kolkata"]),
    st.sampled_from([[], [datetime(2019, 3, 10, 2, 30)], [datetime(2019, 11, 3, 1, 30)]]),
)
def test_a_time_without_an_offset_is_in_the_timezone(tmp_path_factory, moments, zone, changes):
    moments = [moment.replace(fold=0) for moment in moments + changes]
    read, _ = times(tmp_path_factory.getbasetemp(), moments, zone)
    assert read == [moment.replace(tzinfo=ZoneInfo(zone)).timestamp() for moment in moments]
