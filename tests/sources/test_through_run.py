"""What the pipeline must make of the marks that sources put on their arrays."""

import h5py
import numpy as np
import pytest

from tests.sources.matfiles import cell, save
from tests.sources.reading import run_and_read

ROWS = [np.arange(length) for length in (3, 1, 2)]


@pytest.mark.parametrize("axis", [{}, {"sample_axis": 0}])
def test_axis_0_of_a_list_of_rows_is_the_list(tmp_path, axis):
    """`Selection.listed`: each row is a sample, and not each value of each row."""
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("x", (3,), h5py.vlen_dtype("i8"))[:] = np.array(ROWS, object)
    features = {"x": {"path": "x", **axis}}
    from_file = run_and_read(tmp_path / "1", {"input": tmp_path / "a.h5", "features": features})
    from_memory = run_and_read(tmp_path / "2", {"features": features}, arrays={"x": ROWS})
    for found in (from_file, from_memory):
        assert [row.tolist() for row in found["x"]] == [row.tolist() for row in ROWS]


def test_v7_and_v73_give_the_same_records_also_around_a_skipped_cell(tmp_path):
    items = [{"x": np.full((2, n + 1), n + 1j), "name": f"é{n}"} for n in range(12)]
    items[5] = "stray"
    features = {"x": {"path": "c{:}.x"}, "name": {"path": "c{:}.name"}}
    for version in ("v7", "v7.3"):
        file = save(tmp_path / f"{version}.mat", version, c=cell(items, (3, 4)))
        found = run_and_read(
            tmp_path / version, {"input": file, "features": features, "on_error": "skip"}
        )
        assert found["name"] == [f"é{n}" for n in range(12) if n != 5]
        assert [x.tolist() for x in found["x"]] == [i["x"].tolist() for i in items if i != "stray"]
    [old], [new] = (tmp_path.glob(f"{v}/out/train/*.tfrecord") for v in ("v7", "v7.3"))
    assert old.read_bytes() == new.read_bytes()
