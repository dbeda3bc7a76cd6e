"""TensorFlow takes subnormal floats for 0. A run goes on only where that changes no result."""

import numpy as np
import pytest

from arrayfeed.errors import UsageError
from tests.support import build, everything

TINY = np.linspace(1e-42, 1e-39, 24).reshape(8, 3)


def converted(folder, values, steps):
    return build(folder, {"x": {"sample_axis": 0, "steps": steps}}, arrays={"x": values})


@pytest.mark.parametrize(
    ("values", "steps"),
    [
        (TINY.astype("f4"), ["standardize"]),
        (-TINY.astype("f4"), ["minmax"]),
        (np.r_[TINY + 1, TINY].astype("f4"), [{"log": {"floor": 1e-45}}]),
        ((1j * TINY).astype("c8"), [{"scale": 1e30}]),
        (TINY * 1e-270, [{"scale": 1e300}]),
    ],
)
def test_a_changed_result_is_refused(tmp_path, values, steps):
    with pytest.raises(UsageError, match=r"Feature 'x', sample .* TensorFlow takes for 0"):
        converted(tmp_path, values, steps)


def test_the_tail_of_a_gaussian_and_the_remedy_pass(tmp_path):
    tails = np.exp(-(np.linspace(0, 11, 600) ** 2)).astype("f4").reshape(2, -1, order="F")
    assert ((tails > 0) & (tails < 1e-39)).any()
    for name, values in {"tails": tails, "wider": TINY}.items():
        found = everything(converted(tmp_path / name, values, ["standardize"]))["x"]
        exact = values.astype("f8")
        np.testing.assert_allclose(found, (exact - exact.mean()) / exact.std(), rtol=1e-6)
