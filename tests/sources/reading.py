"""Short ways to read a source, and to compare what it gives with NumPy's answer."""

from pathlib import Path

import numpy as np
import pytest

import arrayfeed
from arrayfeed.errors import InputError
from arrayfeed.schema import TEXT
from arrayfeed.sources import open_source


def opened(file, allow_pickle=False):
    return open_source(str(file), root=str(Path(file).parent), allow_pickle=allow_pickle)


def read_all(file, path=None, **options):
    with opened(file, **options) as source:
        selection = source.select(path)
        return [selection[i].read() for i in range(len(selection))]


def read(file, path=None, **options):
    [values] = read_all(file, path, **options)
    return values


def refusal(file, path=None, **options):
    with pytest.raises(InputError) as caught:
        read_all(file, path, **options)
    assert str(file) in str(caught.value)
    return str(caught.value)


def assert_same(found, expected):
    """The same type, shape and bits, and in native byte order."""
    expected = np.asarray(expected)
    assert isinstance(found, np.ndarray)
    assert found.shape == expected.shape
    if expected.dtype.kind in "OU":
        assert found.dtype == object
        assert found.tolist() == expected.tolist()
    else:
        assert found.dtype == expected.dtype.newbyteorder("=")
        assert found.tobytes() == expected.astype(found.dtype).tobytes()


def assert_reads_as(array, expected):
    """Whole, along every axis in full and in part, and from its place in the file."""
    expected = np.asarray(expected)
    assert array.shape == expected.shape
    assert array.dtype == (TEXT if expected.dtype.kind in "OU" else expected.dtype.name)
    assert_same(array.read(), expected)
    for axis, length in enumerate(expected.shape):
        assert array.grain(axis) >= 1
        for start, stop in {(0, length), (length // 3, length - length // 4)}:
            if start < stop:
                found = np.concatenate(list(array.slabs(axis, start, stop)))
                assert_same(found, np.moveaxis(expected, axis, 0)[start:stop])
    if flat := array.flat():
        stored = np.fromfile(flat.path, flat.dtype, expected.size, offset=flat.offset)
        stored = stored.reshape(expected.shape, order=flat.order)
        assert_same(stored.astype(array.dtype), expected)


def assert_holds(file, path, expected, **options):
    """`expected` has an array for each that `path` selects."""
    with opened(file, **options) as source:
        selection = source.select(path)
        assert len(selection) == len(expected)
        for position, values in enumerate(expected):
            assert_reads_as(selection[position], values)


def run_and_read(folder, config, **options):
    """Each feature's samples in input order, through the whole pipeline."""
    config = {"output": str(folder / "out"), "shuffle": False, **config}
    samples = list(arrayfeed.run(config, quiet=True, **options).arrays("train"))
    return {name: [sample[name] for sample in samples] for name in config["features"]}
