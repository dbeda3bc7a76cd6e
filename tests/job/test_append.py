"""`--append`: new files join a dataset, and nothing in it moves."""

import json
import os
from collections import Counter

import numpy as np
import pytest
import tensorflow_datasets as tfds
from hypothesis import given, settings
from hypothesis import strategies as st

import arrayfeed
from arrayfeed import ArrayfeedError
from arrayfeed.dataset.format import records
from arrayfeed.dataset.read.verify import verify
from arrayfeed.splits.shares import top_up
from tests.job.recordings import (
    FEATURES,
    PLAIN,
    SUBJECT,
    WINDOW,
    as_format_1,
    standardized,
    table,
    windows,
    write,
)
from tests.support import assert_same_bits, build, everything, shard_checksums

FRACTIONS = {"train": 0.7, "val": 0.1, "test": 0.2}
HALVES = {"train": 0.5, "test": 0.5}
APPEND = {"append": True}


def grow(folder, features, old, new, **keys):
    """Both datasets' samples, and the second dataset. The old samples must be as they were."""
    write(folder / "in", old)
    before = table(build(folder, features, input="in", **keys))
    write(folder / "in", new, subjects=9)
    data = build(folder, features, input="in", options=APPEND, **keys)
    after = table(data)
    for name, values in before.items():
        assert_same_bits(after[name][: len(values)].astype(values.dtype), values)
    assert verify(data.path) == []
    return before, after, data


def test_all_describes_the_whole_dataset_afterwards(tmp_path):
    keys = {"input": "in", "window": {"size": WINDOW}}
    keys["split"] = {"method": "exact", "fractions": FRACTIONS, "stratify_by": "y"}
    signals = write(tmp_path / "in", range(10, 30))
    old = build(tmp_path, FEATURES, **keys)
    before, fitted = table(old), old.statistics["fitted"]
    kept = [*(tmp_path / "out").glob("t*/t*"), *(tmp_path / "out/transform_fn").glob("*.pb")]
    times = [(path.stat().st_mtime_ns, path.stat().st_ino) for path in kept]
    signals += write(tmp_path / "in", [1, 2, 3, 4, 40], shift=1)  # Some sort before the old ones.
    with pytest.raises(ArrayfeedError, match=r"(?s)added.*Pass --append.*--overwrite.*splits anew"):
        build(tmp_path, FEATURES, **keys)

    data = build(tmp_path, FEATURES, options=APPEND, **keys)
    found, raw = table(data), windows(signals)
    assert data.counts == {"train": 175, "val": 25, "test": 50}
    assert found["_index"].tolist() == list(range(250))
    assert found["_split"][:200].tolist() == before["_split"].tolist()
    assert times == [(path.stat().st_mtime_ns, path.stat().st_ino) for path in kept]
    train = raw[:200][before["_split"] == "train"]
    np.testing.assert_allclose(found["x"], standardized(raw, train), atol=1e-6)
    assert data.statistics["fitted"] == fitted
    for split, share in FRACTIONS.items():
        own, entry = found["_split"] == split, data.statistics["splits"][split]
        assert np.all(abs(np.bincount(found["y"][own]) - share * np.bincount(found["y"])) < 1)
        figures = [entry["x"]["raw"][key] for key in ("mean", "std", "min", "max")]
        np.testing.assert_allclose(
            figures, [f(raw[own]) for f in (np.mean, np.std, np.min, np.max)]
        )
        quantiles = entry["x"]["raw"]["quantiles"]
        np.testing.assert_allclose(quantiles["values"], np.quantile(raw[own], quantiles["levels"]))
        assert entry["y"]["raw"]["class_counts"] == Counter("ANV"[y] for y in found["y"][own])
    assert (data.origin(215).file[-6:], data.origin(215).start) == ("/2.npz", 40)
    assert "<b>250</b> samples" in (tmp_path / "out/report.html").read_text()
    assert verify(data.path) == []
    builder = tfds.builder_from_directory(data.path)
    assert len(list(builder.as_dataset(split="test"))) == 50
    first = next(iter(data.load("train", 64, shuffle=True, x="_index"))).numpy()
    assert 4 < (first >= 200).sum() < 24
    for options in ({}, APPEND):
        assert build(tmp_path, FEATURES, options=options, **keys).manifest == data.manifest


@settings(max_examples=100)
@given(st.integers(1, 5), st.integers(0, 2**32), st.sampled_from([[0.8, 0.2], [0.7, 0.1, 0.2]]))
def test_many_small_appends_stay_near_the_shares(classes, seed, shares):
    random, held = np.random.default_rng(seed), np.zeros((classes, len(shares)), np.int64)
    for _ in range(20):
        sizes = random.integers(0, 4, classes)
        added = top_up(held, sizes, shares)
        assert added.min() >= 0 and added.sum(axis=1).tolist() == sizes.tolist()
        held += added
        assert np.all(abs(held - np.outer(held.sum(axis=1), shares)) < 1 + 1e-9)
        assert np.all(abs(held.sum(axis=0) - held.sum() * np.array(shares)) <= 2)


def test_a_known_group_stays_and_new_ones_even_out_the_shares(tmp_path):
    split = {"fractions": {"train": 0.7, "test": 0.3}, "group_by": "subject"}
    before, after, data = grow(tmp_path, PLAIN | SUBJECT, range(8), range(8, 20), split=split)
    assert len(set(zip(after["subject"], after["_split"], strict=True))) == 9
    assert (before["_split"] == "test").mean() == 0.25
    assert data.counts == {"train": 1120, "test": 480}
    entry = data.statistics["splits"]["train"]["x"]["raw"]
    train = after["x"][after["_split"] == "train"]
    np.testing.assert_allclose([entry["mean"], entry["std"]], [train.mean(), train.std()])
    ranks = (train.reshape(-1, 1) < entry["quantiles"]["values"]).mean(axis=0)
    np.testing.assert_allclose(ranks, entry["quantiles"]["levels"], atol=0.02)


@pytest.mark.parametrize(
    "keys",
    [
        {"split": {"fractions": FRACTIONS, "method": "stable"}},
        {
            "split": {
                "fractions": {"train": 0.5, "test": 0.5},
                "method": "stable",
                "group_by": "subject",
            }
        },
        {"split": {"groups": {"test": [1]}, "group_by": "subject"}},
        {"split": {"counts": {"train": 50, "test": 9}, "method": "ordered", "within": "file"}},
        {
            "window": {"size": 8, "stride": 2},
            "split": {"fractions": FRACTIONS, "method": "ordered", "within": "file"},
        },
        {"where": {"y": {"in": ["A", "B", "V"]}}},
    ],
)
def test_rules_that_place_each_file_alone_give_what_one_run_gives(tmp_path, keys):
    subject = {"subject": {"from": {"name": r"(\d)\.npz"}, "dtype": "int64"}}
    _, after, data = grow(tmp_path, PLAIN | subject, range(20), range(22, 27), **keys)
    whole = build(tmp_path, PLAIN | subject, input="in", output="whole", **keys)
    for name, values in table(whole).items():
        assert_same_bits(after[name], values)
    assert data.manifest.split_method == whole.manifest.split_method
    assert set(data.manifest.warnings) == set(whole.manifest.warnings)


def test_overlapping_windows_go_on_by_file(tmp_path):
    keys = {"window": {"size": 8, "stride": 4}, "split": {"fractions": {"train": 0.8, "test": 0.2}}}
    _, after, data = grow(tmp_path, PLAIN, range(9), [9], **keys)
    assert len(set(zip(after["_index"] // 19, after["_split"], strict=True))) == 10
    assert data.counts == {"train": 8 * 19, "test": 2 * 19}


def test_given_splits_are_carved_and_must_not_leak(tmp_path):
    split = {"names": ["train", "test"], "carve": {"from": "train", "val": 0.25}}
    keys = {"input": "{split}", "split": split | {"group_by": "subject"}}
    write(tmp_path / "train", range(4))
    write(tmp_path / "test", [4], subjects=9)
    build(tmp_path, PLAIN | SUBJECT, **keys)
    write(tmp_path / "train", range(5, 9), subjects=9)
    data = build(tmp_path, PLAIN | SUBJECT, options=APPEND, **keys)
    assert data.counts == {"train": 480, "test": 80, "val": 160}
    write(tmp_path / "test", [10], subjects=9)
    with pytest.raises(ArrayfeedError, match=r"group 1 .* both train and test"):
        build(tmp_path, PLAIN | SUBJECT, options=APPEND, **keys)


def test_events_skipped_files_and_a_growing_table(tmp_path):
    rule = {"table": str(tmp_path / "t.csv"), "key": "file", "value": "dose"}
    features = {"x": PLAIN["x"], "dose": {"from": rule}}
    keys = {"window": {"size": 4, "at": {"path": "onsets", "base": 0}}, "on_error": "skip"}

    def add(rows, inputs):
        (tmp_path / "t.csv").write_text("file,dose\n" + rows)
        paths = [str(tmp_path / "in" / name) for name in inputs]
        listed = {name: own | {"input": paths} for name, own in features.items()}
        return build(tmp_path, listed, options=APPEND, **keys)

    write(tmp_path / "in", [0], onsets=[3, 50])
    [signal] = write(tmp_path / "in", [1], onsets=[7, 79])
    (tmp_path / "in/2.npz").write_bytes(b"broken")
    add("0,0.5\n2,1\n", ["0.npz", "2.npz"])
    with pytest.raises(ArrayfeedError, match="what it says about an old file"):
        add("0,0.75\n2,1\n1,3\n", ["0.npz", "1.npz", "2.npz"])
    data = add("1,3\n0,0.5\n2,1\n", ["0.npz", "1.npz", "2.npz"])
    assert table(data)["dose"].tolist() == [0.5, 0.5, 3]
    assert_same_bits(table(data)["x"][2], signal[7:11])
    assert [data.origin(index).start for index in range(4)] == [3, 50, 7, None]
    skipped = list(map(json.loads, (tmp_path / "out/skipped.jsonl").read_text().splitlines()))
    assert [(entry["file"][-5:], entry["place"]) for entry in skipped] == [
        ("2.npz", None),
        ("1.npz", 1),
    ]
    assert [w[:28] for w in data.manifest.warnings] == ["Skipped 1 file and 1 sample "]


def test_events_that_first_overlap_in_an_append_go_by_recording(tmp_path):
    keys = {"window": {"size": 4, "at": {"path": "at", "base": 0}}, "split": {"fractions": HALVES}}
    write(tmp_path / "in", range(4), at=[10])
    build(tmp_path, PLAIN, input="in", **keys)
    write(tmp_path / "in", [4], at=[0, 1, 2, 3])
    data = build(tmp_path, PLAIN, input="in", options=APPEND, **keys)
    assert len(set(table(data)["_split"][4:])) == 1
    assert "; in an append, exact, by recording" in data.manifest.split_method


def test_an_append_repeats_the_choice_of_split(tmp_path):
    keys = {"input": "in", "split": {"fractions": HALVES}}
    write(tmp_path / "in", range(12))
    method = build(tmp_path, PLAIN, **keys).manifest.split_method
    write(tmp_path / "in", [12])  # By itself, one file with one label would be split at random.
    data = build(tmp_path, PLAIN, options=APPEND, **keys)
    assert all(len(set(own)) == 1 for own in table(data)["_split"].reshape(13, -1))
    assert data.manifest.split_method == method and "by file, stratified by y" in method


def test_an_append_keeps_to_stated_borders(tmp_path):
    keys = {"input": "in", "split": {"until": {"train": 60, "test": "end"}}}
    write(tmp_path / "in", [0])
    build(tmp_path, PLAIN, **keys)
    write(tmp_path / "in", [1], length=100)
    data = build(tmp_path, PLAIN, options=APPEND, **keys)
    assert data.counts == {"train": 120, "test": 60}
    assert data.manifest.splits["test"].covers == "places 60 to 99"


def test_a_wider_input_must_not_change_what_old_names_say(tmp_path):
    features = {"x": PLAIN["x"], "who": {"from": {"name": "^([^/]+)/"}}}
    for year in ("2023", "2024"):
        (tmp_path / year).mkdir()
        write(tmp_path / year / "ada", [int(year)])
    config = {"output": tmp_path / "out", "features": features}
    arrayfeed.run({**config, "input": tmp_path / "2023"}, quiet=True)
    with pytest.raises(
        ArrayfeedError, match=r"'who' would now be '2023' for .*, where it was 'ada'"
    ):
        arrayfeed.run({**config, "input": tmp_path / "20*"}, append=True, quiet=True)
    both = [tmp_path / "2023", tmp_path / "2024"]
    data = arrayfeed.run({**config, "input": both}, append=True, quiet=True)
    assert table(data)["who"].tolist() == ["ada"] * 160


def test_a_new_copy_of_an_old_training_sample_is_found(tmp_path):
    keys = {"input": "{split}", "split": {"names": ["train", "test"]}}
    write(tmp_path / "train", [0, 1, 2])
    write(tmp_path / "test", [3, 4, 5])
    assert build(tmp_path, PLAIN, **keys).manifest.warnings == ()
    write(tmp_path / "test", [1])
    warnings = build(tmp_path, PLAIN, options=APPEND, **keys).manifest.warnings
    assert any("80 samples identical" in warning for warning in warnings)


@pytest.mark.parametrize(
    ("keys", "reason"),
    [
        ({"split": {"fractions": FRACTIONS, "method": "ordered"}}, "consecutive stretches"),
        ({"split": {"counts": {"train": 50}}}, "`counts` fixes"),
        (
            {"split": {"fractions": FRACTIONS}, "window": {"size": 4, "stride": 1}},
            "consecutive stretches",
        ),
        ({"split": {"folds": "groups", "group_by": "file"}}, "a new fold"),
    ],
)
def test_a_rule_that_cannot_be_extended_is_refused(tmp_path, keys, reason):
    write(tmp_path / "in", [0, 3])
    build(tmp_path, PLAIN, input="in", **keys)
    write(tmp_path / "in", [2])
    for options, start in ((APPEND, "Cannot append"), ({}, "--append cannot add them")):
        with pytest.raises(ArrayfeedError, match=f"(?s){start}.*{reason}.*splits anew"):
            build(tmp_path, PLAIN, input="in", options=options, **keys)


@pytest.mark.parametrize(
    ("harm", "keys", "reason"),
    [
        (lambda folder: os.utime(folder / "0.npz", (1, 1)), {}, r"input changed: .*0\.npz"),
        (lambda folder: os.remove(folder / "0.npz"), {}, r"input removed: .*0\.npz"),
        (lambda folder: write(folder, [2], length=0), {}, "Nothing was appended"),
        (lambda folder: None, {"seed": 1}, r"the config changed \(`seed`\)"),
        (lambda folder: write(folder, [3], signal=np.zeros((2, 5))), {}, r"3\.npz.*float64 \[5\]"),
        (lambda folder: None, {"options": APPEND | {"overwrite": True}}, "no --overwrite"),
    ],
)
def test_any_other_change_is_refused_and_the_dataset_stays(tmp_path, harm, keys, reason):
    write(tmp_path / "in", [0, 1])
    build(tmp_path, PLAIN, input="in")
    manifest = (tmp_path / "out/manifest.json").read_bytes()
    write(tmp_path / "in", [2])
    harm(tmp_path / "in")
    with pytest.raises(ArrayfeedError, match=reason):
        build(tmp_path, PLAIN, input="in", **{"options": APPEND} | keys)
    assert (tmp_path / "out/manifest.json").read_bytes() == manifest
    assert verify(tmp_path / "out") == []


def test_old_files_are_not_read(tmp_path):
    [first] = write(tmp_path / "in", [0])
    build(tmp_path, PLAIN, input="in")
    status = (path := tmp_path / "in/0.npz").stat()
    path.write_bytes(bytes(status.st_size))
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    [second] = write(tmp_path / "in", [1])
    data = build(tmp_path, PLAIN, input="in", options=APPEND)
    assert_same_bits(table(data)["x"], np.r_[first, second])


def test_old_shards_get_a_digit_more_when_their_count_does(tmp_path, set_constant):
    set_constant(records, "LEAST_DIGITS", 1)
    x = np.random.default_rng(0).random((2, 60, 128))
    keys = {"input": "*.npy", "sample_axis": 0, "shard_mb": 0.01}
    np.save(tmp_path / "0.npy", x[0])
    old = shard_checksums(build(tmp_path, {"x": {}}, **keys))
    np.save(tmp_path / "1.npy", x[1])
    new = shard_checksums(data := build(tmp_path, {"x": {}}, options={"append": True}, **keys))
    assert len(old) < 10 <= len(new)
    assert list(new) == [f"train/train-{n:02d}.tfrecord" for n in range(len(new))]
    assert list(new.values())[: len(old)] == list(old.values())
    for folder in ("train", "record_index"):
        assert len(list((tmp_path / "out" / folder).iterdir())) == len(new)
    assert_same_bits(everything(data)["x"], x.reshape(120, 128))


def test_a_dataset_without_a_ledger_asks_for_a_rebuild(tmp_path):
    write(tmp_path / "in", range(3))
    build(tmp_path, PLAIN, input="in")
    as_format_1(tmp_path / "out")
    write(tmp_path / "in", [3])
    with pytest.raises(ArrayfeedError, match=r"(?s)no ledger\.json.*--overwrite"):
        build(tmp_path, PLAIN, input="in", options=APPEND)


@pytest.mark.parametrize("stage", ["survey", "scan"])
@pytest.mark.parametrize("fate", ["mended", "deleted", "left"])
def test_a_skipped_file_may_be_mended_or_deleted(tmp_path, stage, fate):
    values = np.random.default_rng(0).random((4, 5, 3))
    for number in (0, 1, 2):
        np.savez_compressed(tmp_path / f"{number}.npz", x=values[number])
    content = bytearray((bad := tmp_path / "1.npz").read_bytes())
    content[content.index(b"PK\x01\x02") + 16] ^= 1  # The checksum, which only the scan reads.
    bad.write_bytes(content[:40] if stage == "survey" else content)
    (labels := tmp_path / "labels.csv").write_text("id,y\n0,0\n1,1\n2,2\n3,3\n")
    features = {
        "x": {"path": "x", "sample_axis": 0},
        "y": {"from": {"table": labels, "key": "id", "value": "y"}},
    }
    keys = {"input": "*.npz", "on_error": "skip"}
    assert build(tmp_path, features, **keys).manifest.skipped_files == 1
    np.savez_compressed(tmp_path / "3.npz", x=values[3])
    if fate == "mended":
        np.savez(bad, x=values[1])
    elif fate == "deleted":
        bad.unlink(), labels.write_text("id,y\n0,0\n2,2\n3,3\n")
    data = build(tmp_path, features, options=APPEND, **keys)
    files, found = [0, 2, 1, 3] if fate == "mended" else [0, 2, 3], table(data)
    assert_same_bits(found["x"], values[files].reshape(-1, 3))
    assert found["y"].tolist() == np.repeat(files, 5).tolist()
    assert [data.origin(index).file for index in found["_index"][::5]] == [
        f"{tmp_path}/{number}.npz" for number in files
    ]
    assert data.manifest.skipped_files == len(data.manifest.warnings) == (fate == "left")
    assert verify(data.path) == []
    assert build(tmp_path, features, options=APPEND, **keys).manifest == data.manifest


@pytest.mark.parametrize("changed", ["file", "label"])
def test_a_file_that_gave_samples_to_one_split_may_not_change(tmp_path, changed):
    np.savez(tmp_path / "a.npz", train=np.arange(4.0), test=np.arange(4.0, 8))
    np.savez(tmp_path / "b.npz", train=np.arange(8.0, 12))
    (labels := tmp_path / "labels.csv").write_text("id,y\na,0\nb,1\nc,2\n")
    features = {
        "x": {"path": "{split}", "sample_axis": 0},
        "y": {"from": {"table": labels, "key": "id", "value": "y"}},
    }
    keys = {"input": "*.npz", "on_error": "skip", "split": {"names": ["train", "test"]}}
    assert build(tmp_path, features, **keys).counts == {"train": 8, "test": 4}
    name = "b.npz" if changed == "file" else "c.npz"
    np.savez(tmp_path / name, train=np.arange(16.0, 20), test=np.arange(12.0, 16))
    if changed == "label":
        labels.write_text("id,y\na,0\nb,7\nc,2\n")
    message = r"input changed: \S+b\.npz" if changed == "file" else "says about an old file"
    with pytest.raises(ArrayfeedError, match=message):
        build(tmp_path, features, options=APPEND, **keys)
