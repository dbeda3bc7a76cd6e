"""`store: recordings`, against stored windows and against NumPy."""

import json
import pickle
import re

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import arrayfeed
from arrayfeed import ArrayfeedError
from arrayfeed.samples import stretches
from arrayfeed.stages import write_stretches
from tests.support import ROOT, assert_same_bits, build, command, everything, parsed_records

SCALED = {"steps": [{"standardize": {"per": {"axis": -1}}}]}
SPLIT = {"fractions": {"train": 0.6, "test": 0.4}}
SERIES = {"input": "*.npz", "sample_axis": 0, "window": {"size": 24, "stride": 1}}


def save_series(folder, rng, numbers=range(5), length=300):
    for number in numbers:
        np.savez(
            folder / f"{number}.npz",
            x=rng.normal(size=(length, 3)).cumsum(axis=0).astype("f4"),
            stage=rng.choice(["wake", "rem", "deep"], length),
            kind=rng.choice(3, length - 23, p=[0.8, 0.15, 0.05]),
            ticks=rng.integers(-(2**40), 2**40, length),
        )


def both(folder, features, **keys):
    return [
        build(folder, features, output=store, store=store, **keys)
        for store in ("transformed", "recordings")
    ]


def assert_alike(windows, recordings):
    assert windows.counts == recordings.counts
    expected, found = everything(windows), everything(recordings)
    for name, values in expected.items():
        for ours, theirs in zip(found[name], values, strict=True):
            if np.asarray(theirs).dtype.kind == "f":
                np.testing.assert_allclose(ours, theirs, rtol=1e-5, atol=1e-6)
            else:
                np.testing.assert_array_equal(ours, theirs)


def shard_bytes(data):
    return sum(
        s.bytes + s.index.bytes for split in data.manifest.splits.values() for s in split.shards
    )


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    folder = tmp_path_factory.mktemp("series")
    save_series(folder, np.random.default_rng(0))
    features = {
        "past": {"path": "x", "take": {"axis": 0, "index": ":20"}, **SCALED},
        "next": {"path": "x", "take": [{"axis": 1, "index": 2}, {"axis": 0, "index": -1}]},
        "flipped": {"path": "x", "take": {"axis": 0, "index": "::-2"}, "transpose": [1, 0]},
        "spectrum": {"path": "x", "steps": ["rfft", {"complex": "magnitude"}, "minmax"]},
        "stage": {"path": "stage"},
        "id": {"path": "stage", "steps": ["vocabulary"]},
        "ticks": {"path": "ticks"},
        "kind": {"path": "kind", "each": "window"},
        "name": {"from": {"name": r"(\d)\.npz"}},
    }
    return both(folder, features, split=SPLIT | {"group_by": "file", "folds": 3}, **SERIES)


def test_gives_the_samples_and_constants_of_stored_windows(pair):
    assert_alike(*pair)
    assert pair[0].statistics["fitted"] == pair[1].statistics["fitted"]
    assert json.loads(command("info", pair[1].path, "--json").stdout)["store"] == "recordings"
    assert command("verify", pair[1].path).returncode == 0


def test_each_fold_is_fitted_on_its_own_values_once(pair):
    assert_alike(*(data.fold(1) for data in pair))
    fold = pair[1].fold(1)
    files = set(fold.arrays("train", with_origin=True)[:]["_file"])
    values = np.concatenate([np.load(file)["x"] for file in files]).astype(float)
    assert len(files) == 2
    np.testing.assert_allclose(fold.statistics["fitted"]["past"][0]["std"], values.std(axis=0))


def test_the_loaders_agree_and_resume(pair):
    data, options = pair[1], {"shuffle": True, "epoch": 2, "with_index": True, "buffer_mb": 0.2}
    whole = list(data.batches("train", 32, **options))
    resumed = pickle.loads(pickle.dumps(data.batches("train", 32, step=5, **options)))
    assert len(whole) == -(-data.counts["train"] // 32)
    for ours, theirs in zip(resumed, whole[5:], strict=True):
        assert_same_bits(ours["past"], theirs["past"])
    for ours, theirs in zip(data.load("train", 32, **options), whole, strict=True):
        np.testing.assert_array_equal(ours["_index"], theirs["_index"])
        np.testing.assert_array_equal(ours["stage"].numpy().astype(str), theirs["stage"])
        np.testing.assert_allclose(ours["past"], theirs["past"], rtol=1e-5, atol=1e-6)


def test_workers_where_and_balance(pair):
    def indexes(data, **options):
        return np.concatenate(
            [b["_index"] for b in data.batches("train", 64, with_index=True, **options)]
        )

    parts = [indexes(pair[1], shuffle=True, worker=n, workers=3) for n in range(3)]
    assert sorted(np.concatenate(parts)) == sorted(indexes(pair[0]))
    options = {"where": {"kind": {"min": 1}, "past": {"of": "mean", "min": -3}}, "order": "input"}
    assert indexes(pair[0], **options).tolist() == indexes(pair[1], **options).tolist()
    drawn = np.concatenate(
        list(pair[1].batches("train", 64, shuffle=True, balance="kind", x="kind"))
    )
    assert np.ptp(np.bincount(drawn)) <= 1


def test_a_changed_byte_is_found(tmp_path, rng):
    save_series(tmp_path, rng, [0])
    data = build(tmp_path, {"x": {"path": "x"}}, store="recordings", **SERIES)
    with open(tmp_path / "out" / data.manifest.splits["train"].shards[0].path, "r+b") as file:
        file.seek(2000)
        file.write(b"\x01\x02")
    with pytest.raises(ArrayfeedError, match="fails its checksum"):
        data.arrays("train")[0]


@pytest.mark.parametrize("shuffle", [True, False])
def test_a_batch_draws_on_the_whole_split(tmp_path, rng, shuffle):
    np.save(tmp_path / "x.npy", rng.normal(size=(200, 1000, 4)).astype("f4"))
    window = {"size": 32, "stride": 1}
    data = build(
        tmp_path, {"x": {"sample_axis": [0, 1]}}, input="x.npy", window=window, store="recordings"
    )
    batches = data.batches("train", 64, shuffle=shuffle, with_origin=True, drop_remainder=True)
    distinct = [len(set(batch["_recording"])) for batch in batches]
    assert np.mean(distinct) > 0.95 * 200 * (1 - (1 - 1 / 200) ** 64)


@pytest.mark.parametrize(
    ("shape", "window"),
    [
        ((60_000, 4), {"size": 5000, "stride": 1}),
        ((60_000, 4), {"size": 5000, "stride": 2000}),
        ((60_000, 4), {"size": 500, "stride": 3000}),
        ((400_000,), {"size": 16, "stride": 1}),
        ((145, 145, 40), {"size": [25, 25], "stride": 1, "pad": "reflect"}),
        ((300, 500), {"size": [64, 64], "stride": [8, 32]}),
        ((40, 50, 60), {"size": [8, 8, 8], "stride": 2}),
    ],
)
def test_takes_at_most_twice_the_values_used(tmp_path, rng, shape, window):
    values = rng.normal(size=shape).astype("f4")
    np.save(tmp_path / "x.npy", values)
    keys = {"input": "x.npy", "window": window, "store": "recordings", "shard_mb": 0.3}
    data = build(tmp_path, {"x": {"sample_axis": [*range(np.size(window["size"]))]}}, **keys)
    assert shard_bytes(data) < 2 * values.nbytes * min(
        1, np.min(np.divide(window["size"], window["stride"]))
    )


def test_scattered_patches_take_no_more_than_twice_their_values(tmp_path, rng):
    scene, centres = rng.normal(size=(300, 300, 8)).astype("f4"), np.zeros((300, 300), "u1")
    centres.flat[rng.choice(centres.size, 150)] = centres[40:90, 100:180] = 1
    np.savez(tmp_path / "scene.npz", x=scene, y=centres)
    data = build(
        tmp_path,
        {"x": {"path": "x"}, "y": {"path": "y", "each": "window"}},
        input="scene.npz",
        sample_axis=[0, 1],
        window={"size": [9, 9], "stride": 1, "pad": "zero"},
        where={"y": {"min": 1}},
        store="recordings",
    )
    used = sliding_window_view(np.pad(centres, 4), (9, 9)).any(axis=(2, 3))
    assert shard_bytes(data) < 2 * scene[used].nbytes


def test_only_the_context_is_in_another_splits_shards(tmp_path):
    np.save(tmp_path / "x.npy", np.stack([np.arange(1.0, 1001), -np.ones(1000)], 1).astype("f4"))
    data = build(
        tmp_path,
        {"x": {"sample_axis": 0, "take": {"axis": 1, "index": 0}}},
        input="x.npy",
        window={"size": 50, "stride": 1},
        split={"until": {"train": 600, "test": 900}, "context": 40},
        store="recordings",
    )
    for split, (low, high) in {"train": (0, 600), "test": (560, 900)}.items():
        stored = {value for record in parsed_records(data, split) for value in record["x"]}
        assert stored == set(range(low + 1, high + 1))


def test_channels_may_differ_between_recordings(tmp_path, rng):
    for number in range(3):
        np.savez(tmp_path / f"{number}.npz", x=rng.normal(size=(60, 2 + number)))
    features = {
        "x": {"path": "x", "steps": ["standardize"]},
        "flat": {"path": "x", "shape": [-1], "steps": ["minmax"]},
    }
    windows, recordings = both(tmp_path, features, **SERIES)
    assert_alike(windows, recordings)
    values = np.concatenate([np.load(tmp_path / f"{n}.npz")["x"].ravel() for n in range(3)])
    assert recordings.statistics["fitted"]["x"][0]["std"] == pytest.approx(values.std())
    assert next(iter(recordings.load("train", 200)))["x"].shape[1:] == (24, 4)


def test_append_and_apply(tmp_path, rng, set_constant):
    set_constant(stretches, "LEAST_BYTES", 1)
    save_series(tmp_path, rng)
    features = {"x": {"path": "x", **SCALED}, "kind": {"path": "kind", "each": "window"}}
    keys = {"split": SPLIT | {"group_by": "file", "folds": 2}, **SERIES}
    both(tmp_path, features, **keys)
    save_series(tmp_path, rng, range(5, 8))
    grown = both(tmp_path, features, options={"append": True}, **keys)
    assert sum(grown[1].counts.values()) == 8 * 277
    assert_alike(*grown)
    assert_alike(*(data.fold(0) for data in grown))
    (new := tmp_path / "new").mkdir()
    save_series(new, rng, [9])
    held = [data.apply(new, f"{data.path}-held", quiet=True) for data in grown]
    assert held[1].manifest.store == "recordings"
    assert_alike(*held)


def test_a_preprocessing_fn_takes_whole_windows(tmp_path, rng):
    save_series(tmp_path, rng, [0])
    (tmp_path / "prep.py").write_text(
        "def fn(inputs):\n    x = inputs['x']\n    return {'x': x, 'change': x[:, 1:] - x[:, :-1]}"
    )
    function = f"{tmp_path}/prep.py:fn"
    pair = both(tmp_path, {"x": {"path": "x", **SCALED}}, preprocessing_fn=function, **SERIES)
    assert_alike(*pair)
    assert next(iter(pair[1].load("train", 4, x="change", crop={"change": [5]}))).shape == (4, 5, 3)


def test_a_value_that_a_step_refuses_names_its_window(tmp_path):
    values = np.ones(500)
    values[301] = 0
    np.savez(tmp_path / "0.npz", x=values)
    with pytest.raises(ArrayfeedError, match=r"sample 278 \(from 0\) of .*0.npz.*-inf"):
        build(tmp_path, {"x": {"path": "x", "steps": ["log"]}}, store="recordings", **SERIES)


def test_a_shifted_copy_is_found_among_a_part_of_the_windows(tmp_path, rng, set_constant):
    set_constant(write_stretches, "_SEARCHED_BYTES", 1)
    values = rng.integers(0, 8, 5000).astype("u1")
    np.savez(tmp_path / "0.npz", x=values)
    np.savez(tmp_path / "1.npz", x=values[7:])
    split = {"counts": {"train": 1, "test": 1}, "group_by": "file"}
    with pytest.raises(ArrayfeedError, match=r"That is (100|9\d\.?\d?)% of them"):
        build(tmp_path, {"x": {"path": "x"}}, store="recordings", split=split, **SERIES)


@pytest.mark.parametrize(("stride", "is_said"), [(1, True), (8, False)])
def test_a_run_says_when_windows_would_repeat_their_values(tmp_path, rng, capsys, stride, is_said):
    save_series(tmp_path, rng, [0])
    config = SERIES | {"input": f"{tmp_path}/0.npz", "window": {"size": 24, "stride": stride}}
    arrayfeed.run(config | {"features": {"x": {"path": "x"}}, "output": tmp_path / "out"})
    before_writing = capsys.readouterr().err.partition("Writing")[0]
    assert ("will take 22 times the room" in before_writing) == is_said
    assert ("`store: recordings`" in before_writing) == is_said


def test_tfds_and_the_documented_lines_cut_the_same_windows(pair):
    tfds = pytest.importorskip("tensorflow_datasets")
    page = (ROOT / "docs/reference/dataset.md").read_text()
    [lines] = re.findall(r"```py\n(def windows.*?)```", page, re.S)
    exec(lines, scope := {})
    layout = pair[1].manifest.stretches
    records = tfds.builder_from_directory(pair[1].path).as_dataset(split="test")
    found = {
        index: window.tolist()
        for record in records.as_numpy_iterator()
        for index, window in scope["windows"](record, layout.arrays["ticks"], 24, layout.stride)
    }
    expected = pair[0].arrays("test", features="ticks", with_index=True)[:]
    assert found == dict(zip(expected["_index"], expected["ticks"].tolist(), strict=True))
