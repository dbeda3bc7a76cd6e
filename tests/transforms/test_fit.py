"""The Beam stage, and the graph that it exports."""

import numpy as np
import pytest
import tensorflow as tf
import tensorflow_transform as tft
from apache_beam.runners.portability.fn_api_runner import execution

from arrayfeed.errors import SampleError, UsageError
from arrayfeed_transforms.apply import Inverse
from arrayfeed_transforms.apply.finite import check_finite
from tests.transforms import reference
from tests.transforms.fitting import assert_same, fit


def test_every_chain_matches_numpy(fitted):
    result = fitted.graph.apply(fitted.data)
    assert list(result) == list(fitted.data)
    for name, steps in fitted.steps.items():
        if name != "big":
            reference.assert_close(result[name], reference.apply(fitted.data[name], steps), 1e-12)
        kind = fitted.graph.types[name]
        assert isinstance(result[name], list) == kind.varies
        assert result[name][-1].dtype == kind.dtype
        assert all(n in (None, m) for n, m in zip(kind.shape, result[name][-1].shape, strict=True))
    np.testing.assert_array_equal(result["big"], 2 - np.arange(24) % 3)
    assert_same(result["exact"], fitted.data["exact"])
    assert_same(result["half"], fitted.data["half"].astype(np.float16))


def test_stored_types(fitted):
    types = {name: str(kind) for name, kind in fitted.graph.types.items()}
    assert types["channel"] == "float32 [3, 2, 2]"
    assert types["waves"] == "complex64 [3]"
    assert types["tokens"] == "float32 [?, 3]"
    assert types["words"] == "int64 [?]"
    assert types["mask"] == "bool [3]"
    assert types["scores"] == "uint8 []"


def test_like_uses_the_other_features_constants(fitted):
    data, result = fitted.data, fitted.graph.apply(fitted.data)
    low, span = data["chain"].min((0, 1)), np.ptp(data["chain"], (0, 1))
    reference.assert_close(result["target"], (data["target"] - low) / span)
    mean, std = data["own"].mean(1, keepdims=True), data["own"].std(1, keepdims=True)
    reference.assert_close(result["clean"], (data["clean"] - mean) / std)


def test_constants_are_reported_in_float64(fitted):
    constants, tiny = fitted.graph.fitted, fitted.data["tiny"].astype(np.float64)
    np.testing.assert_allclose(constants["tiny"][0]["mean"], tiny.mean(0), rtol=1e-14)
    np.testing.assert_allclose(constants["tiny"][0]["std"], tiny.std(0), rtol=1e-14)
    assert [entry["step"] for entry in constants["chain"]] == ["minmax", "standardize"]
    assert constants["word"][0] == {"step": "vocabulary", "values": ["", "cat", "dog", "émeu"]}
    assert "image" not in constants


def test_warnings_name_the_constant_feature(fitted):
    [constant] = fitted.graph.warnings
    assert "'flat'" in constant and "no spread" in constant


def test_no_array_crosses_a_stage_and_workers_change_no_bit(tmp_path, monkeypatch):
    crossed = []
    for buffer in (execution.ListBuffer, execution.GroupingBuffer, execution.WindowGroupingBuffer):

        def append(self, item, original=buffer.append):
            crossed.append(len(item))
            original(self, item)

        monkeypatch.setattr(buffer, "append", append)
    data = {"x": np.random.default_rng(0).normal(size=(40, 20_000))}
    steps = {"x": ["standardize", "signed_log1p", "standardize"]}
    one, three = (fit(tmp_path / str(n), data, steps, rows=8, workers=n) for n in (1, 3))
    assert 0 < sum(crossed) < data["x"][0].nbytes
    reads = (tmp_path / "3" / "train.pickle.log").read_text().split()
    assert sorted(reads) == sorted(2 * list("012345"))
    for ours, theirs in zip(one.fitted["x"], three.fitted["x"], strict=True):
        assert (ours["mean"], ours["std"]) == (theirs["mean"], theirs["std"])


def test_a_graph_is_written_with_nothing_to_fit(tmp_path):
    graph = fit(tmp_path, {"x": np.arange(4, dtype=np.uint8)}, {"x": [{"divide": 4}]})
    assert graph.transform({"x": [1, 2]})["x"].tolist() == [0.25, 0.5]
    assert not (tmp_path / "train.pickle.log").exists()


def test_unusable_constants_are_refused(tmp_path):
    with pytest.raises(UsageError, match=r"'id', step 1: `one_hot` would make .* 1,000,000,001"):
        fit(tmp_path, {"id": np.array([0, 10**9])}, {"id": ["one_hot"]})


def test_tf_transform_runs_each_feature_on_stand_ins_for_the_others(fitted):
    data, stored = fitted.data, fitted.graph.apply(fitted.data)
    result = tft.TFTransformOutput(str(fitted.folder)).transform_raw_features(
        {
            "offset": tf.constant([value.tobytes() for value in data["offset"]]),
            "polar": tf.constant(np.stack([data["polar"].real, data["polar"].imag], -1)),
            "word": tf.constant(data["word"]),
            "words": tf.ragged.constant([row.tolist() for row in data["words"]], tf.string),
        }
    )
    assert set(result) == {"offset", "polar", "word", "words"}
    for name in ("offset", "polar", "word"):
        np.testing.assert_array_equal(result[name], stored[name])
    assert result["words"].to_list() == [sample.tolist() for sample in stored["words"]]


def test_a_function_combines_adds_and_drops_features(custom):
    data, result = custom.data, custom.graph.apply(custom.data)
    assert set(result) == {"x", "exact", "series", "ratio", "id", "bucket", "conjugate", "tail"}
    x = (data["x"] - data["x"].min()) / np.ptp(data["x"])
    reference.assert_close(result["x"], x)
    ratio = (x[:, 0] - x[:, 0].mean()) / x[:, 0].std() / data["n"]
    np.testing.assert_allclose(result["ratio"], ratio, atol=1e-5)
    assert result["id"].tolist() == ["bca".index(word) for word in data["word"]]
    assert abs(result["bucket"].sum() - 12) <= 1
    assert_same(result["conjugate"], data["z"].conj().astype(np.complex64))
    assert_same(result["tail"], [sample[1:] * 2 for sample in data["series"]])
    assert_same(result["exact"], data["exact"])
    vocabulary = tft.TFTransformOutput(str(custom.folder)).vocabulary_by_name("words")
    assert vocabulary == [b"b", b"c", b"a"]


LOOKS_UP = """
import tensorflow as tf
import tensorflow_transform as tft

def fn(inputs):
    ranks = {}
    for name, tensor in inputs.items():
        highest = tf.reduce_max(tf.reshape(tensor, [tf.shape(tensor)[0], -1]), axis=1)
        text = tf.strings.as_string(tf.cast(highest, tf.int64))
        ranks[f"{name}_rank"] = tft.compute_and_apply_vocabulary(text, vocab_filename=name)
    return inputs | ranks
"""


@pytest.mark.slow
def test_a_function_may_look_up_what_any_fitted_step_gives(tmp_path):
    steps = {
        "whole": ["standardize"],
        "element": [{"standardize": {"per": "element"}}, {"minmax": {"per": {"axis": 0}}}],
        "filled": [{"fill_missing": "mean"}],
        "words": ["vocabulary", "one_hot"],
        "ids": ["one_hot"],
    }
    x = np.random.default_rng(0).normal(0, 3, (14, 2, 3))
    data = {"whole": x, "element": x, "filled": x, "words": np.arange(14) % 3 * 7}
    data["ids"] = np.arange(14) % 4
    result = fit(tmp_path, data, steps, source=LOOKS_UP).apply(data)
    for name, samples in data.items():
        expected = reference.apply(samples, steps[name])
        reference.assert_close(result[name], expected, 1e-12)
        highest = result[name].reshape(14, -1).max(axis=1).astype(int)
        ranks = result[f"{name}_rank"]
        np.testing.assert_array_equal(ranks[:, None] == ranks, highest[:, None] == highest)


def test_a_functions_outputs_follow_from_their_own_inputs(custom):
    graph = custom.graph
    assert graph.transform({"word": ["c"]})["id"].tolist() == [1]
    with pytest.raises(UsageError, match="'n' also needs 'x'"):
        graph.transform({"n": [1]})
    with pytest.raises(UsageError, match="preprocessing_fn, which has no inverse"):
        Inverse(graph)({"ratio": [1.0]})
    raw = {"x": custom.data["x"][:2], "n": np.array([1, 0], np.int16)}
    with pytest.raises(SampleError, match="'ratio', sample 1"):
        check_finite(graph, raw, graph.apply(raw))


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("return {'y': inputs['z']}", r"line 3 with KeyError: 'z'. Its inputs are x"),
        ("return inputs['x']", "must return a dict"),
        ("return {'_index': inputs['x']}", "named '_index'"),
        ("return {'y': tf.reduce_sum(inputs['x'])}", "first axis must be the batch"),
        ("return {'y': tf.transpose(inputs['x'])}", "only the batch may be unknown"),
        ("return {'y': tf.sparse.from_dense(inputs['x'])}", "SparseTensor"),
        ("return {'y': tf.numpy_function(abs, [inputs['x']], tf.float64)}", "cannot be saved"),
    ],
)
def test_a_faulty_function_is_explained_before_the_pipeline_runs(tmp_path, body, message):
    source = f"import tensorflow as tf\ndef fn(inputs):\n    {body}"
    with pytest.raises(UsageError, match=message):
        fit(tmp_path, {"x": np.ones((3, 2))}, {}, source=source)
