"""`predict`, and the origins that `read` gives."""

import numpy as np
import pytest

from arrayfeed import ArrayfeedError
from tests.support import build

TILES = {"input": "old.npz", "sample_axis": [0, 1], "window": {"size": [8, 8], "pad": "reflect"}}
LABELS = np.array([0, 70, 255], "u1")


@pytest.fixture(scope="module")
def scene(tmp_path_factory):
    """An image's first channel is the id of its mask's label."""
    folder, rng = tmp_path_factory.mktemp("scene"), np.random.default_rng(0)
    ids, new = rng.integers(0, 3, (24, 24)), rng.integers(0, 3, (21, 30))
    np.savez(
        folder / "old.npz", image=np.dstack([ids, -ids]), mask=LABELS[ids], depth=ids * 50.0 + 9
    )
    np.savez(folder / "new.npz", image=np.dstack([new, -new]))
    mask = {"path": "mask"}
    features = {
        "image": {"path": "image"},
        "mask": mask,
        "channel": mask | {"shape": [8, 8, 1]},
        "id": mask | {"steps": ["vocabulary"]},
        "one_hot": mask | {"steps": ["vocabulary", "one_hot", {"transpose": [2, 0, 1]}]},
        "any": mask | {"steps": [{"threshold": 0}]},
        "depth": {"path": "depth", "steps": ["log", {"standardize": {"per": "element"}}]},
        "spectrum": {"path": "depth", "steps": ["fft", {"complex": "magnitude"}]},
        "centre": mask
        | {"take": [{"axis": 0, "index": 4}] * 2, "steps": [{"vocabulary": [0, 70, 255]}]},
    }
    return build(folder, features, **TILES), folder / "new.npz", new


def predicted(scene, function, **options):
    data, file, _ = scene
    [result] = data.predict(function, file, x="image", **options)
    assert (result.file, result.recording) == (str(file), 0)
    return result


def scores(image):
    return np.eye(3)[image[..., 0]]


@pytest.mark.parametrize(
    ("y", "function"),
    [
        ("mask", lambda image: LABELS[image[..., 0]]),
        ("mask", lambda image: LABELS[image[..., :1]].astype("f4")),
        ("channel", lambda image: LABELS[image[..., :1]]),
        ("id", lambda image: image[..., 0]),
        ("id", scores),
        ("id", lambda image: np.moveaxis(scores(image), -1, 1)),
        ("one_hot", lambda image: np.moveaxis(scores(image), -1, 1)),
    ],
)
def test_tiles_become_a_whole_mask_of_raw_labels(scene, y, function):
    result = predicted(scene, function, y=y, stride=np.int64(3), batch_size=5)
    np.testing.assert_array_equal(result.values, LABELS[scene[2]])
    assert result.starts[:2].tolist() == [[-4, -4], [-4, -1]]


def test_a_threshold_and_scores_without_steps_stay_as_they_are(scene):
    found = predicted(scene, lambda image: image[..., 0] / 2, y="any").values
    np.testing.assert_array_equal(found, scene[2] / 2)
    np.testing.assert_array_equal(predicted(scene, scores, y="mask").values, np.eye(3)[scene[2]])


def test_steps_are_undone_in_each_window_before_the_average(scene):
    def depths(image):
        return scene[0].transform({"depth": image[..., 0] * 50.0 + 9})["depth"]

    found = predicted(scene, depths, y="depth", stride=np.array([2, 5])).values
    np.testing.assert_allclose(found, scene[2] * 50.0 + 9, rtol=1e-5)


def test_a_class_for_each_patch_has_rows_and_a_map(scene):
    result = predicted(scene, lambda image: scores(image)[:, 4, 4], y="centre", stride=1)
    np.testing.assert_array_equal(result.values, LABELS[scene[2]].ravel())
    np.testing.assert_array_equal(result.map, LABELS[scene[2]])
    sparse = predicted(scene, lambda image: image[:, 4, 4, 0], stride=2).map
    np.testing.assert_array_equal(sparse[::2, ::2], scene[2][::2, ::2])
    assert np.isnan(sparse[1::2]).all()


@pytest.mark.parametrize(
    ("function", "options", "message"),
    [
        (lambda x: x[:1], {}, "needs one array with a row for each"),
        (lambda x: (x, x), {}, "gave tuple"),
        (lambda x: x[:, :3, :3, 0], {"y": "mask"}, r"gave \[3, 3\] .* 'mask' is \[8, 8\]"),
        (lambda x: x[..., 0], {"y": "spectrum"}, "has no inverse. inverse=False"),
        (lambda x: x, {"y": "nothing"}, "not a feature"),
        (lambda x: x, {"stride": 0}, "`stride` must be at least 1"),
        (lambda x: scores(x)[..., :2], {"y": "id"}, r"is \[8, 8\] with 3 classes"),
        (lambda x: np.zeros((len(x), 8, 8, 8)), {"y": "mask"}, "first axis or on the last"),
        (
            lambda x: scores(x) * np.nan,
            {"y": "id"},
            r"new.npz, recording 0, .* starts at \[-4, -4\]",
        ),
        ("new.npz", {}, "takes a function first"),
    ],
)
def test_what_cannot_work_is_explained(scene, function, options, message):
    with pytest.raises(ArrayfeedError, match=message):
        predicted(scene, function, **options)


@pytest.fixture(scope="module")
def series(tmp_path_factory):
    folder = tmp_path_factory.mktemp("series")
    for name, length in (("old", 40), ("a", 13), ("b", 3), ("c", 8)):
        np.savez(folder / f"{name}.npz", x=np.arange(length * 1.0), stage=np.arange(length) % 3)
    features = {
        "x": {"path": "x"},
        "past": {"path": "x", "take": {"axis": 0, "index": ":3"}, "steps": ["standardize"]},
        "future": {"path": "x", "take": {"axis": 0, "index": "3:"}, "steps": ["minmax"]},
        "stage": {"path": "stage"},
    }
    return build(folder, features, input="old.npz", sample_axis=0, window={"size": 4}), folder


def test_overlaps_are_averaged_and_classes_go_by_the_majority(series):
    data, folder = series
    [result] = data.predict(lambda x: x[:, :1] + 0 * x, folder / "c.npz", x="x", y="x", stride=2)
    assert result.values.tolist() == [0, 0, 1, 1, 3, 3, 4, 4]

    def classes(x):
        return np.where(x[:, :1] + 0 * x == 1, 0, 2)

    [result] = data.predict(classes, folder / "c.npz", x="x", y="stage", stride=1)
    assert result.values[2:].tolist() == [2] * 6


def test_a_forecast_has_a_row_for_each_window_and_small_files_are_named(series):
    data, folder = series

    def next_value(past):
        return data.transform({"future": past[:, -1:] + 1})["future"]

    with pytest.warns(UserWarning, match="Too small to give a sample: b.npz"):
        first, second = data.predict(
            next_value, folder / "[abc].npz", x="past", y="future", raw=True
        )
    np.testing.assert_allclose(first.values, [[3], [7], [11]], atol=1e-5)
    assert (first.starts.tolist(), second.file) == ([0, 4, 8], str(folder / "c.npz"))
    np.testing.assert_allclose(second.map, [*[np.nan] * 3, 3, *[np.nan] * 3, 7], atol=1e-5)


def test_a_recording_is_handed_out_before_the_next_is_predicted(series):
    data, folder = series
    calls = []
    inputs = [folder / "a.npz", folder / "c.npz", folder / "old.npz"]
    results = data.predict(
        lambda x: calls.append(x) or x["x"], inputs, x=["x"], y="x", batch_size=1
    )
    assert next(results).values[:12].tolist() == [*range(12)]
    assert len(calls) == 4


def test_recordings_without_a_result_are_named(tmp_path):
    np.savez(tmp_path / "a.npz", x=np.ones(45), ends=[20, 25, 45])
    np.savez(tmp_path / "b.npz", x=np.r_[np.ones(10), np.zeros(10)], ends=[10, 20])
    keys = {"input": "a.npz", "window": {"size": 10}, "recordings": {"ends": "ends"}}
    where = {"x": {"of": "mean", "min": 1}}
    data = build(tmp_path, {"x": {"path": "x", "sample_axis": 0}}, where=where, **keys)
    with pytest.warns(UserWarning, match=r"a.npz \(recording 1\), b.npz \(recording 1\)\.$"):
        results = list(data.predict(lambda x: x, tmp_path / "*.npz", x="x", y="x"))
    assert [result.recording for result in results] == [0, 2, 0]


def test_read_tells_where_new_samples_came_from(series):
    data, folder = series
    [batch] = data.read([folder / "a.npz", folder / "c.npz"], with_origin=True)
    assert batch["_file"].tolist() == [str(folder / "a.npz")] * 3 + [str(folder / "c.npz")] * 2
    assert (batch["_recording"].tolist(), batch["_start"].tolist()) == ([0] * 5, [0, 4, 8, 0, 4])


def test_unsorted_events_give_one_result_for_each_part(tmp_path):
    np.savez(tmp_path / "x.npz", x=np.arange(20.0), at=[12, 2, 16, 5], ends=[10, 20])
    window = {"size": 2, "at": {"path": "at", "base": 0}}
    keys = {"input": "x.npz", "window": window, "recordings": {"ends": "ends"}}
    data = build(tmp_path, {"x": {"path": "x", "sample_axis": 0}}, **keys)
    results = list(data.predict(lambda x: x[:, 0], tmp_path / "x.npz", x="x"))
    found = [(r.recording, r.starts.tolist(), r.values.tolist()) for r in results]
    assert found == [(0, [2, 5], [2, 5]), (1, [2, 6], [12, 16])]
    assert results[1].map[[2, 6]].tolist() == [12, 16]
    origins = data.arrays(with_origin=True, order="input")[:]
    assert (origins["_recording"].tolist(), origins["_start"].tolist()) == (
        [1, 0, 1, 0],
        [2, 2, 6, 5],
    )
    sliding = data.predict(lambda x: x, tmp_path / "x.npz", x="x", y="x", stride=1)
    assert np.concatenate([result.values for result in sliding]).tolist() == [*range(20)]
