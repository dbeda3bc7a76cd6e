"""`batches` without PyTorch. tests/light has it under a DataLoader."""

import pickle
import threading

import numpy as np
import pytest
import tensorflow as tf

from tests.dataset.datasets import assert_same, run_python


def as_numpy(tensor):
    values = np.asarray(tensor.numpy(), object if tensor.dtype == tf.string else None)
    return np.vectorize(bytes.decode, [object])(values) if tensor.dtype == tf.string else values


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"batch_size": 5, "with_index": True},
        {"batch_size": 4, "shuffle": True, "seed": 3, "buffer_mb": 0.001, "drop_remainder": True},
        {"batch_size": 3, "shuffle": True, "epoch": 2, "step": 1, "worker": 1, "workers": 2},
        {"batch_size": 9, "x": ["rows", "rows/shape"], "y": "name", "order": "input"},
        {"split": ["val", "train"], "x": "image", "y": "rows/shape", "shuffle": True},
    ],
    ids=str,
)
def test_they_are_those_of_load_in_each_pass(every_kind, options):
    batches, loaded = every_kind.data.batches(**options), every_kind.data.load(**options)
    for _ in range(2):
        found = list(batches)
        assert len(found) == len(batches) > 1
        for ours, theirs in zip(found, loaded, strict=True):
            tf.nest.map_structure(lambda a, b: assert_same(a, as_numpy(b)), ours, theirs)


def test_balance_draws_what_load_draws(simple):
    options = {"batch_size": 50, "shuffle": True, "balance": "y", "x": "_index", "epoch": 1}
    found, loaded = simple.data.batches(**options), simple.data.load(**options)
    assert_same(np.concatenate(list(found)), np.concatenate(list(loaded)))


def test_ragged_batches_are_lists_of_whole_samples(every_kind):
    [batch] = every_kind.data.batches("val", 9, x="rows", varying="ragged")
    for found, sample in zip(batch, every_kind.samples[23:], strict=True):
        assert_same(found, sample["rows"])


def test_a_target_does_not_change_with_its_input(simple):
    both = {"x": "x", "y": "x"}
    for x, y in (next(iter(simple.data.batches("val", 4, **both))), simple.data.arrays(**both)[0]):
        assert_same(x, y)
        assert not np.shares_memory(x, y)


def test_an_empty_split_has_no_batch(every_kind):
    assert not list(every_kind.data.batches("test", 4, shuffle=True))


def test_a_pass_that_is_abandoned_leaves_no_thread(simple):
    before = threading.active_count()
    batches = pickle.loads(pickle.dumps(simple.data.batches("train", 8, buffer_mb=0.001)))
    assert next(iter(batches))["x"].flags.writeable
    assert threading.active_count() == before


def test_a_program_may_end_in_the_middle_of_a_pass_and_imports_no_framework(simple):
    code = """
        import sys, arrayfeed
        batches = iter(arrayfeed.open(sys.argv[1]).batches("train", 8, buffer_mb=0.001))
        print(len(next(batches)["y"]), {"tensorflow", "apache_beam", "torch"} & set(sys.modules))
    """
    assert run_python(code, simple.folder) == "8 set()\n"
