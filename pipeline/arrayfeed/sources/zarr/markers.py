"""The files by which a Zarr store is recognised, without the library."""

import posixpath
import zipfile

MARKERS = ("zarr.json", ".zgroup", ".zarray")


def top_of(members: list[zipfile.ZipInfo]) -> str | None:
    """The folder within a zip that holds the one store: none, unless a folder was zipped."""
    names = (posixpath.split(member.filename) for member in members)
    folders = sorted({folder for folder, name in names if name in MARKERS}, key=len)
    is_one = folders and all(
        f"/{folder}/".startswith(f"/{folders[0]}".rstrip("/") + "/") for folder in folders
    )
    return folders[0] if is_one else None
