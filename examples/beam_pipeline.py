"""Use arrayfeed's MATLAB reader in your own Beam pipeline: mean channel power by SNR band.

python examples/sample_data.py w1
python examples/beam_pipeline.py data/w1/dataset.mat out/power [Beam options]
"""

import sys
from collections.abc import Iterator
from typing import Any

import apache_beam as beam
import numpy as np

from arrayfeed.beam import ReadSamples

BAND_DB = 5


def power_by_band(batch: dict[str, Any]) -> Iterator[tuple[int, tuple[float, int]]]:
    """A batch holds many samples, so the work stays in NumPy."""
    power = np.mean(np.abs(batch["channel"]) ** 2, axis=(1, 2))
    bands = batch["snr"] // BAND_DB * BAND_DB
    for band in np.unique(bands):
        yield int(band), (float(power[bands == band].sum()), int((bands == band).sum()))


def main(mat_file: str, output: str, *beam_args: str) -> None:
    features = {
        "channel": {"path": "data{:}.channel"},
        "snr": {"path": "data{:}.snr", "shape": []},
    }
    # Beam's default runner would first try to download another one.
    options = beam.options.pipeline_options.PipelineOptions(["--runner=FnApiRunner", *beam_args])
    with beam.Pipeline(options=options) as pipeline:
        _ = (
            pipeline
            | ReadSamples({"input": mat_file, "features": features})
            | beam.FlatMap(power_by_band)
            | beam.CombinePerKey(beam.combiners.TupleCombineFn(sum, sum))
            | beam.MapTuple(lambda band, sums: f"{band},{sums[0] / sums[1]}")
            | beam.io.WriteToText(output, ".csv", shard_name_template="", header="snr,power")
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
