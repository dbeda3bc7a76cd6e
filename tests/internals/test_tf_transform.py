"""Each test fails on the upgrade of tf.Transform that breaks one part of `tft_internals`."""

import pickle
from functools import partial

import numpy as np
import pyarrow as pa

from arrayfeed_transforms.fit import tft_internals
from tests.transforms.fitting import fit

PENDING = """
import tensorflow_transform as tft
from arrayfeed_transforms.fit.tft_internals import analyzers_are_pending

def fn(inputs):
    before = analyzers_are_pending()
    centered = inputs["x"] - tft.mean(inputs["x"])
    with open({log!r}, "a") as log:
        print(before, analyzers_are_pending(), file=log)
    return {{"x": centered}}
"""


def test_an_analyzer_is_pending_in_every_tracing_but_the_last(tmp_path):
    log = tmp_path / "tracings"
    fit(tmp_path, {"x": np.arange(4.0)}, {}, source=PENDING.format(log=str(log)), workers=1)
    tracings = log.read_text().splitlines()
    assert (tracings[0], tracings[-1]) == ("False True", "False False")


def test_beam_does_not_pickle_batches_to_measure_them(tmp_path, monkeypatch):
    """Fails if tf.Transform renames the transforms that the stage finds by their labels."""
    measured = []
    monkeypatch.setattr(
        tft_internals._UnmeasuredCoder,
        "estimate_size",
        lambda _, value: measured.append(type(value)) or 0,
    )
    fit(tmp_path, {"x": np.arange(3.0)}, {"x": ["minmax"]}, workers=1)
    assert measured == 2 * [dict, dict, tuple]


def test_a_stand_in_is_all_the_record_batch_that_tf_transform_needs(tmp_path):
    """Its batches are read once in the one pass, so nothing asks for them in an earlier stage."""
    x = np.arange(14.0)
    graph = fit(tmp_path, {"x": x}, {"x": ["standardize"]}, rows=7, workers=1)
    assert graph.fitted["x"][0]["mean"] == x.mean()
    assert sorted((tmp_path / "train.pickle.log").read_text().split()) == ["0", "1", "2"]


def large_batch(rows):
    return pa.record_batch({"x": np.zeros(rows)})


def test_a_stand_in_is_pickled_without_the_data_that_it_has_read():
    batch = tft_internals.LazyRecordBatch(partial(large_batch, 100_000))
    assert batch.num_rows == 100_000
    content = pickle.dumps(batch)
    assert len(content) < 1000
    assert len(pickle.loads(content).column(0)) == 100_000
