"""The attributes of a group or a dataset, and the names that they give to its axes."""

import functools
import posixpath
from collections.abc import Iterator, Mapping
from typing import Any

import h5py
import numpy as np
from h5py import h5a, h5i, h5r

from arrayfeed.sources.hdf5.file import Handle, Hdf5File
from arrayfeed.sources.names import decode_name, encode_name


class Attributes(Mapping[str, Any]):
    """Each is read when it is asked for."""

    def __init__(self, file: Hdf5File, owner: Handle) -> None:
        self._file, self._owner = file, owner

    @functools.cached_property
    def _names(self) -> list[str]:
        names: list[str] = []
        if h5a.get_num_attrs(self._owner):
            h5a.iterate(self._owner, lambda name: names.append(decode_name(name)))
        return names

    def __len__(self) -> int:
        return len(self._names)

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def __getitem__(self, name: str) -> Any:
        if name not in self:
            raise KeyError(name)
        owner = self._owner
        if h5a.open(owner, encode_name(name)).dtype.hasobject:
            owner = self._file.with_checked_heaps(owner)
        value = h5py.AttributeManager(h5py.HLObject(owner))[encode_name(name)]
        return None if isinstance(value, h5py.Empty) else value

    def axis_names(self, own: str) -> tuple[str, ...]:
        """From dimension scales, as NetCDF-4 writes them, or labels. `own` is the owner's name."""
        if "DIMENSION_LABELS" in self:
            return tuple(map(str, np.ravel(self["DIMENSION_LABELS"])))
        if "DIMENSION_LIST" in self:
            return tuple(
                self._name_of(one[0]) if len(one) else "" for one in self["DIMENSION_LIST"]
            )
        is_scale = "CLASS" in self and np.array_equal(self["CLASS"], b"DIMENSION_SCALE")
        return (own,) if is_scale and self._owner.rank == 1 else ()

    def _name_of(self, reference: Any) -> str:
        """The library searches the whole file for an object's name."""
        scale, known = h5r.dereference(reference, self._file.id), self._file.names_of_scales
        if scale not in known:
            known[scale] = posixpath.basename(decode_name(h5i.get_name(scale) or b""))
        return known[scale]
