"""An attribute of a group or a dataset, as an array."""

import h5py
import numpy as np

from arrayfeed.sources.base import Array
from arrayfeed.sources.faults import NAMES_SHOWN, ArrayOrigin
from arrayfeed.sources.hdf5.file import Handle, Hdf5File
from arrayfeed.sources.objects import LoadedArray, as_values
from arrayfeed.text import printable_name, some_of


def read_attribute(file: Hdf5File, owner: Handle, name: str, origin: ArrayOrigin) -> Array:
    own = origin.at(f"the attribute {name} of {origin.label or '/'}")
    with own:
        attributes = h5py.AttributeManager(h5py.HLObject(file.with_checked_heaps(owner)))
        if name not in attributes:
            listing = some_of([printable_name(str(known)) for known in attributes], NAMES_SHOWN)
            raise origin.error(
                f"has no attribute {name!r}. It has: {listing or 'none'}. Name one of these, or "
                "with `of` the group or dataset that has it."
            )
        value = attributes[name]
        if isinstance(value, h5py.Empty):
            raise own.error("has no value. Give it one, or leave the file out of `input`.")
        return LoadedArray(own, as_values(np.asarray(value), own))
