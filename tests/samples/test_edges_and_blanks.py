"""What windows leave over at the edges, and the windows that `where` drops by their figures."""

import numpy as np
import pytest

from arrayfeed import ArrayfeedError
from tests.support import build, command, everything

TILES = {"input": "*.npy", "sample_axis": [0, 1]}


@pytest.mark.parametrize(("cover", "share"), [(None, 1), (False, (224 / 256) ** 2)])
def test_pad_puts_every_pixel_in_a_tile(tmp_path, cover, share):
    np.save(tmp_path / "a.npy", np.arange(1, 1 + 256**2).reshape(256, 256))
    window = {"size": [64, 64], "pad": "zero", "cover": cover}
    tiles = build(tmp_path, {"x": None}, window=window, **TILES).arrays(x="x")[:]
    assert len(np.unique(tiles)) - 1 == share * 256**2


def test_labels_that_lack_the_added_window_are_told_the_key(tmp_path):
    arrays, window = {"x": np.arange(16.0), "y": np.arange(4)}, {"size": 4, "pad": "edge"}
    features = {"x": {"path": "x"}, "y": {"path": "y", "each": "window"}}
    with pytest.raises(ArrayfeedError, match=r"needs 5 values.*`cover: false`"):
        build(tmp_path, features, arrays=arrays, sample_axis=0, window=window)
    data = build(tmp_path, features, arrays=arrays, sample_axis=0, window=window | {"cover": False})
    assert data.arrays(order="input")[:]["x"][:, 2].tolist() == [0, 4, 8, 12]


def test_the_summary_says_what_is_left_over_also_after_an_append(tmp_path, rng):
    for name, shape in {"a": (10, 9), "tiny": (3, 10)}.items():
        np.save(tmp_path / f"{name}.npy", rng.normal(size=shape))
    keys = {"window": {"size": [4, 4]}, "options": {"append": True}, **TILES}
    data = build(tmp_path, {"x": None}, **keys)
    summary = command("info", data.path).stdout
    assert "Left over: 56 of 120 places (46.7%)" in summary
    assert "Too small to give a sample: tiny.npy." in summary
    np.save(tmp_path / "small.npy", rng.normal(size=(2, 2)))
    np.save(tmp_path / "b.npy", rng.normal(size=(4, 4)))
    summary = command("info", build(tmp_path, {"x": None}, **keys).path).stdout
    assert "60 of 140 places" in summary
    assert "tiny.npy, small.npy." in summary


ROWS = [[0, 0, 0, 0], [1, 2, 3, 6], [np.nan, 4, 4, 4], [np.nan] * 4, [-90, 0, 0, 90], [0.1] * 4]


@pytest.mark.parametrize(
    ("condition", "kept"),
    [
        ({"of": "mean", "min": 0.1}, [1, 2, 5]),
        ({"of": "mean", "max": 0.1}, [0, 4, 5]),
        ({"of": "min", "min": 1}, [1, 2]),
        ({"of": "max", "in": [0, 4]}, [0, 2]),
        ({"of": "range", "min": 1, "max": 100}, [1]),
        ({"of": "missing_share", "max": 0.25}, [0, 1, 2, 4, 5]),
    ],
)
def test_where_judges_a_window_by_a_figure(tmp_path, condition, kept):
    keys = {"arrays": {"x": np.ravel(ROWS).astype("f4")}, "sample_axis": 0, "window": {"size": 4}}
    features, where = {"x": {"path": "x"}}, {"x": condition}
    assert everything(build(tmp_path, features, where=where, **keys))["_index"] == kept
    whole = build(tmp_path, features, output="whole", **keys)
    assert whole.arrays(x="_index", where=where, order="input")[:].tolist() == kept


def test_an_artefact_is_dropped_before_the_fit(tmp_path, rng):
    signal = rng.integers(-50, 50, (400, 2)).astype("i2")
    signal[205] = 30_000, -30_000
    data = build(
        tmp_path,
        {"x": {"path": "x", "sample_axis": 0, "steps": ["standardize"]}},
        arrays={"x": signal},
        window={"size": 10, "stride": 1},
        where={"x": {"of": "range", "max": 100}},
    )
    assert data.counts == {"train": 381}
    assert data.statistics["fitted"]["x"][0]["std"] == pytest.approx(
        np.delete(signal, 205, 0).std()
    )
    low = data.arrays(x="_index", where={"x": {"of": "min", "max": -50}}, order="input")[:]
    assert low.tolist() == [n for n in range(391) if signal[n : n + 10].min() == -50]


def test_an_array_needs_of(tmp_path):
    with pytest.raises(ArrayfeedError, match="of: mean"):
        build(
            tmp_path,
            {"x": {"path": "x", "sample_axis": 0}},
            arrays={"x": np.eye(3)},
            where={"x": {"min": 0}},
        )
