"""Whether a path is on a disk that only this machine has."""

import os
from pathlib import Path

_OWN_DISKS = {"btrfs", "ext2", "ext3", "ext4", "f2fs", "overlay", "tmpfs", "vfat", "xfs", "zfs"}


def own_disk_type(path: str, table: Path = Path("/proc/mounts")) -> str | None:
    """The file system's type if it is an unshared one; None if it is shared, or unknown."""
    if "://" in path or not table.exists():
        return None
    mounts = (line.split()[1:3] for line in table.read_text().splitlines())
    types = {Path(point.replace(r"\040", " ")): kind for point, kind in mounts}
    real = Path(os.path.realpath(path))
    kind = next((types[folder] for folder in (real, *real.parents) if folder in types), None)
    return kind if kind in _OWN_DISKS else None
