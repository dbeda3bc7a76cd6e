"""Beam and tf.Transform as their tutorials compose them: instance dicts and WriteToTFRecord."""

import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import apache_beam as beam
import numpy as np
import tensorflow as tf
import tensorflow_transform as tft
import tensorflow_transform.beam as tft_beam

from benchmarks.workloads import FRACTIONS, PART_STRIDE, WORKLOADS, arguments, splits_of


def instances(numbered: tuple[int, Any], name: str) -> Iterator[Any]:
    workload, index = WORKLOADS[name], numbered[0] * PART_STRIDE
    for block in workload.read(numbered[1]):
        x = workload.step(block["x"])
        for row, split in enumerate(splits_of(index + np.arange(len(x)))):
            # tf.Transform has no float64 output, so the target passes through as bytes.
            y = block["y"][row].tobytes() if "y" in block else b""
            instance = {"x": x[row].reshape(-1), "y": y, "_index": index + row}
            yield beam.pvalue.TaggedOutput(str(split), instance)
        index += len(x)


def preprocessing_fn(inputs: dict[str, Any]) -> dict[str, Any]:
    return {**inputs, "x": tft.scale_to_z_score(inputs["x"])}


def encode(instance: Any) -> Any:
    example = tf.train.Example()
    feature = example.features.feature
    feature["x"].bytes_list.value.append(np.asarray(instance["x"], np.float32).tobytes())
    feature["y"].bytes_list.value.append(instance["y"])
    feature["_index"].int64_list.value.append(instance["_index"])
    return example.SerializeToString()


def main(name: str, folder: Path, output: Path) -> None:
    workload = WORKLOADS[name]
    size = workload.step(next(workload.blocks(folder))["x"])[0].size
    metadata = tft.DatasetMetadata.from_feature_spec(
        {
            "x": tf.io.FixedLenFeature([size], tf.float32),
            "y": tf.io.FixedLenFeature([], tf.string),
            "_index": tf.io.FixedLenFeature([], tf.int64),
        }
    )
    with beam.Pipeline("FnApiRunner") as pipeline, tft_beam.Context(temp_dir=f"{output}/temp"):
        parts = pipeline | beam.Create(enumerate(workload.parts(folder)))
        splits = parts | beam.FlatMap(instances, name).with_outputs(*FRACTIONS)
        fit = tft_beam.AnalyzeAndTransformDataset(preprocessing_fn)
        (train, _), transform_fn = (splits["train"], metadata) | fit
        _ = transform_fn | tft_beam.WriteTransformFn(str(output))
        for split in FRACTIONS:
            data = train
            if split != "train":
                apply = f"Transform {split}" >> tft_beam.TransformDataset()
                data, _ = ((splits[split], metadata), transform_fn) | apply
            _ = (
                data
                | f"Encode {split}" >> beam.Map(encode)
                | f"Write {split}" >> beam.io.WriteToTFRecord(f"{output}/{split}.tfrecord")
            )


if __name__ == "__main__":
    main(sys.argv[1], *arguments(sys.argv[1:])[1:])
    os._exit(0)  # tf.Transform can crash the interpreter's exit, after its work is done.
