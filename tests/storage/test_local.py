"""Reading ranges from a disk, whatever part of the file is in the page cache."""

import os
import sys

import pytest

from arrayfeed import storage
from arrayfeed.storage.base import ShortFileError


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux drops a file's pages on request")
@pytest.mark.parametrize("cold_from", [0, 2**21, 2**23])
def test_ranges_are_filled_in_full(tmp_path, rng, cold_from):
    content, path = rng.bytes(2**23), str(tmp_path / "file")
    with open(path, "wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
        os.posix_fadvise(file.fileno(), cold_from, 0, os.POSIX_FADV_DONTNEED)
    ranges = [(start, memoryview(bytearray(2**20))) for start in (7, 2**21 - 5000, 2**22, 99)]
    storage.fill({path: ranges})
    assert all(found == content[start : start + 2**20] for start, found in ranges)
    with pytest.raises(ShortFileError):
        storage.fill({path: [*ranges, (2**23 - 1, memoryview(bytearray(2)))]})
