"""The attributes of a group or a dataset, and the dimension scales that they name."""

import functools
from collections.abc import Iterator, Mapping
from typing import Any

import h5py
import numpy as np
from h5py import h5a, h5r

from arrayfeed.sources.hdf5.file import Handle, Hdf5File
from arrayfeed.sources.names import decode_name, encode_name

_ONLY_A_DIMENSION = "This is a netCDF dimension but not a netCDF variable"


class Attributes(Mapping[str, Any]):
    """Each is read when it is first asked for."""

    def __init__(self, file: Hdf5File, owner: Handle) -> None:
        self._file, self._owner = file, owner
        self._values: dict[str, Any] = {}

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
        if name not in self._values:
            self._values[name] = self._read(name)
        return self._values[name]

    def _read(self, name: str) -> Any:
        owner = self._owner
        if h5a.open(owner, encode_name(name)).dtype.hasobject:
            owner = self._file.with_checked_heaps(owner)
        value = h5py.AttributeManager(h5py.HLObject(owner))[encode_name(name)]
        return None if isinstance(value, h5py.Empty) else value

    @functools.cached_property
    def scales(self) -> list[Handle | None]:
        """For each axis, the dataset that is its dimension scale."""
        if "DIMENSION_LIST" not in self:
            return []
        listed = self["DIMENSION_LIST"]
        return [h5r.dereference(one[0], self._file.id) if len(one) else None for one in listed]

    @property
    def is_scale(self) -> bool:
        return "CLASS" in self and np.array_equal(self["CLASS"], b"DIMENSION_SCALE")

    @property
    def is_only_a_dimension(self) -> bool:
        """NetCDF-4 keeps a dimension without a variable as a dataset that is never written."""
        return self.is_scale and _ONLY_A_DIMENSION in str(self.get("NAME"))

    @property
    def mark_netcdf(self) -> bool:
        """Files from before 2016 have no mark of their own, only these on their dimensions."""
        owners = (self, *(Attributes(self._file, scale) for scale in self.scales if scale))
        return any(
            "_Netcdf4Dimid" in owner or "_Netcdf4Coordinates" in owner or owner.is_only_a_dimension
            for owner in owners
        )
