"""`crop`. Each value of the images tells its own place."""

import numpy as np
import pytest

from arrayfeed import ArrayfeedError
from tests.support import build

BOXES = {"low": [3, 4], "high": [9, 12]}


@pytest.fixture(scope="module", params=["transformed", "raw"])
def data(request, tmp_path_factory):
    low = np.tile(np.arange(8 * 10.0).reshape(8, 10, 1), (300, 1, 1, 4))
    arrays = {"low": low, "high": low.repeat(3, 1).repeat(3, 2), "y": np.arange(300)}
    features = {name: {"path": name} for name in arrays}
    features["high"]["steps"] = [{"scale": 2}]
    folder = tmp_path_factory.mktemp("crop")
    return build(folder, features, arrays=arrays, sample_axis=0, store=request.param)


def corners(batches):
    return {
        int(y): int(low[0, 0, 0]) for b in batches for y, low in zip(b["y"], b["low"], strict=True)
    }


def test_boxes_are_aligned_and_reach_every_place(data):
    [batch] = data.batches("train", 300, crop=BOXES)
    assert batch.keys() == {"low", "high", "y"}
    np.testing.assert_array_equal(batch["high"], 2 * batch["low"].repeat(3, 1).repeat(3, 2))
    first = batch["low"][:, :1, :1]
    assert (batch["low"] - first == np.arange(80).reshape(8, 10, 1)[:3, :4]).all()
    assert set(first.flat) == {10 * row + column for row in range(6) for column in range(7)}


def test_each_epoch_and_seed_has_its_own_boxes_in_every_loader(data):
    batches = data.batches("train", 64, crop=BOXES)
    first, second = corners(batches), corners(batches)
    assert sum(first[y] == second[y] for y in first) < 30
    assert corners(data.batches("train", 64, crop=BOXES, seed=1)) != first
    assert corners(data.batches("train", 7, crop=BOXES, shuffle=True, epoch=1)) == second
    loaded = data.load("train", 64, crop=BOXES, shuffle=True)
    assert loaded.element_spec["high"].shape == (None, 9, 12, 4)
    assert [corners(loaded.as_numpy_iterator()) for _ in range(2)] == [first, second]
    arrays = data.arrays("train", crop=BOXES)
    assert corners([arrays[:]]) == first
    arrays.set_epoch(1)
    assert arrays[17]["low"][0, 0, 0] == second[int(arrays[17]["y"])]
    assert arrays[:0]["high"].shape == (0, 9, 12, 4)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"crop": [3, 3]}, "gives each feature the lengths"),
        ({"crop": {"lo": [3]}}, "not a feature"),
        ({"crop": {"low": [9, 3]}}, r"\[9, 3\] of 'low', which is \[8, 10\]"),
        ({"crop": {"y": [1]}}, "1 lengths for 'y'"),
        ({"crop": {"low": [0]}}, "at least 1"),
        ({"crop": {"low": [4, 4], "high": [4, 4]}}, "same share"),
        ({"crop": BOXES, "step": 1}, "needs `epoch`"),
    ],
)
def test_a_box_that_cannot_be_cut_is_refused_at_once(data, options, message):
    with pytest.raises(ArrayfeedError, match=message):
        data.batches("train", 4, **options)


def test_samples_of_varying_size_get_one_shape(tmp_path):
    for length in range(5, 12):
        np.save(tmp_path / f"{length}.npy", np.arange(length * 2).reshape(length, 2))
    data = build(tmp_path, {"x": {"sample_axis": "none"}}, input="*.npy")
    [batch] = data.load("train", 7, crop={"x": 5}).as_numpy_iterator()
    assert batch.keys() == {"x"}
    assert (batch["x"] - batch["x"][:, :1, :1] == np.arange(10).reshape(5, 2)).all()
    with pytest.raises(ArrayfeedError, match=r"which is \[5\] at `_index` \d"):
        list(data.batches("train", 7, crop={"x": 6}))


def test_a_box_is_the_same_whichever_features_are_loaded(data):
    together = data.arrays("train", crop=BOXES)[:]
    for name in BOXES:
        np.testing.assert_array_equal(data.arrays("train", crop=BOXES, x=name)[:], together[name])
