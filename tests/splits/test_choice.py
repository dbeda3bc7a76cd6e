"""The split that a run chooses when the config gives only `fractions`."""

import os

import numpy as np
import pytest
import xarray as xr
from scipy.signal import lfilter
from scipy.spatial.distance import cdist

from arrayfeed import ArrayfeedError
from tests.support import build, everything

SPLIT = {"fractions": {"train": 0.8, "test": 0.2}}
X, Y = {"path": "x", "sample_axis": 0}, {"path": "y", "sample_axis": 0}
OF_FILE = {"from": {"path": "label"}}


def clusters(rng, count, size=10, width=24):
    return rng.normal(size=(count, 1, width)) + 0.1 * rng.normal(size=(count, size, width))


def in_files(folder, rng, count=300, size=10):
    """Each is a cluster with a random label, for the file and for each of its samples."""
    for number, x in enumerate(clusters(rng, count, size)):
        label = rng.integers(2)
        np.savez(folder / f"{number}.npz", x=x, label=label, y=np.full(size, label))
    return {"input": "*.npz"}


def labelled_files(folder, rng):
    return {"features": {"x": X, "y": OF_FILE}, **in_files(folder, rng)}


def slices(folder, rng):
    return {"features": {"x": X, "y": Y}, **in_files(folder, rng)}


def windows(folder, rng):
    features = {"x": {"sample_axis": [0, 1]}, "y": {"sample_axis": 0, "each": "recording"}}
    arrays = {"x": clusters(rng, 300), "y": rng.integers(2, size=300)}
    return {"features": features, "arrays": arrays, "window": {"size": 2}}


def labelled_recordings(folder, rng):
    return {**windows(folder, rng), "window": None}


def end_to_end(rng):
    return clusters(rng, 300).reshape(3000, -1), rng.integers(2, size=300).repeat(10)


def stated_recordings(folder, rng):
    arrays = dict(zip("xy", end_to_end(rng), strict=True), ends=np.arange(10, 3001, 10))
    return {"features": {"x": X, "y": Y}, "arrays": arrays, "recordings": {"ends": "ends"}}


def windows_of_one_recording(folder, rng):
    arrays, y = dict(zip("xy", end_to_end(rng), strict=True)), Y | {"take": {"axis": 0, "index": 0}}
    return {"features": {"x": X, "y": y}, "arrays": arrays, "window": {"size": 2}}


def series(folder, rng):
    (x, y), time = end_to_end(rng), xr.date_range("2000-01-01", periods=3000)
    xr.Dataset({"x": (["time", "m"], x), "y": ("time", y)}, {"time": time}).to_netcdf(
        folder / "a.nc"
    )
    return {"features": {"x": X, "y": Y}, "input": "a.nc"}


def independent(folder, rng):
    arrays = {"x": rng.normal(size=(1000, 24)), "y": rng.integers(2, size=1000)}
    return {"features": {"x": X, "y": Y}, "arrays": arrays}


def nearest_neighbour_score(data):
    train, test = (data.arrays(split)[:] for split in ("train", "test"))
    distances = cdist(*(own["x"].reshape(len(own["x"]), -1) for own in (test, train)))
    return (train["y"][distances.argmin(axis=1)] == test["y"]).mean()


@pytest.mark.parametrize(
    ("make", "method"),
    [
        (labelled_files, "exact, by file, stratified by y, since each file's samples share"),
        (windows, "exact, by recording, since the samples are windows"),
        (labelled_recordings, "exact, by recording, since each recording's samples share"),
        (stated_recordings, "exact, by recording, since the samples come from stated"),
        (windows_of_one_recording, "ordered, since the samples are windows"),
        (series, "ordered in time, since the samples lie along a time"),
        (slices, "exact, by file, since neighbouring samples are near copies in 'x'"),
        (independent, "exact, since nothing shows"),
    ],
)
def test_a_nearest_neighbour_scores_chance_on_random_labels(tmp_path, rng, make, method):
    keys = make(tmp_path, rng)
    data = build(tmp_path, split=SPLIT, **keys)
    assert data.manifest.split_method.startswith(method)
    assert 0.33 < nearest_neighbour_score(data) < 0.67
    if make is not independent:
        at_random = build(tmp_path, split=SPLIT | {"method": "exact"}, output="b", **keys)
        assert nearest_neighbour_score(at_random) > 0.95


def write_labels(folder, rng, labels):
    for number, label in enumerate(labels):
        np.savez(folder / f"{number}.npz", x=rng.normal(size=(20, 3)), label=label)


@pytest.mark.parametrize(
    ("labels", "steps", "method"),
    [
        ("abcd", ["vocabulary"], "ordered, within each file, since a class of 'y' is in too few"),
        ([0, 1] * 5, [], "exact, by file, stratified by y"),
        (np.arange(10) + 0.5, [], "exact, by file, since"),
        ([0] * 9 + [1], [], "exact, by file, stratified by y"),
        (np.arange(24) // 2, [], "exact, by file, since"),
        ([7] * 3, [], "exact, since nothing shows"),
    ],
)
def test_classes_are_told_from_ids_and_measurements(tmp_path, rng, labels, steps, method):
    write_labels(tmp_path, rng, labels)
    data = build(tmp_path, {"x": X, "y": OF_FILE | {"steps": steps}}, input="*.npz", split=SPLIT)
    assert data.manifest.split_method.startswith(method)


def test_a_subject_with_several_files_stays_in_one_split(tmp_path, rng):
    keys = {"features": {"x": X, "subject": OF_FILE}, "input": "*.npz", "split": SPLIT}
    write_labels(tmp_path, rng, np.arange(30) % 10)
    build(tmp_path, **keys)
    for subject in range(10):
        np.savez(tmp_path / f"new{subject}.npz", x=rng.normal(size=(20, 3)), label=subject)
    data = build(tmp_path, options={"append": True}, **keys)
    train, test = (set(data.arrays(split)[:]["subject"]) for split in data.counts)
    assert (len(train), len(test)) == (8, 2)


@pytest.mark.parametrize("files_each", [1, 3])
def test_groups_that_the_run_chose_are_not_taken_for_missing_classes(tmp_path, rng, files_each):
    """The warning's remedy, `stratify_by`, would put each subject into every split."""
    write_labels(tmp_path, rng, [f"S{n % 30}" for n in range(30 * files_each)])
    keys = {"features": {"x": X, "subject": OF_FILE}, "input": "*.npz", "split": SPLIT}
    data = build(tmp_path, **keys)
    assert data.manifest.warnings == ()


def test_a_new_subject_is_no_drift_where_the_run_chose_to_group_by_subjects(tmp_path, rng):
    write_labels(tmp_path, rng, [f"S{n % 10}" for n in range(30)])
    data = build(tmp_path, features={"x": X, "subject": OF_FILE}, input="*.npz", split=SPLIT)
    (tmp_path / "new").mkdir()
    np.savez(tmp_path / "new/a.npz", x=rng.normal(size=(60, 3)), label="S30")
    assert data.apply(tmp_path / "new", tmp_path / "held", quiet=True).manifest.warnings == ()


def test_too_few_labelled_files_are_asked_about_and_each_answer_works(tmp_path, rng):
    write_labels(tmp_path, rng, np.arange(20.0))
    keys = {"features": {"x": X, "y": OF_FILE}, "input": "*.npz", "where": {"y": {"max": 2}}}
    with pytest.raises(ArrayfeedError, match=r"3 files cannot.*`group_by: file`.*`within: file`"):
        build(tmp_path, split=SPLIT, **keys)
    assert build(tmp_path, split=SPLIT | {"group_by": "file"}, **keys).counts["test"] == 20
    data = build(tmp_path, split=SPLIT | {"within": "file"}, output="b", **keys)
    assert (data.counts["test"], data.manifest.splits["test"].covers) == (12, "places 16 to 19")


@pytest.mark.parametrize("kind", ["smooth", "markers", "blocks", "complex", "columns"])
def test_near_copies_in_one_file_are_asked_about(tmp_path, rng, kind):
    x = lfilter([1], [1, -0.9], rng.normal(size=(2000, 3)), axis=0)
    arrays = {
        "smooth": {"x": x},
        "markers": {"x": np.where(rng.random((2000, 60)) < 0.02, -9999, x.repeat(20, axis=1))},
        "blocks": {"x": clusters(rng, 200, size=3).reshape(600, -1)},
        "complex": {"x": x * 1j},
        "columns": dict(zip("abc", x.T, strict=True)),
    }[kind]
    with pytest.raises(ArrayfeedError, match=r"near copies.*`method: ordered`.*`method: exact`"):
        build(tmp_path, dict.fromkeys(arrays), arrays=arrays, sample_axis=0, split=SPLIT)


@pytest.mark.parametrize(
    ("classes", "files", "label"),
    [(5, 1, None), (100, 1, "ids"), (100, 1, "one_hot"), (100, 1, "text"), (10, 10, "ids")],
)
def test_samples_that_are_sorted_by_class_keep_the_random_split(
    tmp_path, rng, classes, files, label
):
    x, y = (
        clusters(rng, classes, 1000 // classes).reshape(1000, -1),
        np.arange(1000) * classes // 1000,
    )
    y = {"one_hot": np.eye(classes)[y], "text": y.astype(str)}.get(label, y)
    for number, rows in enumerate(np.split(np.arange(1000), files)):
        np.savez(
            tmp_path / f"{number}.npz", x=x[rows], y=y[rows], row=np.c_[rows, rows**2, -(rows**3)]
        )
    features = {"x": X, "row": {"path": "row", "sample_axis": 0}, **({"y": Y} if label else {})}
    chosen, stated = (
        everything(build(tmp_path, features, input="*.npz", output=str(n), split=SPLIT | keys))
        for n, keys in enumerate([{}, {"method": "exact"}])
    )
    assert chosen["_split"] == stated["_split"]


def test_folds_and_a_carved_split_follow_the_same_choice(tmp_path, rng):
    for split in ("train", "test"):
        (tmp_path / split).mkdir()
        in_files(tmp_path / split, rng, count=20)
    split = {"names": ["train", "test"], "carve": {"from": "train", "dev": 0.2}, "folds": 4}
    data = build(tmp_path, {"x": X}, input="{split}", split=split)
    parts = [
        data.arrays("dev", with_index=True),
        *(data.fold(k).arrays("val", with_index=True) for k in range(4)),
    ]
    files = [set(part[:]["_index"] // 10) for part in parts]
    assert [len(own) for own in files] == [4] * 5 and len(set().union(*files)) == 20


def twice(rng):
    x = rng.normal(size=(200, 16))
    return {"x": np.r_[x, x], "noise": rng.normal(size=(400, 2))}


@pytest.mark.parametrize("split", [SPLIT, {"folds": 3}])
def test_copies_stop_the_run_and_can_be_kept_together(tmp_path, rng, split):
    keys = {"features": {"x": {}, "noise": {}}, "arrays": twice(rng), "sample_axis": 0}
    with pytest.raises(ArrayfeedError, match=r"identical.*'x'.*`group_by: x`.*accept: \[copies\]"):
        build(tmp_path, split=split, **keys)
    data = build(tmp_path, split=split | {"group_by": "x"}, **keys)
    whole, held = (data.fold(0), "val") if data.folds else (data, "test")
    train, other = (whole.arrays(name, with_index=True)[:]["_index"] for name in ("train", held))
    assert not set(train % 200) & set(other % 200) and 76 <= len(other) <= 136
    accepted = build(tmp_path, split=split, accept=["copies"], output="b", **keys)
    assert any("identical" in warning for warning in accepted.manifest.warnings)


def test_blank_constant_and_label_arrays_are_no_copies(tmp_path, rng):
    x = rng.normal(size=(400, 16))
    x[::5], x[1::5] = 0, np.nan
    arrays = {
        "x": x,
        "grid": np.tile(np.linspace(0, 1, 16), (400, 1)),
        "mask": np.arange(16) < rng.integers(16, size=(400, 1)),
        "one_hot": np.eye(40)[rng.integers(40, size=400)],
    }
    data = build(tmp_path, dict.fromkeys(arrays), arrays=arrays, sample_axis=0, split=SPLIT)
    assert data.counts["test"] == 80


def test_a_few_copies_or_those_in_given_splits_are_only_warned_about(tmp_path, rng):
    x = rng.normal(size=(5000, 8))
    x[-15:] = x[:15]
    few = build(tmp_path, {"x": {}}, arrays={"x": x}, sample_axis=0, split=SPLIT)
    until = {"until": {"train": 4985, "test": "end"}}
    stated = build(tmp_path, {"x": {}}, arrays={"x": x}, sample_axis=0, split=until, output="b")
    assert (
        "identical" in few.manifest.warnings[0]
        and "15 samples identical" in stated.manifest.warnings[0]
    )


def test_one_file_is_read_once_under_any_number_of_names(tmp_path, rng):
    (tmp_path / "in/real").mkdir(parents=True)
    np.save(tmp_path / "in/real/b.npy", rng.random((5, 4)))
    np.save(tmp_path / "in/z.npy", rng.random((3, 4)))
    (tmp_path / "in/a.npy").symlink_to("real/b.npy")
    (tmp_path / "in/linked").symlink_to("real")
    os.link(tmp_path / "in/z.npy", tmp_path / "in/zz.npy")
    data = build(tmp_path, {"x": {"sample_axis": 0}}, input="in")
    assert data.counts == {"train": 8} and data.origin(0).file.endswith("real/b.npy")
    assert "several names for 2 files" in data.manifest.warnings[0]
