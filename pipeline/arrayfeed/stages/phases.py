"""One PTransform for each phase. Each starts a pipeline, and holds only a handle to its plan."""

import pickle
from collections.abc import Iterable, Iterator
from typing import Any

from arrayfeed import storage
from arrayfeed.quiet_beam import beam
from arrayfeed.stats.statistics import Statistics
from arrayfeed.tasks.base import Handle
from arrayfeed.tasks.fit import ReadTraining
from arrayfeed.tasks.workspace import load_plan


class Numbers(beam.PTransform):
    """The integers below `count`, spread over the workers. The job does not list them."""

    def __init__(self, count: int) -> None:
        super().__init__()
        self._count = count

    def expand(self, begin: Any) -> Any:
        return (
            begin
            | beam.Impulse()
            | "Count" >> beam.FlatMap(_below, self._count)
            # Flink deals a Reshuffle out evenly. It hashes keys, which split 12 tasks 9 to 3.
            | "Spread" >> beam.Reshuffle()
        )


def _below(_: bytes, count: int) -> Iterator[int]:
    yield from range(count)


class _Finish(beam.DoFn):
    """Runs a task and gives its result."""

    def __init__(self, handle: Handle) -> None:
        self._handle = handle

    def process(self, task: int) -> Iterator[Any]:
        result = self._handle.finish(task).result
        beam.metrics.Metrics.counter("arrayfeed", f"{self._handle.phase}_tasks").inc()
        yield result


class _Phase(beam.PTransform):
    def __init__(self, handle: Handle) -> None:
        super().__init__()
        self._handle = handle

    def __call__(self, pipeline: Any) -> None:
        """Add this phase to a pipeline, as a runner does."""
        _ = pipeline | self

    def expand(self, begin: Any) -> Any:
        return begin | Numbers(self._handle.tasks) | "Run" >> beam.ParDo(_Finish(self._handle))


class Scan(_Phase):
    """Decodes the sources that cannot be read at random, once, into the work folder."""


class Select(_Phase):
    """Reads the values that `where`, `group_by` and `stratify_by` depend on."""


class Fit(_Phase):
    """Fits the steps on the training split with tf.Transform, and exports the graph."""

    def __init__(self, handle: Handle, temp_dir: str, output_dir: str) -> None:
        super().__init__(handle)
        self._folders = temp_dir, output_dir

    def expand(self, begin: Any) -> Any:
        from arrayfeed.stages.fit import FitGraph  # Imports TensorFlow.

        recipe = load_plan(self._handle.path).recipe
        fit = FitGraph(recipe, ReadTraining(self._handle), *self._folders)
        return begin | Numbers(self._handle.tasks) | fit


class Write(_Phase):
    """Writes the shuffled shards, and merges their statistics into one file."""

    def __init__(self, handle: Handle, summary_file: str) -> None:
        super().__init__(handle)
        self._summary_file = summary_file

    def expand(self, begin: Any) -> Any:
        return (
            super().expand(begin)
            | "LoadStatistics" >> beam.Map(_summary_of)
            | "MergeStatistics" >> beam.CombineGlobally(_MergeSummaries()).without_defaults()
            | "SaveStatistics" >> beam.Map(_save, self._summary_file)
        )


def _summary_of(wrote: Any) -> Any:
    return wrote.summary()


def _save(summary: Any, path: str) -> str:
    storage.write_bytes(path, pickle.dumps(summary))
    return path


class _MergeSummaries(beam.CombineFn):
    def create_accumulator(self) -> Any:
        return Statistics()

    def add_input(self, merged: Any, summary: Any) -> Any:
        return merged.merge(summary)

    def merge_accumulators(self, summaries: Iterable[Any]) -> Any:
        merged = Statistics()
        for summary in summaries:
            merged = merged.merge(summary)
        return merged

    def extract_output(self, merged: Any) -> Any:
        return merged


STAGES = {"scan": Scan, "select": Select, "fit": Fit, "write": Write}
