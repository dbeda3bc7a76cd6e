"""`load`: values, structure, order and length."""

import tracemalloc

import keras
import numpy as np
import pytest
import tensorflow as tf

from arrayfeed.api.dataset import open_dataset
from arrayfeed.dataset.read.shards import SplitReader
from arrayfeed.errors import UsageError
from arrayfeed.schema import NUMERIC_DTYPES, FeatureType
from tests.dataset.datasets import EVERY_KIND, assert_same, run_python, write_dataset

SMALL_BUFFER = 0.05


def indexes(dataset):
    return [batch.tolist() for batch in dataset.as_numpy_iterator()]


def test_single_samples_come_in_stored_order_bit_for_bit(every_kind):
    dataset = every_kind.data.load("train")
    found = list(dataset.as_numpy_iterator())
    assert len(dataset) == len(found) == 23
    for sample, expected in zip(found, every_kind.samples, strict=False):
        assert sample.keys() == expected.keys()
        for name in expected:
            assert_same(sample[name], expected[name])
    for name, kind in EVERY_KIND.items():
        assert dataset.element_spec[name] == tf.TensorSpec(kind.shape, kind.dtype)


@pytest.mark.parametrize(("buffer_mb", "piece_bytes"), [(64, 2**22), (64, 5000), (0.001, 2**22)])
def test_padded_batches_have_zeros_and_true_shapes(every_kind, buffer_mb, piece_bytes, monkeypatch):
    monkeypatch.setattr("arrayfeed.dataset.read.shards.PIECE_BYTES", piece_bytes)
    dataset = every_kind.data.load("train", 5, shuffle=True, with_index=True, buffer_mb=buffer_mb)
    seen = []
    for batch in dataset.as_numpy_iterator():
        seen += batch["_index"].tolist()
        for name, kind in EVERY_KIND.items():
            samples = [every_kind.samples[index][name] for index in batch["_index"]]
            shapes = [list(sample.shape) for sample in samples]
            padding = [[(0, n) for n in np.max(shapes, axis=0) - shape] for shape in shapes]
            if kind.varies:
                assert batch[f"{name}/shape"].tolist() == shapes
                samples = list(map(np.pad, samples, padding))
            assert_same(batch[name], np.stack(samples))
    assert sorted(seen) == list(range(23))


def test_every_type_can_vary(tmp_path):
    features = {dtype: FeatureType(dtype, (None,)) for dtype in NUMERIC_DTYPES}
    samples = write_dataset(tmp_path, features, {"train": [6]})
    (batch,) = open_dataset(tmp_path).load("train", 8).as_numpy_iterator()
    for row, sample in enumerate(samples):
        for name, expected in sample.items():
            assert_same(batch[name][row, : batch[f"{name}/shape"][row, 0]], expected)


def test_ragged_batches_hold_each_sample_whole(every_kind):
    names = ["rows", "columns", "image"]
    dataset = every_kind.data.load("train", 23, features=names, varying="ragged")
    (batch,) = dataset
    assert list(batch) == names
    for name in names:
        assert dataset.element_spec[name].shape.as_list() == [None, *EVERY_KIND[name].shape]
        expected = [sample[name].tolist() for sample in every_kind.samples[:23]]
        np.testing.assert_equal(batch[name].to_list(), expected)


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({"x": "scalar"}, [None]),
        ({"x": "rows", "y": "int8"}, ([None, None, 2], [None, 2, 3])),
        ({"x": ["scalar"], "y": ("name",)}, ({"scalar": [None]}, {"name": [None]})),
        ({"x": ["rows", "rows/shape"]}, {"rows": [None, None, 2], "rows/shape": [None, 2]}),
        ({"features": "rows"}, {"rows": [None, None, 2], "rows/shape": [None, 2]}),
        (
            {"x": "name", "y": "name", "with_index": True},
            ({"name": [None], "_index": [None]}, [None]),
        ),
        ({"x": "rows", "y": "scalar", "drop_remainder": True}, ([3, None, 2], [3])),
    ],
)
def test_the_structure_of_an_element(every_kind, arguments, expected):
    dataset = every_kind.data.load("val", 3, **arguments)
    assert tf.nest.map_structure(lambda s: s.shape.as_list(), dataset.element_spec) == expected
    assert len(list(dataset)) == len(dataset)


@pytest.mark.parametrize(
    ("arguments", "sizes"),
    [
        ({"batch_size": 400}, [400, 400, 203]),
        ({"batch_size": np.uint8(255), "step": 2}, [255, 238]),
        ({"batch_size": 400, "drop_remainder": True, "shuffle": True}, [400, 400]),
        ({"batch_size": 2000, "drop_remainder": True}, []),
        ({"batch_size": 400, "workers": 2, "worker": 1}, [400, 101]),
        ({"batch_size": 400, "step": 3}, []),
        ({"batch_size": 400, "step": 2, "drop_remainder": True}, []),
        ({"step": 1000, "drop_remainder": True}, [1, 1, 1]),
    ],
)
def test_the_length_is_right(simple, arguments, sizes):
    dataset = simple.data.load("train", x="_index", buffer_mb=SMALL_BUFFER, **arguments)
    assert [np.size(batch) for batch in indexes(dataset)] == sizes
    assert len(dataset) == len(sizes)


def test_an_empty_split_is_an_empty_dataset(every_kind):
    dataset = every_kind.data.load("test", 4, shuffle=True, x="scalar")
    assert (len(dataset), list(dataset)) == (0, [])


def test_each_pass_is_the_next_epoch_of_the_seed(simple):
    def load(**arguments):
        return simple.data.load("train", 100, x="_index", shuffle=True, **arguments)

    dataset = load(seed=7)
    passes = [indexes(dataset) for _ in range(3)]
    assert passes == [indexes(load(seed=7, epoch=epoch)) for epoch in range(3)]
    assert passes[0] + passes[1] == indexes(load(seed=7).repeat(2))
    assert len({str(order) for order in [*passes, indexes(load(seed=8))]}) == 4
    for order in passes:
        assert sorted(np.concatenate(order)) == list(range(1003))


def test_the_pieces_that_are_read_change_neither_order_nor_values(simple, monkeypatch):
    def load():
        dataset = simple.data.load("train", shuffle=True, with_index=True, buffer_mb=SMALL_BUFFER)
        return list(dataset.as_numpy_iterator())

    order = [sample["_index"] for sample in load()]
    monkeypatch.setattr("arrayfeed.dataset.read.shards.PIECE_BYTES", 2000)
    for sample, index in zip(load(), order, strict=True):
        assert sample["_index"] == index
        assert_same(sample["x"], simple.samples[index]["x"])


def test_keras_fit_sees_the_same_epochs(simple):
    seen = []

    class Recorder(keras.Model):
        def call(self, inputs):
            return inputs

        def train_step(self, batch):
            tf.numpy_function(lambda values: seen.append(values.tolist()), [batch], [])
            return {}

    def load(**arguments):
        return simple.data.load("train", 300, x="_index", shuffle=True, **arguments)

    model = Recorder()
    model.compile(jit_compile=False)
    model.fit(load(), epochs=3, verbose=0)
    assert seen == [batch for epoch in range(3) for batch in indexes(load(epoch=epoch))]


def test_resuming_gives_the_rest_and_reads_nothing_before_it(simple, monkeypatch):
    arguments = {"x": "_index", "shuffle": True, "epoch": 4, "buffer_mb": SMALL_BUFFER}
    whole = indexes(simple.data.load("train", 64, **arguments))
    asked, find = [], SplitReader.find

    def recording_find(reader, positions, *rest):
        asked.extend(positions.tolist())
        return find(reader, positions, *rest)

    monkeypatch.setattr(SplitReader, "find", recording_find)
    rest = simple.data.load("train", 64, step=9, **arguments)
    assert indexes(rest) == whole[9:]
    assert set(asked) == set(np.concatenate(whole[9:]))
    assert indexes(rest) == whole[9:]


def test_workers_get_disjoint_equal_parts(simple):
    parts = [
        indexes(simple.data.load("train", x="_index", shuffle=True, worker=worker, workers=3))
        for worker in range(3)
    ]
    assert [len(part) for part in parts] == [334] * 3
    assert len(set(np.concatenate(parts))) == 1002


def test_memory_follows_the_buffer_when_sizes_are_far_from_their_mean(tmp_path):
    samples = [{"v": np.zeros(1 if i < 900 else 2**18, np.uint8)} for i in range(1000)]
    write_dataset(tmp_path, {"v": FeatureType("uint8", (None,))}, {"train": [1000]}, samples)
    for shuffle in (False, True):
        dataset = open_dataset(tmp_path).load("train", 8, shuffle=shuffle, buffer_mb=1, x="v")
        tracemalloc.start()
        count = sum(len(batch) for batch in dataset)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert count == 1000
        assert peak < 5 * 2**20  # Of 25 MiB.


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"split": "valid"}, "no split 'valid'. Choose from: train, val"),
        ({"x": "z"}, "`x` names 'z'.*Choose from: x, y"),
        ({"x": []}, "`x` is empty"),
        ({"x": 3}, "`x` names 3"),
        ({"y": "y"}, "`y` needs `x`"),
        ({"x": "x", "features": ["y"]}, "not both"),
        ({"batch_size": 0}, "at least 1"),
        ({"batch_size": 2.5}, "must be an integer"),
        ({"varying": "crop"}, "pad.*ragged"),
        ({"worker": 2, "workers": 2}, "counts from 0"),
        ({"split": "val", "workers": 11}, "10 samples cannot be divided"),
        ({"shuffle": True, "step": 1}, "Give `epoch` too"),
        ({"batch_size": 1000, "step": 3}, "has 2 steps"),
        ({"buffer_mb": 0}, "positive"),
    ],
)
def test_bad_arguments_are_explained(simple, arguments, message):
    with pytest.raises(UsageError, match=message):
        simple.data.load(**arguments)


@pytest.mark.slow
def test_replicas_share_each_batch_and_the_process_ends_in_mid_epoch(simple):
    code = """
        import sys
        import tensorflow as tf
        from arrayfeed.api.dataset import open_dataset

        (cpu,) = tf.config.list_physical_devices("CPU")
        halves = [tf.config.LogicalDeviceConfiguration()] * 2
        tf.config.set_logical_device_configuration(cpu, halves)
        strategy = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])
        data = open_dataset(sys.argv[1])

        def part(context):
            return data.load(
                "train", context.get_per_replica_batch_size(100), x="_index", shuffle=True,
                worker=context.input_pipeline_id, workers=context.num_input_pipelines,
            )

        whole = data.load("train", 100, x="_index", shuffle=True)
        for dataset in (
            strategy.experimental_distribute_dataset(whole),
            strategy.distribute_datasets_from_function(part),
        ):
            steps = [strategy.experimental_local_results(step) for step in dataset]
            assert [len(share) for share in steps[0]] == [50, 50]
            print(sorted(int(i) for step in steps for share in step for i in share))

        unfinished = iter(data.load("train", 2, buffer_mb=0.001).repeat().prefetch(10**6))
        next(unfinished)
    """
    assert run_python(code, simple.folder).splitlines() == [str(list(range(1003)))] * 2
