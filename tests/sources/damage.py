"""Truncating files and flipping their bytes."""

import itertools
import random

import numpy as np

from arrayfeed.errors import InputError
from tests.sources.reading import opened


def damaged(content, trials, seed=0):
    chance = random.Random(seed)
    # Most of an HDF5 file is zeros that nothing reads, so aim at or beside other bytes.
    used = [at for at, byte in enumerate(content) if byte]
    for trial in range(trials):
        if trial % 4 == 0:
            yield content[: chance.randrange(len(content))]
            continue
        flipped = bytearray(content)
        at = min(chance.choice(used) + chance.choice([0, 0, 1, 3]), len(content) - 1)
        flipped[at] ^= chance.choice([1, 2, 16, 128, 255])
        yield flipped


def attempt(file, path):
    """All that `path` selects, by slabs and whole; None if the file is refused."""
    try:
        with opened(file) as source:
            list(source.outline())
            found = []
            for array in itertools.islice(source.select(path), 20):
                if array.shape:
                    list(array.slabs(0, 0, min(array.shape[0], 20)))
                found.append(array.read() if np.prod(array.shape, dtype=float) < 1e6 else None)
            return [np.asarray(values).tolist() for values in found]
    except InputError:
        return None


def assert_survives_damage(file, paths, part=None, *, trials, checksummed=False):
    """With a checksum, whatever is not refused must be unchanged."""
    part = part or file
    content, expected = part.read_bytes(), [attempt(file, path) for path in paths]
    assert None not in expected
    refused = 0
    for changed in damaged(content, trials):
        part.write_bytes(changed)
        for path, intact in zip(paths, expected, strict=True):
            found = attempt(file, path)
            refused += found is None
            assert not checksummed or found in (None, intact)
    part.write_bytes(content)
    assert refused
