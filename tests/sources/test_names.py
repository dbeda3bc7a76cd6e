"""Naming arrays with `*` and with MATLAB's ranges."""

import hdf5storage
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from natsort import natsorted
from scipy.io import savemat

from arrayfeed import ArrayfeedError
from arrayfeed.sources import open_source
from arrayfeed.sources.names import natural_key

GRID = np.arange(1.0, 13).reshape(3, 4, order="F")


@pytest.fixture(scope="module", params=[savemat, hdf5storage.savemat])
def matfile(request, tmp_path_factory):
    path = str(tmp_path_factory.mktemp("names") / "a.mat")
    grid, records = np.empty(GRID.shape, object), np.empty((1, 5), [("f", object)])
    for index in np.ndindex(GRID.shape):
        grid[index] = GRID[index][None, None]
    for number in range(5):
        records[0, number] = (np.full((1, 1), number + 1.0),)
    one = np.ones((1, 1))
    request.param(
        path, {"c": grid, "sa": records, "X097_DE": 7 * one, "X097_FE": one, "s": {"a12": one}}
    )
    return path


def values(path, name):
    with open_source(path, root="", allow_pickle=False) as source:
        selection = source.select(name)
        return [selection[n].read().item() for n in range(len(selection))]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("c{10:end}", [10, 11, 12]),
        ("c{1:2:6}", [1, 3, 5]),
        ("c{3:-1:1}", [3, 2, 1]),
        ("c{[1 3]}", [1, 3]),
        ("c{ [9, 1:2  end] }", [9, 1, 2, 12]),
        ("c{end}", [12]),
        ("c{end-2 : end - 1}", [10, 11]),
        ("c{13:end}", []),
        ("c{2,:}", [2, 5, 8, 11]),
        ("c{[1 3],2:3}", [4, 6, 7, 9]),
        ("sa(2:4).f", [2, 3, 4]),
        ("X*_DE", [7]),
        ("s.a*", [1]),
        ("*a([5 1]).*", [5, 1]),
    ],
)
def test_a_path_picks_what_matlab_would(matfile, name, expected):
    assert values(matfile, name) == expected


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("c{4:13}", "has no element"),
        ("c{0:2}", "Indices start at 1"),
        ("c{1,2,:}", "has no element"),
        ("c{[1 1:2]}", "names twice"),
        ("c{1:0:2}", "not a MATLAB path"),
        ("c{[]}", "not a MATLAB path"),
        ("X*", "2 variables like 'X\\*': X097_DE, X097_FE"),
        ("Y*", "no variable like"),
    ],
)
def test_a_path_that_is_not_clear_is_refused(matfile, name, message):
    with pytest.raises(ArrayfeedError, match=message):
        values(matfile, name)


def test_a_key_of_an_npz_matches_one_array_and_its_own_name_first(tmp_path):
    np.savez(path := str(tmp_path / "a.npz"), **{"x.1": 1, "y*": 2, "y2": 3})
    assert values(path, "x*") + values(path, "y*") == [1, 2]
    with pytest.raises(ArrayfeedError, match="must match exactly one"):
        values(path, "*")


@given(st.lists(st.text("01 9aB_é²٣\U0001f600", max_size=6)))
def test_names_are_ordered_as_natsort_orders_them(names):
    assert sorted(names, key=natural_key) == natsorted(names)
