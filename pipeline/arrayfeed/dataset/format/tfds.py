"""The two files by which TensorFlow Datasets opens the folder, written without importing it.

They are the JSON forms of its DatasetInfo and Feature messages. It rejects keys it does not know.
"""

import json
import re

from arrayfeed.dataset.format.example import INDEX
from arrayfeed.dataset.format.manifest import DATASET_INFO, TFDS_FEATURES, Manifest, SplitEntry
from arrayfeed.dataset.format.records import shard_path
from arrayfeed.schema import FeatureType

_CLASSES = "tensorflow_datasets.core.features"
_SHARD_TEMPLATE = "{SPLIT}/{SPLIT}-{SHARD_INDEX}.{FILEFORMAT}"


def tfds_files(manifest: Manifest, name: str) -> dict[str, bytes]:
    """The content of each file, by its path in the dataset's folder."""
    return {
        DATASET_INFO: _serialize(_dataset_info(manifest, name)),
        TFDS_FEATURES: _serialize(_features(manifest)),
    }


def _serialize(message: dict[str, object]) -> bytes:
    return json.dumps(message, indent=2).encode() + b"\n"


def _identifier(name: str) -> str:
    """TFDS takes only lower-case ASCII letters, digits and _, with a letter first."""
    words = re.findall("[a-z0-9]+", name.lower())
    return "_".join(words if words and words[0][0].isalpha() else ["dataset", *words])


def _dataset_info(manifest: Manifest, dataset: str) -> dict[str, object]:
    return {
        "name": _identifier(dataset),
        "description": manifest.description,
        "version": "1.0.0",
        "fileFormat": "tfrecord",
        # TFDS cannot read a split without samples, nor `all` if there is one.
        "splits": [_split(name, split) for name, split in manifest.splits.items() if split.count],
    }


def _split(name: str, split: SplitEntry) -> dict[str, object]:
    for number, shard in enumerate(split.shards):
        if shard.path != (expected := shard_path(name, number, len(split.shards))):
            raise ValueError(f"TFDS would look for {shard.path} at {expected}")
    return {
        "name": name,
        "filepathTemplate": _SHARD_TEMPLATE,
        "numBytes": str(sum(shard.bytes for shard in split.shards)),
        "shardLengths": [str(shard.count) for shard in split.shards],
    }


def _features(manifest: Manifest) -> dict[str, object]:
    features = {
        name: _tensor(feature, "bytes" if manifest.encodings[name] == "bytes" else "none")
        for name, feature in manifest.features.items()
    }
    for name, described in features.items():
        described["description"] = manifest.description_of(name)
    features[INDEX] = _tensor(FeatureType("int64", ()), "none")
    return {
        "pythonClassName": f"{_CLASSES}.features_dict.FeaturesDict",
        "featuresDict": {"features": features},
    }


def _tensor(feature: FeatureType, encoding: str) -> dict[str, object]:
    return {
        "pythonClassName": f"{_CLASSES}.tensor_feature.Tensor",
        "tensor": {
            "dtype": feature.dtype,
            "shape": {"dimensions": [str(-1 if n is None else n) for n in feature.shape]},
            "encoding": encoding,
        },
    }
