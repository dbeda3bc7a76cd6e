"""Damage is named by `verify`, and stops `load` and `arrays`."""

import json
import shutil

import numpy as np
import pytest
import tensorflow as tf

from arrayfeed.api.dataset import open_dataset
from arrayfeed.dataset.read.verify import verify
from arrayfeed.errors import DamagedDatasetError
from arrayfeed.schema import FeatureType
from tests.dataset.datasets import SIMPLE, write_dataset

COUNTS = {"train": [20, 20, 20], "val": [5]}
SHARD, INDEX = "train/train-00001.tfrecord", "record_index/train-00001.index"


@pytest.fixture
def folder(tmp_path):
    write_dataset(tmp_path / "data", SIMPLE, COUNTS)
    return tmp_path / "data"


def rewrite(path, change):
    path.write_bytes(change(path.read_bytes()))


def flip(content, place):
    return content[:place] + bytes([content[place] ^ 0x10]) + content[place + 1 :]


def swap_with_neighbour(folder):
    for path in (SHARD, INDEX):
        shutil.copy(folder / path.replace("00001", "00002"), folder / path)


def swap_with_another_dataset(folder):
    write_dataset(folder.parent / "other", SIMPLE, COUNTS, seed=1)
    for path in (SHARD, INDEX):
        shutil.copy(folder.parent / "other" / path, folder / path)


DAMAGE = {
    "missing": (lambda f: (f / SHARD).unlink(), f"{SHARD} is missing"),
    "no index": (lambda f: (f / INDEX).unlink(), f"{INDEX} is missing"),
    "cut between records": (
        lambda f: rewrite(f / SHARD, lambda content: content[: len(content) // 2]),
        f"{SHARD} is cut short",
    ),
    "emptied index": (lambda f: (f / INDEX).write_bytes(b""), f"{INDEX} is cut short"),
    "one bit": (lambda f: rewrite(f / SHARD, lambda c: flip(c, 999)), f"{SHARD} is altered"),
    "neighbour": (swap_with_neighbour, f"{SHARD} is altered"),
    "another dataset": (swap_with_another_dataset, f"{SHARD} is altered"),
}


def test_a_sound_dataset_has_no_problems(every_kind):
    calls = []
    assert verify(every_kind.folder, lambda *call: calls.append(call)) == []
    files = [p for p in every_kind.folder.rglob("*.*") if p.name != "manifest.json"]
    total = sum(path.stat().st_size for path in files)
    assert calls == sorted(calls)
    assert calls[-1] == (total, total)


@pytest.mark.parametrize("kind", DAMAGE)
def test_damage_after_opening_is_found_by_every_reader(folder, kind):
    data = open_dataset(folder)
    arrays, dataset = data.arrays("train"), data.load("train", 8, shuffle=True)
    cause, problem = DAMAGE[kind]
    arrays[20]
    cause(folder)
    with pytest.raises(DamagedDatasetError, match="train-00001"):
        list(map(arrays.__getitem__, range(20, 40)))
    assert verify(folder)[0].startswith(problem)
    with pytest.raises(DamagedDatasetError, match="train-00001"):
        list(arrays)
    with pytest.raises(tf.errors.OpError, match="train-00001"):
        list(dataset)
    assert len(list(data.arrays("val"))) == 5


@pytest.mark.parametrize("kind", ["missing", "no index", "cut between records"])
def test_what_a_listing_shows_is_refused_before_any_sample(folder, kind):
    cause, problem = DAMAGE[kind]
    cause(folder)
    data = open_dataset(folder)
    for reader in (data.load, data.arrays):
        with pytest.raises(DamagedDatasetError, match=problem):
            reader("train")


@pytest.mark.parametrize("path", ["train/train-00000.tfrecord", "record_index/train-00000.index"])
@pytest.mark.parametrize("tail", [{}, {"v": FeatureType("int8", (None, None))}])
def test_no_byte_can_change_unnoticed(tmp_path, path, tail):
    write_dataset(tmp_path, SIMPLE | tail, {"train": [3]})
    arrays, content = open_dataset(tmp_path).arrays("train"), (tmp_path / path).read_bytes()
    arrays[0]  # From now on, single samples take the short way.
    for place in range(len(content)):
        (tmp_path / path).write_bytes(flip(content, place))
        with pytest.raises(DamagedDatasetError):
            arrays[:]
        with pytest.raises(DamagedDatasetError):
            list(map(arrays.__getitem__, range(3)))


def test_verify_names_every_problem(folder):
    (folder / SHARD).unlink()
    rewrite(folder / "val/val-00000.tfrecord", lambda content: content + b"\0")
    rewrite(folder / "statistics.json", lambda content: flip(content, 3))
    rewrite(folder / "features.json", lambda content: content[:-1])
    (folder / "train/train-00009.tfrecord").touch()
    (folder / "train/notes.txt").touch()
    assert [problem.split(":")[0].split(",")[0] for problem in verify(folder)] == [
        f"{SHARD} is missing",
        "val/val-00000.tfrecord is altered",
        "features.json is cut short",
        "statistics.json is altered",
        "train/train-00009.tfrecord is not in the manifest",
    ]
    with pytest.raises(DamagedDatasetError, match=r"statistics\.json is altered"):
        _ = open_dataset(folder).statistics


@pytest.mark.parametrize(
    "edit",
    [
        lambda m: m["splits"]["train"].update(count=59),
        lambda m: m["splits"]["train"]["shards"].pop(),
        lambda m: (
            m["splits"]["train"].update(count=59),
            m["splits"]["train"]["shards"][0].update(count=19),
        ),
        lambda m: m["features"]["x"].update(shape=[2, 2]),
        lambda m: m["features"]["x"].update(shape=[300, 2]),
        lambda m: m["encodings"].update(x="bytes"),
        lambda m: (
            m["features"].update(z={"dtype": "string", "shape": []}),
            m["encodings"].update(z="bytes_list"),
        ),
    ],
)
def test_a_manifest_that_does_not_describe_the_shards_is_found(folder, edit):
    manifest = json.loads((folder / "manifest.json").read_text())
    edit(manifest)
    (folder / "manifest.json").write_text(json.dumps(manifest))
    assert verify(folder)[0].startswith("manifest.json is altered")
    with pytest.raises(DamagedDatasetError, match=r"manifest\.json is altered"):
        open_dataset(folder).arrays("train")[0]


@pytest.mark.parametrize(
    ("edit", "words"),
    [
        (lambda m: m["features"]["x"].update(dtype="flaot32"), "'x' cannot be flaot32"),
        (lambda m: m["transformed"]["x"].update(dtype="object"), "'x' cannot be object"),
        (lambda m: m["encodings"].update(x="int64_list"), "cannot be held as int64_list"),
        (lambda m: m["features"]["x"].update(shape=[-3, 2]), "'x' cannot be float32"),
        (lambda m: m["splits"]["val"]["shards"][0].update(checksum="crc32c:zz"), "0.checksum"),
        (lambda m: m["splits"]["val"]["shards"][0].update(bytes=-1), "0.bytes"),
    ],
)
def test_a_misspelt_manifest_is_refused_on_opening(folder, edit, words):
    manifest = json.loads((folder / "manifest.json").read_text())
    edit(manifest)
    (folder / "manifest.json").write_text(json.dumps(manifest))
    with pytest.raises(DamagedDatasetError, match=rf"manifest\.json is damaged.*{words}"):
        open_dataset(folder)


@pytest.mark.parametrize("features", [SIMPLE, {"v": FeatureType("int8", (None,))}])
@pytest.mark.parametrize(("victim", "source"), [(0, 1), (2, 1), (2, 3), (4, 3), (1, 4)])
def test_an_index_entry_cannot_stand_in_for_another(tmp_path, features, victim, source):
    write_dataset(tmp_path, features, {"train": [5, 5]})
    entries = np.fromfile(tmp_path / "record_index/train-00000.index", "V16")
    entries[victim] = entries[source]
    used = open_dataset(tmp_path).arrays("train")
    used[0]
    entries.tofile(tmp_path / "record_index/train-00000.index")
    for arrays in (open_dataset(tmp_path).arrays("train"), used):
        with pytest.raises(DamagedDatasetError, match=rf"00000\.index is altered: entry {victim}"):
            arrays[victim]


@pytest.mark.parametrize("counts", [COUNTS, {"train": [7], "val": [5]}])
def test_a_reader_of_a_rebuilt_dataset_is_told_to_open_it_again(folder, counts):
    data = open_dataset(folder)
    arrays = data.arrays("train")
    arrays[29]
    shutil.rmtree(folder)
    write_dataset(folder, SIMPLE, counts, seed=1, extra={"statistics.json": b"{}"})
    for read in (lambda: arrays[30], lambda: data.arrays("train")[0], lambda: data.statistics):
        with pytest.raises(DamagedDatasetError, match=r"has been rebuilt.*Open it again"):
            read()
