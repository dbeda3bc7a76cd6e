"""ReadSamples: the start of a user's own pipeline, which needs no work folder."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from arrayfeed.beam_internals import beam
from arrayfeed.config.load import load_config
from arrayfeed.errors import UsageError
from arrayfeed.inputs.catalog import Catalog
from arrayfeed.inputs.file_sets import list_file_sets
from arrayfeed.inputs.survey import survey
from arrayfeed.samples.batches import decoded_table, in_batches
from arrayfeed.samples.spans import Span, by_file_set, choose_spans, share_out
from arrayfeed.stages.tasks import TaskNumbers, count

_READ_SAMPLES_KEYS = (
    "input",
    "features",
    "header",
    "sample_axis",
    "decode",
    "window",
    "time",
    "recordings",
    "same",
    "accept",
    "allow_pickle",
)


class ReadSamples(beam.PTransform):
    """Reads raw samples in batches: dicts of NumPy arrays by feature, with `_index` beside them.

    `config` has a config's `input` and `features`, and may have `header`, `sample_axis`,
    `decode`, `window`, `time`, `recordings`, `same`, `accept` and `allow_pickle`. The files'
    metadata is read at once, so that mistakes show before the job runs. A feature is a list of
    arrays in the batches where its samples differ in shape.
    """

    def __init__(self, config: Mapping[str, Any]) -> None:
        super().__init__()
        if unknown := [key for key in config if key not in _READ_SAMPLES_KEYS]:
            known = ", ".join(_READ_SAMPLES_KEYS)
            raise UsageError(f"ReadSamples takes {known}; it does not take {unknown[0]}.")
        loaded = load_config({**config, "output": "/dev/null"})
        if any(feature.steps or feature.dtype for feature in loaded.features.values()):
            raise UsageError(
                "ReadSamples gives raw samples, so its features take no steps or dtype."
            )
        catalog = survey(loaded, list_file_sets(loaded))
        self._read = ReadBatches(catalog, tuple(loaded.features))

    def expand(self, begin: Any) -> Any:
        read = beam.ParDo(self._read).with_output_types(dict[str, Any])
        return begin | TaskNumbers(len(self._read.tasks)) | read


class ReadBatches(beam.DoFn):
    """An element is a task's number. No batch mixes files, whose samples may differ in shape."""

    def __init__(self, catalog: Catalog, features: Sequence[str]) -> None:
        self._catalog, self._features = catalog, features
        self.tasks: list[list[Span]] = share_out(catalog, choose_spans(catalog, None, 0))

    def process(self, task: int) -> Iterator[dict[str, Any]]:
        for _, spans in by_file_set(self.tasks[task]):
            with decoded_table(self._catalog, spans, self._features, count) as (table, _, warnings):
                for warning in warnings:
                    logging.warning(warning)
                for positions in in_batches(table, table.sample_bytes(self._features)):
                    batch = table.read(positions, self._features)
                    yield {**batch, "_index": table.indexes(positions)}
