"""TensorFlow Datasets with byte-encoded tensors. It shuffles, but fits nothing and reads once."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow_datasets as tfds

from benchmarks.workloads import Block, Workload, arguments


def main(workload: Workload, folder: Path, output: Path) -> None:
    def blocks() -> Iterator[Block]:
        return ({**block, "x": workload.step(block["x"])} for block in workload.blocks(folder))

    features = {
        name: tfds.features.Tensor(shape=values.shape[1:], dtype=values.dtype, encoding="bytes")
        for name, values in next(blocks()).items()
        if name != "_index"
    }

    class Arrays(tfds.core.GeneratorBasedBuilder):
        VERSION = tfds.core.Version("1.0.0")

        def _info(self) -> Any:
            kinds = tfds.features.FeaturesDict({**features, "_index": np.int64})
            return tfds.core.DatasetInfo(builder=self, features=kinds)

        def _split_generators(self, dl_manager: Any) -> Any:
            return {"train": self._generate_examples()}  # Users slice it: "train[:80%]".

        def _generate_examples(self) -> Iterator[tuple[int, Block]]:
            for block in blocks():
                for row, index in enumerate(block["_index"].tolist()):
                    yield index, {name: values[row, ...] for name, values in block.items()}

    # Otherwise it asks Google's bucket for a prepared copy.
    tfds.core.utils.gcs_utils._is_gcs_disabled = True
    tfds.disable_progress_bar()
    offline = tfds.download.DownloadConfig(try_download_gcs=False)
    Arrays(data_dir=output).download_and_prepare(download_config=offline)


if __name__ == "__main__":
    main(*arguments(sys.argv[1:]))
