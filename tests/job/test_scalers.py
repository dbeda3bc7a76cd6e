"""`robust_scale`, `within: sample` and given constants in whole runs, called from Python."""

import pydoc

import numpy as np
import pytest

import arrayfeed
from arrayfeed.errors import UsageError
from tests.support import everything

RANDOM = np.random.default_rng(0)
ARRAYS = {
    "x": RANDOM.standard_cauchy((90, 3, 8)) + np.array([[0], [50], [1e6]]),
    "kind": np.array(["owl", "dog", "émeu"])[np.arange(90) % 3],
    "number": np.arange(90) % 4 + 1,
    "times": 1.7e9 + RANDOM.uniform(0, 3e7, (90, 1)) + RANDOM.random((90, 8)),
    "faint": 1e-42 * RANDOM.normal(size=90),
}
BY_CHANNEL = {"per": {"axis": np.int64(0)}}
MEAN, STD = np.array([1.0, 2, 3]), np.array([2.0, 4, 8])
STEPS = {
    "robust": ["standardize", {"robust_scale": BY_CHANNEL}],
    "alike": ["standardize", {"robust_scale": {"like": "robust"}}],
    "within": [{"standardize": {"within": "sample", **BY_CHANNEL}}, "minmax"],
    "given": [{"standardize": {"mean": MEAN, "std": STD, **BY_CHANNEL}}],
    "filled": [{"fill_missing": 0}, {"log": {"floor": 1}}, {"fill_missing": "mean"}],
}
CONFIG = {
    "sample_axis": np.int8(0),
    "features": {
        **{name: {"path": "x", "steps": steps} for name, steps in STEPS.items()},
        "half": {"path": "x", "steps": [{"clip": {"min": -9, "max": 9}}], "dtype": np.float16},
        "kind": {"steps": ["vocabulary", "one_hot"]},
        "listed": {"path": "kind", "steps": [{"vocabulary": np.array(["owl", "émeu", "dog"])}]},
        "number": {"steps": [{"offset": -1}, "one_hot"], "dtype": np.dtype("uint8")},
        "times": {"steps": [{"pad_or_crop": [6]}, {"standardize": {"within": "sample"}}]},
        "faint": {"steps": ["standardize"]},
        "turned": {"path": "number", "steps": [{"threshold": 2}, {"vocabulary": [1, 0]}]},
        "capped": {"path": "number", "steps": [{"clip": {"max": 3}}, "vocabulary"]},
        "shifted": {"path": "kind", "steps": ["vocabulary", {"offset": 1}]},
        "id": {"path": "number"},
    },
    "split": {"fractions": {"train": 0.8, "test": 0.2}, "folds": np.uint8(2)},
}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return arrayfeed.run(CONFIG, output=tmp_path_factory.mktemp("out"), arrays=ARRAYS, quiet=True)


@pytest.mark.parametrize("fold", [None, 0, 1])
def test_each_fold_is_scaled_by_its_own_training_samples(data, fold):
    data, x = data if fold is None else data.fold(fold), ARRAYS["x"]
    found, train = everything(data), data.arrays("train", x="_index")[:]
    first, median, third = np.percentile(x[train], [25, 50, 75], (0, 2), keepdims=True)
    for name in ("robust", "alike"):
        np.testing.assert_allclose(found[name], (x - median) / (third - first), 1e-3, 1e-3)
    within = (x - x.mean(2, keepdims=True)) / x.std(2, keepdims=True)
    expected = (within - within[train].min()) / np.ptp(within[train])
    np.testing.assert_allclose(found["within"], expected, atol=1e-6)
    np.testing.assert_allclose(found["given"], (x - MEAN[:, None]) / STD[:, None], rtol=2e-7)
    np.testing.assert_allclose(found["filled"], np.log(np.maximum(x, 1)), rtol=2e-7)
    assert found["half"][0].dtype == np.float16
    for undone in data.inverse({name: found[name] for name in ("robust", "given")}).values():
        np.testing.assert_allclose(undone, x, rtol=1e-6, atol=1e-4)


@pytest.mark.slow
def test_the_constants_do_not_depend_on_the_workers_or_the_tasks(tmp_path, small_tasks):
    def constants(workers):
        options = {"arrays": ARRAYS, "beam_args": [f"--direct_num_workers={workers}"]}
        data = arrayfeed.run(CONFIG, output=tmp_path / str(workers), quiet=True, **options)
        return [part.statistics["fitted"] for part in (data, data.fold(0), data.fold(1))]

    assert constants(1) == constants(3)


def test_classes_are_the_labels_in_the_order_of_their_ids(data):
    assert data.classes("kind") == ["dog", "owl", "émeu"]
    assert data.classes("listed") == ["owl", "émeu", "dog"]
    assert data.classes("number") == [1, 2, 3, 4]
    assert data.classes("id") == [0, 1, 2, 3, 4]
    assert (data.classes("turned"), data.classes("capped")) == ([1, 0], [1, 2, 3])
    with pytest.raises(UsageError, match="computes with its ids"):
        data.classes("shifted")
    with pytest.raises(UsageError, match="no class counts"):
        data.classes("given")


def test_other_lengths_pass_where_no_constant_lies_along_them(data):
    x = np.tile(ARRAYS["x"][:2], 3)
    found = data.transform({"given": x, "_index": [0, 1]})
    np.testing.assert_allclose(found["given"], (x - MEAN[:, None]) / STD[:, None], rtol=2e-7)
    np.testing.assert_allclose(data.inverse(found)["given"], x, rtol=1e-6, atol=1e-6)
    for call in (data.transform, data.inverse):
        with pytest.raises(UsageError, match=r"Its steps allow \[batch, 3, \?\]"):
            call({"given": x[:, :2]})


def test_a_shorter_sample_is_scaled_without_its_padding(data):
    [found] = data.transform({"times": [[99.0, 101]]})["times"]
    assert found[:2].tolist() == [-1, 1]


@pytest.mark.parametrize("name", ["times", "faint"])
def test_a_signal_that_float32_would_lose_is_not_computed_in_it(data, name):
    with pytest.raises(UsageError, match="survive float32"):
        data.layer(name, dtype="float32")


def test_masked_values_are_missing_and_a_padded_batch_is_refused(data):
    found = data.transform({"faint": np.ma.array([0, -9999.0], mask=[0, 1])})["faint"]
    assert np.isnan(found).tolist() == [False, True]
    with pytest.raises(UsageError, match='varying="ragged"'):
        data.transform({"times": ARRAYS["times"], "times/shape": [[8]] * 90})


def test_the_repr_of_arrays_tells_samples_apart_and_names_no_folder(data):
    views = [
        data.arrays(),
        data.arrays(order="input"),
        data.fold(0).arrays(),
        data.fold(1).arrays(),
    ]
    assert len(set(map(repr, views))) == 4
    assert "/" not in repr(views[0])


def test_a_warning_points_at_the_callers_line(data):
    for number, reader in enumerate((data.batches, data.load, data.arrays), 70):
        with pytest.warns(UserWarning, match="no sample has") as caught:
            reader(where={"id": {"in": {np.int64(1), number}}})
        assert caught[0].filename == __file__


def test_help_shows_the_dataset():
    text = pydoc.render_doc(arrayfeed, renderer=pydoc.plaintext)
    assert "class Dataset" in text and "batches(" in text
