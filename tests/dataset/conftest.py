from types import SimpleNamespace

import pytest

from arrayfeed.api.dataset import open_dataset
from tests.dataset.datasets import EVERY_KIND, SIMPLE, write_dataset


@pytest.fixture(scope="session")
def every_kind(tmp_path_factory):
    folder = tmp_path_factory.mktemp("every_kind")
    samples = write_dataset(folder, EVERY_KIND, {"train": [9, 0, 14], "val": [4], "test": []})
    return SimpleNamespace(data=open_dataset(folder), samples=samples, folder=folder)


@pytest.fixture(scope="session")
def simple(tmp_path_factory):
    """1,003 training samples, whose `_index` is their position."""
    folder = tmp_path_factory.mktemp("simple")
    samples = write_dataset(folder, SIMPLE, {"train": [400, 1, 302, 300], "val": [10]})
    return SimpleNamespace(data=open_dataset(folder), samples=samples, folder=folder)
