"""Groups that stand for one array, or for something that only another library can read."""

import numpy as np

from arrayfeed.sources.base import Array
from arrayfeed.sources.faults import Damage
from arrayfeed.sources.groups.member import Member
from arrayfeed.sources.impostors import READER_ADVICE
from arrayfeed.sources.mapped import CategoryArray, NullableArray
from arrayfeed.sources.sparse import CompressedArray, compressed_axis

_SPARSE_PARTS = ("indptr", "indices", "data")
_PARTS = {
    "sparse": (*_SPARSE_PARTS, "shape", "format"),
    "categorical": ("codes", "categories"),
    "nullable": ("values", "mask"),
}
PANDAS = f"in pandas' own layout. {READER_ADVICE}, with pandas.read_hdf."


def layout_of(group: Member, names: list[str]) -> str | None:
    """`pandas`, a key of `_PARTS`, or None for a plain group. `names` are its members."""
    if all(part in names for part in _SPARSE_PARTS):
        is_sized = "shape" in names or any(key.endswith("shape") for key in group.attributes)
        return "sparse" if is_sized else None
    if "pandas_type" in group.attributes:
        return "pandas"
    if "mask" in names and _encoding(group).startswith("nullable-"):
        return "nullable"
    return "categorical" if "codes" in names and _encoding(group) == "categorical" else None


def parts_of(layout: str | None) -> tuple[str, ...]:
    return _PARTS.get(layout or "", ())


def whole_array(group: Member) -> Array:
    """The array that a group stands for."""
    names = group.names()
    with group.origin:
        match layout_of(group, names):
            case "sparse":
                return _sparse(group, names)
            case "categorical":
                categories = [str(name) for name in group.part("categories").read().flat]
                return CategoryArray(group.origin, group.part("codes"), categories, first=0)
            case "nullable":
                return NullableArray(group.origin, group.part("values"), group.part("mask"))
            case "pandas":
                raise group.origin.error(f"is {PANDAS}")
    raise group.origin.missing("dataset", None, (f"{group.origin.label}/{n}" for n in names))


def _encoding(group: Member) -> str:
    """As AnnData, its earlier h5sparse, and most others name it."""
    return group.text("encoding-type") or group.text("h5sparse_format") or group.text("format")


def _sparse(group: Member, names: list[str]) -> Array:
    attributes = group.attributes
    given = next((attributes[key] for key in attributes if key.endswith("shape")), None)
    size = np.ravel(group.part("shape").read() if given is None else given)
    if size.dtype.kind not in "iu" or len(size) != 2:
        raise Damage(f"a sparse matrix has the size {size[:8].tolist()}")
    dims, (starts, indices, values) = tuple(size.tolist()), map(group.part, _SPARSE_PARTS)
    form = str(group.part("format").read()) if "format" in names else _encoding(group)[:3]
    form = form or ("csc" if "barcodes" in names else "")  # 10x Genomics names none.
    axis = compressed_axis(form, dims, starts, group.origin)
    return CompressedArray(group.origin, dims, axis, (starts, indices, values), shared=True)
