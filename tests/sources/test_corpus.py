"""Real files from MATLAB, Octave and NumPy, if a corpus of them lies beside the repository."""

import hashlib
import json
import re
from pathlib import Path

import numpy as np
import pytest

from arrayfeed import ArrayfeedError
from tests.sources.reading import run_and_read

CORPUS = Path(__file__).resolve().parents[3] / "shared" / "corpus"


def cases(key, name="cases.json"):
    """pytest skips a test that has no cases."""
    found = json.loads((CORPUS / name).read_text()) if CORPUS.is_dir() else []
    return pytest.mark.parametrize("case", [pytest.param(c, id=c["id"]) for c in found if key in c])


def run(case, folder):
    return run_and_read(
        folder, {"input": str(CORPUS / case["input"]), "features": case["features"]}
    )


@cases("expect")
def test_every_value(case, tmp_path):
    for name, samples in run(case, tmp_path).items():
        expected = case["expect"][name]
        assert len(samples) == case["count"]
        if expected["dtype"] == "string":
            content = "".join(f"{text}\n" for text in samples).encode()
        else:
            assert samples[0].dtype == expected["dtype"]
            assert list(samples[0].shape) == expected["first_shape"]
            content = b"".join(np.asarray(sample).tobytes() for sample in samples)
        assert hashlib.sha256(content).hexdigest() == expected["sha256"]


@cases("expect", "more_cases.json")
def test_every_value_to_within_rounding(case, tmp_path):
    for name, samples in run(case, tmp_path).items():
        expected, values = case["expect"][name], np.ravel(samples)
        assert len(samples) == case["count"]
        assert list(np.shape(samples[0])) == expected["first_shape"]
        if "sha256" in expected:
            content = "".join(f"{text}\n" for text in values).encode()
            assert hashlib.sha256(content).hexdigest() == expected["sha256"]
            continue
        values, first = values.astype(np.float64), expected["first_values"]
        assert np.isnan(values).sum() == expected["nan_count"]
        assert values[~np.isnan(values)][: len(first)] == pytest.approx(first, rel=1e-6)
        total = np.nansum(abs(values) * (np.arange(len(values)) % 97 + 1))
        assert total == pytest.approx(expected["weighted_sum"], rel=1e-6)


@cases("refuse")
def test_the_refusal_names_the_cause(case, tmp_path):
    cause = re.escape(case["refuse"].replace("mixed-type cell", "mixed types among its cells"))
    with pytest.raises(ArrayfeedError, match=cause) as caught:
        run(case, tmp_path)
    assert caught.value.exit_status == 2
