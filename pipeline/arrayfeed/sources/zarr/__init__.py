"""Zarr 2 and 3, as a folder or a zip. The library is imported only once an input needs it."""

from arrayfeed.sources.base import FolderFormat, Format, OpenOptions, Source
from arrayfeed.sources.faults import Damage
from arrayfeed.sources.streams import FileBytes
from arrayfeed.sources.zarr.markers import MARKERS, top_of
from arrayfeed.sources.zips import MEMBER, list_members


def _is_zipped(file: FileBytes) -> bool:
    try:
        return file.head(len(MEMBER)) == MEMBER and top_of(list_members(file)) is not None
    except Damage:  # A damaged archive may be anyone's.
        return False


def _open_zip(file: FileBytes, options: OpenOptions) -> Source:
    from arrayfeed.sources.zarr import source, stores

    members = list_members(file)
    file.close()
    store = stores.ZippedStore(file.path, members, top_of(members) or "")
    return source.ZarrSource(file.path, store)


def _open_folder(path: str) -> Source:
    from arrayfeed.sources.zarr import source, stores

    return source.ZarrSource(path, stores.FolderStore(path))


ZIP = Format((".zarr.zip",), _is_zipped, _open_zip)
FOLDER = FolderFormat(MARKERS, _open_folder, nests=True)
