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
CASES = json.loads((CORPUS / "cases.json").read_text()) if CORPUS.is_dir() else []


def cases(key):
    """pytest skips a test that has no cases."""
    return pytest.mark.parametrize("case", [pytest.param(c, id=c["id"]) for c in CASES if key in c])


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


@cases("refuse")
def test_the_refusal_names_the_cause(case, tmp_path):
    cause = re.escape(case["refuse"].replace("mixed-type cell", "mixed types among its cells"))
    with pytest.raises(ArrayfeedError, match=cause) as caught:
        run(case, tmp_path)
    assert caught.value.exit_status == 2
