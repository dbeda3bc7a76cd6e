"""Each test fails on the upgrade of tf.Transform that breaks `tft_internals` or `unshared`."""

import pickle
import shutil
from functools import partial

import numpy as np
import pyarrow as pa
from apache_beam.runners.portability.fn_api_runner import FnApiRunner

from arrayfeed_transforms.fit import tft_internals
from arrayfeed_transforms.fit.analyze import FitGraph
from arrayfeed_transforms.fit.unshared import WithoutSharedFolder
from tests.transforms import fitting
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


VOCABULARIES = """
import tensorflow_transform as tft

def fn(inputs):
    own = {"text": "a", "tfrecord_gzip": "b"}
    return {
        name: tft.compute_and_apply_vocabulary(inputs["x"], vocab_filename=name, file_format=kind)
        for kind, name in own.items()
    } | {"z": tft.scale_to_z_score(tft.scale_to_0_1(inputs["x"]))}
"""


def test_every_file_that_its_steps_exchange_travels_with_an_element(tmp_path, monkeypatch):
    """Each stage of Beam's engine starts without the temporary files, as a new worker would."""
    run_stage = FnApiRunner._run_bundle

    def on_a_new_worker(*arguments, **options):
        for name in ("temp", "transform_tmp"):
            shutil.rmtree(tmp_path / name, ignore_errors=True)
        return run_stage(*arguments, **options)

    monkeypatch.setattr(FnApiRunner, "_run_bundle", on_a_new_worker)
    monkeypatch.setattr(fitting, "FitGraph", lambda *own: WithoutSharedFolder(FitGraph(*own)))
    x = np.repeat([5, 9, 7], [3, 4, 2])
    found = fit(tmp_path, {"x": x}, {}, source=VOCABULARIES, workers=1).apply({"x": x})
    assert found["a"].tolist() == found["b"].tolist() == np.repeat([1, 0, 2], [3, 4, 2]).tolist()
    np.testing.assert_allclose(found["z"], (x - x.mean()) / x.std(), atol=1e-6)
