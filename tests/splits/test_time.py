"""`time`, `recordings` and `until`, on files as people have them."""

import datetime

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from arrayfeed import ArrayfeedError
from tests.sources.matfiles import cell, save, save_objects
from tests.support import build, command, everything

SPLIT = {"fractions": {"train": 0.75, "test": 0.25}}
X = {"x": {"path": "x", "sample_axis": 0}}


def netcdf(path, days, units="days since 2000-01-01", times=None, **attributes):
    """`x` holds the true day of each place."""
    time = xr.Variable("time", days if times is None else times, {"units": units, **attributes})
    xr.Dataset({"x": ("time", np.float64(days))}, {"time": time}).to_netcdf(path)


def by_split(data):
    return {split: np.sort(data.arrays(split)[:]["x"].ravel()).tolist() for split in data.counts}


def covers(data):
    return [split.covers for split in data.manifest.splits.values()]


def test_files_are_put_in_time_order_whatever_their_names_and_scales(tmp_path):
    netcdf(tmp_path / "jan.nc", np.arange(31))
    netcdf(tmp_path / "feb.nc", np.arange(31, 60), "hours since 2000-02-01", 24 * np.arange(29))
    netcdf(
        tmp_path / "mar.nc", np.arange(90, 59, -1), "days since 1999-12-31", np.arange(91, 60, -1)
    )
    netcdf(tmp_path / "apr.nc", np.arange(91, 120), "days since 2000-04-01", np.arange(29))
    data = build(tmp_path, X, input="*.nc", split=SPLIT | {"folds": 3})
    assert by_split(data) == {"train": [*range(90)], "test": [*range(90, 120)]}
    assert covers(data) == ["2000-01-01 to 2000-03-30", "2000-03-31 to 2000-04-29"]
    assert by_split(data.fold(1))["val"] == [*range(30, 60)]
    for text in (command("info", data.path).stdout, (tmp_path / "out/report.html").read_text()):
        assert "since the samples lie along a time" in text and "2000-03-31 to 2000-04-29" in text
        assert "2000-01-31 to 2000-02-29" in text


def test_no_hour_is_in_two_splits_among_stations(tmp_path):
    for station, units in enumerate(["hours", "days", "minutes"]):
        hours = np.arange(10 * station, 100)
        times = hours * {"hours": 1, "days": 1 / 24, "minutes": 60}[units]
        netcdf(tmp_path / f"{station}.nc", hours + station / 10, f"{units} since 1850-01-01", times)
    data = build(tmp_path, X, input="*.nc", window={"size": 4, "stride": 1}, split=SPLIT)
    found = by_split(data)
    assert int(max(found["train"])) + 1 == int(min(found["test"]))
    assert data.counts["train"] == 195 and "; 9 windows dropped" in data.manifest.split_method


def test_whole_files_are_ordered_by_time_too(tmp_path):
    for year, name in enumerate("dbca"):
        netcdf(tmp_path / f"{name}.nc", np.arange(5) + 365 * year)
    split = SPLIT | {"method": "ordered", "group_by": "file"}
    assert min(by_split(build(tmp_path, X, input="*.nc", split=split))["test"]) == 3 * 365


@pytest.mark.parametrize("window", [None, {"size": [2, 2]}])
def test_pixels_and_patches_of_a_field_are_split_by_their_time(tmp_path, rng, window):
    days = rng.permutation(8)
    x = np.broadcast_to(days[:, None, None], (8, 4, 4))
    time = xr.Variable("time", days, {"units": "days since 2000-01-01"})
    xr.Dataset({"x": (["time", "lat", "lon"], x)}, {"time": time}).to_netcdf(tmp_path / "a.nc")
    features = {"x": {"path": "x", "sample_axis": [0, 1, 2]}}
    data = build(tmp_path, features, input="a.nc", window=window, split=SPLIT)
    assert by_split(data)["test"] == [6] * 16 + [7] * 16


def test_dates_are_those_of_the_files_calendar(tmp_path):
    netcdf(tmp_path / "a.nc", np.arange(90), calendar="360_day")
    data = build(tmp_path, X, input="a.nc", split={"until": {"train": "2000-02-30", "test": "end"}})
    assert data.counts["train"] == 59 and covers(data)[1] == "2000-02-30 to 2000-03-30"
    with pytest.raises(ArrayfeedError, match="no date in the 360_day calendar"):
        build(tmp_path, X, input="a.nc", output="b", split={"until": {"train": "2000-01-31"}})
    netcdf(tmp_path / "b.nc", np.arange(90), calendar="noleap")
    with pytest.raises(ArrayfeedError, match=r"noleap calendar.*360_day calendar.*one order"):
        build(tmp_path, X, input="*.nc", output="b", split=SPLIT)


DATES = pd.date_range("2021-03-05", periods=40)[::-1]


@pytest.mark.parametrize(
    "times",
    [
        DATES.to_numpy(),
        DATES.to_numpy().astype("M8[D]"),
        *(
            list(DATES.strftime(format_))
            for format_ in (
                "%Y-%m-%d %H:%M",
                "%d.%m.%Y",
                "%m/%d/%Y",
                "%d %B %Y",
                "%Y/%m/%d",
                "%Y%m%d",
                "%F_%T",
                " %FT01:00+01:00",
            )
        ),
    ],
)
def test_dates_may_be_spelt_in_any_usual_way(tmp_path, times):
    arrays, until = {"x": np.arange(40)[::-1], "t": times}, {"train": "2021-04-04", "test": "end"}
    data = build(tmp_path, X, arrays=arrays, time="t", split={"until": until})
    assert by_split(data)["test"] == [*range(30, 40)]


@pytest.mark.parametrize(
    "border", [datetime.date(2021, 4, 4), np.datetime64("2021-04-04"), "4 April 2021"]
)
def test_a_border_may_be_any_date_and_matlab_has_dates(tmp_path, border):
    save_objects(tmp_path / "a.mat", "v7", x=np.ones((40, 1)), t=DATES.to_numpy()[:, None])
    data = build(tmp_path, X, input="a.mat", time="t", split={"until": {"train": border}})
    assert (
        data.counts == {"train": 30} and "10 samples beyond `until`" in data.manifest.split_method
    )


@pytest.mark.parametrize(
    ("times", "keys", "message"),
    [
        (["03/04/2021", "04/04/2021"] * 2, {}, "'03/04/2021', and no date shows if the day or"),
        (["2021-04-03", "soon"] * 2, {}, "'soon', which is no date"),
        ([1, 2, np.nan, 4], {}, "sample 2 .*its `time` is missing"),
        ([1, 2, 3], {}, "has 3 values, and needs one for each place"),
        ([1, 2, 3, 4], {"split": {"until": {"train": "2020-01-01"}}}, "times are plain numbers"),
        ([1, 2, 3, 4], {"split": {"until": {"train": 2020, "test": "end"}}}, "a place of each"),
        ([1, 2, 3, 4], {"split": {"until": {"train": "3"}}, "time": None}, "have no time"),
        ([1, 2, 8, 9], {"window": {"size": 3}}, r"Gaps in time.*recordings: \{gap: 4\}"),
        ([2, 3], {"time": None, "recordings": {"ends": "t"}}, "rise to 4.*add 1"),
        ([1, 3], {"time": None, "recordings": {"ends": "t"}}, "their lengths"),
        ([0, 2], {"time": None, "recordings": {"ends": "t"}}, "their starts"),
        ([0, 2], {"time": None, "recordings": {"by": "t"}}, "2 ids, and needs one for each of 4"),
    ],
)
def test_what_cannot_be_followed_is_refused(tmp_path, times, keys, message):
    with pytest.raises(ArrayfeedError, match=message):
        build(
            tmp_path,
            X,
            arrays={"x": np.ones(4), "t": times},
            **{"time": "t", "split": SPLIT} | keys,
        )


@pytest.mark.parametrize(
    ("days", "keys", "windows"),
    [
        (np.r_[0:10, 365:375], {}, 16),
        (np.r_[0:10, 365:375], {"time": "none"}, 18),
        (np.r_[0:5, 7:12, 14:19], {}, 9),
        (np.r_[0:5, 7:12, 14:19], {"recordings": {"gap": 3}}, 13),
        (np.cumsum(np.random.default_rng(0).normal(20, 5, 60)), {}, 58),
        (np.cumsum([31, 28, 31, 30, 31, 30]), {}, 4),
        (np.cumsum([1, 5, 0.2, 12, 2, 0.1, 7, 3000, 1, 4]), {}, 6),
        (np.float32(2**24 + 2.5 * np.arange(12)), {}, 10),
    ],
)
def test_a_gap_ends_a_recording_also_in_new_files(tmp_path, days, keys, windows):
    netcdf(tmp_path / "a.nc", days)
    data = build(tmp_path, X, input="a.nc", window={"size": 3, "stride": 1}, **keys)
    assert data.counts["train"] == len(next(data.read(tmp_path / "a.nc"))["x"]) == windows
    assert data.manifest.gaps == (len(days) - 2 - windows) // 2
    assert data.origin(windows - 1).place == len(days) - 3


def test_windows_of_yearly_files_hold_out_the_last_years_whole(tmp_path):
    for year, name in enumerate("hcafbgde"):
        netcdf(tmp_path / f"{name}.nc", np.arange(30) + 366 * year)
    data = build(tmp_path, X, input="*.nc", window={"size": 5}, split=SPLIT)
    assert data.counts["test"] == 12 and covers(data)[1] == "2006-01-05 to 2007-02-04"


def test_lost_values_do_not_part_a_recording_between_splits(tmp_path):
    for patient in range(8):
        times = np.delete(np.arange(60), [20, 40])
        netcdf(tmp_path / f"{patient}.nc", times + 100 * patient, times=times)
    data = build(tmp_path, X, input="*.nc", window={"size": 5}, split=SPLIT | {"folds": 2})
    parts = [by_split(data)["test"], *(by_split(data.fold(k))["val"] for k in range(2))]
    assert [len({x // 100 for x in part}) for part in parts] == [2, 3, 3]


def test_a_label_for_a_whole_array_keeps_its_parts_together(tmp_path, rng):
    arrays = {"x": rng.normal(size=(12, 20)), "y": np.arange(12), "t": np.r_[0:10, 50:60]}
    features = {"x": {"sample_axis": [0, 1]}, "y": {"sample_axis": 0, "each": "recording"}}
    data = build(tmp_path, features, arrays=arrays, time="t", window={"size": 5}, split=SPLIT)
    found = everything(data)
    assert found["y"] == np.arange(12).repeat(4).tolist()
    assert len(set(zip(map(int, found["y"]), found["_split"], strict=True))) == 12


def test_cells_that_are_samples_follow_their_own_times(tmp_path):
    items = [{"x": float(time), "t": float(time)} for time in (5, 9, 1, 3)]
    save(tmp_path / "a.mat", "v7", c=cell(items))
    data = build(tmp_path, {"x": {"path": "c{:}.x"}}, input="a.mat", time="c{:}.t", split=SPLIT)
    assert by_split(data)["test"] == [9] and covers(data) == ["times 1 to 5", "times 9 to 9"]


def test_a_reader_may_give_ids_and_times(tmp_path):
    (tmp_path / "a.txt").touch()

    def read(path):
        yield {"x": np.arange(8), "who": list("aaaabbbb"), "t": np.r_[0:4, 0:2, 8:10]}

    features = X | {"who": {"each": "recording"}}
    keys = {"time": "t", "recordings": {"by": "who"}, "window": {"size": 2, "stride": 1}}
    found = everything(build(tmp_path, features, input="a.txt", reader=read, **keys))
    assert [x[0] for x in found["x"]] == [0, 1, 2, 4, 6] and found["who"] == list("aaabb")


def test_events_are_ordered_by_their_onsets(tmp_path, rng):
    onsets = rng.permutation(100) * 10
    window = {"size": 25, "at": {"path": "at", "base": 0}}
    data = build(
        tmp_path, X, arrays={"x": np.arange(1100), "at": onsets}, window=window, split=SPLIT
    )
    assert data.counts == {"train": 75, "test": 23}
    assert covers(data) == ["places 0 to 764", "places 770 to 1,014"]


def test_an_event_may_not_reach_into_the_next_recording(tmp_path):
    arrays = {"x": np.arange(20), "at": [12, 9], "ends": [10, 20]}
    keys = {"window": {"size": 3, "at": {"path": "at", "base": 0}}, "recordings": {"ends": "ends"}}
    with pytest.raises(ArrayfeedError, match="places 9 to 11, and the recording has 0 to 9"):
        build(tmp_path, X, arrays=arrays, **keys)


def test_a_plain_ordered_split_names_the_files_that_it_covers(tmp_path):
    for name in "ab":
        np.savez(tmp_path / name, x=np.ones(10))
    data = build(tmp_path, X, input="*.npz", split=SPLIT | {"method": "ordered"})
    assert covers(data) == ["a.npz place 0 to b.npz place 4", "b.npz place 5 to b.npz place 9"]
