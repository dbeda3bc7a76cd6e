import collections
import shutil

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

from arrayfeed.errors import InputError
from arrayfeed.schema import NUMERIC_DTYPES
from arrayfeed.sources import folder_of
from arrayfeed.sources.tfdata import source as tfdata
from tests.sources.damage import assert_survives_damage
from tests.sources.reading import assert_holds, opened, read_all, refusal

Pair = collections.namedtuple("Pair", ["z", "a"])
COMPRESSIONS = [None, "GZIP", "ZLIB", "SNAPPY"]
SHAPES = hnp.array_shapes(min_dims=0, max_dims=2, min_side=0, max_side=3).map(lambda s: (4, *s))
STRUCTURES = st.recursive(
    hnp.arrays(st.sampled_from(NUMERIC_DTYPES), SHAPES),
    lambda inner: (
        st.tuples(inner, inner)
        | st.builds(Pair, inner, inner)
        | st.dictionaries(st.sampled_from(["b", "a", "Z"]), inner, min_size=1)
    ),
    max_leaves=4,
)


def leaves(value, keys=()):
    if isinstance(value, np.ndarray):
        yield ".".join(keys) or None, value
        return
    value = value._asdict() if isinstance(value, Pair) else value
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        yield from leaves(item, (*keys, str(key)))


def save(dataset, folder, **options):
    dataset.save(str(folder), **options)
    return folder


def shard_of(folder):
    [shard] = folder.glob("*/*/*.snapshot")
    return shard


@settings(max_examples=25)
@given(STRUCTURES, st.sampled_from(COMPRESSIONS))
def test_any_structure_round_trips(tmp_path, value, compression):
    # Saving over an earlier save leaves its shards behind, which must not be read.
    save(tf.data.Dataset.from_tensor_slices(value), tmp_path, compression=compression)
    for path, values in leaves(value):
        assert_holds(tmp_path, path, list(values))


@pytest.mark.filterwarnings("ignore:Encoding a StructuredValue")
@pytest.mark.parametrize("compression", COMPRESSIONS)
def test_large_records_text_and_varying_shapes(tmp_path, compression):
    noise = np.random.default_rng(0).normal(size=100_000)
    dataset = tf.data.Dataset.range(3).map(
        lambda i: {"x": tf.constant(noise)[: i * 50_000], "s": ["é" * 100, ""], "no": None, "y": i}
    )
    save(dataset, tmp_path, compression=compression)
    assert_holds(tmp_path, "x", [noise[: i * 50_000] for i in range(3)])
    assert_holds(tmp_path, "s", [["é" * 100, ""]] * 3)
    assert read_all(tmp_path, "y") == [0, 1, 2]


def test_shards_follow_one_another_by_number(tmp_path):
    save(tf.data.Dataset.range(24), tmp_path, shard_func=lambda i: i % 12)
    assert read_all(tmp_path) == [i + half for i in range(12) for half in (0, 12)]
    shutil.rmtree(next(tmp_path.glob("*/00000003.shard")))
    assert "end after 22 of 24" in refusal(tmp_path)


def test_a_save_with_checkpoints_is_counted(tmp_path):
    arguments = {"directory": str(tmp_path / "checkpoints"), "max_to_keep": 1}
    arguments |= {"checkpoint_interval": 2, "step_counter": tf.Variable(0)}
    folder = save(tf.data.Dataset.range(5), tmp_path / "saved", checkpoint_args=arguments)
    assert read_all(folder) == [0, 1, 2, 3, 4]


def test_no_elements(tmp_path):
    assert read_all(save(tf.data.Dataset.range(0), tmp_path)) == []


def test_features_share_one_pass(tmp_path, monkeypatch):
    save(tf.data.Dataset.range(5).map(lambda i: (i, -i)), tmp_path, compression="GZIP")
    records, read_records = [], tfdata.read_records
    monkeypatch.setattr(
        tfdata, "read_records", lambda paths: (records.append(r) or r for r in read_records(paths))
    )
    with opened(tmp_path) as source:
        pairs = zip(source.select("1"), source.select("0"), strict=True)
        assert [(a.read(), b.read()) for a, b in pairs] == [(-i, i) for i in range(5)]
    assert len(records) == 10


def test_a_damaged_record_condemns_itself_alone(tmp_path):
    shard = shard_of(save(tf.data.Dataset.range(3), tmp_path))
    content = bytearray(shard.read_bytes())
    content[len(content) // 2] ^= 1
    shard.write_bytes(content)
    with opened(tmp_path) as source:
        selection = source.select("0")
        with pytest.raises(InputError, match=r"element 1 .* checksum"):
            selection[1].read()
        assert selection[2].read() == 2


def test_an_unfinished_save_is_refused(tmp_path):
    metadata = save(tf.data.Dataset.range(3), tmp_path) / "snapshot.metadata"
    assert folder_of(str(metadata))[0] == str(tmp_path)
    metadata.write_bytes(metadata.read_bytes().removesuffix(b"\xc0\x3e\x01"))
    assert "unfinished" in refusal(tmp_path)
    metadata.unlink()
    assert "unfinished" in refusal(tmp_path)


def test_a_ragged_component_does_not_stop_the_others(tmp_path):
    save(tf.data.Dataset.range(2).map(lambda i: (tf.ragged.range([i, 2]), i)), tmp_path)
    assert "ragged" in refusal(tmp_path, "0")
    assert "It has: 0, 1." in refusal(tmp_path, "2")
    assert read_all(tmp_path, "1") == [0, 1]


@pytest.mark.parametrize("compression", COMPRESSIONS)
def test_damage_gives_the_same_data_or_an_input_error(tmp_path, compression):
    dataset = tf.data.Dataset.range(3).map(lambda i: {"x": [i, i], "s": "text"})
    save(dataset, tmp_path, compression=compression)
    for part in (shard_of(tmp_path), tmp_path / "snapshot.metadata", tmp_path / "dataset_spec.pb"):
        assert_survives_damage(tmp_path, ["x", "s"], part, trials=40, checksummed=True)
