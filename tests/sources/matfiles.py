"""MAT-files from independent writers, and by hand where no writer makes what MATLAB does."""

import struct
import warnings
import zlib
from contextlib import contextmanager

import h5py
import hdf5storage
import numpy as np
import pandas
import scipy.io

VERSIONS = ("v5", "v7", "v7.3")


def save(file, version, **variables):
    if version == "v7.3":
        file.unlink(missing_ok=True)
        hdf5storage.savemat(
            str(file), variables, store_python_metadata=False, compress_size_threshold=100
        )
    else:
        kind = "4" if version == "v4" else "5"
        scipy.io.savemat(file, variables, format=kind, do_compression=version == "v7")
    return file


def save_objects(file, version, **variables):
    """Through mat-io, which writes DataFrames as tables, and NumPy's times and strings."""
    file.unlink(missing_ok=True)
    with (
        warnings.catch_warnings(action="ignore"),
        pandas.option_context("future.infer_string", False),
    ):
        import matio  # It would change that option for every later test.

        matio.save_to_mat(str(file), variables, version=version)
    return file


def strings(texts):
    """NaN is a missing string."""
    return np.atleast_2d(np.array(texts, np.dtypes.StringDType(na_object=np.nan)))


def cell(items, shape=None):
    """A cell array that has `items` in column-major order."""
    flat = np.empty(len(items), object)
    for number, item in enumerate(items):
        flat[number] = item
    return flat.reshape(shape or (1, len(items)), order="F")


def struct_array(shape, **fields):
    records = np.empty(shape, [(name, object) for name in fields])
    for name, items in fields.items():
        records[name] = cell(items, shape)
    return records


@contextmanager
def v73(file, text=b"MATLAB 7.3 MAT-file"):
    with h5py.File(file, "w", userblock_size=512) as handle:
        yield handle
    with open(file, "r+b") as raw:
        raw.write(text.ljust(116) + bytes(8) + b"\x00\x02IM")


def tagged(node, matlab_class, **attributes):
    node.attrs["MATLAB_class"] = np.bytes_(matlab_class)
    node.attrs.update({f"MATLAB_{name}": value for name, value in attributes.items()})
    return node


def put(group, name, values, matlab_class, **attributes):
    return tagged(group.create_dataset(name, data=np.asarray(values).T), matlab_class, **attributes)


def put_cell(group, name, nodes):
    references = np.array([[node.ref for node in nodes]], h5py.ref_dtype)
    return tagged(group.create_dataset(name, data=references), "cell")


class V5:
    """Writes elements in either byte order."""

    def __init__(self, order="<"):
        self.order = order

    def element(self, kind, content):
        return (
            struct.pack(f"{self.order}II", kind, len(content)) + content + bytes(-len(content) % 8)
        )

    def values(self, values, dtype):
        kind = {"u1": 2, "i2": 3, "u2": 4, "i4": 5, "u4": 6, "f8": 9}[dtype]
        return self.element(kind, np.asarray(values, self.order + dtype).tobytes(order="F"))

    def matrix(self, name, flags, dims, *parts):
        size = self.values(dims, "i4") if dims else b""
        head = self.values([flags, 0], "u4") + size + self.element(1, name.encode())
        return self.element(14, head + b"".join(parts))

    def save(self, file, *matrices, compress=False):
        if compress:
            packed = map(zlib.compress, matrices)
            matrices = [struct.pack(f"{self.order}II", 15, len(one)) + one for one in packed]
        mark = struct.pack(f"{self.order}HH", 0x0100, 0x4D49)
        file.write_bytes(b"MATLAB 5.0 MAT-file".ljust(124) + mark + b"".join(matrices))
        return file
