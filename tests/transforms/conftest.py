"""Two fitted graphs with many features each, since a fit takes seconds whatever its size."""

from types import SimpleNamespace

import numpy as np
import pytest

from tests.transforms.fitting import fit

ROWS = 24


def _cases():
    """By name: the samples, and the steps."""
    random = np.random.default_rng(0)

    def normal(*shape):
        return random.normal(2, 3, (ROWS, *shape))

    def varying(*shape):
        return [random.normal(size=[n or row % 5 for n in shape]) for row in range(ROWS)]

    words = np.array(["dog", "", "cat", "émeu"], object)
    return {
        "channel": (normal(3, 2) + 1j * normal(3, 2), [{"complex": "real_imag"}, "standardize"]),
        "polar": ((normal(2) + 1j * normal(2)).astype(np.complex64), [{"complex": "mag_phase"}]),
        "still complex": (normal() + 1j * normal(), [{"scale": 2}]),
        "image": (random.integers(0, 256, (ROWS, 4, 4, 3), np.uint8), [{"divide": 255}]),
        "counts": (
            [np.arange(row % 4 + 1, dtype=np.int16) * row for row in range(ROWS)],
            [{"pad_or_crop": [3]}, "signed_log1p", {"standardize": {"per": "element"}}],
        ),
        "tiny": ((1e-25 * normal(5)).astype(np.float32), [{"standardize": {"per": "element"}}]),
        "offset": (1e9 + normal(), [{"offset": -1e9}, "standardize"]),
        "flat": (np.full((ROWS, 2), 0.1), ["minmax"]),
        "gaps": (np.where(normal(6) > 5, np.nan, normal(6)), [{"fill_missing": "mean"}]),
        "chain": (normal(4, 3), [{"minmax": {"per": {"axis": -1}}}, "log1p", "standardize"]),
        "level": (np.abs(normal(3)), [{"db": {"factor": 20}}]),
        "own": (normal(6), [{"standardize": {"per": "sample"}}]),
        "series": (varying(None, 3, None), [{"standardize": {"per": {"axis": 1}}}]),
        "waves": ([s * (1 + 2j) for s in varying(None)], [{"offset": 1}, {"pad_or_crop": [3]}]),
        "word": (words[np.arange(ROWS) % 4], ["vocabulary", "one_hot"]),
        "words": ([words[: row % 5] for row in range(ROWS)], [{"vocabulary": list(words)}]),
        "tokens": ([np.arange(row % 4, dtype=np.uint16) for row in range(ROWS)], ["one_hot"]),
        "mask": (normal(2) > 2, [{"pad_or_crop": [3]}]),
        "big": (np.uint64(2**64 - 1) - np.arange(ROWS, dtype=np.uint64) % 3, ["vocabulary"]),
        "log mel": (
            [random.integers(-99, 99, 40 + 7 * (row // 2), np.int16) for row in range(ROWS)],
            [
                {"stft": {"size": 16, "hop": 5}},
                {"complex": "power"},
                {"mel": {"bins": 3, "rate": 8000}},
                "log",
                {"standardize": {"per": {"axis": 1}}},
            ],
        ),
        "band": (
            varying(None, 2),
            [
                "minmax",
                {"filter": {"axis": 0, "rate": 9, "high": 2, "taps": 7}},
                {"resample": {"axis": 0, "up": 3, "down": 2}},
                {"transpose": [1, 0]},
            ],
        ),
        "k space": (
            normal(5, 6) + 1j,
            [{"ifft": {"shift": True, "norm": "ortho"}}, {"reshape": [-1]}],
        ),
        "spectrum": (
            normal(7, 2),
            ["standardize", {"rfft": {"axis": 0}}, {"complex": "real_imag"}],
        ),
        "frames": (
            [random.normal(size=12 + 2 * row) for row in range(ROWS)],
            [{"stft": {"size": 4, "window": "hamming"}}],
        ),
        "mask first": (
            random.integers(0, 3, (ROWS, 4)),
            ["one_hot", {"transpose": [1, 0]}, {"reshape": [-1, 2, 2]}],
        ),
        "bright": (normal(2, 2), [{"threshold": 2}, {"reshape": [4]}, "one_hot"]),
        "scores": (normal(4).astype(np.float16), ["argmax"]),
    }


@pytest.fixture(scope="session")
def fitted(tmp_path_factory):
    cases = _cases()
    steps = {name: chain for name, (_, chain) in cases.items()}
    data = {name: samples for name, (samples, _) in cases.items()}
    data |= {"target": 2 * data["chain"][:, :2], "clean": data["own"] + 1}
    data |= {"exact": data["offset"], "half": data["own"]}
    borrowed = {
        "target": [{"minmax": {"like": "chain"}}],
        "clean": [{"standardize": {"like": "own"}}],
    }
    folder = tmp_path_factory.mktemp("graph")
    graph = fit(folder, data, steps | borrowed, {"half": "float16", "scores": "uint8"})
    return SimpleNamespace(folder=folder, graph=graph, data=data, steps=steps)


FUNCTION = """
import tensorflow as tf
import tensorflow_transform as tft

def fn(inputs):
    outputs = {name: inputs[name] for name in ("x", "exact", "series")}
    outputs["ratio"] = tft.scale_to_z_score(inputs["x"][:, 0]) / tf.cast(inputs["n"], tf.float32)
    outputs["id"] = tft.compute_and_apply_vocabulary(inputs["word"], vocab_filename="words")
    outputs["bucket"] = tft.bucketize(inputs["x"][:, 1], 2)
    outputs["conjugate"] = tf.math.conj(inputs["z"])
    outputs["tail"] = inputs["series"][:, 1:] * 2
    return outputs
"""


@pytest.fixture(scope="session")
def custom(tmp_path_factory):
    random = np.random.default_rng(1)
    data = {
        "x": random.normal(size=(ROWS, 2)),
        "n": np.arange(1, ROWS + 1, dtype=np.int16),
        "exact": 1e9 + random.normal(size=ROWS),
        "word": np.array(["b", "a", "b", "c", "b", "c"] * (ROWS // 6), object),
        "z": random.normal(size=(ROWS, 2)) + 1j,
        "series": [random.normal(size=(row % 4, 2)).astype(np.float32) for row in range(ROWS)],
    }
    folder = tmp_path_factory.mktemp("custom")
    graph = fit(folder, data, {"x": ["minmax"]}, source=FUNCTION)
    return SimpleNamespace(folder=folder, graph=graph, data=data)
