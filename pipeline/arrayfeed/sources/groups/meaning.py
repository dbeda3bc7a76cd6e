"""What a file says that an array's values stand for, so that files can be compared."""

import hashlib
from collections.abc import Iterator

from arrayfeed.sources.groups.layouts import whole_array
from arrayfeed.sources.groups.member import Member

ANNDATA_AXES = ("obs", "var")


def is_anndata_matrix(top: Member, parts: list[str]) -> bool:
    """Whether a path leads to AnnData's cells by genes, whose axes its layout names."""
    is_matrix = parts == ["X"] or parts[:-1] == ["layers"]
    return is_matrix and top.is_group and all(map(top.find, ANNDATA_AXES))


def meaning_of(top: Member, parts: list[str]) -> Iterator[tuple[str, str]]:
    member = top.descend(parts)
    with member.origin:
        if units := member.text("units"):
            yield "units", units
        if not member.is_group and all(axes := member.axis_names()) and axes[1:]:
            yield "axes", ", ".join(axes)
        if genes := _genes(top, parts, member):
            yield "genes", _digest(genes)


def _genes(top: Member, parts: list[str], matrix: Member) -> Member | None:
    """Where AnnData lists them, or 10x Genomics in its newer or its older layout."""
    if is_anndata_matrix(top, parts):
        table = top.child("var")
        return table.find(table.text("_index") or "index") if table.is_group else None
    if not (matrix.is_group and matrix.find("barcodes")):
        return None
    return features.find("id") if (features := matrix.find("features")) else matrix.find("genes")


def _digest(names: Member) -> str:
    array, digest = whole_array(names) if names.is_group else names.stored()[0], hashlib.sha256()
    for slab in array.slabs(0, 0, array.shape[0]) if array.shape else ():
        digest.update("".join(f"{name!r}," for name in slab.tolist()).encode())
    return f"a list with the checksum {digest.hexdigest()[:8]}"
