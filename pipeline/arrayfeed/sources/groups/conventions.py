"""What the conventions of NetCDF, NWB, AnnData and 10x Genomics say about an array."""

from functools import cache, partial

from arrayfeed.sources.base import (
    Array,
    Axis,
    Description,
    Packing,
    Selection,
    SimpleSelection,
    single,
)
from arrayfeed.sources.decoding import is_number
from arrayfeed.sources.groups.layouts import whole_array
from arrayfeed.sources.groups.member import Member
from arrayfeed.sources.packing import CategoryCodes, CfPacking, NwbConversion, undeclared

_UNITS = ("units", "unit", "Units", "UNITS", "Unit")


def select(member: Member) -> Selection:
    """A member's values as they are stored, with all that is needed to decode and compare them."""
    with member.origin:
        stored = single(whole_array(member)) if member.is_group else member.stored()
    describe = cache(partial(_describe, member))

    def described(position: int) -> Array:
        array = stored[position]
        with member.origin:
            array.packings, array.descriptions = _packings(member, array.dtype), (describe,)
        return array

    return SimpleSelection(len(stored), described, stored.many, stored.listed)


def _packings(member: Member, dtype: str) -> tuple[Packing, ...]:
    if not is_number(dtype) or member.is_group:
        return ()
    origin, attributes = member.origin, member.attributes
    if "categories" in attributes and _is_anndata_07(member):
        names = member.referent("categories")
        return (CategoryCodes(origin, partial(_array, names)),) if names else ()
    if "conversion" in attributes and _is_nwb(member):
        beside = member.parent.find("channel_conversion") if member.parent else None
        return (NwbConversion.of(origin, attributes, beside and _array(beside)),)
    packing = CfPacking.of(origin, dtype, attributes, is_netcdf=member.has_default_fill())
    if not (packing.attributes or packing.has_default_fill):
        return ()
    return (packing if not packing.coding or member.follows_cf() else undeclared(packing),)


def _is_anndata_07(column: Member) -> bool:
    return bool(column.parent and column.parent.find("__categories"))


def _is_nwb(member: Member) -> bool:
    top = member.top
    is_typed = any("neurodata_type" in holder.attributes for holder in (top, member.parent or top))
    return is_typed or "nwb_version" in top.attributes or bool(top.find("nwb_version"))


def _array(member: Member) -> Array:
    return select(member)[0]


def _describe(member: Member) -> Description:
    with member.origin:
        scaled = _bounded_by(member) or member
        return Description(
            units=next(filter(None, map(scaled.text, _UNITS)), "").strip(),
            calendar=scaled.text("calendar").strip(),
            axes=axes_of(member),
            role=f"{member.text('standard_name')} {member.text('axis')}".strip(),
            classes=_classes(member),
        )


def _bounded_by(member: Member) -> Member | None:
    """The coordinate whose cells' bounds these are. They have its units, and need not say so."""
    if member.is_group or member.text("units") or len(member.axis_names()) != 2:
        return None
    coordinate = member.coordinate(0)
    return coordinate if coordinate and coordinate.text("bounds") == member.name else None


def _classes(member: Member) -> tuple[str, ...]:
    if member.name == "codes" and member.parent and (names := member.parent.find("categories")):
        return tuple(map(str, _array(names).read().flat))
    return tuple(member.text("flag_meanings").split())


def axes_of(member: Member) -> tuple[Axis, ...]:
    if names := () if member.is_group else member.axis_names():
        return tuple(Axis(name, partial(_labels, member, n)) for n, name in enumerate(names))
    return _anndata_axes(member) or _tenx_axes(member)


def _labels(member: Member, axis: int) -> Array | None:
    """The axis's coordinate, or else a vector along it that `coordinates` lists."""
    with member.origin:
        if found := member.coordinate(axis):
            return _array(found)
        name, group = member.axis_names()[axis], member.parent
        listed = filter(None, map(group.find, member.text("coordinates").split())) if group else ()
        vectors = [_array(other) for other in listed if other.axis_names() == (name,)]
    return max(vectors, key=lambda vector: not is_number(vector.dtype), default=None)


def _anndata_axes(member: Member) -> tuple[Axis, ...]:
    """For `X`, a layer, `raw/X`, an embedding or a column, also within MuData."""
    group = member.parent
    if group and member.name in ("X", "raw.X"):
        owner, tables = group, ["obs", member.name.replace("X", "var")]
    elif group and group.parent and group.name == "layers":
        owner, tables = group.parent, ["obs", "var"]
    elif group and group.parent and group.name in ("obs", "obsm"):
        owner, tables = group.parent, ["obs"]
    else:
        return ()
    cells = owner.parent if owner.name == "raw" and owner.parent else owner
    found = [(cells if name == "obs" else owner).find(name) for name in tables]
    if not (owner.is_group and found[-1]):
        return ()
    pairs = zip(("obs", "var"), found, strict=False)
    return tuple(
        Axis(name, partial(_index_of, member)) if member else Axis(name) for name, member in pairs
    )


def _index_of(table: Member) -> Array | None:
    """A dataframe is a group that names its index, or in the oldest files an array of records."""
    with table.origin:
        names = filter(None, (table.text("_index"), "index", "_index"))
        return next(map(_array, filter(None, map(table.find, names))), None)


def _tenx_axes(matrix: Member) -> tuple[Axis, ...]:
    if not (matrix.is_group and (barcodes := matrix.find("barcodes"))):
        return ()
    features = matrix.find("features")
    genes = features.find("id") if features else matrix.find("genes")
    return (
        Axis("var", lambda: _array(genes) if genes else None),
        Axis("obs", partial(_array, barcodes)),
    )
