"""Thousands of small cells, and tables of many fields, which each have a quicker way to be read."""

import sys
import threading

import h5py
import numpy as np
import pytest

from arrayfeed.errors import InputError
from arrayfeed.stages.work_folder import Checkpoint
from tests.sources.matfiles import cell, save, struct_array
from tests.sources.reading import assert_holds, assert_same, opened, run_and_read
from tests.sources.test_matlab import ODD_ONES
from tests.support import assert_same_bits, build, bytes_read


@pytest.mark.parametrize("version", ["v5", "v7"])
@pytest.mark.parametrize("path", ["c{:}", "s(:).x", "s(:).y"])
def test_headers_that_repeat_tell_every_kind_of_cell_apart(tmp_path, version, path):
    # The first 40 bytes of these are alike, and the last is too large for the shortcut.
    alike = [np.arange(24.0).reshape(1, 2, *rest) for rest in ((3, 4), (4, 3), (2, 6))]
    items = [*ODD_ONES, *alike, np.ones((70, 70))] * 4
    structs = struct_array((2, len(items) // 2), x=items, y=items[::-1])
    file = save(tmp_path / "a.mat", version, c=cell(items), s=structs)
    expected = items[::-1] if path.endswith("y") else items
    assert_holds(file, path, expected)
    with opened(file) as source:
        selection = source.select(path)
        order = np.random.default_rng(0).permutation(len(items))
        plain = {n: values for n in order if (values := selection.plain_values(n)) is not None}
    assert len(plain) > len(items) / 2
    for position, values in plain.items():
        assert_same(values, expected[position])


@pytest.mark.parametrize("shape", [None, [-1]])
def test_many_short_cells_keep_their_values_around_skipped_ones(tmp_path, shape):
    items = [np.arange(n, n + 3.0 + n % 4)[None] for n in range(300)]
    items[100], items[200] = "stray", np.ones((1, 3), complex)
    file = save(tmp_path / "a.mat", "v7", c=cell(items))
    features = {"x": {"path": "c{:}", "shape": shape}}
    found = run_and_read(tmp_path, {"input": file, "features": features, "on_error": "skip"})
    kept = [x.ravel() if shape else x for n, x in enumerate(items) if n not in (100, 200)]
    assert [x.tolist() for x in found["x"]] == [x.tolist() for x in kept]


def test_a_changed_bit_in_a_late_cell_is_found(tmp_path):
    items = list(np.random.default_rng(0).random((300, 1, 5)))
    file = save(tmp_path / "a.mat", "v7", c=cell(items))
    content = bytearray(file.read_bytes())
    content[-1] ^= 1  # The stream's checksum, so that every cell still inflates.
    file.write_bytes(content)
    with pytest.raises(InputError, match="damaged"):
        run_and_read(tmp_path, {"input": file, "features": {"x": {"path": "c{:}"}}})


def test_a_long_task_reports_its_share_before_it_ends(tmp_path):
    checkpoint, shares = Checkpoint(str(tmp_path), str(tmp_path)), threading.Semaphore(0)
    with checkpoint.advancing(3, lambda: shares.release() or 0.25):
        assert shares.acquire(timeout=60)
    assert checkpoint.done() == 0.25


def _save_hdf5(file, table):
    with h5py.File(file, "w") as handle:
        handle.create_dataset("t", data=table, chunks=(500,), compression="gzip")


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize(
    ("name", "write"),
    [("a.h5", _save_hdf5), ("a.npz", lambda file, table: np.savez_compressed(file, t=table))],
)
def test_a_table_is_inflated_once_for_all_its_fields(tmp_path, name, write):
    table = np.zeros(40_000, [(f"f{n}", ">f8" if n % 2 else "<f8") for n in range(40)])
    for number, field in enumerate(table.dtype.names):
        table[field] = np.random.default_rng(number).random(len(table))
    write(tmp_path / name, table)
    features = {field: {"path": f"t/{field}"} for field in table.dtype.names}
    config = {"input": name, "sample_axis": 0, "shuffle": False}
    build(tmp_path, {"f0": features["f0"]}, output="to import everything", **config)
    before = bytes_read()
    data = build(tmp_path, features, **config)
    assert bytes_read() - before < 8 * table.nbytes
    found = data.arrays(*data.counts)[:]
    for field in features:
        assert_same_bits(found[field], table[field].astype("f8"))
