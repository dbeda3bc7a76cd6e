"""Each config in configs/, on its sample data, against plain NumPy and TensorFlow's own parser."""

import functools
import shutil
from pathlib import Path
from types import SimpleNamespace

import h5py
import numpy as np
import pytest
import tensorflow as tf
from natsort import natsorted

import arrayfeed
from arrayfeed.config.load import load_config
from examples import sample_data
from tests.support import ROOT, assert_same_bits, everything, shard_checksums

pytestmark = pytest.mark.slow


def read_w1(folder):
    with h5py.File(folder / "dataset.mat") as file:
        cells = [file[reference] for reference in file["data"][0]]
        return {
            "channel": np.array([cell["channel"][...].view(complex).T for cell in cells]),
            "snr": np.array([cell["snr"][0, 0] for cell in cells]),
        }


def read_w2(folder):
    return {name: np.load(folder / f"{name}.npy") for name in ("images", "labels")}


def read_w3(folder):
    return {"scan": np.array([np.load(path) for path in natsorted(folder.iterdir(), str)])}


def read_w4(folder):
    archives = [dict(np.load(path)) for path in natsorted(folder.iterdir(), str)]
    return {key: np.concatenate([archive[key] for archive in archives]) for key in archives[0]}


def read_w5(folder):
    pairs = [
        pair
        for path in natsorted(folder.iterdir(), str)
        for pair in tf.data.Dataset.load(str(path), compression="GZIP").as_numpy_iterator()
    ]
    return dict(zip("xy", map(np.array, zip(*pairs, strict=True)), strict=True))


def standardized(values, train):
    return (values - values[train].mean()) / values[train].std()


WORKLOADS = {
    "w1": (
        "matlab_cells",
        read_w1,
        {"channel": lambda x, train: standardized(np.stack([x.real, x.imag], -1), train)},
    ),
    "w2": ("big_arrays", read_w2, {"images": lambda x, train: x / 255}),
    "w3": (
        "npy_folder",
        read_w3,
        {
            "scan": lambda x, train: standardized(
                20 * np.log10(np.maximum(x, 1.0, dtype=float)), train
            )
        },
    ),
    "w4": ("npz_archives", read_w4, {}),
    "w5": ("saved_tf_data", read_w5, {}),
}


def run(name, source, output, workers=2, **keys):
    path = ROOT / "configs" / f"{WORKLOADS[name][0]}.yaml"
    config = load_config(path, inputs=[str(source)], output=str(output)).resolved()
    arguments = [f"--direct_num_workers={workers}"]
    return arrayfeed.run({**config, "shard_mb": 2, **keys}, quiet=True, beam_args=arguments)


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    @functools.cache
    def make(name):
        folder = tmp_path_factory.mktemp(name)
        source = sample_data.write(name, folder, 0.008)
        data = run(name, source, folder / "out")
        raw = WORKLOADS[name][1](source)
        return SimpleNamespace(name=name, source=source, data=data, raw=raw, found=everything(data))

    return make


@pytest.fixture(params=WORKLOADS)
def workload(request, built):
    return built(request.param)


def test_every_sample_is_there_once_with_the_right_values(workload):
    train = np.array(workload.found["_split"]) == "train"
    for name, raw in workload.raw.items():
        np.testing.assert_array_equal(workload.found["_index"], np.arange(len(raw)))
        if step := WORKLOADS[workload.name][2].get(name):
            found = np.array(workload.found[name])
            assert found.dtype == np.float32
            np.testing.assert_allclose(found, step(raw, train), rtol=2e-7, atol=1e-9)
        else:
            assert_same_bits(workload.found[name], raw)
    assert not workload.data.manifest.warnings


def test_tensorflows_own_parser_reads_the_same_records(workload):
    data = workload.data
    for split, entry in data.manifest.splits.items():
        records = tf.data.TFRecordDataset([f"{data.path}/{shard.path}" for shard in entry.shards])
        examples = [
            tf.train.Example.FromString(r).features.feature for r in records.as_numpy_iterator()
        ]
        assert len(examples) == data.counts[split]
        for example in examples:
            [index] = example["_index"].int64_list.value
            assert example["_split"].bytes_list.value == [split.encode()]
            for name in data.features:
                expected, feature = workload.found[name][index], example[name]
                if expected.dtype == "float32":
                    assert feature.float_list.value == expected.ravel().tolist()
                elif expected.dtype.kind in "iu":  # These workloads' integers are labels.
                    assert feature.int64_list.value == [expected.item()]
                else:
                    assert feature.bytes_list.value == [expected.tobytes()]


def test_transform_of_raw_samples_equals_the_records(workload):
    transformed = workload.data.transform({name: raw[:20] for name, raw in workload.raw.items()})
    for name in workload.raw:
        assert_same_bits(np.asarray(transformed[name]), workload.found[name][:20])


def test_datasets_know_their_length(workload):
    for split, count in workload.data.counts.items():
        assert len(workload.data.load(split)) == count
        batches = workload.data.load(split, batch_size=7, with_index=True)
        sizes = [len(batch["_index"]) for batch in batches]
        assert (len(batches), sum(sizes)) == (len(sizes), count)


def test_one_worker_writes_the_same_bytes_as_two(workload, tmp_path):
    alone = run(workload.name, workload.source, tmp_path / "out", workers=1)
    assert len(alone.manifest.splits["train"].shards) > 2
    assert shard_checksums(alone) == shard_checksums(workload.data)
    assert alone.statistics == workload.data.statistics


def spoil_w1(folder, index):
    with h5py.File(folder / "dataset.mat", "r+") as file:
        channel = file[file["data"][0, index]]["channel"]
        channel[...] = (channel[...].view(complex) * 1000).view(channel.dtype)


def spoil_w3(folder, index):
    np.save(folder / f"scan_{index}.npy", np.full((256, 256), 1e9, np.float32))


@pytest.mark.parametrize(("name", "spoil"), [("w1", spoil_w1), ("w3", spoil_w3)])
def test_only_training_samples_shape_the_constants(built, tmp_path, name, spoil):
    before = built(name)
    source = Path(shutil.copytree(before.source, tmp_path / name))
    spoil(source, before.found["_split"].index("val"))
    after = run(name, source, tmp_path / "val")
    assert after.statistics["fitted"] == before.data.statistics["fitted"]
    assert after.statistics["splits"]["val"] != before.data.statistics["splits"]["val"]
    spoil(source, before.found["_split"].index("train"))
    assert run(name, source, tmp_path / "train").statistics["fitted"] != after.statistics["fitted"]


def test_complex128_without_steps_is_kept_bit_for_bit(built, tmp_path):
    w1 = built("w1")
    data = run("w1", w1.source, tmp_path / "out", features={"channel": {"path": "data{:}.channel"}})
    assert_same_bits(everything(data)["channel"], w1.raw["channel"])


def test_arrays_in_memory_give_the_same_shards_as_their_files(built, tmp_path):
    w2 = built("w2")
    config = {**w2.data.manifest.config, "output": tmp_path / "out"}
    data = arrayfeed.run(config, arrays=w2.raw, quiet=True)
    assert shard_checksums(data) == shard_checksums(w2.data)
    assert data.origin(5).file == "arrays="


def test_input_that_is_sorted_by_class_comes_out_mixed(tmp_path):
    labels = np.repeat(np.arange(10, dtype=np.uint8), 20_000)
    config = {
        "output": tmp_path / "out",
        "features": {"labels": {"sample_axis": 0}},
        "split": {"fractions": {"train": 0.8, "test": 0.2}},
        "shard_mb": 1.6,
    }
    data = arrayfeed.run(config, arrays={"labels": labels}, quiet=True)
    shards = data.manifest.splits["train"].shards
    assert len(shards) == 10
    [stored] = data.load("train", batch_size=160_000, x="labels").as_numpy_iterator()
    starts = np.cumsum([0, *(shard.count for shard in shards[:-1])])
    shuffled = next(iter(data.load("train", batch_size=5000, shuffle=True, x="labels")))
    for first in [*(stored[start:][:5000] for start in starts), shuffled]:
        np.testing.assert_allclose(np.bincount(first) / 5000, 0.1, atol=0.02)


def test_shuffle_off_keeps_input_order(built, tmp_path):
    data = run("w4", built("w4").source, tmp_path / "out", shuffle=False)
    order = np.concatenate([b["_index"] for b in data.load(batch_size=99, with_index=True)])
    np.testing.assert_array_equal(order, np.arange(data.counts["train"]))
