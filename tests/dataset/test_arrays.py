"""`open` and `arrays`, which need no TensorFlow."""

import json
import pickle
import shutil

import numpy as np
import pytest

from arrayfeed.api.dataset import open_dataset
from arrayfeed.dataset.read.folder import Folder
from arrayfeed.errors import UsageError
from arrayfeed.schema import FeatureType
from tests.dataset.datasets import EVERY_KIND, SIMPLE, assert_same, run_python, write_dataset


def test_open_describes_the_dataset(simple, monkeypatch):
    monkeypatch.setenv("HOME", str(simple.folder.parent))
    data = pickle.loads(pickle.dumps(open_dataset(f"~/{simple.folder.name}/")))
    assert data.path == str(simple.folder)
    assert (data.counts, data.features) == ({"train": 1003, "val": 10}, SIMPLE)
    assert data.statistics == {"splits": {}}
    assert "train 1,003, val 10" in repr(data)
    assert "x float32 [3, 2]" in repr(data)


def test_a_folder_that_is_no_dataset_is_explained(tmp_path):
    with pytest.raises(UsageError, match="does not exist"):
        open_dataset(tmp_path / "absent")
    with pytest.raises(UsageError, match="not a dataset: it has no manifest"):
        open_dataset(tmp_path)
    (tmp_path / ".arrayfeed").mkdir()
    with pytest.raises(UsageError, match=r"unfinished.*the same command finishes it"):
        open_dataset(tmp_path)
    (tmp_path / "manifest.json").write_text(json.dumps({"format_version": 4}))
    with pytest.raises(UsageError, match="format version 4"):
        open_dataset(tmp_path)
    with pytest.raises(UsageError, match="Give a local, gs:// or s3:// folder"):
        open_dataset("unheard-of://bucket/data")


def test_each_sample_is_there_bit_for_bit(every_kind):
    arrays = pickle.loads(pickle.dumps(every_kind.data.arrays("train", with_index=True)))
    assert len(arrays) == 23
    by_position = [arrays[np.uint8(position)] for position in range(23)]
    for samples in (by_position, list(arrays), arrays.__getitems__(range(23))):
        assert [sample.pop("_index") for sample in samples] == list(range(23))
        for sample, expected in zip(samples, every_kind.samples, strict=False):
            assert sample.keys() == EVERY_KIND.keys()
            assert isinstance(sample["name"], str)
            assert sample["float32"].flags.writeable
            assert sample["rows"].flags.writeable
            for name in expected:
                assert_same(sample[name], expected[name])


@pytest.mark.parametrize("key", [[22, 0, 0, -1, 9], slice(3, 20, 4), np.array([8, 9]), slice(0)])
def test_several_positions_give_a_batch(every_kind, key):
    batch = every_kind.data.arrays("train", features=["int16", "image", "words"])[key]
    positions = np.arange(23)[key]
    assert batch["int16"].shape == (len(positions), 2, 3)
    for name, samples in batch.items():
        for sample, position in zip(samples, positions, strict=True):
            assert_same(sample, every_kind.samples[position][name])


def test_single_samples_of_two_splits_are_those_of_a_pass(every_kind):
    arrays = every_kind.data.arrays(list(every_kind.data.counts), with_index=True)
    for position, expected in enumerate(arrays):
        sample = arrays[np.uint8(position)]
        assert list(sample) == list(expected)
        for name, values in sample.items():
            assert type(values) is type(expected[name])
            if isinstance(values, str):
                assert values == expected[name]
                continue
            assert_same(values, expected[name])
            assert values.flags.writeable
            assert values.flags.aligned


def test_wide_samples_come_back_too(tmp_path):
    samples = write_dataset(tmp_path, {"x": FeatureType("complex128", (40, 5))}, {"train": [3, 4]})
    found = open_dataset(tmp_path).arrays("train")[[6, 1, 2]]["x"]
    assert_same(found, np.stack([samples[position]["x"] for position in (6, 1, 2)]))


def test_bad_positions_are_refused(simple):
    arrays = simple.data.arrays("val")
    for position in (10, -11):
        with pytest.raises(IndexError, match="val has 10"):
            arrays[position]
    for key in ("x", 1.0, np.ones(10, bool)):
        with pytest.raises(UsageError, match="is an integer"):
            arrays[key]


def test_a_sample_costs_its_own_bytes_and_one_index_entry(simple, monkeypatch):
    arrays, sizes, fill = simple.data.arrays("train"), [], Folder.fill

    def recording_fill(folder, ranges):
        sizes.extend(len(buffer) for own in ranges.values() for _, buffer in own)
        fill(folder, ranges)

    monkeypatch.setattr(Folder, "fill", recording_fill)
    assert_same(arrays[1000]["x"], simple.samples[1000]["x"])
    assert sizes == [16, (simple.folder / "train/train-00001.tfrecord").stat().st_size]


def test_a_moved_folder_with_reordered_json_reads_alike(every_kind, tmp_path):
    folder = shutil.copytree(every_kind.folder, tmp_path / "a [copy] *")
    manifest = json.loads((folder / "manifest.json").read_text())
    (folder / "manifest.json").write_text(json.dumps(manifest, sort_keys=True))
    for name, value in open_dataset(folder).arrays("val")[1].items():
        assert_same(value, every_kind.samples[24][name])


def test_reading_is_light_and_survives_a_fork(simple):
    code = """
        import multiprocessing, sys
        from arrayfeed.api.dataset import open_dataset

        def heavy():
            return sorted({"apache_beam", "fsspec", "numpy", "tensorflow"} & set(sys.modules))

        def label(position):
            return int(arrays[position]["y"])

        data = open_dataset(sys.argv[1])
        print(heavy())
        arrays = data.arrays("train")
        first = label(0)
        with multiprocessing.get_context("fork").Pool(2) as pool:
            print(heavy(), [first, *pool.map(label, range(1, 200))], sep="\\n")
    """
    labels = [int(sample["y"]) for sample in simple.samples[:200]]
    assert run_python(code, simple.folder).splitlines() == ["[]", "['numpy']", str(labels)]
