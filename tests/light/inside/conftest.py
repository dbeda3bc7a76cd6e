"""These tests run in arrayfeed-light, on the datasets in the folder ARRAYFEED_DATASETS."""

import os
import re
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import arrayfeed

os.environ["XLA_FLAGS"] = "--xla_force_host_platform_device_count=2"


@pytest.fixture(scope="session")
def folder():
    return Path(os.environ["ARRAYFEED_DATASETS"])


@pytest.fixture(scope="session")
def data(folder):
    return arrayfeed.open(folder / "folds")


@pytest.fixture(scope="session")
def raw(folder):
    return dict(np.load(folder / "all.npz"))


@pytest.fixture(scope="session")
def expected(data, raw):
    """`image` and `level`, worked out from the input and the samples of `train`."""

    def of(fitted=data):
        train = fitted.arrays("train", x="_index")[:]
        image, level = raw["image"] / 255, 10 * np.log10(raw["level"])
        mean, std = image[train].mean((0, 1, 2)), image[train].std((0, 1, 2))
        first, median, third = np.percentile(level[train], [25, 50, 75])
        return {"image": (image - mean) / std, "level": (level - median) / (third - first)}

    return of


@pytest.fixture(scope="session")
def chains(folder):
    """The dataset with every step, the samples that it was made from, and its records."""
    data = arrayfeed.open(folder / "steps")
    stored = data.arrays("train", order="input")[:]
    files = [np.load(folder / f"samples/{n}.npz") for n in range(data.counts["train"])]
    raw = {}
    for name, kind in data.manifest.raw.items():
        samples = [file[data.manifest.feature_config(name)["path"]] for file in files]
        raw[name] = samples if kind.varies else np.stack(samples)

    def undone():
        """What NumPy makes of the records of each feature that has an inverse."""
        results = {}
        for name, samples in stored.items():
            try:
                results |= data.inverse({name: samples})
            except arrayfeed.ArrayfeedError as error:
                assert "no inverse" in str(error)
        return results

    def convertible(*without):
        """The real features that have none of these steps, and that sort no sample's values."""
        return [
            name
            for name, kind in data.manifest.raw.items()
            if not (kind.is_complex or data.manifest.has_step(name, *without) or name == "alike")
            and not re.search("robust_scale.{1,40}within", str(data.manifest.feature_config(name)))
        ]

    return SimpleNamespace(
        data=data, raw=raw, stored=stored, undone=undone, convertible=convertible
    )
