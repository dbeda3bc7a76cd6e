"""MATLAB's MAT-files. Each version is a tree of `tree.Node`s, and `source` walks them all alike."""

from arrayfeed.sources.base import Format, OpenOptions, Source
from arrayfeed.sources.hdf5 import is_hdf5
from arrayfeed.sources.matlab import v4, v5
from arrayfeed.sources.matlab.source import MatSource
from arrayfeed.sources.streams import FileBytes


def _is_v73(file: FileBytes) -> bool:
    """Some of these say "MATLAB 7.0" in their text, so that does not give the version."""
    head = file.head(128)
    marked = head.startswith(b"MATLAB") or head[124:] in (b"\x00\x02IM", b"\x02\x00MI")
    return marked and is_hdf5(file)


def _open_v73(file: FileBytes, options: OpenOptions) -> Source:
    from arrayfeed.sources.matlab.v73 import V73Workspace  # Imports h5py.

    return MatSource(file.path, V73Workspace(file, options))


V73 = Format((".mat",), _is_v73, _open_v73)
V5 = Format((".mat",), v5.recognises, lambda file, _: MatSource(file.path, v5.V5Workspace(file)))
V4 = Format((".mat",), v4.recognises, lambda file, _: MatSource(file.path, v4.V4Workspace(file)))
