"""The lines in docs/reference/dataset.md, under today's TensorFlow and under 1.14.

TensorFlow 1 is no dependency. To run its test, name an interpreter that has it in
ARRAYFEED_TF1_PYTHON.
"""

import os
import pickle
import re
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.dataset.datasets import assert_same, run_python

PAGE = Path(__file__).parents[2] / "docs/reference/dataset.md"
DUMP = """
import pickle, sys
import numpy as np

def everything():
    return read_split(sys.argv[1], "train")

if tf.executing_eagerly():
    samples = list(everything().as_numpy_iterator())
else:
    sample = tf.compat.v1.data.make_one_shot_iterator(everything()).get_next()
    with tf.compat.v1.Session() as session:
        samples = [session.run(sample) for _ in range(23)]

def plain(value):  # The two NumPys cannot read each other's pickles.
    array = np.array(value, object if isinstance(value, bytes) else None)
    content = array.ravel().tolist() if array.dtype == object else array.tobytes()
    return array.dtype.name, array.shape, content

with open(sys.argv[2], "wb") as file:
    pickle.dump([{name: plain(value) for name, value in s.items()} for s in samples], file)
"""


def interpreter(variable):
    return os.environ.get(variable) or pytest.skip(f"{variable} is not set")


@pytest.mark.slow
@pytest.mark.parametrize("version", ["current", "1.14"])
def test_the_documented_lines_read_every_kind_of_feature(every_kind, tmp_path, version):
    python = sys.executable if version == "current" else interpreter("ARRAYFEED_TF1_PYTHON")
    blocks = re.findall(r"```python\n(.*?)```", PAGE.read_text(), re.DOTALL)
    (lines,) = [block for block in blocks if "def read_split" in block]
    assert "arrayfeed" not in lines
    run_python(lines + DUMP, every_kind.folder, tmp_path / "found", python=python, env={})
    found = pickle.loads((tmp_path / "found").read_bytes())
    assert len(found) == 23
    for sample, expected in zip(found, every_kind.samples, strict=False):
        assert sample.keys() == expected.keys()
        for name, (dtype, shape, content) in sample.items():
            values = (
                np.array(content, object) if dtype == "object" else np.frombuffer(content, dtype)
            )
            assert_same(values.reshape(shape), expected[name])
