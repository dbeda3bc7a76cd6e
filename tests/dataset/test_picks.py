"""Several splits as one, `where`, `order` and `balance`, and how a dataset displays."""

import pickle
from types import SimpleNamespace

import numpy as np
import pytest

from arrayfeed import ArrayfeedError
from tests.dataset.datasets import assert_same
from tests.support import build, indexes

Y = np.repeat([0, 1, 2], [900, 90, 10])
SNR = np.arange(1000) % 4 * 5.0
NAME = "<b>kind\x1b"


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    arrays = {"y": Y, "snr": SNR, NAME: np.array(["a", "b", "c"])[Y], "hot": np.eye(3)[Y]}
    arrays["noise"] = SNR + 0.5
    split = {"fractions": {"train": 0.6, "validation": 0.2, "test": 0.2}, "stratify_by": "y"}
    keys = {"arrays": arrays, "sample_axis": 0, "split": split, "shard_mb": 0.05}
    data = build(tmp_path_factory.mktemp("picks"), {name: {} for name in arrays}, **keys)
    return SimpleNamespace(data=data, indexes=indexes(data))


def drawn(data, *arguments, **options):
    loaded = data.load(*arguments, x="_index", **options)
    batches = list(loaded.as_numpy_iterator())
    assert len(batches) == len(loaded)
    return np.concatenate(batches)


def test_several_splits_are_read_as_one(every_kind):
    arrays = every_kind.data.arrays(["val", "test", "train"], with_index=True)
    assert arrays[:]["_index"].tolist() == [*range(23, 27), *range(23)]
    for sample in pickle.loads(pickle.dumps(arrays)):
        for name, expected in every_kind.samples[sample["_index"]].items():
            assert_same(sample[name], expected)
    assert sorted(drawn(every_kind.data, ["train", "val"], 5, shuffle=True)) == list(range(27))


def test_where_and_order_give_what_numpy_does(built):
    every = np.r_[built.indexes["validation"], built.indexes["test"]]
    kept = every[(SNR[every] >= 10) & (Y[every] > 0)]
    options = {"where": {"snr": {"min": np.int64(10)}, NAME: {"in": np.array(["b", "c"])}}}
    splits = ["validation", "test"]
    assert drawn(built.data, splits, 8, **options).tolist() == kept.tolist()
    assert drawn(built.data, splits, 8, order="input", **options).tolist() == sorted(kept)
    assert drawn(built.data, splits, 8, order="input", step=2).tolist() == sorted(every)[16:]
    found = built.data.arrays(splits, order="input", **options)[:]
    assert found["snr"].tolist() == SNR[np.sort(kept)].tolist()


@pytest.mark.parametrize("options", [{"where": {"snr": {"in": [5]}}}, {"balance": "y"}], ids=str)
def test_epochs_steps_and_workers_combine_with_them(built, options):
    options = options | {"shuffle": True, "buffer_mb": 0.01}
    epochs = [drawn(built.data, "train", 16, epoch=epoch, **options) for epoch in (0, 1)]
    assert len(epochs[0]) == len(epochs[1]) and epochs[0].tolist() != epochs[1].tolist()
    assert drawn(built.data, "train", 16, epoch=1, step=3, **options).tolist() == list(
        epochs[1][48:]
    )
    parts = [drawn(built.data, "train", 16, worker=n, workers=3, **options) for n in range(3)]
    assert {len(part) for part in parts} == {len(epochs[0]) // 3}
    common = np.concatenate([part[Y[part] == 0] for part in parts])
    assert len(set(common)) == len(common)
    assert "where" in options or all(np.ptp(np.bincount(Y[part])) <= 1 for part in parts)


@pytest.mark.parametrize("label", ["y", "hot", NAME])
def test_balance_draws_the_classes_equally_and_their_samples_evenly(built, label):
    epoch = drawn(built.data, "train", 50, shuffle=True, balance=label)
    assert np.bincount(Y[epoch]).tolist() == [200, 200, 200]
    assert np.bincount(Y[epoch[:90]]).min() > 15
    times, train = np.bincount(epoch, minlength=1000), built.indexes["train"]
    assert times[train].sum() == 600
    assert [np.ptp(times[train[Y[train] == y]]) for y in range(3)] == [1, 1, 1]


def test_balance_comes_to_every_sample_and_respects_where(built):
    loaded = built.data.load("train", 600, shuffle=True, balance="y", x="_index")
    assert set(np.concatenate(list(loaded.repeat(20)))) == set(built.indexes["train"])
    epoch = drawn(built.data, "train", 50, shuffle=True, balance="y", where={"y": {"max": 1}})
    assert np.bincount(Y[epoch]).tolist() == [297, 297]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"split": ["train", "val"]}, "'val', which is not a split"),
        ({"split": []}, "`split` is empty"),
        ({"order": "input", "shuffle": True}, "two orders"),
        ({"order": "random"}, "must be"),
        ({"balance": "y"}, "needs shuffle=True"),
        ({"balance": "noise", "shuffle": True}, r"needs a class.*\.5"),
        ({"where": {"snr": 10}}, r"`where.snr`.*Write it like"),
        ({"where": {"hot": {"min": 0}}}, "one real number or string"),
        ({"where": {NAME: {"min": 0}}}, "which is text"),
        ({"where": {"sn": {"min": 0}}}, "not a feature"),
        ({"where": {"snr": {"in": [7]}}}, "keeps none of the 600 samples. `where` lists 7"),
    ],
)
def test_what_cannot_be_picked_is_refused(built, options, message):
    with pytest.raises(ArrayfeedError, match=message):
        built.data.load(**options)


@pytest.mark.parametrize("store", ["transformed", "raw"])
def test_where_compares_values_before_their_steps(tmp_path, store):
    features = {"snr": {"sample_axis": 0, "steps": [{"divide": 5}]}}
    data = build(tmp_path, features, arrays={"snr": SNR}, store=store)
    assert set(SNR[drawn(data, "train", 64, where={"snr": {"min": 3}})]) == {5, 10, 15}


def test_a_notebook_shows_a_table_in_which_names_stay_text(built):
    page = built.data._repr_html_()
    assert page.startswith("<table>") and ">600<" in page and ">float64 [3]<" in page
    assert "&lt;b&gt;kind\\x1b" in page and "<b>" not in page
