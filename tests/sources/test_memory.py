import h5py
import numpy as np
import pytest

from arrayfeed.errors import InputError
from arrayfeed.sources import memory
from tests.sources.reading import assert_holds, opened

GRID = np.arange(60, dtype="f4").reshape(3, 4, 5)
RECORDS = np.array([(1, 2.5), (3, 4.5)], np.dtype([("a", "u1"), ("b", "f8")], align=True))
ROWS = [np.ones((2, 3), "i2"), np.zeros((0, 3), "i2"), np.full((4, 1), 7, "i2")]
WORDS = np.array([["a", "é\0"], ["", "😀"]], object)


@pytest.mark.parametrize(
    ("value", "path", "expected"),
    [
        (GRID, "x", [GRID]),
        (GRID.T[::2], "x", [GRID.T[::2]]),
        (GRID.astype(">f8"), "x", [GRID.astype("f8")]),
        (np.zeros((0, 3)), "x", [np.zeros((0, 3))]),
        (np.float32(2), "x", [np.float32(2)]),
        (RECORDS, "x.b", [RECORDS["b"]]),
        ([1, 2.5], "x", [[1.0, 2.5]]),
        (list(GRID), "x", [GRID]),
        ([[1, 2], [0.5, 3]], "x", [[[1.0, 2], [0.5, 3]]]),
        (ROWS, "x", ROWS),
        ([[], [1, 2]], "x", [np.zeros(0, int), [1, 2]]),
        (["a", "bc"], "x", [["a", "bc"]]),
        (WORDS, "x", [WORDS]),
        (np.array(["a", "bc"], np.dtypes.StringDType()), "x", [["a", "bc"]]),
        ([["a"], ["bcd", "e"]], "x", [["a"], ["bcd", "e"]]),
    ],
)
def test_a_stash_gives_back_what_went_in(tmp_path, tiny_slabs, value, path, expected):
    memory.stash({"other": [0], "x": value}, str(tmp_path))
    assert_holds(tmp_path, path, expected)


def test_workers_can_read_a_stashed_array_directly(tmp_path):
    mapped = np.lib.format.open_memmap(tmp_path / "m.npy", "w+", "f4", GRID.shape)
    mapped[:] = GRID
    with h5py.File(tmp_path / "a.h5", "w") as file:
        arrays = {"mapped": mapped, "lazy": file.create_dataset("x", data=GRID)}
        memory.stash(arrays, str(tmp_path / "stash"))
    for key in arrays:
        assert_holds(tmp_path / "stash", key, [GRID])
        with opened(tmp_path / "stash") as source:
            assert source.select(key)[0].flat().order == "C"


@pytest.mark.parametrize(
    ("value", "words"),
    [
        ([1, "a"], "int, str"),
        ([np.zeros(2, "f4"), np.zeros(2, "f8")], r"x\[1\] is float64"),
        ([np.zeros(2), np.zeros((2, 2))], "2 axes"),
        ([2**63 + 1, -1], "no one type"),
        ({"a": 1}, "dict"),
        (np.ma.masked_array([1.0, 2.0], [True, False]), "filled"),
    ],
)
def test_what_is_no_one_array_is_refused(tmp_path, value, words):
    with pytest.raises(InputError, match=words):
        memory.stash({"x": value}, str(tmp_path))


def test_the_digest_follows_content_and_not_layout():
    changed = GRID.copy()
    changed[2, 3, 4] += 1
    unlike = [GRID, changed, GRID.reshape(4, 3, 5), GRID.view("i4"), ["ab", "c"], ["a", "bc"]]
    assert len({memory.digest({"x": value}) for value in unlike}) == len(unlike)
    assert memory.digest({"x": GRID}) == memory.digest({"x": np.asfortranarray(GRID)})
    assert memory.digest({"x": GRID}) != memory.digest({"y": GRID})
